"""The part of a call's setup that needs a saver. Graphs without one never load it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from redraft.checkpoint.journals import journal_for, register_schemas
from redraft.constants import CONF
from redraft.engine.ports import Journal
from redraft.engine.run import Run
from redraft.pregel import configs
from redraft.review.fingerprints import context_print
from redraft.review.policy import Policy

if TYPE_CHECKING:
    from redraft.pregel.main import Pregel


def journal_of(graph: Pregel, saver: Any, config: dict[str, Any]) -> Journal:
    thread_id = config[CONF].get("thread_id")
    if thread_id is None:
        raise ValueError(
            "Checkpointer requires one or more of the following 'configurable' keys: thread_id. "
            "Pass a config such as {'configurable': {'thread_id': '1'}}."
        )
    register_schemas(graph.plan)
    return journal_for(saver, str(thread_id), config)


def prepare(run: Run) -> None:
    if metadata := configs.stored_metadata(run.config):
        run.notes = {**run.notes, "metadata": metadata}
    if run.caller is not None:
        run.notes = {**run.notes, "caller": run.caller}
    run.context_print = context_print(run.context, configs.settings(run.config))
    if run.parent is None:
        run.guard = Policy([run.graph])
