"""Names classes for storage, and finds them again without letting a name import anything of its choice."""

from __future__ import annotations

import os
import sys
import typing
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

_MESSAGE_MODULES = ("ai", "base", "chat", "function", "human", "modifier", "system", "tool")
_OUTPUT_MODULES = ("chat_generation", "chat_result", "generation", "llm_result", "run_info")
_ON_DEMAND = frozenset(
    (
        *(f"langchain_core.messages.{name}" for name in _MESSAGE_MODULES),
        *(f"langchain_core.outputs.{name}" for name in _OUTPUT_MODULES),
        *(f"langchain_core.{name}" for name in ("agents", "documents.base", "exceptions", "prompt_values")),
        *(f"pydantic.{name}" for name in ("color", "networks", "root_model", "types")),
        *(f"pydantic.v1.{name}" for name in ("color", "networks", "types")),
        *(f"redraft.{name}" for name in ("checkpoint.serde.types", "errors", "store.base", "types")),
        *("asyncio.exceptions", "calendar", "collections", "decimal", "http", "json.decoder", "re"),
        *("signal", "subprocess", "types", "urllib.error", "urllib.parse", "uuid"),
    )
)
_SCRIPTS = ("__main__", "__mp_main__")

known: dict[str, type] = {}
"""Classes stored or registered here. Of two with one name, as local classes can have, the later wins."""
_registered: dict[str, dict[str, type]] = {}


def reference(cls: type) -> str:
    """Return the name that a class is stored under."""
    return f"{_module_name(cls.__module__)}:{cls.__qualname__}"


def _module_name(name: str) -> str:
    """Name a file alike whether it is run as a script, imported, or loaded by its path under any name."""
    namespace = getattr(sys.modules.get(name), "__dict__", {})
    if name in _SCRIPTS and (spec := namespace.get("__spec__")) is not None:
        return str(spec.name)
    file = namespace.get("__file__")
    if namespace.get("__package__") or not isinstance(file, str) or not file.endswith(".py"):
        return name
    stem = os.path.basename(file)[:-3]
    return name if stem == "__init__" else stem


def candidates(ref: str) -> Iterator[type]:
    """Yield the classes that a stored name may mean, best first."""
    if (cls := known.get(ref)) is not None:
        yield cls
    module, _, qualname = ref.partition(":")
    if module in _ON_DEMAND and module not in sys.modules:
        with suppress(ImportError):
            import_module(module)
    if (cls := _loaded(module, qualname)) is not None:
        yield cls
    if _module_name("__main__") == module and (cls := _loaded("__main__", qualname)) is not None:
        yield cls
    if len(namesakes := list(_registered.get(qualname, {}).values())) == 1:
        yield namesakes[0]
    if "[" in qualname:
        # A generic model equals one of its unparametrized class, which is all that a module need hold.
        yield from candidates(ref.partition("[")[0])


def _loaded(module: str, qualname: str) -> type | None:
    found: Any = sys.modules.get(module)
    if module in _ON_DEMAND and found is not None:
        found = import_module(module)  # Waits for another thread that is still importing it.
    for name in (qualname,) if "[" in qualname else qualname.split("."):
        if found is None:
            return None
        # Not getattr, which would run a module's __getattr__ and so its lazy imports.
        found = object.__getattribute__(found, "__dict__").get(name)
        if not issubclass(type(found), type):
            return None
    return typing.cast("type", found)


def register_types(annotation: Any) -> None:
    """Let stored values resolve to the classes that a schema or annotation names, at any depth."""
    seen: dict[int, Any] = {}
    pending = [annotation]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if (origin := typing.get_origin(item)) is not None:
            args = typing.get_args(item)
            if origin is typing.Literal:
                pending += map(type, args)
            else:
                pending += args[:1] if origin is typing.Annotated else (origin, *args)
        elif isinstance(item, type):
            if item.__module__ not in ("builtins", "typing", "collections.abc"):
                pending += _register(item)
        else:
            pending += _aliased(item)


def _register(cls: type) -> list[Any]:
    """Remember a class, and return the annotations and classes that it leads to."""
    ref = reference(cls)
    known[ref] = cls
    if ref.partition(":")[0] in _ON_DEMAND:
        return []
    _registered.setdefault(cls.__qualname__, {})[ref] = cls
    if (fields := getattr(cls, "__pydantic_fields__", None)) is not None:
        found = [field.annotation for field in fields.values()]
    else:
        found = [hint for base in cls.__mro__ for hint in _hints(base)]
    if not cls.__module__.startswith(("pydantic.", "enum")) and cls.__module__ not in sys.stdlib_module_names:
        found += reversed(type.__subclasses__(cls))  # A field of this class may hold any of them.
    return found


def _hints(cls: type) -> Iterator[Any]:
    """Resolve annotations one by one, so that a name which only a type checker sees spoils just its own."""
    try:
        annotations = dict(getattr(cls, "__annotations__", {}))
    except NameError:
        return
    namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    for hint in annotations.values():
        if not isinstance(hint, type):
            holder = type("Holder", (), {"__annotations__": {"hint": hint}})
            with suppress(Exception):
                hint = typing.get_type_hints(holder, namespace, {cls.__name__: cls})["hint"]
        yield hint


def _aliased(item: Any) -> list[Any]:
    """Return what a NewType, type alias or TypeVar stands for."""
    if type(item).__module__ not in ("typing", "typing_extensions"):
        return []
    try:
        found = [getattr(item, name, None) for name in ("__supertype__", "__value__", "__bound__")]
        return [*found, *getattr(item, "__constraints__", ())]
    except NameError:
        return []
