"""Runs a LangGraph program on Redraft, as `python` would run it."""

from __future__ import annotations

import builtins
import os
import signal
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType

from redraft.compat import install

__all__ = ["run_script"]


def run_script(path: str | os.PathLike[str], args: Sequence[str] = ()) -> int:
    """Run a file as `__main__` and return its exit status. Its output and traceback are its own.

    The process then belongs to the program, whose threads and exit handlers may still need `__main__` and
    `sys.argv`: exit with the status.
    """
    file = os.path.abspath(path)
    loader = SourceFileLoader("__main__", file)
    try:
        source = loader.get_data(file)
    except OSError as error:
        print(f"redraft: cannot open {file!r}: {error.strerror}. Name a Python file.", file=sys.stderr)
        return 2
    install()
    main = ModuleType("__main__")
    vars(main).update(__file__=file, __loader__=loader, __builtins__=builtins)
    sys.modules["__main__"] = main
    sys.argv = [os.fspath(path), *args]
    sys.path.insert(0, os.path.dirname(os.path.realpath(file)))
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(main))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next  # Without this function's.
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0
