"""The commands that only read: `threads`, `show`, `steps`, `history` and `audit`."""

from __future__ import annotations

from itertools import islice
from typing import Any, get_args

import click

from redraft.checkpoint.threads import moment
from redraft.cli.options import db_option, graph_option, json_option
from redraft.cli.revising import changes_json
from redraft.cli.session import Options, Session, head_of
from redraft.cli.stored import StoredThread, open_db, target_of
from redraft.cli.text import one_line, say, say_json, say_table
from redraft.cli.views import (
    brief,
    headline,
    local_time,
    say_diff,
    say_state,
    say_value,
    state_json,
    step_name,
)
from redraft.compat.loading import GraphLoadError
from redraft.engine.model.records import ThreadStatus
from redraft.types import StateSnapshot

_limit_option = click.option("--limit", type=click.IntRange(0, 10**9), default=50, show_default=True)


@click.command()
@click.option("--status", type=click.Choice(get_args(ThreadStatus), case_sensitive=False))
@_limit_option
@click.option("--offset", type=click.IntRange(0, 10**9), default=0)
@db_option
@json_option
def threads(status: str | None, limit: int, offset: int, db: str, as_json: bool) -> None:
    """List threads, the most recently updated first."""
    found = open_db(db).list_threads(status, limit, offset)
    if as_json:
        return say_json(found)
    rows = (
        (
            thread.thread_id,
            thread.status,
            local_time(thread.updated_at),
            ", ".join(dict.fromkeys(thread.next)),
            "; ".join(brief(question.value, 50) for question in thread.interrupts[:2]),
        )
        for thread in found
    )
    return say_table(("THREAD", "STATUS", "UPDATED", "NEXT", "QUESTION"), rows)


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
    stored = StoredThread(open_db(options["db"]), thread)
    state = _state(stored, checkpoint, Options(**options))
    status = stored.saver.get_thread(thread).status
    if options["as_json"]:
        return say_json(state_json(thread, status, state))
    if checkpoint is None:
        say(headline(thread, status, state), bold=True)
    say(f"Checkpoint {head_of(state)}", dim=True)
    return say_state(state, stored)


def _state(stored: StoredThread, checkpoint: str | None, options: Options) -> StateSnapshot:
    """Read through the graph where that is allowed and possible, and else from the log alone."""
    state, target = stored.state(checkpoint), target_of(stored.launch())
    if options.target is not None or (target is not None and target.is_known):
        try:
            session = Session(stored.id, options)
            return session.graph.get_state(state.config, subgraphs=True) if checkpoint else session.state()
        except GraphLoadError as error:
            if options.target is not None:
                raise
            say(str(error), err=True)
    if state.next:
        say(
            "Read without the graph: add --graph to see subgraphs, and the writes of an unfinished step.",
            err=True,
        )
    return state


@click.command()
@click.argument("thread")
@db_option
@json_option
def steps(thread: str, db: str, as_json: bool) -> None:
    """List the finished steps of a thread's branch, oldest first."""
    found = StoredThread(open_db(db), thread).steps()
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
    found = list(islice(StoredThread(open_db(db), thread).history(), limit))
    entries: list[dict[str, Any]] = [
        {
            "checkpoint_id": head.id,
            "parent_id": head.parent,
            "step": head.step,
            "source": head.source,
            "at": moment(head.at),
            "next": [name for _, name in head.frontier.entries()],
            "values": dict(head.values) if as_json else None,
        }
        for head in found
    ]
    if as_json:
        return say_json(entries)
    rows = (
        (e["checkpoint_id"], e["step"], e["source"], local_time(e["at"]), ", ".join(dict.fromkeys(e["next"])))
        for e in entries
    )
    return say_table(("CHECKPOINT", "STEP", "SOURCE", "AT", "NEXT"), rows)


@click.command()
@click.argument("thread")
@db_option
@json_option
def audit(thread: str, db: str, as_json: bool) -> None:
    """List all that people did to a thread, oldest first."""
    entries = StoredThread(open_db(db), thread).audit()
    if as_json:
        return say_json([{**vars(entry), "changes": changes_json(entry.changes)} for entry in entries])
    for entry in entries:
        kind = "approval" if entry.kind == "answer" and not entry.answers else entry.kind
        line = f"{local_time(entry.at)} {kind} by {entry.by or 'someone unknown'}"
        say(one_line(f"{line}: {entry.reason}" if entry.reason else line), bold=True, fg="yellow")
        for name, (before, after) in entry.changes.items():
            say_diff(name, before, after)
        for question, answer in entry.answers:
            say_value("asked", question.value)
            say_value("answered", answer)
    return None if entries else say("Nobody has acted on this thread.")
