"""The commands that only read: `threads`, `show`, `steps`, `history` and `audit`."""

from __future__ import annotations

from bisect import bisect_left
from itertools import islice
from typing import Any, get_args

import click

from redraft.checkpoint.codec import to_jsonable
from redraft.cli.options import db_option, graph_option, json_option
from redraft.cli.questions import brief_question
from redraft.cli.session import Options, fullest_view
from redraft.cli.states import headline, questions_json, say_state, state_json
from redraft.cli.stored import open_db, stored_thread
from redraft.cli.text import one_line, say, say_json, say_table
from redraft.cli.views import (
    brief,
    deed,
    local_time,
    say_entry,
)
from redraft.errors import StorageError
from redraft.review import AuditEntry, ThreadInfo
from redraft.review.thread import CheckpointInfo, ThreadStatus, ThreadView, audit_json, step_name

_limit_option = click.option("--limit", type=click.IntRange(0, 10**9), default=50, show_default=True)


@click.command()
@click.option("--status", type=click.Choice(get_args(ThreadStatus), case_sensitive=False))
@_limit_option
@click.option("--offset", type=click.IntRange(0, 10**9), default=0)
@db_option
@json_option
def threads(status: str | None, limit: int, offset: int, db: str, as_json: bool) -> None:
    """List threads, the most recently updated first."""
    saver = open_db(db)
    found = [(thread, _questions(saver, thread)) for thread in saver.list_threads(status, limit, offset)]
    if as_json:
        return say_json([{**to_jsonable(thread), "interrupts": questions} for thread, questions in found])
    rows = (
        (
            thread.thread_id,
            thread.status,
            local_time(thread.updated_at),
            ", ".join(dict.fromkeys(thread.next)),
            "; ".join(map(_brief_question, questions[:2])),
        )
        for thread, questions in found
    )
    return say_table(("THREAD", "STATUS", "UPDATED", "NEXT", "QUESTION"), rows)


def _questions(saver: Any, thread: ThreadInfo) -> list[dict[str, Any]]:
    """Read a listed thread's questions from its log, which alone tells whether they are outdated."""
    try:
        return questions_json(ThreadView(None, thread.thread_id, saver=saver)) if thread.interrupts else []
    except StorageError as error:  # One damaged thread must not hide the others.
        say(f"The questions of thread {thread.thread_id!r} cannot be read: {error}", err=True)
        return []


def _brief_question(question: dict[str, Any]) -> str:
    return ("(outdated) " if question["outdated"] else "") + brief_question(question["value"])


@click.command()
@click.argument("thread")
@click.option(
    "--checkpoint", metavar="ID", help="Show the thread as it was, at an id from `redraft history`."
)
@db_option
@graph_option
@json_option
def show(thread: str, checkpoint: str | None, **options: Any) -> None:
    """Show a thread's state and its open questions."""
    saver = open_db(options["db"])
    view = fullest_view(stored_thread(saver, thread), Options(**options))
    if checkpoint is not None:
        view = view.at(checkpoint)
    if not view.head:
        raise click.ClickException(
            f"Thread {thread!r} has no checkpoint {checkpoint!r}. `redraft history` lists them."
        )
    if view.graph is None and view.state.next:
        note = "Read without the graph: add --graph to see subgraphs, and the writes of an unfinished step."
        say(note, err=True)
    status = saver.get_thread(thread).status
    if options["as_json"]:
        return say_json(state_json(view, status))
    if checkpoint is None:
        say(headline(view, status), bold=True)
    say(f"Checkpoint {view.head}", dim=True)
    return say_state(view)


@click.command()
@click.argument("thread")
@db_option
@json_option
def steps(thread: str, db: str, as_json: bool) -> None:
    """List the finished steps of a thread's branch, oldest first."""
    found = stored_thread(open_db(db), thread).steps
    if as_json:
        return say_json(found)
    rows = (
        (
            step.id[:8],
            step.run,
            step_name(step),
            step.origin,
            f"{step.seconds:.3f}",
            step.tokens,
            one_line(", ".join(f"{name}: {brief(value, 40)}" for name, value in step.writes.items()), 70),
        )
        for step in found
    )
    return say_table(("ID", "RUN", "STEP", "ORIGIN", "SECONDS", "TOKENS", "WROTE"), rows)


@click.command()
@click.argument("thread")
@_limit_option
@db_option
@json_option
def history(thread: str, limit: int, db: str, as_json: bool) -> None:
    """List a thread's checkpoints on all branches, newest first."""
    view = stored_thread(open_db(db), thread)
    found = list(islice(view.history(), limit + 1))  # The last one only takes the older entries.
    ids = sorted(each.id for each in found)
    acts: dict[str, list[AuditEntry]] = {id: [] for id in ids}
    for entry in view.audit:
        # An edit of a subgraph names a checkpoint of that, and belongs with the thread's next one.
        position = bisect_left(ids, entry.checkpoint_id)
        if position < len(ids) and (entry.checkpoint_ns or ids[position] == entry.checkpoint_id):
            acts[ids[position]].append(entry)
    del found[limit:]
    if as_json:
        return say_json([_checkpoint_json(each, acts[each.id]) for each in found])
    rows = (
        (
            each.id,
            each.step,
            each.source,
            local_time(each.at),
            ", ".join(dict.fromkeys(each.next)),
            "; ".join(map(_brief_entry, acts[each.id])),
        )
        for each in found
    )
    return say_table(("CHECKPOINT", "STEP", "SOURCE", "AT", "NEXT", "AUDIT"), rows)


def _checkpoint_json(checkpoint: CheckpointInfo, entries: list[AuditEntry]) -> dict[str, Any]:
    return {
        "checkpoint_id": checkpoint.id,
        "parent_id": checkpoint.parent_id,
        "step": checkpoint.step,
        "source": checkpoint.source,
        "at": checkpoint.at,
        "next": checkpoint.next,
        "values": checkpoint.values,
        "audit": [audit_json(entry) for entry in entries],
    }


def _brief_entry(entry: AuditEntry) -> str:
    left = ", ".join(map(deed, entry.left_behind))
    return f"{deed(entry)} (left behind: {left})" if left else deed(entry)


@click.command()
@click.argument("thread")
@db_option
@json_option
def audit(thread: str, db: str, as_json: bool) -> None:
    """List all that people did to a thread, oldest first."""
    view = stored_thread(open_db(db), thread)
    entries = view.audit
    if as_json:
        return say_json([audit_json(entry) for entry in entries])
    for entry in entries:
        say_entry(entry, calls=view.calls if entry.call else ())
    return None if entries else say("Nobody has acted on this thread.")
