"""`redraft export` and `redraft corrections`: taking what reviewers did out of the database."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from redraft.checkpoint.codec import to_jsonable
from redraft.cli.options import db_option, json_option
from redraft.cli.selecting import (
    Filter,
    corrected_option,
    load_function,
    of_option,
    since_option,
    status_option,
)
from redraft.cli.stored import open_db
from redraft.cli.text import one_line, say, say_json, say_table
from redraft.replay import Correction
from redraft.replay.batch import UNREADABLE, stored_case
from redraft.replay.case import Case
from redraft.replay.corrections import corrections_in
from redraft.replay.files import write_case


@click.command()
@click.argument("threads", metavar="[THREAD]...", nargs=-1)
@click.option(
    "--to", "folder", required=True, type=click.Path(file_okay=False), help="The folder for the cases."
)
@click.option("--redact", metavar="FILE.py:NAME", help="A function that rewrites each text in the data.")
@db_option
@since_option
@status_option
@of_option
@corrected_option
@json_option
def export(
    threads: Sequence[str], folder: str, redact: str | None, db: str, as_json: bool, **how: Any
) -> None:
    """Write threads as cases, which `redraft replay FOLDER` runs with no database, network or key."""
    wanted = Filter(**how)
    if not threads and not any(wanted):
        raise click.UsageError("Name threads, or give --since, --status, --of or --corrected.")
    saver, rewrite = open_db(db), None if redact is None else load_function(redact, "--redact")
    written, problems = {}, {}
    for id in wanted.choose(saver, threads):
        try:
            written[id] = str(write_case(stored_case(saver, id), folder, rewrite))
        except UNREADABLE as error:
            problems[id] = str(error)
            say(one_line(str(error)), fg="yellow", err=True)
        except OSError as error:
            raise click.ClickException(f"Cannot write to {folder}: {error.strerror}.") from None
        else:
            if not as_json:
                say(one_line(f"Wrote {written[id]}"))
    if as_json:
        say_json({"written": written, "problems": problems})
    elif not written and not problems:
        say("No thread matches.")
    if written:
        advice = "Read them before you commit them" + ("." if redact else ", or rewrite that with --redact.")
        say(f"Cases hold their threads' data: inputs, prompts, results and answers. {advice}", err=True)
    if problems:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("threads", metavar="[THREAD]...", nargs=-1)
@db_option
@since_option
@status_option
@of_option
@click.option("--jsonl", is_flag=True, help="Print each one as a line of JSON, with its request and values.")
@json_option
def corrections(threads: Sequence[str], db: str, jsonl: bool, as_json: bool, **how: Any) -> None:
    """Count what people changed, by graph, node, tool and field, the most frequent first."""
    if jsonl and as_json:
        raise click.UsageError("Give --json or --jsonl, not both.")
    saver, problems = open_db(db), list[str]()
    counts: Counter[tuple[str, str, str, str]] = Counter()
    for case, found in _corrections(saver, Filter(**how, corrected=True).choose(saver, threads), problems):
        counts[case.graph, "|".join((*found.path, found.node)), found.tool, found.field] += 1
        if jsonl:
            click.echo(json.dumps(_example(case, found)))
    rows = [(count, *key) for key, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))]
    header = ("count", "graph", "node", "tool", "field")
    if as_json:
        say_json([dict(zip(header, row, strict=True)) for row in rows])
    elif not jsonl and rows:
        say_table([name.upper() for name in header], ([cell or "-" for cell in row] for row in rows))
    elif not jsonl:
        say("Nobody has changed a value in these threads.")
    if problems:
        raise click.exceptions.Exit(1)


def _corrections(saver: Any, ids: list[str], problems: list[str]) -> Iterator[tuple[Case, Correction]]:
    for id in ids:
        try:
            case = stored_case(saver, id, to_replay=False)
            yield from ((case, correction) for correction in corrections_in(case).values())
        except UNREADABLE as error:
            problems.append(id)
            say(one_line(f"{id}: {error}"), fg="yellow", err=True)


def _example(case: Case, correction: Correction) -> Any:
    names = ("kind", "node", "path", "tool", "field", "request", "original", "corrected", "reason", "by")
    return to_jsonable(
        {"thread_id": case.thread, "graph": case.graph} | {n: getattr(correction, n) for n in names}
    )
