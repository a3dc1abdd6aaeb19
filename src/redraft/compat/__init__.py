"""Run code that imports `langgraph` on Redraft, without changing it."""

from __future__ import annotations

import sys

from redraft.compat import _private
from redraft.compat._finder import AliasFinder

__all__ = ["install"]


def install() -> None:
    """Make `import langgraph...` give Redraft's modules, for the rest of this process.

    Call it before anything imports LangGraph. A second call does nothing.
    """
    if any(isinstance(finder, AliasFinder) for finder in sys.meta_path):
        return
    if "langgraph" in sys.modules:
        raise RuntimeError(
            "LangGraph is already imported, so Redraft cannot take its place. Call redraft.compat.install() "
            "before importing langgraph or a library that uses it, or start the program with `redraft exec`."
        )
    _private.attach()
    sys.meta_path.insert(0, AliasFinder())
