"""Telling whether the user wrote a key or an installed library did. A user can correct only their own."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from redraft.engine.model.plan import Node

_LIBRARY_NODES: WeakKeyDictionary[Node, frozenset[Any] | None] = WeakKeyDictionary()
"""For a node with a library's code in it, the constants of the user's code in it. None for any other."""


def is_users_key(node: Node, key: Any) -> bool:
    """Say whether the user's code may have put a key into a node's result.

    Where a node mixes both kinds of code, as one that holds several tools may, the user's must name the key.
    """
    if node not in _LIBRARY_NODES:
        from redraft.engine.fingerprint import reach

        functions = reach(node.action.source).functions if node.action else []
        codes = [each.__code__ for each in functions if not str(each.__module__).startswith("redraft.")]
        own = [code for code in codes if not is_installed(code.co_filename)]
        _LIBRARY_NODES[node] = None if own == codes else frozenset(_texts_in(tuple(own)))
    named = _LIBRARY_NODES[node]
    return named is None or key in named


def _texts_in(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType | tuple):
        for inner in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _texts_in(inner)


def caller() -> tuple[int, str]:
    """Return the stack level and the file of the code that called the graph, directly or as a Runnable."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("redraft.", "langchain_core.")):
        level, frame = level + 1, frame.f_back
    return level, frame.f_code.co_filename


def is_installed(filename: str) -> bool:
    """Say whether a source file is part of an installed package."""
    return not {"site-packages", "dist-packages"}.isdisjoint(filename.split(os.sep))
