"""Every table, and the ordered list of migrations that leads to its present form.

To change what is stored, append a migration to `MIGRATIONS`; never edit a released one. Its place in the list
is the format's number. A database is read without being migrated, so code that reads something new must
first ask `Tables.look().format`.
"""

from __future__ import annotations

from typing import Final

from redraft.sql.base import Transaction
from redraft.sql.cron_tables import CRONS
from redraft.sql.erasing import erase_credentials
from redraft.sql.inbox_tables import INBOX
from redraft.sql.serving_tables import SERVING
from redraft.sql.step import Step

_SQLITE_LOG: Final = """
CREATE TABLE redraft_threads (
    thread_id TEXT PRIMARY KEY, version INTEGER NOT NULL, status TEXT NOT NULL,
    updated_at INTEGER NOT NULL, summary BLOB NOT NULL);
CREATE INDEX redraft_threads_by_status ON redraft_threads (status, updated_at);
CREATE TABLE redraft_log (
    seq INTEGER PRIMARY KEY, thread_id TEXT NOT NULL, ns TEXT NOT NULL, checkpoint_id TEXT NOT NULL,
    kind INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX redraft_log_by_checkpoint ON redraft_log (thread_id, ns, checkpoint_id);
CREATE TABLE redraft_dismissed (thread_id TEXT PRIMARY KEY)"""

_POSTGRES_LOG: Final = """
CREATE TABLE redraft_threads (
    thread_id {id} PRIMARY KEY, version bigint NOT NULL, status text NOT NULL,
    updated_at bigint NOT NULL, summary bytea NOT NULL,
    owner bigint, ticket bigint, commits bigint NOT NULL DEFAULT 0) WITH (fillfactor = 70);
CREATE INDEX redraft_threads_by_time ON redraft_threads (updated_at);
CREATE INDEX redraft_threads_by_status ON redraft_threads (status, updated_at);
CREATE TABLE redraft_log (
    seq bigint GENERATED ALWAYS AS IDENTITY, kind smallint NOT NULL, thread_id {id} NOT NULL,
    ns {id} NOT NULL, checkpoint_id {id} NOT NULL, body bytea NOT NULL,
    PRIMARY KEY (thread_id, ns, checkpoint_id, seq));
CREATE TABLE redraft_owners (
    owner bigint PRIMARY KEY, lease interval NOT NULL, renewed_at timestamptz NOT NULL,
    server timestamptz NOT NULL, issued bigint NOT NULL, held bigint[] NOT NULL, locked boolean NOT NULL);
CREATE TABLE redraft_dismissed (thread_id {id} PRIMARY KEY)"""

_STORE: Final = """
CREATE TABLE redraft_store (
    namespace {id} NOT NULL, key {id} NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,
    lifetime BIGINT, expires_at BIGINT, value {blob} NOT NULL, PRIMARY KEY (namespace, key));
CREATE INDEX redraft_store_expiry ON redraft_store (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE redraft_store_vectors (
    namespace {id} NOT NULL, key {id} NOT NULL, part INTEGER NOT NULL, embedding {vector} NOT NULL,
    PRIMARY KEY (namespace, key, part))"""

_CACHE: Final = """
CREATE TABLE redraft_cache (
    namespace TEXT NOT NULL, key TEXT NOT NULL, checksum INTEGER NOT NULL, tag TEXT NOT NULL,
    expires_at REAL NOT NULL, value BLOB NOT NULL, PRIMARY KEY (namespace, key));
CREATE INDEX redraft_cache_expiry ON redraft_cache (expires_at)"""

_SERVER: Final = """
CREATE TABLE redraft_tokens (
    name TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, roles TEXT NOT NULL, created_at BIGINT NOT NULL);
CREATE TABLE redraft_assistants (assistant_id TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE redraft_served_threads (
    thread_id {id} PRIMARY KEY, graph_id TEXT, metadata TEXT NOT NULL, settings TEXT NOT NULL,
    temporary INTEGER NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL);
CREATE INDEX redraft_served_threads_by_age ON redraft_served_threads (temporary, created_at);
CREATE TABLE redraft_runs (
    seq {serial} PRIMARY KEY, run_id TEXT NOT NULL UNIQUE, thread_id {id} NOT NULL,
    assistant_id TEXT NOT NULL, graph_id TEXT NOT NULL, status TEXT NOT NULL, strategy TEXT NOT NULL,
    metadata TEXT NOT NULL, request TEXT NOT NULL, caller TEXT NOT NULL,
    not_before BIGINT NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,
    attempt INTEGER NOT NULL, crashes INTEGER NOT NULL, cancel TEXT,
    progress TEXT NOT NULL, outcome TEXT NOT NULL);
CREATE INDEX redraft_runs_by_thread ON redraft_runs (thread_id, seq);
CREATE INDEX redraft_runs_unfinished ON redraft_runs (thread_id, seq) WHERE status IN ('pending', 'running');
CREATE TABLE redraft_crons (
    cron_id TEXT PRIMARY KEY, thread_id {id}, assistant_id TEXT NOT NULL, next_at BIGINT, body TEXT NOT NULL);
CREATE TABLE redraft_deliveries (
    delivery_id TEXT PRIMARY KEY, endpoint TEXT NOT NULL, body TEXT NOT NULL, tries INTEGER NOT NULL,
    due BIGINT NOT NULL);
CREATE INDEX redraft_deliveries_due ON redraft_deliveries (endpoint, due)"""

_EVENTS: Final = """
CREATE TABLE redraft_events (
    run_id text NOT NULL, attempt integer NOT NULL, last bigint NOT NULL,
    at timestamptz NOT NULL DEFAULT now(), body bytea NOT NULL, PRIMARY KEY (run_id, attempt, last));
CREATE INDEX redraft_events_by_age ON redraft_events (at)"""


def _add_events(tx: Transaction) -> None:
    """Most databases of format 1 have this table. `IF NOT EXISTS` would still need the right to create it."""
    if not tx.tables("redraft_events"):
        Step("server", _EVENTS).apply(tx)


MIGRATIONS: Final[list[list[Step]]] = [
    # 1: The first tables.
    [
        Step("log", _SQLITE_LOG, only="sqlite"),
        Step("log", _POSTGRES_LOG, only="postgres"),
        Step("store", _STORE),
        Step("cache", _CACHE),
        Step("server", _SERVER),
    ],
    # 2: A row of a SQLite log may be a bundle. The index by status serves for listing by time, too.
    [Step("log", "DROP INDEX IF EXISTS redraft_threads_by_time", only="sqlite")],
    # 3: Records have keys, and the audit has kinds, that an earlier release would misread.
    # Ended runs hold no credentials.
    [Step("server", _add_events, only="postgres"), Step("server", erase_credentials)],
    # 4: The log has records of calls, which an earlier release would take for damage.
    [*SERVING, *CRONS, *INBOX],
]


def newest() -> int:
    """Return the number of the only format that is written."""
    return len(MIGRATIONS)
