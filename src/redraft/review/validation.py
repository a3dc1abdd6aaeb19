"""Checking the values that people give against the state's schema."""

from __future__ import annotations

import json
from typing import Any

from redraft.engine.model.fields import Values
from redraft.engine.model.plan import Plan
from redraft.errors import InvalidEditError

_SCALARS = (str, int, float, bool, bytes)


def conform(plan: Plan, before: Values, after: Values) -> Values:
    """Return the new values, with plain JSON turned into the declared classes, or raise."""
    model = plan.schemas[0] if plan.schemas else None
    declared = getattr(model, "__pydantic_fields__", {})
    if not declared.keys().isdisjoint(after):
        _check_model(
            model, {name: value for name, value in (before | after).items() if name in declared}, after
        )
    return {name: value if name in declared else typed(plan, name, value) for name, value in after.items()}


def _check_model(model: Any, state: Values, after: Values) -> None:
    """Build the state as a node would get it, so that its validators have their say."""
    from pydantic import ValidationError

    try:
        model(**state)
    except ValidationError as error:
        # A field that is missing or wrong already is not this change's fault.
        for problem in error.errors():
            name = problem["loc"][0] if problem["loc"] else next(iter(after))
            if name in after:
                raise _invalid(str(name), problem["loc"][1:], problem) from error


def typed(plan: Plan, name: str, value: Any) -> Any:
    """Nothing converts a value on its way to a node, so "9" is no int. But a dict may stand for a class."""
    annotation = plan.annotations.get(name, Any)
    if annotation is type(value) and annotation in _SCALARS:
        return value  # Loading pydantic would take longer than most corrections.
    from pydantic import ValidationError

    from redraft.integrations.schemas import field_adapter

    if (adapter := field_adapter(annotation)) is None:
        return value
    try:
        return _with_models(value, adapter.validate_python(value, strict=True))
    except ValidationError as as_python:
        error = as_python
        try:
            return adapter.validate_json(json.dumps(value), strict=True)
        except ValidationError as as_json:
            error = as_json
        except (TypeError, ValueError, RecursionError):
            pass
        for problem in error.errors():
            if problem["type"] != "needs_python_object":  # Of a class that pydantic knows nothing about.
                raise _invalid(name, problem["loc"], problem) from None
    return value


def _with_models(given: Any, validated: Any) -> Any:
    """Return the value as given, but for the dicts in it that stand for models."""
    if type(given) is dict and not isinstance(validated, dict):
        return validated if hasattr(validated, "__pydantic_fields__") else given
    if type(given) is dict:
        return {key: _with_models(item, validated.get(key, item)) for key, item in given.items()}
    if type(given) in (list, tuple) and type(validated) is type(given) and len(given) == len(validated):
        return type(given)(map(_with_models, given, validated))
    return given


def _invalid(name: str, inside: tuple[Any, ...], problem: Any) -> InvalidEditError:
    where = f" at {'.'.join(map(str, inside))}" if inside else ""
    got = type(problem["input"]).__name__
    return InvalidEditError(
        f"The new value of {name!r} is not valid{where}: {problem['msg']} (got {got}).", field=name
    )
