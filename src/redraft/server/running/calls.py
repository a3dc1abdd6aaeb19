"""The call to the graph that a stored run stands for: its input, its actor, its config and its context."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from pydantic import ValidationError

from redraft.constants import CONF, CONFIG_KEY_UNSTORED
from redraft.engine.interrupts import Verdict
from redraft.engine.model.records import Actor
from redraft.errors import DamagedRecordError, StorageError, UnfinishedCorrectionError
from redraft.pregel import Pregel, launch
from redraft.server import wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.site import Site
from redraft.server.storage.runs import Run
from redraft.types import Command, Send

_SERVERS_KEYS = (*wire.COORDINATES, "run_id", "assistant_id", "graph_id")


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


def arguments(graph: Pregel, run: Run, call: GraphCall) -> tuple[Any, dict[str, Any]]:
    """Return the config and the keywords of a call.

    The engine copies `run_id` into each checkpoint, which is how a later attempt knows them.
    """
    ids = {name: getattr(run, name) for name in ("thread_id", "run_id", "assistant_id", "graph_id")}
    config = config_for(Identity.restore(run.caller), run.request["config"], call.checkpoint | ids)
    metadata = {**config.get("metadata", {}), **run.metadata}
    config["metadata"] = {name: metadata[name] for name in metadata if name not in wire.COORDINATES} | ids
    config, context = config_and_context(graph, config, run.request["context"])
    options = {name: run.request[name] for name in ("interrupt_before", "interrupt_after", "durability")}
    return config, {**options, "context": context, "actor": call.actor}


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
        await check(site.graph(run.graph_id), run)
    except UnfinishedCorrectionError:
        return True
    except Exception as error:  # But for an outage, the run will meet it too, and report it.
        if isinstance(error, StorageError) and not isinstance(error, DamagedRecordError):
            raise
    return False


def config_for(who: Identity, given: wire.Json, ids: wire.Json) -> wire.Json:
    """Return a stored config with the ids that say where a call is, and an `Auth` handler's user."""
    configurable = {**given.get(CONF, {}), **ids}
    if who.user is not None:
        configurable["langgraph_auth_user"] = who.user
        configurable["langgraph_auth_user_id"] = who.name
        configurable["langgraph_auth_permissions"] = list(who.roles)
    return {**given, CONF: configurable}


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
        return {**config, CONF: {**config[CONF], **copied, CONFIG_KEY_UNSTORED: tuple(copied)}}, context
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
