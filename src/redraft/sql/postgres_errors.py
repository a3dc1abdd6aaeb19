"""Saying what PostgreSQL's errors mean."""

from __future__ import annotations

import psycopg
import psycopg_pool

from redraft.errors import DamagedRecordError, StorageError
from redraft.sql.base import WriteDeniedError, unstorable_text

# By SQLSTATE, or by its class.
_CAUSES = {
    "53100": "the server's disk is full. Free some space and try again",
    "53300": "the server has too many connections. Close some, or use a smaller pool",
    "25006": "the database is read-only. Connect to the primary, as a user who may write",
    "42501": "permission was denied. Grant this user rights on the schema and its redraft_* tables",
    "55P03": "a table or row is locked by another session. End that one's transaction and try again",
    "54000": "an id, a name or a value is too long for it. Use a shorter one",
    "57014": "the statement timed out or was cancelled. Try again",
    "57P": "the connection was lost, as the server stopped, restarted or ended it. Try again once it is up",
    "08": "the connection was lost. Check the server and the network, then try again",
    "40": "the transaction collided with another. Try again",
    "XX00": "the server found corrupt data or failed. Read its log",
}
_KINDS = {
    "XX001": DamagedRecordError,
    "XX002": DamagedRecordError,
    "25006": WriteDeniedError,
    "42501": WriteDeniedError,
}


def explain(error: psycopg.Error | UnicodeEncodeError) -> StorageError:
    """Return the error to raise for one of psycopg's, which stays available as its `__cause__`."""
    if isinstance(error, UnicodeEncodeError):
        return unstorable_text(error)
    state = error.sqlstate or ""
    detail = " ".join((error.diag.message_primary or str(error)).split())
    cause = next((text for code, text in _CAUSES.items() if state.startswith(code)), None)
    if isinstance(error, psycopg_pool.PoolClosed):
        cause = "the pool is closed. Open it first"
    elif isinstance(error, psycopg_pool.PoolTimeout):
        cause = "the pool gave no connection in time. Check that the server is up, or enlarge the pool"
    elif isinstance(error, psycopg.DataError) and "NUL" in detail:
        cause = "an id or a name holds a NUL character, which it cannot store. Use another"
    elif not state and isinstance(error, psycopg.OperationalError):
        cause = "the connection failed or was lost. Check that the server is up and that the URL is right"
    kind = _KINDS.get(state, StorageError)
    return kind("Cannot use the PostgreSQL database: " + (f"{cause} ({detail})." if cause else detail))
