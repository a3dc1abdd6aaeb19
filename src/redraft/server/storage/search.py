"""The index of the queue: the words of each thread, since when it has waited, and its line in a list."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Final, NamedTuple

from redraft.server.storage import threads
from redraft.server.storage.database import Transaction

UNREADABLE: Final = "unreadable"
"""The status in the stamp of a thread whose state could not be indexed."""
_WORDS_IN_A_ROW: Final = 4000
"""A `tsvector` holds at most a megabyte."""
_COLUMNS: Final = "thread_id, version, status, described_at, has_state, since, is_over, line"
_CHANGED: Final = """SELECT thread_id FROM redraft_threads
    WHERE status IN ('idle', 'busy', 'interrupted', 'error') AND updated_at >= ?3
    UNION ALL SELECT thread_id FROM redraft_served_threads WHERE updated_at >= ?3
    UNION ALL SELECT thread_id FROM redraft_inbox WHERE status = 'busy'"""
"""It names every status because the log's index begins with that."""


class Stamp(NamedTuple):
    """All that tells whether a thread has changed since it was indexed."""

    thread_id: str
    version: int
    status: str
    described_at: int


class Entry(NamedTuple):
    """What the index holds of one thread."""

    stamp: Stamp
    since: int
    is_over: bool
    """It was cancelled or dismissed, so it needs nobody, whatever its status."""
    words: Collection[str]
    line: str | None = None
    """What a list shows of it, so that a list need not open its state."""


def behind(tx: Transaction, has_state: bool, since: int | None, limit: int) -> tuple[list[Stamp], int]:
    """Return the threads whose entries are missing or old, the latest first, and how many there are.

    With `since`, only threads that were running or have changed since then are looked at.
    """
    rows = tx.rows(
        f"""SELECT t.thread_id, coalesce(t.version, 0), t.status, t.described_at, count(*) OVER ()
        FROM ({threads.listed(tx)}) t LEFT JOIN redraft_inbox i ON i.thread_id = t.thread_id
        WHERE (i.thread_id IS NULL OR i.version <> coalesce(t.version, 0) OR i.described_at <> t.described_at
            OR i.has_state <> ?1 OR CASE WHEN i.status = 'busy' THEN t.status <> 'busy' ELSE false END)
            {"" if since is None else f"AND t.thread_id IN ({_CHANGED})"}
        ORDER BY t.updated_at DESC LIMIT ?2""",
        *(int(has_state), limit, *([] if since is None else [since])),
    )
    return [Stamp(*row[:-1]) for row in rows], rows[0][-1] if rows else 0


def lines(tx: Transaction, thread_ids: Sequence[str]) -> dict[str, str]:
    """Return the line of each of these threads that has one, and has not changed since it was indexed."""
    return dict(
        tx.rows(
            f"""SELECT i.thread_id, i.line
            FROM redraft_inbox i JOIN ({threads.listed(tx)}) t ON t.thread_id = i.thread_id
            WHERE i.version = coalesce(t.version, 0) AND i.described_at = t.described_at
                AND i.status = t.status AND i.line IS NOT NULL
                AND i.thread_id IN ({", ".join("?" * len(thread_ids)) or "NULL"})""",
            *thread_ids,
        )
    )


def forget_unreadable(tx: Transaction) -> None:
    """Have the threads that could not be read indexed again."""
    tx.lock("inbox")
    tx.change("DELETE FROM redraft_inbox WHERE status = ?", UNREADABLE)


def store(tx: Transaction, entries: Sequence[Entry], has_state: bool) -> None:
    """Replace the entries of those of these threads that still exist."""
    tx.lock("inbox")
    for entry in entries:
        tx.change("DELETE FROM redraft_inbox WHERE thread_id = ?", entry.stamp.thread_id)
        row = (*entry.stamp, int(has_state), entry.since, int(entry.is_over), entry.line)
        (_insert_postgres if tx.is_postgres else _insert_sqlite)(tx, row, list(entry.words))


def _insert_sqlite(tx: Transaction, row: Sequence[object], words: list[str]) -> None:
    statement = f"""INSERT INTO redraft_inbox ({_COLUMNS})
        SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8 FROM redraft_served_threads WHERE thread_id = ?1"""
    if tx.change(statement, *row):
        statement = "INSERT INTO redraft_words (rowid, words) VALUES (last_insert_rowid(), ?)"
        tx.change(statement, " ".join(words))


def _insert_postgres(tx: Transaction, row: Sequence[object], words: list[str]) -> None:
    statement = f"""INSERT INTO redraft_inbox ({_COLUMNS}, logged_id)
        SELECT thread_id, ?2, ?3, ?4, ?5, ?6, ?7, ?8,
            (SELECT thread_id FROM redraft_threads WHERE thread_id = ?1 FOR KEY SHARE)
        FROM redraft_served_threads WHERE thread_id = ?1 FOR KEY SHARE"""
    if tx.change(statement, *row):
        statement = "INSERT INTO redraft_words VALUES (?, ?, array_to_tsvector(string_to_array(?, ' ')))"
        for start in range(0, len(words), _WORDS_IN_A_ROW):
            tx.change(statement, row[0], start, " ".join(words[start : start + _WORDS_IN_A_ROW]))


def matching(tx: Transaction, words: Collection[str]) -> tuple[str, list[str]]:
    """Return a condition that thread `t`, with its entry `i`, has a word that begins with each of these.

    Its parameters come with it. The words come from `words_of`, so none holds a quote.
    """
    if tx.is_postgres:
        # Seeing a common word, the planner would unpack every row in place of using the index. It is kept
        # from seeing the words, and so from joining by a guess at how many rows they find.
        each = "SELECT thread_id FROM redraft_words WHERE words @@ (SELECT ?::text::tsquery)"
        found = " INTERSECT ".join([each] * len(words))
        return f"(t.thread_id IN ({found})) IS TRUE", [f"'{word}':*" for word in words]
    condition = "i.seq IN (SELECT rowid FROM redraft_words WHERE redraft_words MATCH ?)"
    return condition, [" ".join(f'"{word}"*' for word in words)]
