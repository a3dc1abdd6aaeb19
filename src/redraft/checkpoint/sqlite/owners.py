"""Which runs on a SQLite file are alive: each locks one byte of a file beside it, until it ends or dies."""

from __future__ import annotations

import errno
import os
import sys
import threading

from redraft.errors import StorageError

if sys.platform == "win32":
    import msvcrt

    def _lock(file: int, offset: int, on: bool) -> None:
        os.lseek(file, offset % 2**31, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if on else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(file: int, offset: int, on: bool) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if on else fcntl.LOCK_UN, 1, offset)


_guard = threading.RLock()
_open: dict[str, tuple[int, set[int]]] = {}
"""One descriptor for each file that has locks, since closing any would drop all of this process's."""


def _forget() -> None:
    """A child inherits the descriptors, but none of the locks."""
    global _guard
    _guard = threading.RLock()
    while _open:
        os.close(_open.popitem()[1][0])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


class Owners:
    def __init__(self, database: str) -> None:
        self._database = os.path.realpath(database)
        self._path = self._database + "-runs"

    def _try(self, version: int) -> bool:
        if self._path not in _open:
            try:
                file = os.open(self._path, os.O_RDWR)
            except FileNotFoundError:
                file = os.open(self._path, os.O_RDWR | os.O_CREAT, os.stat(self._database).st_mode & 0o666)
            _open[self._path] = file, set()
        file, held = _open[self._path]
        if version in held:
            return False
        try:
            _lock(file, version, True)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise
            return False
        held.add(version)
        return True

    def hold(self, version: int) -> None:
        with _guard:
            try:
                self._try(version)
            except OSError as error:
                raise StorageError(
                    f"Cannot use the SQLite database {self._database}: {self._path} cannot be locked "
                    f"({error.strerror}). If the folder is read-only, allow writing to it."
                ) from error

    def release(self, version: int) -> None:
        with _guard:
            if self._path not in _open:
                return
            file, held = _open[self._path]
            if held <= {version}:
                del _open[self._path]
                os.close(file)
            elif version in held:
                held.remove(version)
                _lock(file, version, False)

    def alive(self, version: int) -> bool:
        with _guard:
            try:
                free = self._try(version)
            except OSError:  # A reader who may not write cannot tell, and must not call the run dead.
                return True
            if free or not _open[self._path][1]:
                self.release(version)
            return not free
