"""Where PostgreSQL connections come from: a pool of our own, or the user's connection or pool."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import psycopg
import psycopg_pool

from redraft.errors import StorageError
from redraft.sql.conninfo import params_of, pool_params

Connection = psycopg.Connection[Any]

WAIT_SECONDS = 30
CONNECT_SECONDS = 10
IDLE = psycopg.pq.TransactionStatus.IDLE
# Without these, a call over a network that has gone silent would wait for hours.
_DEFAULTS = {
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}

_locks: weakref.WeakKeyDictionary[Connection, threading.RLock] = weakref.WeakKeyDictionary()


def _is_open(conn: Connection) -> bool:
    """Notice, without a round trip, that the server has ended an idle connection, as a restart does."""
    try:
        conn.pgconn.consume_input()  # Its farewell,
        conn.pgconn.consume_input()  # then the end of the stream.
    except psycopg.Error:
        conn.close()
    return not conn.closed


class Borrowed:
    """The user's sync connection or pool. `params()` says how to open another connection like theirs."""

    def __init__(self, source: Connection | psycopg_pool.ConnectionPool[Any]) -> None:
        self._source, self._pid = source, os.getpid()
        self.pool = source if isinstance(source, psycopg_pool.ConnectionPool) else None
        if isinstance(source, psycopg.Connection):
            self._lock = _locks.setdefault(source, threading.RLock())
            known = {} if source.closed else params_of(source)  # A closed one is reported when it is used.
            self.params: Callable[[], dict[str, Any]] = known.copy
        else:
            self.params = partial(pool_params, source)

    def take(self) -> Connection:
        if self._pid != os.getpid():
            raise StorageError(
                "Cannot use the PostgreSQL database: its connection or pool was opened before this process "
                "was forked. Open it after the fork, or use from_conn_string()."
            )
        if isinstance(source := self._source, psycopg.Connection):
            self._lock.acquire()
            return source
        conn: Connection = source.getconn()
        for _ in range(source.max_size):  # The pool replaces each dead one that we hand back.
            if _is_open(conn):
                break
            source.putconn(conn)
            conn = source.getconn()
        return conn

    def give_back(self, conn: Connection) -> None:
        if self.pool is None:
            self._lock.release()
        else:
            self.pool.putconn(conn)


class Pool:
    """Our own connections. psycopg's pool would report a wrong password or port as a timeout, 30 s later."""

    def __init__(self, params: Callable[[], dict[str, Any]], size: int) -> None:
        self.params, self._size, self._closed = params, size, False
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._idle: list[Connection] = []
        self._slots: SimpleQueue[None] = SimpleQueue()
        for _ in range(self._size):
            self._slots.put(None)
        weakref.finalize(self, _close_all, self._idle, self._pid)

    def take(self) -> Connection:
        if self._pid != os.getpid():  # A forked child must not speak on its parent's sockets.
            self._reset()
        try:
            self._slots.get(timeout=WAIT_SECONDS)
        except Empty:
            raise psycopg_pool.PoolTimeout(f"all {self._size} connections are in use") from None
        try:
            with suppress(IndexError):
                while not _is_open(conn := self._idle.pop()):
                    continue
                return conn
            return self._connect()
        except BaseException:
            self._slots.put(None)
            raise

    def full_params(self) -> dict[str, Any]:
        timeout = os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS)
        # Without `client_encoding`, a database that has no encoding gives its text as bytes.
        return {"connect_timeout": timeout, **_DEFAULTS, **self.params(), "client_encoding": "UTF8"}

    def _connect(self) -> Connection:
        if self._closed:
            raise StorageError("Cannot use the PostgreSQL database: it was closed. Open it again.")
        conn = psycopg.Connection.connect(autocommit=True, **self.full_params())
        conn.prepare_threshold = sys.maxsize  # Prepare only what asks for it: a pooler may not keep it.
        conn.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        return conn

    def give_back(self, conn: Connection) -> None:
        if conn.pgconn.transaction_status == IDLE:
            self._idle.append(conn)
        else:
            conn.close()
        self._slots.put(None)
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        _close_all(self._idle, self._pid)


def _close_all(idle: list[Connection], pid: int) -> None:
    with suppress(IndexError):
        while pid == os.getpid():
            idle.pop().close()
