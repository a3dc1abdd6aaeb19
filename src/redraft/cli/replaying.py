"""`redraft replay`: running stored threads and exported cases through today's code."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Final

import click

from redraft.checkpoint.urls import is_postgres, sqlite_path
from redraft.cli.junit import JUnit
from redraft.cli.options import db_option, graph_option, json_option, settings_options
from redraft.cli.replay_graphs import Graphs
from redraft.cli.selecting import (
    Filter,
    corrected_option,
    load_function,
    of_option,
    since_option,
    status_option,
)
from redraft.cli.stored import launch_of, open_db, stored_thread, target_of
from redraft.cli.targets import Target
from redraft.cli.text import one_line, say, say_json
from redraft.cli.values import read_object
from redraft.compat.factories import Factory
from redraft.errors import ReplayError
from redraft.pregel import Pregel
from redraft.replay import Report
from redraft.replay.batch import UNREADABLE, Job, Runner, stored_case
from redraft.replay.case import Case
from redraft.replay.files import case_files, read_case
from redraft.replay.replayer import Options

_Load = Callable[[], tuple[Pregel, Case]]
_Source = Pregel | Factory
_COLOURS: Final = {"same": "green", "different": "red", "error": "yellow", "-": "red", "+": "green"}


def _patterns(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> list[re.Pattern[str]]:
    try:
        return [re.compile(text) for text in given]
    except re.error as error:
        raise click.BadParameter(f"{error.pattern!r} is no regular expression: {error}.") from None


@click.command()
@click.argument("names", metavar="[THREAD|FOLDER]...", nargs=-1)
@db_option
@graph_option
@since_option
@status_option
@of_option
@corrected_option
@click.option("--ignore", multiple=True, callback=_patterns, metavar="REGEX", help="Mask this on both sides.")
@click.option("--ask", multiple=True, metavar="NODE", help="A node that acts. It gets its recorded writes.")
@click.option("--live-models", is_flag=True, help="Send the model requests that have no record.")
@click.option("--max-calls", type=click.IntRange(0), default=100, show_default=True, help="The most to send.")
@click.option("--yes", "-y", is_flag=True, help="Send them without asking.")
@click.option("--judge", metavar="FILE.py:NAME", help="Decides whether a correction is still needed.")
@click.option("--fixed", is_flag=True, help="Also fail while any correction is still needed.")
@click.option(
    "--jobs", "-j", type=click.IntRange(1, 64), default=4, show_default=True, help="How many at once."
)
@click.option("--junit", type=click.Path(dir_okay=False, writable=True), help="Write a JUnit file.")
@click.option("--unguarded-import", is_flag=True, help="Let the graph's import connect and write.")
@click.option("--async/--sync", "is_async", default=None, help="Whether to run in an event loop.")
@settings_options
@json_option
def replay(names: Sequence[str], **given: Any) -> None:
    """Run threads, or the cases in a folder, through today's code. Exit with 1 if any differs.

    Calls get their records, and people's answers, edits and corrections are given again. Nothing is stored,
    and no tool that acts is run.
    """
    wanted = Filter(given["since"], given["status"], given["of"], given["corrected"])
    if not names and not any(wanted):
        raise click.UsageError(
            "Name threads or a folder of cases, or give --since, --status, --of or --corrected."
        )
    output = _Output(
        given["junit"], as_json=given["as_json"], fixed=given["fixed"], is_live=given["live_models"]
    )
    with redirect_stdout(sys.stderr), Runner(given["jobs"], is_async=given["is_async"]) as runner:
        how = _how(given)
        settings = how["config"]["configurable"] | (how["context"] or {})
        keys = None if given["live_models"] else runner.keys
        graphs = Graphs(given["ask"], settings, keys, is_guarded=not given["unguarded_import"])
        loads = _Sources(given, graphs).loads(names, wanted)
        judge = given["judge"] and load_function(given["judge"], "--judge")
        output.write_junit()  # A file that cannot be written is found before anything is spent.
        if given["live_models"]:
            _announce_cost(runner, loads, how, given)
            how |= {"models": "live", "max_calls": given["max_calls"]}
        options = Options(**how, judge=judge)
        for report in runner.run(Job(name, load, options) for name, load in loads):
            output.add(report, len(loads))
    output.end()
    if output.has_failed:
        raise click.exceptions.Exit(1)


def _how(given: dict[str, Any]) -> dict[str, Any]:
    context = None if given["context"] is None else read_object(given["context"], "--context")
    settings = {} if given["config"] is None else read_object(given["config"], "--config")
    return {"ignore": given["ignore"], "context": context, "config": {"configurable": settings}}


def _announce_cost(runner: Runner, loads: list[tuple[str, _Load]], how: Any, given: dict[str, Any]) -> None:
    """Replay once with nothing to spend, to find how many threads would send a request."""
    trial = Options(**how, models="live", max_calls=0)
    reports = runner.run(Job(name, load, trial) for name, load in loads)
    count = sum(report.is_over_budget for report in reports)
    say(f"{count:,} of {_counted(len(loads), 'thread')} will send requests that have no record.", err=True)
    if count:
        say(f"At most {_counted(given['max_calls'], 'request')} will be sent (--max-calls).", err=True)
        if sys.stdin.isatty() and sys.stderr.isatty() and not (given["yes"] or given["as_json"]):
            click.confirm("Send them?", abort=True, err=True)


class _Sources:
    """Finds what the names stand for, and the graph of each."""

    def __init__(self, given: dict[str, Any], graphs: Graphs) -> None:
        self._db, self._graphs = given["db"], graphs
        self._named = None if given["target"] is None else Target.named(given["target"])

    @cached_property
    def _saver(self) -> Any:
        return open_db(self._db)

    def loads(self, names: Sequence[str], wanted: Filter) -> list[tuple[str, _Load]]:
        paths = [name for name in names if self._is_path(name)]
        files = [file for path in paths for file in case_files(path)]
        if files and self._named is None:
            raise click.UsageError("A case never chooses the code to run. Name it: --graph FILE.py:NAME")
        if files and any(wanted):
            raise click.UsageError("Cases cannot be filtered as threads are. Name the files instead.")
        threads = [name for name in names if name not in paths]
        ids = wanted.choose(self._saver, threads) if threads or not names else []
        if self._named is not None:
            self._graphs.source(self._named)  # If it cannot be loaded, that is said once.
        return [
            *((str(file), partial(self._from_file, file)) for file in dict.fromkeys(files)),
            *((id, partial(self._from_thread, id, self._source_of(id))) for id in ids),
        ]

    def _is_path(self, name: str) -> bool:
        """A thread may have the name of a folder, and then `./name` means the folder."""
        has_database = is_postgres(self._db) or os.path.exists(sqlite_path(self._db))
        if os.path.exists(name) and (os.sep in name or not has_database):
            return True
        if not has_database:
            return os.sep in name
        return os.path.exists(name) and self._saver.get_thread(name) is None

    def _source_of(self, thread_id: str) -> _Source | str:
        """Return a thread's graph or factory, or why it cannot be loaded."""
        if self._named is not None:
            return self._graphs.source(self._named)
        try:
            target = target_of(launch_of(stored_thread(self._saver, thread_id)))
            if target is None:
                return f"Thread {thread_id!r} did not begin with `redraft run`. Name its graph with --graph."
            target.require_consent(thread_id, may_ask=False)
            return self._graphs.source(target)
        except (*UNREADABLE, click.ClickException) as error:
            return str(error)

    def _from_thread(self, thread_id: str, source: _Source | str) -> tuple[Pregel, Case]:
        if isinstance(source, str):
            raise ReplayError(source)
        case = stored_case(self._saver, thread_id)
        return self._graphs.graph(source, case), case

    def _from_file(self, file: Path) -> tuple[Pregel, Case]:
        assert self._named is not None
        case = read_case(file)
        return self._graphs.graph(self._graphs.source(self._named), case), case


class _Output:
    """Prints each report as it comes, and the totals. What the graph's code prints goes to stderr."""

    def __init__(self, junit: str | None, *, as_json: bool, fixed: bool, is_live: bool) -> None:
        self._as_json, self._fixed, self._is_live = as_json, fixed, is_live
        self._stdout, self._shows_progress = sys.stdout, sys.stderr.isatty()
        self._counts: Counter[str] = Counter()
        self._shown: list[dict[str, Any]] = []
        self._junit, self._junit_path = JUnit("redraft replay"), junit
        self.has_failed = False

    def add(self, report: Report, total: int) -> None:
        failure, counts = report.failure(fixed=self._fixed), self._counts
        self.has_failed |= failure is not None
        self._junit.add(report.thread_id, failure, is_error=report.problem is not None)
        counts.update(
            {"threads": 1, report.status: 1, "live_calls": report.live_calls, "tokens": report.tokens}
        )
        for correction in report.corrections:
            counts.update(
                corrections=1, still_needed=correction.still_needed, unreached=not correction.was_reached
            )
        if self._as_json:
            self._shown.append(report.as_json())
            if self._shows_progress:
                click.echo(f"\r{counts['threads']:,} of {total:,}", err=True, nl=counts["threads"] == total)
            return
        with redirect_stdout(self._stdout):
            place = f"[{counts['threads']:>{len(str(total))}}/{total}]"
            say(f"{place} {one_line(report.thread_id)}: {report.status}", fg=_COLOURS[report.status])
            for line in self._details(report):
                say(f"    {line}", fg=_COLOURS.get(line[:1]))

    def _details(self, report: Report) -> Iterator[str]:
        yield from (report.failure(fixed=False) or "").splitlines()
        if len(report.differences) > 1:
            yield f"({_counted(len(report.differences) - 1, 'more difference')}: see --json)"
        for correction in report.corrections:
            if self._is_live or self._fixed or not correction.still_needed:
                yield one_line(f"The correction of {correction.subject} {correction.verdict}.")

    def write_junit(self) -> None:
        if self._junit_path is not None:
            try:
                self._junit.write(self._junit_path)
            except OSError as error:
                raise click.ClickException(f"Cannot write {self._junit_path}: {error}.") from None

    def end(self) -> None:
        counts = self._counts
        self.write_junit()
        if self._as_json:
            names = ("same", "different", "error", "corrections", "still_needed", "live_calls", "tokens")
            return say_json({name: counts[name] for name in names} | {"threads": self._shown})
        return say("\n".join(self._totals()) if counts["threads"] else "No thread matches.")

    def _totals(self) -> Iterator[str]:
        counts = self._counts
        errors = f", {counts['error']:,} could not be replayed" if counts["error"] else ""
        outcome = f"{counts['same']:,} same, {counts['different']:,} different{errors}"
        yield f"\n{_counted(counts['threads'], 'thread')}: {outcome}."
        if self._is_live:
            sent, tokens = _counted(counts["live_calls"], "request"), _counted(counts["tokens"], "token")
            yield f"Sent {sent}, for {tokens}."
        if counts["corrections"] or self._is_live:
            rest = f" ({counts['unreached']:,} not reached)" if counts["unreached"] else ""
            yield f"Corrections still needed: {counts['still_needed']:,} of {counts['corrections']:,}{rest}."


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
