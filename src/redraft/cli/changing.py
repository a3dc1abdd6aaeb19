"""`redraft edit` and `redraft correct`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from redraft.cli import options as shared
from redraft.cli import revising
from redraft.cli.prompt import Go
from redraft.cli.revising import Fields
from redraft.cli.running import conduct, continuation
from redraft.cli.session import Options, Session, fields_of, head_of, subgraphs_of
from redraft.cli.text import say, say_json
from redraft.cli.views import say_diff
from redraft.types import StateSnapshot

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
    session = Session(thread, Options(**options))
    state = session.expected_state()
    place = state if subgraph is None else _subgraph(session, state, subgraph)
    before = fields_of(place)
    fields = Fields(session.graph, revising.path_of(place), before)
    with fields.keeping_work():
        values = fields.changes(changes, replacements)
        if not values:
            raise click.ClickException("Nothing changed, so nothing was saved.")
        diffs = {name: (before.get(name), value) for name, value in values.items()}
        if asks := session.options.may_ask and not yes:
            _say_diffs(diffs)
            click.confirm("Save this edit?", abort=True)
        revising.save_edit(session, state, place, values, None)
    after = session.state()
    if session.options.as_json:
        changed = revising.changes_json(diffs)
        return say_json({"thread_id": thread, "checkpoint_id": head_of(after), "changes": changed})
    if not asks:
        _say_diffs(diffs)
    say("Saved.", fg="green")
    if after.next:
        say(f"To continue:\n  {continuation(session, after)}")
    return None


def _say_diffs(diffs: dict[str, tuple[Any, Any]]) -> None:
    for name, (before, after) in diffs.items():
        say_diff(name, before, after)


def _subgraph(session: Session, state: StateSnapshot, name: str) -> StateSnapshot:
    paused = dict(subgraphs_of(state))
    if name not in paused:
        raise click.ClickException(
            f"Thread {session.id!r} has no paused subgraph {name!r}. Paused: {', '.join(paused) or 'none'}."
        )
    return paused[name]


@click.command(epilog=_FORMS)
@click.argument("thread")
@click.argument("step")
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
    step: str,
    changes: Sequence[str],
    replacements: Sequence[tuple[str, str]],
    goto: Sequence[str],
    later_runs: str | None,
    dry_run: bool,
    yes: bool,
    **options: Any,
) -> None:
    """Correct what a step wrote, and run again only what depended on it.

    STEP is a node, or an id from `redraft steps`. With no CHANGE, what the step wrote opens in $EDITOR.
    """
    session = Session(thread, Options(**options))
    state = session.expected_state()
    found = revising.find_step(session, state, step)
    if later_runs is None and revising.has_later_runs(session, state, found):
        raise click.ClickException(
            f"Thread {thread!r} has had more runs since that step. Add --later-runs replay to give it "
            "their inputs again, or --later-runs drop to leave them behind."
        )
    if not (changes or replacements or goto):
        changes = revising.editable(session, found.path, list(found.writes)) or list(found.writes)
    fields = Fields(session.graph, found.path, found.writes)
    how = {"goto": list(goto) or None, "later_runs": later_runs}
    with fields.keeping_work():
        values = fields.changes(changes, replacements)
        if not values and not goto:
            raise click.ClickException("Nothing changed, so nothing was corrected.")
        forecast = revising.preview(session, state, found, values, how)
        report = revising.preview_json(forecast)
        if not session.options.as_json:
            revising.say_preview(forecast)
        elif dry_run:
            say_json({"thread_id": thread, "checkpoint_id": head_of(state), **report})
        if dry_run:
            return
        if not (yes or session.options.may_ask):
            raise click.ClickException("Nothing was changed. Add --yes to apply this correction.")
        if not yes:
            click.confirm("Apply this correction?", abort=True)
        head = revising.save_correction(session, state, found, values, how)
    if not session.options.as_json:
        say()
    conduct(session, Go(None, {"expect": head}), report)
