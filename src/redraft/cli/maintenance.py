"""The commands that look after a database: `prune` and `check`."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import click

from redraft.checkpoint.check import check as check_database
from redraft.checkpoint.maintenance import PruneReport, prune_database
from redraft.cli.options import db_option, json_option
from redraft.cli.stored import open_db
from redraft.cli.text import say, say_json

_UNITS = ("seconds", "minutes", "hours", "days", "weeks")
_REASONS = {
    "waiting": "waiting for a person (--include-waiting prunes these too)",
    "busy": "in use",
    "correcting": "with an unfinished correction",
    "damaged": "damaged (`redraft check` says how)",
}


def _age(ctx: click.Context, param: click.Parameter, text: str | None) -> timedelta | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,7}(?:\.\d+)?)\s*([a-z]+)\s*", text, re.IGNORECASE | re.ASCII)
    # To some, "6M" means months. Taking it for minutes would delete nearly everything.
    if match and match[2] != "M":
        for unit in _UNITS:
            if unit.startswith(match[2].lower()):
                return timedelta(**{unit: float(match[1])})
    raise click.BadParameter(f"{text!r} is not an age. Write a number and s, m, h, d or w, as in 30d.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@click.command()
@click.option("--older-than", metavar="AGE", callback=_age, help="Delete threads unchanged for, say, 30d.")
@click.option(
    "--keep-last", metavar="N", type=click.IntRange(min=1), help="Keep only each thread's last N checkpoints."
)
@click.option("--include-waiting", is_flag=True, help="Also prune threads that wait for a person.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and change nothing.")
@db_option
@json_option
def prune(db: str, as_json: bool, **rules: Any) -> None:
    """Delete old threads or old history, and free the space."""
    if rules["older_than"] is None and rules["keep_last"] is None:
        raise click.UsageError("Say what to prune: give --older-than, --keep-last or both.")
    report = prune_database(open_db(db), **rules)
    if as_json:
        return say_json({**asdict(report), "dry_run": rules["dry_run"]})
    return _say_pruned(report, rules["dry_run"])


def _say_pruned(report: PruneReport, dry_run: bool) -> None:
    say(
        f"{'Would delete' if dry_run else 'Deleted'} {_count(len(report.deleted), 'thread')}, and "
        f"{_count(report.checkpoints, 'checkpoint')} of {_count(len(report.shortened), 'other')}: "
        f"{_count(report.bytes, 'byte')} of records."
    )
    for reason, number in Counter(report.spared.values()).items():
        say(f"Spared {_count(number, 'thread')} {_REASONS[reason]}.")


@click.command()
@db_option
@json_option
def check(db: str, as_json: bool) -> None:
    """Verify every stored thread. Exit with 1 if any is damaged."""
    report = check_database(open_db(db))
    if as_json:
        say_json({"ok": report.ok, **asdict(report)})
    else:
        for problem in report.problems:
            say(problem.message if problem.thread_id is None else f"{problem.thread_id}: {problem.message}")
        verdict = "no problems" if report.ok else _count(len(report.problems), "problem")
        say(f"Checked {_count(report.threads, 'thread')} and {_count(report.records, 'record')}: {verdict}.")
    if not report.ok:
        raise click.exceptions.Exit(1)
