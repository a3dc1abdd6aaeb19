"""Which runs on a SQLite file are alive: each locks one byte of a file beside it, until it ends or dies."""

from __future__ import annotations

import errno
import os
import sys
import threading
from contextlib import suppress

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
_open: dict[str, tuple[int, set[int], os.stat_result]] = {}
"""One descriptor for each file that has locks, since closing any would drop all of this process's.

The file that was used last stays open for the next run, except on Windows, where it could not be deleted.
"""


def _close_unless_locked(path: str) -> None:
    if path in _open and not _open[path][1]:
        os.close(_open.pop(path)[0])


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

    def _is_open(self) -> bool:
        """Between runs the file may have been deleted or replaced, and others would not see locks on ours."""
        if (entry := _open.get(self._path)) is None or entry[1]:
            return entry is not None
        with suppress(OSError):
            if os.path.samestat(entry[2], os.stat(self._path)):
                return True
        _close_unless_locked(self._path)
        return False

    def _try(self, version: int) -> bool:
        if not self._is_open():
            mode = os.stat(self._database).st_mode & 0o666
            file = os.open(self._path, os.O_RDWR | os.O_CREAT, mode)
            _open[self._path] = file, set(), os.fstat(file)
        file, held, _ = _open[self._path]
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
            file, held, _ = _open[self._path]
            if version in held:
                held.remove(version)
                _lock(file, version, False)
            for path in [*_open]:
                if path != self._path or sys.platform == "win32":
                    _close_unless_locked(path)

    def close(self) -> None:
        with _guard:
            _close_unless_locked(self._path)

    def alive(self, version: int) -> bool:
        with _guard:
            try:
                free = self._try(version)
            except OSError:  # A reader who may not write cannot tell, and must not call the run dead.
                return True
            if free or not _open[self._path][1]:
                self.release(version)
            return not free
