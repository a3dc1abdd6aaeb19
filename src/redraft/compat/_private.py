"""Private names that libraries expect on public modules."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from redraft._context import when_imported
from redraft.compat._internal import _constants

_BORROWED = {
    "redraft.constants": {
        **{name: f"{_constants.__name__}:{name}" for name in vars(_constants) if name.isupper()},
        "Interrupt": "redraft.types:Interrupt",
        "Send": "redraft.types:Send",
    },
    "redraft.types": {"PregelExecutableTask": "redraft.compat.pregel.types:PregelExecutableTask"},
    "redraft.callbacks": {
        "get_async_graph_callback_manager_for_config": f"{__name__}:_no_callback_manager",
        "get_sync_graph_callback_manager_for_config": f"{__name__}:_no_callback_manager",
    },
    "redraft.prebuilt.chat_agent_executor": {
        "_should_bind_tools": "redraft.prebuilt._agent_model:should_bind_tools"
    },
}
"""For each module, the names that it has only under the alias, and where each really is."""


def attach() -> None:
    for module, homes in _BORROWED.items():
        when_imported(module, partial(_lend, homes))


def _lend(homes: dict[str, str], module: ModuleType) -> None:
    own = vars(module).get("__getattr__")

    def find(name: str) -> Any:
        if name in homes:
            home, _, attribute = homes[name].partition(":")
            return getattr(import_module(home), attribute)
        if own is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return own(name)

    vars(module)["__getattr__"] = find


def _no_callback_manager(*args: Any, **kwargs: Any) -> NoReturn:
    from redraft.errors import UnsupportedError

    raise UnsupportedError(
        "Graph callback managers are not supported by Redraft. Pass a GraphCallbackHandler in the config's "
        "callbacks, and the graph will call it."
    )
