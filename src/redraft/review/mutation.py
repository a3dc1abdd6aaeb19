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
_NAMES: Final = _ATTRIBUTES | {"LOAD_GLOBAL", "LOAD_DEREF"}


@lru_cache(maxsize=1024)
def changed_names(code: CodeType) -> frozenset[object]:
    """Return the variables, attributes and keys whose values some code, or code nested in it, changes.

    All the parts of an expression such as `self.totals["tea"].append` begin at one place in the source, and
    the last name or constant key there is what it changes.
    """
    last_at: dict[object, str] = {}
    changed: set[object] = set()
    before = None
    for instruction in dis.get_instructions(code):
        where, name = instruction.positions, instruction.argval
        place = where and (where.lineno, where.col_offset)
        if instruction.opname in _ITEM_CHANGES or (instruction.opname in _ATTRIBUTES and name in _METHODS):
            changed.add(last_at.get(place))
        elif instruction.opname in _NAMES:
            last_at[place] = name
        elif instruction.opname == "LOAD_CONST" and type(name) is str and before in last_at:
            last_at[before] = name
        before = place
    inner = (changed_names(value) for value in code.co_consts if type(value) is CodeType)
    return frozenset(changed - {None}).union(*inner)
