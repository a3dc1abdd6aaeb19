"""Which of the collections that a function names it also changes, as in `log.append(x)` or `seen[x] = 1`."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType
from typing import Final

_METHODS: Final = frozenset(
    (
        *("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse"),
        *("update", "setdefault", "popitem", "add", "discard", "__setitem__"),
    )
)
_ITEM_CHANGES: Final = frozenset(("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"))
_ATTRIBUTES: Final = frozenset(("LOAD_ATTR", "LOAD_METHOD"))
_NAMES: Final = _ATTRIBUTES | {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_FAST_BORROW"}


@lru_cache(maxsize=1024)
def changed_names(code: CodeType) -> frozenset[str]:
    """Return the names through which some code, or code nested in it, changes a collection.

    All the parts of an expression such as `self.totals[name].append` begin at one place in the source.
    """
    loaded: dict[object, set[str]] = {}
    changed: set[str] = set()
    for instruction in dis.get_instructions(code):
        where, name = instruction.positions, instruction.argval
        here = loaded.setdefault(where and (where.lineno, where.col_offset), set())
        if instruction.opname in _ITEM_CHANGES or (instruction.opname in _ATTRIBUTES and name in _METHODS):
            changed |= here
        elif instruction.opname in _NAMES:
            here.add(name)
    inner = (changed_names(value) for value in code.co_consts if type(value) is CodeType)
    return frozenset(changed).union(*inner)
