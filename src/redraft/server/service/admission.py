"""Checking a request for a run, and settling all that its execution depends on."""

from __future__ import annotations

from redraft._hints import nearest
from redraft._secrets import scrubbed
from redraft.constants import CONF, END
from redraft.engine.interrupts import is_addressed
from redraft.errors import UnfinishedCorrectionError
from redraft.pregel import Pregel
from redraft.review.thread import head_of
from redraft.server import bodies, wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.running import calls
from redraft.server.running.calls import config_of, targets_of
from redraft.server.service.states import locate
from redraft.server.settings import callers_own, combined, context_of
from redraft.server.storage.assistants import Assistant
from redraft.server.storage.runs import HELD, Run
from redraft.server.storage.threads import Thread
from redraft.types import StateSnapshot

BREAKPOINTS = ("interrupt_before", "interrupt_after")


def check_role(who: Identity, body: bodies.RunCreate) -> None:
    """Refuse a reviewer's request for what only an admin may ask of a run."""
    config = body.config.given()
    asked = {
        "give a run new input": body.input is not None,
        "choose the next node with goto": body.command and body.command.goto,
        "set a run's config": callers_own(config.pop(CONF, {})) or config,
        "set a run's context": body.context,
        "set a run's metadata": body.metadata,
        "set breakpoints": body.interrupt_before or body.interrupt_after,
        "choose a run's durability": body.durability,
        "delay a run": body.after_seconds,
        "set a webhook": body.webhook,
    }
    for action, given in asked.items():
        if given:
            who.require_admin(action)


def request_of(
    who: Identity, body: bodies.RunCreate, assistant: Assistant, earlier: wire.Json, headers: wire.Json
) -> wire.Json:
    """Return what a run stores of its request.

    One that continues another has that one's settings as `earlier`, unless an admin gives new ones.
    """
    command = body.command and body.command.model_dump()
    given = {"config": body.config.given(), "context": body.context, **(headers if who.is_admin else {})}
    is_strict = body.strict_resume and body.command is not None and body.command.resume is not None
    if command and body.input is not None:
        raise Refusal(422, "A run takes `input` or `command`, not both.")
    place = body.place()
    if not place and isinstance(wanted := body.config.configurable.get("checkpoint_id"), str) and wanted:
        place = bodies.AtCheckpoint(checkpoint_id=wanted).place()
    return {
        "input": body.input,
        "command": command,
        **combined(assistant, earlier, given),
        "checkpoint": place,
        "expect": body.expect,
        "reason": body.reason,
        "stream_mode": [body.stream_mode] if isinstance(body.stream_mode, str) else body.stream_mode,
        "subgraphs": body.stream_subgraphs,
        "durability": body.durability,
        "is_reviewer": who.is_reviewer or body.expect is not None or is_strict,
        **{name: getattr(body, name) if who.is_admin else earlier.get(name) for name in BREAKPOINTS},
    }


def metadata_of(body: bodies.RunCreate, assistant: Assistant, thread: Thread) -> wire.Json:
    """Return a run's metadata: what it was given, over its thread's, over its assistant's."""
    ids = {name: assistant[name] for name in ("graph_id", "assistant_id")}
    inherited = scrubbed({**assistant["metadata"], **thread.metadata})
    for name in ("cron_id", *body.config.metadata):  # A cron may have made the thread, but not this run.
        inherited.pop(name, None)
    return {**inherited, **ids, **body.metadata}


def _check_nodes(graph: Pregel, request: wire.Json) -> None:
    goto = targets_of(request["command"]["goto"]) if request["command"] else []
    named = [getattr(target, "node", target) for target in goto if target != END]
    named += [name for key in BREAKPOINTS if isinstance(request[key], list) for name in request[key]]
    for name in named:
        if name not in graph.nodes:
            raise Refusal(422, f"The graph has no node {name!r}. {nearest(name, graph.nodes)}")


def is_plain_start(thread: Thread, request: wire.Json) -> bool:
    """Say whether a run only gives input to an idle thread, so that `settle` would check just its context."""
    named = any(request[name] for name in ("checkpoint", "expect", *BREAKPOINTS))
    return request["input"] is not None and thread.status == "idle" and not named


async def settle(who: Identity, graph: Pregel, thread: Thread, run: Run) -> None:
    """Refuse what the engine would, while the caller can still be told, and tie the run to what they saw.

    A run with a `fence` is stored only while the thread is not running, and begins only at that head.
    """
    request = run.request
    context_of(graph, request)
    _check_nodes(graph, request)
    place, named_head = await locate(who, graph, thread.thread_id, request["checkpoint"])
    if request["input"] is not None and request["expect"] is None:
        # It keeps its checkpoint, and so forks if the thread moves while it waits its turn.
        if thread.status != "idle":
            await _check_input(graph, run)
        return
    is_fork = "checkpoint_id" in place
    request.update(checkpoint=place if is_fork else {}, fence=request["expect"] or named_head)
    if request["input"] is None and not is_fork:
        state = await graph.aget_state(config_of(thread.thread_id))
        if head_of(state) is None and thread.has_run and not _is_tied(request):
            return  # It continues a run that has yet to begin.
        _require_run(who, thread, request, state)
        _address_empty_answer(thread, request, state)
        if _is_tied(request):
            request["fence"] = request["fence"] or head_of(state) or ""
    verdict = await calls.check(graph, run)
    request.update(warning=verdict.warning, answered=list(verdict.taken))


async def _check_input(graph: Pregel, run: Run) -> None:
    """Hold or refuse new input while a correction is unfinished. Neither cuts a person's work short."""
    try:
        await calls.check(graph, run)
    except UnfinishedCorrectionError:
        if run.strategy != "enqueue":
            raise Refusal(
                409,
                f"Thread {run.thread_id!r} has an unfinished correction, so it takes no new input. Finish it "
                'with /answer, end it with /reject, or wait for either with "multitask_strategy": "enqueue".',
            ) from None
        run.not_before = run.not_before or HELD


def _is_tied(request: wire.Json) -> bool:
    """Say whether a run means the thread as it is now, as a reviewer's and an answer without an id do."""
    resume = request["command"] and request["command"]["resume"]
    return request["is_reviewer"] or (resume is not None and not is_addressed(resume, ()))


def _require_run(who: Identity, thread: Thread, request: wire.Json, state: StateSnapshot) -> None:
    """Refuse to continue a thread that has no run. Only an admin's command may start one."""
    if head_of(state) is None and not (request["command"] and who.is_admin):
        raise Refusal(409, f"Thread {thread.thread_id!r} has no run to continue. Start one with `input`.")
    has_finished = (
        thread.status == "idle" and not state.next and (state.metadata or {}).get("source") == "loop"
    )
    if has_finished and not request["command"] and not who.is_admin:
        raise Refusal(409, f"Thread {thread.thread_id!r} has finished, so there is nothing to approve.")


def _address_empty_answer(thread: Thread, request: wire.Json, state: StateSnapshot) -> None:
    """Give an empty form to the open question. The engine would read it as answers by id, and find none."""
    if not request["command"] or request["command"]["resume"] != {}:
        return
    if len(state.interrupts) == 1:
        request["command"]["resume"] = {state.interrupts[0].id: {}}
    elif request["is_reviewer"]:
        raise Refusal(409, f"Thread {thread.thread_id!r} has no single open question for an empty answer.")
