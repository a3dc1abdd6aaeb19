"""Checking the values that people give against the state's schema, and giving them its classes."""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_type_hints

from redraft.engine.model.aliases import by_alias, by_field, required_paths
from redraft.engine.model.fields import Values
from redraft.engine.model.plan import Plan
from redraft.errors import InvalidEditError

_SCALARS = (str, int, float, bool, bytes)
_PLAIN = (*_SCALARS, dict, list, type(None))


def conform(plan: Plan, before: Values, after: Values) -> Values:
    """Return the new values, with plain data turned into the declared classes, or raise."""
    declared = _model_fields(plan)
    if not declared.keys().isdisjoint(after):
        state = {name: value for name, value in (before | after).items() if name in declared}
        _check_model(plan.schemas[0], state, after)
    return {name: typed(plan, name, value, before.get(name)) for name, value in after.items()}


def _model_fields(plan: Plan) -> Mapping[str, Any]:
    return plan.schemas[0].__pydantic_fields__ if plan.has_pydantic_state else {}


def _check_model(model: Any, state: Values, after: Values) -> None:
    """Build the state as a node would get it, so that its validators have their say."""
    from pydantic import ValidationError

    try:
        model(**by_alias(state, required_paths(model)))
    except ValidationError as error:
        # A field that is missing or wrong already is not this change's fault.
        for problem in error.errors():
            name, *inside = by_field(model, problem["loc"]) or (next(iter(after)),)
            if name in after:
                raise _invalid(str(name), tuple(inside), problem) from error


def typed(plan: Plan, name: str, value: Any, before: Any = None) -> Any:
    """Return a field's new value with the classes that its annotation names, at any depth.

    Nothing converts a value on its way to a node, so "9" is no int. But plain data may stand for a class.
    """
    annotation = plan.annotations.get(name, Any)
    if annotation is type(value) and annotation in _SCALARS:
        return value  # Loading pydantic would take longer than most corrections.
    problems: list[Any] = []
    value = _with_typed_members(value, problems)
    known: list[Any] = []
    if problems:
        _with_typed_members(before, known)
    for problem in problems:
        if problem not in known:  # A member that was wrong already is not this change's fault.
            raise _invalid(name, problem["loc"], problem)
    is_lax = name in _model_fields(plan)  # The model has checked it by its own rules.
    value, problem = _as(annotation, value, strict=not is_lax)
    if problem is not None and not is_lax:
        raise _invalid(name, problem["loc"], problem)
    return value


def _as(annotation: Any, value: Any, *, strict: bool = True) -> tuple[Any, Any]:
    """Return a value with the annotated classes, and pydantic's account of why it does not fit, if so."""
    from pydantic import ValidationError

    from redraft.integrations.schemas import field_adapter

    if (adapter := field_adapter(annotation)) is None:
        return value, None
    try:
        return _with_classes(value, adapter.validate_python(value, strict=strict)), None
    except ValidationError as as_python:
        error = as_python
    try:
        if (text := _as_json(value)) is not None:
            return _with_classes(value, adapter.validate_json(text, strict=True)), None
        return _with_classes(value, adapter.validate_python(value), error), None  # Objects beside plain data.
    except ValidationError as second:
        error = second
    # Of a class that pydantic knows nothing about, JSON can say nothing.
    return value, next(
        (problem for problem in error.errors() if problem["type"] != "needs_python_object"), None
    )


def _as_json(value: Any) -> str | None:
    try:
        return json.dumps(value)
    except (TypeError, ValueError, RecursionError):
        return None


def _with_classes(given: Any, validated: Any, refusal: Exception | None = None) -> Any:
    """Return the value as given, but for the plain data in it that stands for a class.

    `refusal` is raised where validation has coerced anything else, such as "9" to a number.
    """
    if type(given) is dict and type(validated) is dict and len(given) == len(validated):
        if given.keys() != validated.keys():  # Its keys stood for classes too.
            given = dict(zip(validated, given.values(), strict=True))
        return {key: _with_classes(item, validated[key], refusal) for key, item in given.items()}
    if type(given) in (list, tuple) and type(validated) in (list, tuple) and len(given) == len(validated):
        return type(validated)(_with_classes(*pair, refusal) for pair in zip(given, validated, strict=True))
    if type(given) in _PLAIN and type(validated) not in _PLAIN:
        return validated
    is_coerced = not isinstance(given, type(validated)) and (type(given), type(validated)) != (int, float)
    if refusal is not None and is_coerced:
        raise refusal
    return given


def _with_typed_members(value: Any, problems: list[Any]) -> Any:
    """Return a value in which every model and dataclass has members of the annotated classes.

    pydantic takes an instance as it is, though `model_copy` and assignment can put anything in it.
    """
    if type(value) in (list, tuple):
        return type(value)(_with_typed_members(item, problems) for item in value)
    if type(value) is dict:
        return {key: _with_typed_members(item, problems) for key, item in value.items()}
    result = value
    for name, annotation in _members_of(value).items():
        given = getattr(value, name, None)
        member = _with_typed_members(given, problems)
        if type(member) in (str, dict, list, int, float):
            member, problem = _as(annotation, member)
            if problem is not None:
                problems.append({**problem, "loc": (name, *problem["loc"]), "ctx": None})
        if not _is_identical(member, given):
            result = copy.copy(value) if result is value else result
            object.__setattr__(result, name, member)
    return result


def _members_of(value: Any) -> Mapping[str, Any]:
    """Return the annotations of a model's or dataclass's members. LangChain's own are left alone."""
    kind = type(value)
    if kind.__module__.startswith("langchain_core."):
        return {}
    if dataclasses.is_dataclass(kind):
        with suppress(NameError):  # An annotation names a class that is local to a function.
            hints = get_type_hints(kind)
            return {field.name: hints[field.name] for field in dataclasses.fields(kind)}
    return {name: field.annotation for name, field in getattr(kind, "__pydantic_fields__", {}).items()}


def _is_identical(one: Any, other: Any) -> bool:
    if type(one) is type(other) and type(one) in (list, tuple):
        return len(one) == len(other) and all(map(_is_identical, one, other))
    if type(one) is type(other) is dict:
        return one.keys() == other.keys() and all(_is_identical(one[key], other[key]) for key in one)
    return one is other


def _invalid(name: str, inside: tuple[Any, ...], problem: Any) -> InvalidEditError:
    where = f" at {'.'.join(map(str, inside))}" if inside else ""
    got = type(problem["input"]).__name__
    return InvalidEditError(
        f"The new value of {name!r} is not valid{where}: {problem['msg']} (got {got}).", field=name
    )
