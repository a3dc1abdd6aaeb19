"""`redraft edit`, `redraft correct` and `redraft reject`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from redraft.cli import correcting, revising
from redraft.cli import options as shared
from redraft.cli.prompt import Go
from redraft.cli.revising import FieldEditor
from redraft.cli.running import run_to_pause, ways_on
from redraft.cli.session import Options, ThreadSession
from redraft.cli.states import headline, say_handed_over, state_json
from redraft.cli.text import say, say_json
from redraft.cli.views import say_changes, say_entry
from redraft.review import Call, Preview
from redraft.review.thread import PausedGraph, ThreadView, audit_json, call_json, changes_json, step_name

_FORMS = """\b
Each CHANGE is one of:
  field=VALUE    text if the field holds text, else JSON
  field=@FILE    the same, from a file
  field:=JSON    always JSON
  '{"field": 1}' or @FILE, a JSON object of fields
  field          opens $EDITOR
"""
_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.command(epilog=_FORMS)
@click.argument("thread")
@click.argument("changes", metavar="[CHANGE]...", nargs=-1)
@shared.replace_option
@click.option("--subgraph", metavar="NAME", help="Edit a paused subgraph, as `redraft show` names it.")
@_yes_option
@shared.expect_option
@shared.db_option
@shared.graph_option
@shared.settings_options
@shared.who_options
@shared.json_option
def edit(
    thread: str,
    changes: Sequence[str],
    replacements: Sequence[tuple[str, str]],
    subgraph: str | None,
    yes: bool,
    **options: Any,
) -> None:
    """Replace the values of fields, and change nothing else.

    In a terminal, it shows the difference and asks before saving.
    """
    if not changes and not replacements:
        raise click.ClickException("Say what to change, such as draft='New text' or --replace OLD NEW.")
    session = ThreadSession(thread, Options(**options))
    view = session.expected_view()
    place = _paused_graph(view, subgraph or "")
    editor = FieldEditor(place.fields, place.values)
    with editor.keeping_work():
        values = editor.changes(changes, replacements)
        if not values:
            raise click.ClickException("Nothing changed, so nothing was saved.")
        diffs = {name: (place.values.get(name), value) for name, value in values.items()}
        if asks := session.options.may_ask and not yes:
            say_changes(diffs)
            say_handed_over(view)
            click.confirm("Save this edit?", abort=True)
        revising.save_edit(session, view, place, values, None)
    after = session.view()
    if session.options.as_json:
        return say_json({**state_json(after, session.status()), "changes": changes_json(diffs)})
    if not asks:
        say_changes(diffs)
        say_handed_over(after)
    say("Saved.", fg="green")
    if after.outdated:
        say("The open question is from before this edit, so it must be asked again.")
    if after.state.next:
        say(ways_on(session, after))
    return None


def _paused_graph(view: ThreadView, name: str) -> PausedGraph:
    for graph in view.graphs:
        if graph.name == name:
            return graph
    paused = ", ".join(graph.name for graph in view.graphs[1:]) or "none"
    raise click.ClickException(f"Thread {view.id!r} has no paused subgraph {name!r}. Paused: {paused}.")


@click.command(epilog=_FORMS)
@click.argument("thread")
@click.argument("wanted", metavar="[STEP|CALL]", required=False)
@click.argument("changes", metavar="[CHANGE]...", nargs=-1)
@shared.replace_option
@click.option(
    "--goto", multiple=True, metavar="NODE", help="Replace the route that the step's Command chose."
)
@click.option(
    "--later-runs",
    type=click.Choice(["replay", "drop"], case_sensitive=False),
    help="What to do with the runs that followed the step's.",
)
@click.option("--allow", multiple=True, metavar="TOOL", help="Let a tool act again unasked. May be repeated.")
@click.option("--details", is_flag=True, help="Add the code locations behind the forecast's reasons.")
@click.option("--dry-run", is_flag=True, help="Show the difference and the forecast, and stop.")
@_yes_option
@shared.expect_option
@shared.db_option
@shared.graph_option
@shared.run_options
@shared.who_options
@shared.json_option
def correct(
    thread: str,
    wanted: str | None,
    changes: Sequence[str],
    replacements: Sequence[tuple[str, str]],
    goto: Sequence[str],
    later_runs: str | None,
    allow: Sequence[str],
    details: bool,
    dry_run: bool,
    yes: bool,
    **options: Any,
) -> None:
    """Correct what a call returned or a step wrote, and run again only what depended on it.

    With only --replace, it finds the call or the step that OLD first came from. STEP is a node, or an id from
    `redraft steps`. CALL is an id from `redraft calls`, and its one field is `result`. With no CHANGE, the
    value opens in $EDITOR.
    """
    if wanted is None and not replacements:
        raise click.UsageError("Say what to correct: --replace OLD NEW, or a STEP or a CALL.")
    session = ThreadSession(thread, Options(**options))
    view = session.expected_view()
    if wanted is None:
        found = correcting.find_origin(session, view, replacements[0][0])
    else:
        found = correcting.find_subject(session, view, wanted)
    if isinstance(found, Call) and goto:
        raise click.ClickException("A call has no route. For --goto, name its step.")
    if later_runs is None and correcting.has_later_runs(view, found):
        raise click.ClickException(
            f"Thread {thread!r} has had more runs since that step. Add --later-runs replay to give it "
            "their inputs again, or --later-runs drop to leave them behind."
        )
    editor = correcting.editor_of(view, found)
    if not (changes or replacements or goto):
        changes = editor.editable(session.options.roles) or list(editor.values)
    how = {"goto": list(goto) or None, "later_runs": later_runs, "allow": allow}
    with editor.keeping_work():
        values = editor.changes(changes, replacements)
        if not values and not goto:
            raise click.ClickException("Nothing changed, so nothing was corrected.")
        correction = correcting.Correction(session, view, found, values, how)
        forecast = correction.preview()
        report = _report(forecast)
        if not session.options.as_json:
            correcting.say_preview(forecast, with_details=details)
        elif dry_run:
            say_json({"thread_id": thread, "checkpoint_id": view.head, **report})
        if dry_run:
            return
        if not (yes or session.options.may_ask):
            raise click.ClickException("Nothing was changed. Add --yes to apply this correction.")
        if not yes:
            click.confirm("Apply this correction?", abort=True)
        head = correction.save()
    if not session.options.as_json:
        say()
    run_to_pause(session, Go(None, {"expect": head}), report)


def _report(preview: Preview) -> dict[str, Any]:
    """Return what `--json` prints of a preview: its steps by id and name, without their writes."""
    forecast = [
        {"step": f.step.id, "node": step_name(f.step), "verdict": f.verdict, "why": f.why, "detail": f.detail}
        for f in preview
    ]
    return {
        "step": preview.step.id,
        "call": preview.call and call_json(preview.call),
        "changes": changes_json(preview.changes),
        "forecast": forecast,
        "tools": preview.tools,
        "nodes": preview.nodes,
        "warnings": preview.warnings,
    }


@click.command()
@click.argument("thread")
@shared.expect_option
@shared.db_option
@shared.graph_option
@shared.who_options
@shared.json_option
def reject(thread: str, **options: Any) -> None:
    """End a paused or failed run without running what is due.

    Its questions close, its state stays, and the thread can take new input.
    """
    session = ThreadSession(thread, Options(**options))
    view = session.expected_view()
    status = session.status()
    if not view.state.next and status != "error":
        raise click.ClickException(f"{headline(view, status)} There is nothing to reject.")
    revising.save_rejection(session, view)
    after, status = session.view(), session.status()
    if session.options.as_json:
        rejection = after.rejection and audit_json(after.rejection)
        return say_json({**state_json(after, status), "rejection": rejection})
    say(headline(after, status), bold=True)
    if after.rejection is not None:
        say_entry(after.rejection)
    return None
