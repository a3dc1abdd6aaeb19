"""Checking the values that people give against the state's schema, and giving them its classes."""

from __future__ import annotations

import copy
import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import Any, get_type_hints

from redraft.engine.model.aliases import by_alias, by_field, required_paths
from redraft.engine.model.fields import Values
from redraft.engine.model.plan import Plan
from redraft.errors import InvalidEditError

_SCALARS = (str, int, float, bool, bytes)
_PLAIN = (*_SCALARS, dict, list, type(None))
_MISREAD = "date_as_number"
_NUMBER = re.compile(r"[-+]?[\d.]+")


class InvalidValueError(InvalidEditError):
    """A value does not fit its annotation. `problem` is pydantic's account, with its place in the field."""

    problem: Mapping[str, Any]


def conform(plan: Plan, before: Values, after: Values) -> Values:
    """Return the new values, with plain data turned into the declared classes, or raise."""
    declared = _model_fields(plan)
    if not declared.keys().isdisjoint(after):
        state = {name: value for name, value in (before | after).items() if name in declared}
        _check_model(plan.schemas[0], state, after)
    return {name: typed(plan, name, value, before.get(name)) for name, value in after.items()}


def typed_input(plan: Plan, input: Any) -> Any:
    """Return a run's input, which was JSON, with the classes that the state's annotations name."""
    if type(input) is not dict or isinstance(plan.input_keys, str):
        return input
    plain = {name for name in input if name in plan.fields.by_name and plan.fields.by_name[name].merges_by_id}
    return {
        name: value if name in plain else with_classes(plan.annotations.get(name, Any), value)
        for name, value in input.items()
    }


def with_classes(annotation: Any, value: Any) -> Any:
    """Return a value with the annotated classes if it fits them, and otherwise as it is."""
    with suppress(Exception):  # Validators raise anything.
        return _as(annotation, value, strict=False)[0]
    return value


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
        if _gist(problem) not in map(_gist, known):  # What was wrong already is not this change's fault.
            raise _invalid(name, problem["loc"], problem)
    is_lax = name in _model_fields(plan)  # The model has checked it by its own rules.
    value, problem = _as(annotation, value, strict=not is_lax)
    if problem is not None and (not is_lax or problem["type"] == _MISREAD):
        raise _invalid(name, problem["loc"], problem)
    return value


def _gist(problem: Any) -> tuple[Any, ...]:
    return problem["type"], problem["loc"], problem["input"]


def _as(annotation: Any, value: Any, *, strict: bool = True) -> tuple[Any, Any]:
    """Return a value with the annotated classes, and pydantic's account of why it does not fit, if so."""
    converted, problem = _validated(annotation, value, strict)
    for place, text in _misread_dates(value, converted, ()):
        message = "Write a date like 2027-01-16, since bare digits would count as seconds from 1970"
        return value, {"type": _MISREAD, "loc": place, "msg": message, "input": text}
    return converted, problem


def _misread_dates(given: Any, converted: Any, place: tuple[Any, ...]) -> Iterator[tuple[Any, str]]:
    """Yield each text of digits, such as "20270116", that pydantic has taken for a Unix time."""
    if given is converted:
        return
    if type(given) is str and isinstance(converted, date) and _NUMBER.fullmatch(given):
        yield place, given
    elif type(given) is list and isinstance(converted, list | tuple):
        for index, pair in enumerate(zip(given, converted, strict=False)):
            yield from _misread_dates(*pair, (*place, index))
    elif type(given) is dict:
        fields = getattr(type(converted), "__pydantic_fields__", {})
        names = {field.alias: name for name, field in fields.items()}
        for key, item in given.items():
            is_dict = isinstance(converted, dict)
            held = converted.get(key) if is_dict else getattr(converted, str(names.get(key, key)), None)
            yield from _misread_dates(item, held, (*place, key))


def _validated(annotation: Any, value: Any, strict: bool) -> tuple[Any, Any]:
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
    if {type(given), type(validated)} <= {set, frozenset} and set(map(type, validated)).isdisjoint(_PLAIN):
        return validated if set(map(type, given)) & set(_PLAIN) else given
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
    for name, annotation in member_annotations(value).items():
        given = getattr(value, name, None)
        member = _with_typed_members(given, problems)
        if type(member) in (str, dict, list, tuple, set, frozenset, int, float):
            member, problem = _as(annotation, member)
            if problem is not None:
                problems.append({**problem, "loc": (name, *problem["loc"])})
        if not _is_identical(member, given):
            result = copy.copy(value) if result is value else result
            object.__setattr__(result, name, member)
    return result


def member_annotations(value: Any) -> Mapping[str, Any]:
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
    error = InvalidValueError(
        f"The new value of {name!r} is not valid{where}: {problem['msg']} (got {got}).", field=name
    )
    error.problem = {**problem, "loc": inside}
    return error
