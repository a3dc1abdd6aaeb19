"""Choosing how a graph talks to its saver."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, Final

from redraft.checkpoint.codec import register_types
from redraft.checkpoint.log.journal import LogJournal
from redraft.checkpoint.log.saver import LogSaver
from redraft.engine.model.plan import Plan
from redraft.engine.ports import Journal

_TWINS: Final = (
    "get",
    "get_tuple",
    "list",
    "put",
    "put_writes",
    "delete_thread",
    "delete_for_runs",
    "copy_thread",
    "prune",
    "get_delta_channel_history",
)
_METHODS: Final = frozenset((*_TWINS, *(f"a{name}" for name in _TWINS), "get_next_version"))
_methods_of: Final = attrgetter(*_METHODS)
_OURS: Final = _methods_of(LogSaver)


def keeps_log(saver: Any) -> bool:
    """Say whether a run may use the saver's log, which would pass by any code of the user's own."""
    return (
        issubclass(type(saver), LogSaver)
        and _methods_of(type(saver)) == _OURS
        and _METHODS.isdisjoint(vars(saver))
        and saver._log.value_serde is None
    )


def journal_for(saver: Any, thread_id: str, config: dict[str, Any]) -> Journal:
    """Return one call's journal: on the saver's log if it may be used, else on the saver interface."""
    if keeps_log(saver):
        return LogJournal(saver._log, thread_id)
    from redraft.checkpoint.whole.journal import WholeJournal

    return WholeJournal(saver, thread_id, config)


def register_schemas(plan: Plan) -> None:
    """Let stored values resolve to the classes that a graph's schemas name."""
    if not plan.registered:
        for schema in plan.schemas:
            register_types(schema)
        plan.registered = True
