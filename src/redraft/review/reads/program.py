"""A code object, decoded once into the form that the interpreter walks."""

from __future__ import annotations

import dis
import sys
from types import CodeType
from typing import Any, NamedTuple

from redraft.review.reads.values import UnclearError

VERSION = sys.version_info[:2]
_SUPPORTED = ((3, 11), (3, 12), (3, 13), (3, 14))
_JUMPS = frozenset(dis.hasjrel) - {dis.opmap["END_ASYNC_FOR"]}  # From 3.14 it names a step, but goes on.


class Handler(NamedTuple):
    target: int
    keeps: int
    pushes: int


class Step(NamedTuple):
    name: str
    opcode: int
    arg: int
    value: Any
    line: int | None
    target: int | None
    handler: Handler | None


class Program(NamedTuple):
    steps: list[Step]
    joins: frozenset[int]  # Steps that can be reached in more than one way.
    slots: int


def check_version() -> None:
    if sys.implementation.name != "cpython" or VERSION not in _SUPPORTED:
        raise UnclearError("runs on a Python whose bytecode the analysis does not know")


def decode(code: CodeType) -> Program:
    bytecode: Any = dis.Bytecode(code)
    found = list(bytecode)
    index = {each.offset: at for at, each in enumerate(found)}
    handlers = {
        offset: Handler(index[entry.target], entry.depth, 1 + entry.lasti)
        for entry in bytecode.exception_entries
        for offset in range(entry.start, entry.end, 2)
    }
    steps = [
        Step(
            each.opname,
            each.opcode,
            each.arg or 0,
            code.co_consts[each.arg] if each.opname == "KW_NAMES" else each.argval,
            each.positions.lineno,
            index[each.argval] if each.opcode in _JUMPS else None,
            handlers.get(each.offset),
        )
        for each in found
    ]
    joins = {step.target for step in steps if step.target is not None}
    joins.update(handler.target for handler in handlers.values())
    slots = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
    return Program(steps, frozenset(joins), slots)
