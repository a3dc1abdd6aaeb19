"""The threads in the order in which people work through them, and who has taken which."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Final, NamedTuple

from redraft._time import now
from redraft.server.storage import search, threads
from redraft.server.storage.database import Transaction, dump
from redraft.server.storage.runs import Run

TABS: Final = ("waiting", "running", "failed", "finished")
Place = tuple[int, str]
"""Where a thread is in its tab: a number to sort by, and its id."""

_IS_SCHEDULED: Final = """t.thread_id IN (
    SELECT thread_id FROM redraft_runs WHERE status IN ('pending', 'running'))"""
_AT_REST: Final = f"CASE WHEN {_IS_SCHEDULED} THEN 'running' ELSE 'finished' END"
_IS_OVER: Final = "t.thread_id IN (SELECT thread_id FROM redraft_inbox WHERE is_over = 1)"
_TAB: Final = f"""CASE t.status WHEN 'busy' THEN 'running' WHEN 'idle' THEN {_AT_REST}
    WHEN 'error' THEN CASE WHEN {_IS_OVER} THEN {_AT_REST} ELSE 'failed' END
    ELSE CASE WHEN {_IS_OVER} THEN {_AT_REST} ELSE 'waiting' END END"""
_SINCE: Final = "coalesce(i.since, t.updated_at)"
_BATCH, _LONGEST_HINT, _MOST_HINTS = 2000, 200, 8


class Item(NamedTuple):
    """A thread in a tab."""

    place: Place
    version: int | None
    status: str
    updated_at: int

    @property
    def thread_id(self) -> str:
        """The thread's id."""
        return self.place[1]


@dataclass
class Query:
    """Which threads are wanted."""

    words: Collection[str] = ()
    graph_id: str = ""
    accepts: Callable[[Mapping[str, Any]], bool] | None = None
    """Judges a thread's metadata, which SQL cannot do alike in both databases."""
    hints: Sequence[str] = ()
    """Texts that accepted metadata holds, by which SQL rules out most of the rest."""

    def page(self, tx: Transaction, tab: str, limit: int, offset: int) -> tuple[list[Item], dict[str, int]]:
        """Return a part of a tab, and how many threads each tab has. It looks at each thread once.

        The longest wait comes first, or else the latest change.
        """
        source, parameters = self._source(tx)
        found = f"""SELECT {_order(tab)} AS place, t.thread_id, {_TAB} AS tab, {self._metadata} {source}"""
        if self.accepts is None:
            sums = ", ".join(f"count(*) FILTER (WHERE tab = '{name}') AS {name}" for name in TABS)
            rows = tx.rows(
                f"""WITH found AS MATERIALIZED ({found}) SELECT place, thread_id, {", ".join(TABS)}
                FROM (SELECT {sums} FROM found) counts LEFT JOIN (
                    SELECT place, thread_id FROM found WHERE tab = ? ORDER BY 1, 2 LIMIT ? OFFSET ?
                ) part ON true ORDER BY 1, 2""",
                *(*parameters, tab, limit, offset),
            )
            ids, counts = (
                [row[1] for row in rows if row[1] is not None],
                Counter(dict(zip(TABS, rows[0][2:], strict=True))),
            )
        else:
            takes = cache(self._takes)
            rows = [row for row in tx.rows(f"{found} ORDER BY 1, 2", *parameters) if takes(row[3])]
            ids = [row[1] for row in rows if row[2] == tab][offset : offset + limit]
            counts = Counter(row[2] for row in rows)
        marks = ", ".join("?" * len(ids)) or "NULL"
        items = Query()._items(tx, tab, f"AND t.thread_id IN ({marks})", ids, limit)
        return items, {name: counts[name] for name in TABS}

    def after(self, tx: Transaction, tab: str, place: Place, name: str) -> Item | None:
        """Return the first thread after a place that is not that thread, and that no other person has."""
        condition = f"""AND ({_order(tab)}, t.thread_id) > (?, ?) AND t.thread_id <> ? AND t.thread_id NOT IN
            (SELECT thread_id FROM redraft_takes WHERE ends_at > ? AND taken_by <> ?)"""
        return next(iter(self._items(tx, tab, condition, [*place, place[1], now(), name], 1)), None)

    def find(self, tx: Transaction, tab: str, thread_id: str) -> Item | None:
        """Return one thread, if it is in the tab."""
        return next(iter(self._items(tx, tab, "AND t.thread_id = ?", [thread_id], 1)), None)

    def _items(self, tx: Transaction, tab: str, condition: str, values: list[Any], limit: int) -> list[Item]:
        source, parameters = self._source(tx)
        statement = f"""SELECT {_order(tab)}, t.thread_id, t.version, t.status, t.updated_at, {self._metadata}
            {source} AND {_TAB} NOT IN (?, ?, ?) {condition} ORDER BY 1, 2 LIMIT ? OFFSET ?"""
        # Asked for one tab, PostgreSQL would expect few rows, and join them one by one.
        parameters += [*(other for other in TABS if other != tab), *values]
        if self.accepts is None:
            rows = tx.rows(statement, *parameters, limit, 0)
        else:
            rows, read, size = [], 0, limit
            while len(rows) < limit:
                batch = tx.rows(statement, *parameters, size, read)
                rows += [row for row in batch if self._takes(row[-1])]
                if len(batch) < size:
                    break
                read, size = read + size, max(_BATCH, size * 4)
            rows = rows[:limit]
        return [Item((order, id), version, status, at) for order, id, version, status, at, _ in rows]

    @property
    def _metadata(self) -> str:
        return "CAST('' AS TEXT)" if self.accepts is None else "t.metadata"

    def _takes(self, metadata: str) -> bool:
        return self.accepts is None or self.accepts(json.loads(metadata))

    def _source(self, tx: Transaction) -> tuple[str, list[Any]]:
        conditions = ["true"]
        parameters: list[Any] = []
        if self.words:
            condition, parameters = search.matching(tx, self.words)
            conditions.append(condition)
        if self.graph_id:
            conditions.append("t.graph_id = ?")
            parameters.append(self.graph_id)
        for hint in self.hints[:_MOST_HINTS]:
            conditions.append("t.metadata LIKE ? ESCAPE '!'")
            parameters.append("%" + re.sub("[!%_]", r"!\g<0>", dump(hint[:_LONGEST_HINT])[1:-1]) + "%")
        entries = "LEFT JOIN redraft_inbox i ON i.thread_id = t.thread_id"
        return f"FROM ({threads.listed(tx)}) t {entries} WHERE {' AND '.join(conditions)}", parameters


def _order(tab: str) -> str:
    return _SINCE if tab == "waiting" else "-t.updated_at"


class Take(NamedTuple):
    """Who has a thread, and until when."""

    by: str
    ends_at: int


def takes(tx: Transaction, thread_ids: Sequence[str]) -> dict[str, Take]:
    """Return who has each of these threads, where someone does."""
    marks = ", ".join("?" * len(thread_ids)) or "NULL"
    query = "SELECT thread_id, taken_by, ends_at FROM redraft_takes WHERE ends_at > ? AND thread_id IN"
    return {id: Take(by, end) for id, by, end in tx.rows(f"{query} ({marks})", now(), *thread_ids)}


def take(tx: Transaction, thread_id: str, new: Take, instead_of: str) -> Take:
    """Give a thread to a person, unless someone other than `instead_of` has it. Return who has it then."""
    tx.lock(f"thread:{thread_id}")
    held = takes(tx, [thread_id]).get(thread_id)
    if held is not None and held.by not in (new.by, instead_of):
        return held
    tx.change(
        """INSERT INTO redraft_takes SELECT thread_id, ?2, ?3 FROM redraft_served_threads WHERE thread_id = ?1
        ON CONFLICT (thread_id) DO UPDATE SET taken_by = ?2, ends_at = ?3""",
        *(thread_id, *new),
    )
    return new


def extend(tx: Transaction, thread_id: str, new: Take) -> None:
    """Move the end of a person's take, if they have the thread."""
    statement = "UPDATE redraft_takes SET ends_at = ? WHERE thread_id = ? AND taken_by = ? AND ends_at > ?"
    tx.change(statement, new.ends_at, thread_id, new.by, now())


def release(tx: Transaction, thread_id: str, name: str) -> None:
    """Free a thread, if this person has it."""
    tx.change("DELETE FROM redraft_takes WHERE thread_id = ? AND taken_by = ?", thread_id, name)


class Ending(NamedTuple):
    """How a run ended."""

    status: str
    at: int
    has_begun: bool
    error: Mapping[str, str] | None
    dismissal: Mapping[str, str | None] | None
    """`by` whom, and for what `reason`."""


def last_ending(tx: Transaction, thread_id: str) -> Ending | None:
    """Return how the thread's last run ended. One that never began counts only if none did."""
    rows = tx.rows(
        """SELECT status, updated_at, attempt, outcome FROM redraft_runs
        WHERE thread_id = ? AND status NOT IN ('pending', 'running')
        ORDER BY attempt > 0 DESC, updated_at DESC LIMIT 1""",
        thread_id,
    )
    for status, at, attempt, stored in rows:
        outcome = json.loads(stored)
        return Ending(status, at, attempt > 0, outcome.get("error"), outcome.get("dismissal"))
    return None


def dismiss(tx: Transaction, run: Run, dismissal: Mapping[str, str | None]) -> None:
    """Add to the outcome of a run that failed who has dismissed it."""
    outcome = dump({**run.outcome, "dismissal": dismissal})
    tx.change("UPDATE redraft_runs SET outcome = ? WHERE run_id = ?", outcome, run.run_id)


def next_start(tx: Transaction, thread_id: str) -> int | None:
    """Return the time before which none of the thread's unfinished runs starts."""
    query = (
        "SELECT min(not_before) FROM redraft_runs WHERE thread_id = ? AND status IN ('pending', 'running')"
    )
    start: int | None = tx.rows(query, thread_id)[0][0]
    return start
