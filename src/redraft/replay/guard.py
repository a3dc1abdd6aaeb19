"""Refusing connections, subprocesses and file writes, to the code of a replay and to nothing else.

It keeps honest code from acting by accident. It is no sandbox for code that means harm.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from inspect import ismethod
from types import ModuleType
from typing import Any, Final

from redraft import _threads
from redraft._context import REPLAY, when_imported

_WRITING: Final = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_PROCESSES: Final = (
    *("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile"),
    *("os.fork", "os.forkpty"),
)
_ON_PATHS: Final = {
    **dict.fromkeys(("os.remove", "os.rmdir", "shutil.rmtree"), ((0, 1),)),
    **dict.fromkeys(("os.mkdir", "os.chmod"), ((0, 2),)),
    **dict.fromkeys(("os.chown", "os.utime"), ((0, 3),)),
    "os.truncate": ((0, None),),
    "os.rename": ((0, 2), (1, 3)),
    "os.link": ((1, 3),),
    "os.symlink": ((1, 2),),
}
"""By event: the places among its arguments of each path that it changes, and of that one's folder."""
_UNAUDITED: Final = {
    "psycopg": ["connect", "Connection.connect", "AsyncConnection.connect"],
    "uvloop": [
        *(f"Loop.create_{name}" for name in ("connection", "unix_connection", "datagram_endpoint")),
        *(f"Loop.{name}" for name in ("sock_connect", "getaddrinfo", "subprocess_exec", "subprocess_shell")),
    ],
}
"""Functions that reach outside through a C library, of which Python's audit hooks hear nothing."""


class Guard:
    """Refuses what the code within `guarding` tries, and tells `on_refusal` of it."""

    def __init__(self, on_refusal: Callable[[str], None]) -> None:
        self.on_refusal, self.is_active = on_refusal, True
        self.opens_databases = False
        self.databases: list[Any] = []
        """The SQLite connections that it has let through, if it `opens_databases`."""

    def refuse(self, what: str) -> None:
        self.on_refusal(what)
        raise PermissionError(f"A replay does not let code {what}")


_GUARD: ContextVar[Guard | None] = ContextVar("redraft_guard", default=None)


@contextmanager
def guarding(guard: Guard | None, replay: Any = None) -> Iterator[None]:
    """Run code under a guard and as part of a replay, or with None, under neither."""
    _install()
    tokens = _GUARD.set(guard), REPLAY.set(replay)
    try:
        yield
    finally:
        _GUARD.reset(tokens[0])
        REPLAY.reset(tokens[1])


@contextmanager
def guarded_import(refused: list[str]) -> Iterator[None]:
    """Guard the import of a graph, whose connections its nodes could use later. List what is refused.

    Many programs open SQLite for their saver then, so such a connection is only made read-only afterwards.
    """
    guard = Guard(refused.append)
    guard.opens_databases = True
    try:
        with guarding(guard):
            yield
    finally:
        guard.is_active = False
        for connection in guard.databases:
            _make_read_only(connection)


def _make_read_only(connection: Any) -> None:
    import sqlite3

    try:
        if connection.execute("PRAGMA database_list").fetchone()[2]:
            connection.execute("PRAGMA query_only = ON")
    except sqlite3.ProgrammingError:  # It is closed, or belongs to a thread that has ended.
        return


@cache
def _install() -> None:
    tempfile.gettempdir()  # Its first call writes a file to each folder that it tries.
    sys.addaudithook(_audit)
    _threads.carry(_GUARD, REPLAY, to_daemons=True)
    _threads.follow()
    for name in _UNAUDITED:
        when_imported(name, _watch_library)


def _active() -> Guard | None:
    guard = _GUARD.get()
    return guard if guard is not None and guard.is_active else None


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if (check := _CHECKS.get(event)) is not None and (guard := _active()) is not None:
        check(guard, args)


def _check_connection(guard: Guard, args: tuple[Any, ...]) -> None:
    if (address := args[1]) is not None:
        guard.refuse(f"connect to {':'.join(map(str, address[:2])) if type(address) is tuple else address}")


def _check_lookup(guard: Guard, args: tuple[Any, ...]) -> None:
    host = args[0].decode(errors="replace") if isinstance(args[0], bytes) else args[0]
    if host is not None:
        guard.refuse(f"connect to {host}{f':{args[1]}' if args[1:] and args[1] else ''}")


def _check_process(guard: Guard, args: tuple[Any, ...]) -> None:
    guard.refuse("start a process")  # Its command line may hold a credential.


def _check_open(guard: Guard, args: tuple[Any, ...]) -> None:
    if args[2] & _WRITING:
        _check_path(guard, args[0])


def _check_paths(event: str, guard: Guard, args: tuple[Any, ...]) -> None:
    for path, folder in _ON_PATHS[event]:
        is_relative = folder is not None and args[folder] not in (None, -1)  # Only `rmtree`'s root is known.
        if not is_relative and not (event == "os.mkdir" and os.path.isdir(args[path])):
            _check_path(guard, args[path])


def _check_database(guard: Guard, args: tuple[Any, ...]) -> None:
    name, _, options = os.fsdecode(args[0]).removeprefix("file:").partition("?")
    is_harmless = name in ("", ":memory:") or {"mode=ro", "mode=memory"} & set(options.split("&"))
    if not (is_harmless or guard.opens_databases):
        _check_path(guard, name)


def _note_database(guard: Guard, args: tuple[Any, ...]) -> None:
    if guard.opens_databases:
        guard.databases.append(args[0])


def _check_path(guard: Guard, given: Any) -> None:
    """Allow the temporary folder, but not a project that lies inside it."""
    if isinstance(given, int):
        return
    name = os.fsdecode(given)
    if name in (os.devnull, "/dev/stdout", "/dev/stderr") or "__pycache__" in name.split(os.sep):
        return
    path, temporary, here = map(os.path.realpath, (name, tempfile.gettempdir(), os.curdir))
    is_in_project = _is_within(path, here) and not _is_within(temporary, here)
    if is_in_project or not _is_within(path, temporary):
        guard.refuse(f"write to {name}")


def _is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


_CHECKS: Final[dict[str, Callable[[Guard, tuple[Any, ...]], None]]] = {
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), _check_connection),
    **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname"), _check_lookup),
    **dict.fromkeys(_PROCESSES, _check_process),
    **{event: partial(_check_paths, event) for event in _ON_PATHS},
    "open": _check_open,
    "sqlite3.connect": _check_database,
    "sqlite3.connect/handle": _note_database,
}


def _watch_library(module: ModuleType) -> None:
    for place in _UNAUDITED[module.__name__]:
        kind, _, name = place.rpartition(".")
        owner = getattr(module, kind) if kind else module
        function = getattr(owner, name)
        what = "start a process" if "subprocess" in name else f"connect through {module.__name__}"
        if kind and ismethod(function):
            setattr(owner, name, classmethod(_checked(function.__func__, what)))
        else:
            setattr(owner, name, _checked(function, what))


def _checked(method: Any, what: str) -> Any:
    @wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if (guard := _active()) is not None:
            guard.refuse(what)
        return method(*args, **kwargs)

    return checked
