"""The server's tables for working through a queue of threads.

The server fills the index from the log, so a database of an earlier format needs no data moved. Its rows go
when their thread does, whichever program deletes that.
"""

from __future__ import annotations

from typing import Final

from redraft.sql.base import Transaction
from redraft.sql.step import Step

_SQLITE: Final = """
CREATE TABLE redraft_inbox (
    seq INTEGER PRIMARY KEY, thread_id TEXT NOT NULL UNIQUE, version INTEGER NOT NULL, status TEXT NOT NULL,
    described_at INTEGER NOT NULL, has_state INTEGER NOT NULL, since INTEGER NOT NULL,
    is_over INTEGER NOT NULL, line TEXT);
CREATE VIRTUAL TABLE redraft_words USING fts5(words, tokenize = 'ascii', detail = none, columnsize = 0);
CREATE TABLE redraft_takes (thread_id TEXT PRIMARY KEY, taken_by TEXT NOT NULL, ends_at INTEGER NOT NULL)"""

_TRIGGERS: Final = (
    """CREATE TRIGGER redraft_inbox_deleted AFTER DELETE ON redraft_inbox BEGIN
    DELETE FROM redraft_words WHERE rowid = old.seq; END""",
    """CREATE TRIGGER redraft_thread_deleted AFTER DELETE ON redraft_threads BEGIN
    DELETE FROM redraft_inbox WHERE thread_id = old.thread_id; END""",
    """CREATE TRIGGER redraft_served_thread_deleted AFTER DELETE ON redraft_served_threads BEGIN
    DELETE FROM redraft_inbox WHERE thread_id = old.thread_id;
    DELETE FROM redraft_takes WHERE thread_id = old.thread_id; END""",
)

_POSTGRES: Final = """
CREATE TABLE redraft_inbox (
    thread_id {id} PRIMARY KEY REFERENCES redraft_served_threads ON DELETE CASCADE,
    logged_id {id} UNIQUE REFERENCES redraft_threads ON DELETE CASCADE,
    version bigint NOT NULL, status text NOT NULL, described_at bigint NOT NULL, has_state integer NOT NULL,
    since bigint NOT NULL, is_over integer NOT NULL, line text);
CREATE TABLE redraft_words (
    thread_id {id} NOT NULL REFERENCES redraft_inbox ON DELETE CASCADE, part integer NOT NULL,
    words tsvector NOT NULL, PRIMARY KEY (thread_id, part));
CREATE INDEX redraft_words_by_word ON redraft_words USING gin (words);
CREATE TABLE redraft_takes (
    thread_id {id} PRIMARY KEY REFERENCES redraft_served_threads ON DELETE CASCADE,
    taken_by text NOT NULL, ends_at bigint NOT NULL)"""

_INDEXES: Final = """
CREATE INDEX redraft_inbox_busy ON redraft_inbox (thread_id) WHERE status = 'busy';
CREATE INDEX redraft_inbox_over ON redraft_inbox (thread_id) WHERE is_over = 1;
CREATE INDEX redraft_served_threads_by_change ON redraft_served_threads (updated_at)"""


def _add_triggers(tx: Transaction) -> None:
    """SQLite follows foreign keys only on connections that ask for it, and the saver's may be the user's."""
    for statement in _TRIGGERS:
        tx.change(statement)


INBOX: Final[list[Step]] = [
    Step("server", _SQLITE, only="sqlite"),
    Step("server", _add_triggers, only="sqlite"),
    Step("server", _POSTGRES, only="postgres"),
    Step("server", _INDEXES),
]
