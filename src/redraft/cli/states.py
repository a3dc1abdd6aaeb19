"""Where a thread stands, in words and as JSON."""

from __future__ import annotations

from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.cli.questions import say_question
from redraft.cli.text import one_line, say
from redraft.cli.views import say_entry, say_value
from redraft.review.thread import ThreadView, audit_json, call_json


def say_state(view: ThreadView) -> None:
    """Show the values of a thread and its paused subgraphs, its errors, and its open questions."""
    state = view.state
    for graph in view.graphs:
        if graph.name:
            say(f"In subgraph {one_line(graph.name)}:", bold=True)
        for name, value in graph.values.items():
            say_value(name, value)
    say_handed_over(view)
    for task in state.tasks:
        if task.error:
            say(f"{one_line(task.name)} failed: {one_line(str(task.error))}", fg="red")
    for question in state.interrupts:
        say_question(question, view)
    if view.outdated:
        say("Changed since it was asked:", bold=True)
        for entry in view.unseen_edits:
            say_entry(entry, "  ")
        say("An outdated question cannot be answered. Have it asked again, or reject the run.")
        say("If its node no longer asks about the new values, asking again lets the run go on.")


def say_handed_over(view: ThreadView) -> None:
    """Show the arguments that nodes have sent on with `Command(goto=...)`."""
    if view.handed_over:
        say("Already handed over, so no edit reaches it:", bold=True)
    for names, arg in view.handed_over:
        say_value(f"to {'|'.join(names)}", arg)


def headline(view: ThreadView, status: str) -> str:
    """Say in one sentence where a thread stands."""
    state = view.state
    nodes = one_line(", ".join(dict.fromkeys(state.next)))
    if status == "busy":
        story = "is running"
    elif status == "error":
        story = f"failed before finishing {nodes}".strip()
    elif view.outdated:
        story = f"has an outdated question in {nodes}"
    elif status == "interrupted":
        story = f"waits for an answer in {nodes}" if state.interrupts else f"is paused before {nodes}"
    elif view.rejection is not None:
        story = f"was rejected by {one_line(str(view.rejection.by))}"
    else:
        story = "has finished"
    return f"Thread {one_line(view.id)} {story}."


def state_json(view: ThreadView, status: str) -> dict[str, Any]:
    """Return what `show --json` prints."""
    state = view.state
    return {
        "thread_id": view.id,
        "status": status,
        "checkpoint_id": view.head,
        "next": state.next,
        "interrupts": questions_json(view),
        "errors": [{"node": task.name, "error": task.error} for task in state.tasks if task.error],
        "values": state.values,
        "subgraphs": {g.name: {"next": g.state.next, "values": g.state.values} for g in view.graphs[1:]},
        "handed_over": [{"node": "|".join(names), "arg": arg} for names, arg in view.handed_over],
    }


def questions_json(view: ThreadView) -> list[dict[str, Any]]:
    """Return the open questions, each with whether it is `outdated`, and by which `edits`."""
    found = []
    for question in view.state.interrupts:
        edits = [audit_json(entry) for entry in view.outdated.get(question.id, ())]
        earlier = [call_json(call) for call in view.earlier_calls(question.value)]
        facts = {"outdated": question.id in view.outdated, "edits": edits, "earlier_calls": earlier}
        found.append({**to_jsonable(question), **facts})
    return found
