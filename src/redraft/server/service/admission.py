"""Checking a request for a run, and settling all that its execution depends on."""

from __future__ import annotations

from typing import Any

from redraft._hints import nearest
from redraft.constants import CONF, END
from redraft.engine.interrupts import Standing, is_addressed, judge
from redraft.engine.model.records import NOBODY
from redraft.pregel import Pregel, configs
from redraft.review.thread import head_of
from redraft.server import bodies, wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.running.calls import callers_own, config_and_context, config_of, targets_of
from redraft.server.service.base import moved_on
from redraft.server.service.states import locate
from redraft.server.storage.assistants import Assistant
from redraft.server.storage.threads import Thread
from redraft.types import Command, StateSnapshot

BREAKPOINTS = ("interrupt_before", "interrupt_after")


def check_role(who: Identity, body: bodies.RunCreate) -> None:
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
    for action in (action for action, given in asked.items() if given):
        who.require_admin(action)


def request_of(who: Identity, body: bodies.RunCreate, assistant: Assistant, thread: Thread) -> wire.Json:
    """A run that continues another keeps its config and context, unless an admin gives new ones."""
    earlier = thread.settings if body.input is None else {}
    config = configs.merge(assistant["config"], earlier.get("config"), body.config.given())
    config[CONF] = callers_own(config[CONF])
    command = body.command and body.command.model_dump()
    if command and command["resume"] is None and command["update"] is None and not command["goto"]:
        command = None
    if command and body.input is not None:
        raise Refusal(422, "A run takes `input` or `command`, not both.")
    place = body.place()
    if not place and isinstance(wanted := body.config.configurable.get("checkpoint_id"), str) and wanted:
        place = bodies.AtCheckpoint(checkpoint_id=wanted).place()
    return {
        "input": body.input,
        "command": command,
        "config": config,
        "context": {**assistant["context"], **(earlier.get("context") or {}), **(body.context or {})} or None,
        "checkpoint": place,
        "expect": body.expect,
        "reason": body.reason,
        "stream_mode": [body.stream_mode] if isinstance(body.stream_mode, str) else body.stream_mode,
        "subgraphs": body.stream_subgraphs,
        "durability": body.durability,
        "temporary": thread.temporary,
        "addressed": False,
        **{name: getattr(body, name) if who.is_admin else earlier.get(name) for name in BREAKPOINTS},
    }


def _check_nodes(graph: Pregel, request: wire.Json) -> None:
    goto = targets_of(request["command"]["goto"]) if request["command"] else []
    named = [getattr(target, "node", target) for target in goto if target != END]
    named += [name for key in BREAKPOINTS if isinstance(request[key], list) for name in request[key]]
    for name in (name for name in named if name not in graph.nodes):
        raise Refusal(422, f"The graph has no node {name!r}. {nearest(name, graph.nodes)}")


async def settle(who: Identity, graph: Pregel, thread: Thread, request: wire.Json) -> None:
    """Refuse what the engine would, while the caller can still be told. Tie an answer to its question."""
    config_and_context(graph, request["config"], request["context"])
    _check_nodes(graph, request)
    thread_id, command = thread.thread_id, request["command"] or {}
    place, expect = await locate(who, graph, thread_id, request["checkpoint"], request["expect"])
    if request["input"] is not None and request["expect"] is None:
        return  # It forks if the thread moves while it waits its turn.
    is_fork = "checkpoint_id" in place
    request.update(checkpoint=place if is_fork else {}, expect=expect)
    state = await graph.aget_state(config_of(thread_id))
    head, resume = head_of(state), command.get("resume")
    if expect is not None and expect != head:
        raise moved_on(thread_id, head)
    if command.get("update") is not None:
        config = config_of(thread_id, request["checkpoint"])
        await graph.acheck_input(Command(update=command["update"]), config, roles=who.roles)
    if is_fork or request["input"] is not None:
        return
    if head is None and not thread.has_run and not (command and resume is None and who.is_admin):
        raise Refusal(409, f"Thread {thread_id!r} has no run to continue. Start one with `input`.")
    if resume is not None and not (expect and await _has_yet_to_ask(graph, state)):
        await _refuse_ambiguous(graph, thread_id, resume, state)
        command["resume"], request["addressed"] = _answers(thread_id, resume, state), True
    if resume is not None or not who.is_admin:
        request["expect"] = head
    if (
        not who.is_admin
        and not state.next
        and not command
        and thread.status == "idle"
        and not _is_redone(state)
    ):
        raise Refusal(409, f"Thread {thread_id!r} has finished, so there is nothing to approve.")


async def _has_yet_to_ask(graph: Pregel, state: StateSnapshot) -> bool:
    """A checkpoint that is named by its id also shows the questions that have been answered."""
    return bool(state.next) and not state.interrupts and not (await graph.aget_state(state.config)).interrupts


async def _refuse_ambiguous(graph: Pregel, thread_id: str, resume: Any, state: StateSnapshot) -> None:
    """An answer without an id may be a retry of one that made its node fail."""
    ids = {question.id for question in state.interrupts}
    if ids and any(task.error for task in state.tasks) and not (resume and is_addressed(resume, ids)):
        failed = [task for task in (await graph.aget_state(state.config)).tasks if task.error]
        if any(question.id not in ids for task in failed for question in task.interrupts):
            raise Refusal(
                409,
                f"A node of thread {thread_id!r} failed after its answer, and another question is open. "
                "Answer by interrupt id, or send no answer to only run that node again.",
            )


def _is_redone(state: StateSnapshot) -> bool:
    return (state.metadata or {}).get("source") != "loop"


def _answers(thread_id: str, resume: Any, state: StateSnapshot) -> wire.Json:
    ids = {question.id for question in state.interrupts}
    if resume == {}:  # An empty form is an answer, not a list of none.
        resume = dict.fromkeys(ids, resume) if len(ids) == 1 else None
    if not ids or (is_addressed(resume, ids) and resume.keys() - ids):
        raise Refusal(
            409,
            f"Thread {thread_id!r} has no such open question. Someone may have answered it. Read it again.",
        )
    return dict(judge(resume, Standing(thread_id, state.interrupts), NOBODY).taken)
