"""What filters and namespace conditions mean. Every store asks here, so that all give the same answers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from redraft.store.base import ListNamespacesOp, MatchCondition, SearchOp

T = TypeVar("T")
Test: TypeAlias = Callable[[Any], bool]


def compile_filter(filter: Mapping[str, Any] | None) -> Test:
    """Return a test of values. A faulty filter is refused here, even if there is nothing to search."""
    if not isinstance(filter, Mapping | None):
        raise TypeError(f"A filter is a dict of fields and what they must hold, got {type(filter).__name__}.")
    tests = [(name, _compile(wanted)) for name, wanted in (filter or {}).items()]
    return lambda value: isinstance(value, Mapping) and all(test(_field(value, n)) for n, test in tests)


def _field(value: Any, name: Any) -> Any:
    if name in value or not isinstance(name, str):
        return value.get(name)
    for step in name.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _compile(wanted: Any) -> Test:
    if isinstance(wanted, Mapping):
        if not any(isinstance(name, str) and name.startswith("$") for name in wanted):
            return compile_filter(wanted)
        checks = [(_operator(name), operand) for name, operand in wanted.items()]
        return lambda value: all(check(value, operand) for check, operand in checks)
    if isinstance(wanted, list | tuple):
        tests = [_compile(part) for part in wanted]
        return lambda value: (
            isinstance(value, list | tuple)
            and len(value) == len(tests)
            and all(test(part) for test, part in zip(tests, value, strict=True))
        )
    return partial(operator.eq, wanted)


def _ordered(compare: Callable[[Any, Any], bool], value: Any, operand: Any) -> bool:
    if isinstance(value, str) or isinstance(operand, str):
        with suppress(TypeError, ValueError, OverflowError):
            return compare(float(value), float(operand))
    try:
        return compare(value, operand)
    except TypeError:  # One item that lacks the field must not fail the whole search.
        return False


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": partial(_ordered, operator.gt),
    "$gte": partial(_ordered, operator.ge),
    "$lt": partial(_ordered, operator.lt),
    "$lte": partial(_ordered, operator.le),
}


def _operator(name: str) -> Callable[[Any, Any], bool]:
    if name not in _OPERATORS:
        raise ValueError(f"Unsupported operator: {name}. A filter can use {', '.join(_OPERATORS)}.")
    return _OPERATORS[name]


def page(found: Iterable[T], op: SearchOp | ListNamespacesOp) -> list[T]:
    return list(islice(islice(found, op.offset, None), op.limit))


def select_namespaces(namespaces: Iterable[tuple[str, ...]], op: ListNamespacesOp) -> list[tuple[str, ...]]:
    conditions = op.match_conditions or ()
    kept = {each[: op.max_depth] for each in namespaces if all(_meets(each, c) for c in conditions)}
    return page(sorted(kept), op)


def _meets(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    spare = len(namespace) - len(condition.path)
    labels = namespace if condition.match_type == "prefix" else namespace[spare:]
    pairs = zip(labels, condition.path, strict=False)
    return spare >= 0 and all(wanted in ("*", label) for label, wanted in pairs)
