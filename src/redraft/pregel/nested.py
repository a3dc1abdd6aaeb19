"""Finds the compiled graph that a node is, wraps or calls.

A nested graph runs and checkpoints correctly whether or not it is found here. Finding it is what lets
`get_subgraphs`, `get_state(subgraphs=True)` and x-ray drawings look inside.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

__all__ = ["find_subgraph"]

# Exact types only: an instance of a subclass can carry a graph as an attribute.
_PLAIN = frozenset({type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset})
_NAME_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_DEREF"})
_ATTRIBUTE_LOADS = frozenset({"LOAD_ATTR", "LOAD_METHOD"})


def find_subgraph(action: object, is_graph: Callable[[object], bool]) -> object | None:
    """The nearest object in reach of `action` that `is_graph` accepts, or None."""
    queue = [action, *_referenced(action)]
    seen: dict[int, object] = {}  # Holds each object, so that its id is not given to another.
    for candidate in queue:
        if type(candidate) is MethodType:
            candidate = candidate.__self__
        if id(candidate) in seen:
            continue
        seen[id(candidate)] = candidate
        # A lazy proxy may raise on any question, and that must not stop a graph from compiling.
        with contextlib.suppress(Exception):
            if is_graph(candidate):
                return candidate
            queue.extend(_parts(candidate))
    return None


def _parts(candidate: object) -> Iterator[object]:
    """What a Runnable is made of. Reads stored attributes only, so a mock cannot invent more for ever."""
    if not hasattr(type(candidate), "invoke"):
        return
    stored = getattr(candidate, "__dict__", {})
    if "first" in stored and "last" in stored:
        yield from (stored["first"], *stored.get("middle", ()), stored["last"])
    if "bound" in stored:
        yield stored["bound"]
    if not hasattr(candidate, "args_schema"):  # A tool's graph belongs to the tool call, not to the node.
        yield from _referenced(stored.get("func") or stored.get("afunc"))


def _referenced(function: object) -> Iterator[object]:
    """The globals and captured values that a function names, and what its attribute chains lead to."""
    function = _unwrap(function)
    if function is None:
        return
    scope = {name: value for name, value in _scope(function) if type(value) not in _PLAIN}
    if not scope:  # Most nodes: no bytecode need be read.
        return
    chains = _chains(function.__code__)
    named = {chain[0] for chain in chains}.union(function.__code__.co_freevars)
    for name, value in scope.items():
        if name in named:
            yield value
            for chain in chains:
                if chain[0] == name:
                    yield from _follow(value, chain[1:])


def _unwrap(function: object) -> FunctionType | None:
    """The Python function under any decorators and method binding."""
    seen = set()
    while callable(function) and id(function) not in seen:
        seen.add(id(function))
        if isinstance(function, MethodType):
            function = function.__func__
        else:
            function = getattr(function, "__dict__", {}).get("__wrapped__", function)
    return function if type(function) is FunctionType else None


def _scope(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            yield name, cell.cell_contents
    for name in code.co_names:
        if name in function.__globals__:
            yield name, function.__globals__[name]


@functools.lru_cache(maxsize=1024)
def _chains(code: CodeType) -> tuple[tuple[str, ...], ...]:
    """Each `name.attribute.attribute` that the code loads, in nested functions too."""
    import dis

    chains: list[list[str]] = []
    current: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname in _NAME_LOADS:
            chains.append(current := [instruction.argval])
        elif instruction.opname in _ATTRIBUTE_LOADS:
            current.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            current = []
    nested = (chain for inner in code.co_consts if type(inner) is CodeType for chain in _chains(inner))
    return tuple(dict.fromkeys([*map(tuple, chains), *nested]))


def _follow(value: object, attributes: tuple[str, ...]) -> Iterator[object]:
    for attribute in attributes:
        try:
            value = getattr(value, attribute)
        except Exception:  # A property may raise anything outside a run.
            return
        yield value
