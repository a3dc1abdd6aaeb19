"""The call to the graph that a stored run stands for: its input, its actor, its config and its context."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from redraft.constants import CONF
from redraft.engine.interrupts import Verdict
from redraft.engine.model.records import Actor
from redraft.errors import DamagedRecordError, StorageError, UnfinishedCorrectionError
from redraft.pregel import Pregel
from redraft.server.graphs import Wanted
from redraft.server.identity import Identity
from redraft.server.settings import COORDINATES, config_for, context_of
from redraft.server.site import Site
from redraft.server.storage.runs import Run
from redraft.types import Command, Send


class GraphCall(NamedTuple):
    """What one attempt at a run gives the graph."""

    input: Any
    checkpoint: dict[str, Any]
    """Where to fork, if not empty."""
    actor: Actor

    def releasing(self, checkpoint_ids: Collection[str]) -> GraphCall:
        """Return the same call, which passes breakpoints only at these checkpoints."""
        return self._replace(actor=self.actor._replace(releases=checkpoint_ids))

    @classmethod
    def going_on(cls, releases: Collection[str]) -> GraphCall:
        """Return a call in nobody's name, which passes breakpoints only at these checkpoints."""
        return cls(None, {}, Actor(releases=releases))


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


def whole(run: Run) -> GraphCall:
    """Return the call that does all of a run."""
    request, input = run.request, run.request["input"]
    if command := request["command"]:
        input = Command(resume=command["resume"], update=command["update"], goto=targets_of(command["goto"]))
    actor = Actor(
        by=run.caller["name"],
        reason=request["reason"],
        roles=tuple(run.caller["roles"]),
        expect=request["expect"],
        fence=request.get("fence"),
        is_reviewer=request.get("is_reviewer"),
    )
    return GraphCall(input, request["checkpoint"], actor)


def graph_for(run: Run) -> Wanted:
    """Return which graph a run is for."""
    ids = {"thread_id": run.thread_id, "run_id": run.run_id}
    return Wanted(run.graph_id, Identity.restore(run.caller), run.settings, ids, run.metadata)


def arguments(graph: Pregel, run: Run, call: GraphCall) -> tuple[Any, dict[str, Any]]:
    """Return the config and the keywords of a call.

    The engine copies `run_id` into each checkpoint, which is how a later attempt knows them.
    """
    ids = {name: getattr(run, name) for name in ("thread_id", "run_id", "assistant_id", "graph_id")}
    config = config_for(Identity.restore(run.caller), run.request, call.checkpoint | ids)
    metadata = {**config.get("metadata", {}), **run.metadata}
    config["metadata"] = {name: metadata[name] for name in metadata if name not in COORDINATES} | ids
    options = {name: run.request[name] for name in ("interrupt_before", "interrupt_after", "durability")}
    return config, {**options, "context": context_of(graph, run.request), "actor": call.actor}


async def check(graph: Pregel, run: Run) -> Verdict:
    """Raise what the engine would before a run's first node, and say what its answers would do."""
    call = whole(run)
    config, options = arguments(graph, run, call)
    return await graph.acheck_input(call.input, config, **options)


async def must_wait(site: Site, run: Run) -> bool:
    """Say whether a run brings new input to a thread whose correction is unfinished."""
    if run.request["input"] is None:
        return False
    try:
        await check(await site.graphs.to_read(graph_for(run)), run)
    except UnfinishedCorrectionError:
        return True
    except Exception as error:  # But for an outage, the run will meet it too, and report it.
        if isinstance(error, StorageError) and not isinstance(error, DamagedRecordError):
            raise
    return False
