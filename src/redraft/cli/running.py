"""`redraft run` and `redraft resume`: taking a thread to its next pause, or its end."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import click

from redraft.cli.answers import parse_answer
from redraft.cli.failures import message_for
from redraft.cli.options import db_option, expect_option, graph_option, json_option, run_options, who_options
from redraft.cli.outcomes import say_outcome
from redraft.cli.prompt import Go, approval, review
from redraft.cli.session import Options, ThreadSession
from redraft.cli.states import headline, say_state, state_json
from redraft.cli.text import one_line, say, say_json
from redraft.cli.values import read_json, read_text
from redraft.cli.views import brief, deed, say_value
from redraft.constants import INTERRUPT
from redraft.errors import ConflictError, ThreadBusyError, UnfinishedCorrectionError, is_invalid_resume
from redraft.review.thread import GraphFields, ThreadView, nodes_of, outcome_json
from redraft.types import Command


@click.command()
@click.argument("target")
@click.option("--input", "given", default="{}", metavar="JSON|@FILE", help="The run's input.")
@click.option("--thread", metavar="ID", help="The thread to run on.  [default: a new one]")
@db_option
@run_options
@who_options
@json_option
def run(given: str, thread: str | None, **options: Any) -> None:
    """Run a graph, showing each step as it finishes.

    TARGET is a name in ./langgraph.json, file.py:name or package.module:name. It names a compiled graph,
    a StateGraph, or a function that returns or yields one.
    """
    if (input := read_json(given, "--input")) is None:
        raise click.ClickException("--input cannot be null. To continue a thread, use `redraft resume`.")
    session = ThreadSession(thread or secrets.token_hex(4), Options(**options), starts=True)
    _check_input(session, input)
    before = session.view()
    if before.state.next and not before.is_correcting:
        waiting = ", ".join(before.state.next)
        say(f"New input leaves behind the run that waited at {waiting}.", fg="yellow", err=True)
    say(f"Thread {one_line(session.id)}", bold=True, err=session.options.as_json)
    run_to_pause(session, Go(input, session.who()))


def _check_input(session: ThreadSession, input: Any) -> None:
    """Refuse a key that the graph does not take. The engine would drop it, and so hide a slip."""
    keys = GraphFields([session.loaded]).inputs
    if not keys:
        return
    if not isinstance(input, dict):
        raise click.ClickException(f"--input must be a JSON object with keys from: {', '.join(keys)}.")
    for name in input:
        if name not in keys:
            raise click.ClickException(f"The graph takes no input {name!r}. It takes: {', '.join(keys)}.")


@click.command()
@click.argument("thread")
@click.option("--answer", metavar="TEXT|JSON|@FILE", help="Answer the one open question.")
@click.option("--answer-to", nargs=2, multiple=True, metavar="ID ANSWER", help="Answer a question by its id.")
@click.option("--retry", is_flag=True, help="Run the nodes that wait for an answer again, without one.")
@click.option("--ask-again", is_flag=True, help="Have a question from before an edit asked again.")
@click.option("--review", "reviews", is_flag=True, help="Open the review prompt instead of approving.")
@expect_option
@db_option
@graph_option
@run_options
@who_options
@json_option
def resume(
    thread: str,
    answer: str | None,
    answer_to: Sequence[tuple[str, str]],
    retry: bool,
    ask_again: bool,
    reviews: bool,
    **options: Any,
) -> None:
    """Approve a pause, answer a question, or retry a failed run."""
    session = ThreadSession(thread, Options(**options))
    session.require_settings()
    view = session.expected_view()
    if not view.state.next:
        raise click.ClickException(f"{headline(view, session.status())} There is nothing to resume.")
    answers = _answers(session, view, answer, answer_to)
    if ask_again and not view.outdated:
        raise _refusal(session, view, f"Thread {thread!r} has no outdated question to ask again.")
    is_decided = bool(answers) or retry or ask_again
    if is_decided or not (reviews or view.state.interrupts):
        return run_to_pause(session, approval(session, view, answers))
    if session.options.may_ask and not session.options.no_prompt:
        return run_to_pause(session, review(session))
    if view.outdated:
        raise _outdated(session, view)
    problem = (
        f"Thread {thread!r} waits for an answer." if view.state.interrupts else "--review needs a terminal."
    )
    raise _refusal(session, view, problem)


def _refusal(session: ThreadSession, view: ThreadView, problem: str) -> click.ClickException:
    return click.ClickException(f"{problem}\n{ways_on(session, view)}")


def _outdated(session: ThreadSession, view: ThreadView) -> click.ClickException:
    edits = "; ".join(f"{deed(entry)} of {', '.join(entry.changes)}" for entry in view.unseen_edits)
    problem = (
        f"Thread {view.id!r} has changed since its question was asked ({one_line(edits)}), so it takes no "
        f"answer to that outdated question. See what changed with: {session.command('show')}"
    )
    return _refusal(session, view, problem)


def _answers(
    session: ThreadSession, view: ThreadView, answer: str | None, by_id: Sequence[tuple[str, str]]
) -> dict[str, Any]:
    """Return the given answers by id, or refuse them all."""
    if answer is None and not by_id:
        return {}
    questions = {question.id: question for question in view.state.interrupts}
    if view.outdated:  # An answer to another question would also run this one's node again.
        raise _outdated(session, view)
    if answer is not None:
        if not questions:
            problem = f"Thread {view.id!r} has no open question, so it takes no answer. Nothing was changed."
            raise _refusal(session, view, problem)
        if len(questions) > 1 or by_id:
            problem = f"--answer is for a lone open question, and thread {view.id!r} has {len(questions)}."
            raise _refusal(session, view, problem)
        by_id = [(id, answer) for id in questions]
    for id, _ in by_id:
        if id not in questions:
            raise ConflictError(
                f"Thread {session.id!r} has no open question {id!r}. Someone may have answered it. "
                f"See where it stands with: {session.command('show')}"
            )
    return {id: parse_answer(read_text(text), questions[id]) for id, text in by_id}


def run_to_pause(session: ThreadSession, go: Go | None, report: Mapping[str, Any] | None = None) -> None:
    """Run, with a review at each pause if someone is there, and tell where the thread ends up."""
    prompts = session.options.may_ask and not session.options.no_prompt
    was_shown = go is None
    while go is not None:
        try:
            _advance(session, go)
        except Exception as error:
            if not (prompts and (is_invalid_resume(error) or isinstance(error, ConflictError))):
                raise
            say(message_for(error), fg="red")
            if session.status() == "busy":
                raise click.exceptions.Exit(1) from error
        was_shown = prompts and bool(session.view().state.next)
        go = review(session) if was_shown else None
    _conclude(session, report or {}, was_shown)


def _advance(session: ThreadSession, go: Go) -> None:
    """Run once. Refusals that the library words as Python calls are worded as commands."""
    try:
        session.stream(go.input, _say_step, **go.keywords)
    except UnfinishedCorrectionError as error:
        raise click.ClickException(
            f"Thread {session.id!r} has an unfinished correction, so it takes no new input.\n"
            f"To finish it:\n  {session.command('resume')}\nTo give it up:\n  {session.command('reject')}"
        ) from error
    except ConflictError as error:
        if isinstance(go.input, Command) and not isinstance(error, ThreadBusyError):
            raise ConflictError(
                f"Thread {session.id!r} has moved on, or someone has answered that question. "
                f"See where it stands with: {session.command('show')}"
            ) from error
        raise
    except (Exception, KeyboardInterrupt) as error:
        if not is_invalid_resume(error):
            _say_way_back(session)
        raise


def _say_way_back(session: ThreadSession) -> None:
    try:
        state = session.view().state
    except Exception:  # The first error is the one to report.
        return
    if state.next:
        failed = one_line(", ".join(task.name for task in state.tasks if task.error))
        story = f"{failed} failed" if failed else "The run stopped"
        say(f"{story}. Finished steps are kept. To go on: {session.command('resume')}", err=True)


def _say_step(namespace: tuple[str, ...], chunk: Mapping[str, Any]) -> None:
    marks = [mark for mark, is_set in chunk.get("__metadata__", {}).items() if is_set]
    above = nodes_of("|".join(namespace))
    for node, update in chunk.items():
        if node in (INTERRUPT, "__metadata__"):
            continue
        name = one_line("|".join([*above, node])) + "".join(f" ({mark})" for mark in marks)
        say(f"* {name}", fg="cyan" if marks else "green")
        if update is not None and not marks:
            for key, value in (update if isinstance(update, dict) else {"value": update}).items():
                say(f"    {one_line(str(key))}: {brief(value)}", dim=True)


def _conclude(session: ThreadSession, report: Mapping[str, Any], was_shown: bool) -> None:
    view, status = session.view(), session.status()
    state, outcome = view.state, view.outcome
    command = continuation(session, view) if state.next else None
    if session.options.as_json:
        reuse = outcome and outcome_json(outcome)
        return say_json({**state_json(view, status), "resume": command, "reuse": reuse, **report})
    if not (was_shown and state.next):
        say(f"\n{headline(view, status)}", bold=True)
        if state.next:
            say_state(view)
        else:
            _say_output(session, state.values)
    if outcome is not None:
        say_outcome(outcome, is_done=not state.next)
    if command is not None:
        say(f"\n{ways_on(session, view)}")
        say(f"To review it in a terminal:\n  {session.command('resume', '--review')}")


def _say_output(session: ThreadSession, values: Any) -> None:
    keys = session.graph.output_channels
    if isinstance(keys, str):
        return say_value("value", values)
    for name in keys:
        if name in values:
            say_value(name, values[name])
    return None


def continuation(session: ThreadSession, view: ThreadView) -> str:
    """Return the command that goes on from the pause in `view`, and from no later one."""
    words = ["--expect", view.head]
    if view.outdated:
        return session.command("resume", *words, "--ask-again")
    for question in view.state.interrupts:
        words += ["--answer-to", question.id, "ANSWER"]
    return session.command("resume", *words)


def ways_on(session: ThreadSession, view: ThreadView) -> str:
    """Name the commands that go on from the pause in `view`, and that reject it."""
    purpose = "To have it asked again" if view.outdated else "To continue"
    rejection = session.command("reject", "--expect", view.head)
    return f"{purpose}:\n  {continuation(session, view)}\nTo reject the run:\n  {rejection}"
