"""The call to the graph that a stored run stands for: all of it at first, and what is left after a crash."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from redraft.checkpoint.threads import ThreadInfo, moment
from redraft.constants import CONF
from redraft.pregel import Pregel, launch
from redraft.review.thread import head_of
from redraft.server import wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.storage.runs import Run
from redraft.types import Command, Send, StateSnapshot

_SERVERS_KEYS = (*wire.COORDINATES, "run_id", "assistant_id", "graph_id")


@dataclass(frozen=True)
class GraphCall:
    input: Any
    checkpoint: dict[str, Any]
    """Where to fork, if not empty."""
    by: str | None
    expect: str | None


def config_of(thread_id: str, checkpoint: dict[str, Any] | None = None) -> Any:
    """Return the config that names a thread, or one of its checkpoints."""
    return {CONF: {**(checkpoint or {}), "thread_id": thread_id}}


def targets_of(goto: Any) -> list[Any]:
    """Turn a request's `goto` into node names and `Send`s."""
    if not goto:
        return []
    given = goto if isinstance(goto, list) else [goto]
    return [
        target if isinstance(target, str) else Send(target["node"], target.get("input")) for target in given
    ]


def stamp_of(info: ThreadInfo | None) -> str | None:
    return info.updated_at.isoformat() if info else None


def run_config(run: Run, call: GraphCall, who: Identity) -> Any:
    """The engine copies `run_id` into each checkpoint, which is how a later attempt knows them."""
    given = run.request["config"]
    ids = {name: getattr(run, name) for name in ("thread_id", "run_id", "assistant_id", "graph_id")}
    configurable = {**given.get(CONF, {}), **call.checkpoint, **ids}
    if who.user is not None:
        configurable |= {
            "langgraph_auth_user": who.user,
            "langgraph_auth_user_id": who.name,
            "langgraph_auth_permissions": list(who.roles),
        }
    metadata = {
        k: v for k, v in {**given.get("metadata", {}), **run.metadata}.items() if k not in wire.COORDINATES
    }
    return {**given, CONF: configurable, "metadata": metadata | ids}


def callers_own(configurable: wire.Json) -> wire.Json:
    """Leave out the keys that say who calls, where a run is, or which saver it uses."""
    return {
        key: value
        for key, value in configurable.items()
        if key not in _SERVERS_KEYS and not key.startswith(("__", "langgraph_auth_"))
    }


def config_and_context(graph: Pregel, config: Any, context: wire.Json | None) -> tuple[Any, Any]:
    """Return the config and the context to call a graph with, each completed from the other.

    A graph without a context schema reads its context from `configurable`, and older clients send it there.
    The copies are made for each call, so that neither the server nor a checkpoint stores them.
    """
    schema = graph.context_schema
    if schema is None:
        copied = callers_own(context or {})
        return {**config, CONF: {**config[CONF], **copied, "__unstored": tuple(copied)}}, context
    names = {name for base in getattr(schema, "__mro__", ()) for name in getattr(base, "__annotations__", ())}
    given = {name: value for name, value in callers_own(config[CONF]).items() if name in names}
    given |= context or {}
    try:
        launch.context_of(graph, given)
    except (TypeError, ValueError) as error:
        if not given:
            return config, context
        raise Refusal(422, f"Invalid context: {_without_input(error)}") from None
    return config, given


def _without_input(error: Exception) -> str:
    """Describe a refused context. Pydantic's own message would quote it, with its credentials."""
    if not isinstance(error, ValidationError):
        return str(error)
    problems = error.errors(include_input=False)
    return "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in problems)


def whole(run: Run) -> GraphCall:
    request, input = run.request, run.request["input"]
    if command := request["command"]:
        input = Command(resume=command["resume"], update=command["update"], goto=targets_of(command["goto"]))
    return GraphCall(input, request["checkpoint"], run.caller["name"], request["expect"])


async def remainder(graph: Pregel, run: Run, info: ThreadInfo | None) -> GraphCall | None:
    """Return what an earlier attempt left undone, or None if it only failed to record its end.

    An attempt that paused has moved the head, because the engine sees to that whenever it is given `expect`.
    """
    config, call = config_of(run.thread_id), whole(run)
    state = await graph.aget_state(config)
    if info is None or head_of(state) is None:
        return call
    if head_of(state) == run.progress["head"]:
        return call if run.request["input"] is not None or call.checkpoint else await _rest(graph, run, state)
    if not await first_checkpoint(graph, run, limit=1):
        return call
    was_left = stamp_of(info) == run.progress["stamp"]
    is_paused = info.status == "interrupted" and (state.interrupts or _has_breakpoints(graph, run))
    return None if info.status == "idle" or (is_paused and not was_left) else GraphCall(None, {}, None, None)


async def first_checkpoint(graph: Pregel, run: Run, limit: int | None = None) -> str | None:
    """Return the oldest of the run's checkpoints, or of its latest `limit`."""
    history = graph.aget_state_history(config_of(run.thread_id), filter={"run_id": run.run_id}, limit=limit)
    return min([head_of(state) or "" async for state in history], default=None)


async def _rest(graph: Pregel, run: Run, state: StateSnapshot) -> GraphCall:
    """Answers and updates are stored without a new checkpoint, but each with its entry in the audit."""
    call, began = whole(run), moment(run.progress["at"])
    audit = await graph.aget_audit(config_of(run.thread_id))
    own = [entry for entry in audit if entry.at >= began and entry.by == call.by]
    if call.input is not None and call.input.resume is not None:
        # An answer to a question that is yet to be asked is audited as an approval first.
        own = [entry for entry in own if entry.kind != "answer" or entry.answers]
    if not own:
        return call
    resume = call.input.resume if run.request["addressed"] else {}
    still_open = {question.id for question in state.interrupts}
    if answers := {id: resume[id] for id in still_open if id in resume}:
        return replace(call, input=Command(resume=answers))
    return replace(call, input=None, by=None)


def _has_breakpoints(graph: Pregel, run: Run) -> bool:
    graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
    declared = any(g.interrupt_before_nodes or g.interrupt_after_nodes for g in graphs)
    return bool(declared or run.request["interrupt_before"] or run.request["interrupt_after"])
