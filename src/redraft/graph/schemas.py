"""Reading schemas and signatures: which fields there are, how each folds, and where a node may go."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from dataclasses import MISSING as NO_DEFAULT
from functools import partial
from types import FunctionType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

from redraft.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel, LastValue
from redraft.constants import ROOT
from redraft.managed.base import ManagedValueSpec, is_managed_value
from redraft.types import Command

Channels = dict[str, BaseChannel | ManagedValueSpec]


def annotations_of(schema: Any) -> dict[str, Any]:
    """Return each field's annotation. A schema without fields, such as `list`, is one field."""
    cls = get_origin(schema) if _is_generic_record(schema) else schema
    if not isinstance(cls, type) or not (
        hasattr(cls, "__total__") or any(map(inspect.get_annotations, cls.__mro__))
    ):
        return {ROOT: schema}
    if (declared := getattr(cls, "__pydantic_fields__", None)) is not None:
        try:
            hints = get_type_hints(cls, include_extras=True)
        except NameError:  # Pydantic can see local names that `typing` cannot.
            return {name: field.rebuild_annotation() for name, field in declared.items()}
        return {name: hints[name] for name in declared}
    hints = get_type_hints(cls, include_extras=True)
    return {
        name: hint
        for name, hint in hints.items()
        if name != "__slots__" and ClassVar not in (hint, get_origin(hint))
    }


def _is_generic_record(schema: Any) -> bool:
    origin = get_origin(schema)
    return (
        origin is not Annotated
        and isinstance(origin, type)
        and bool(getattr(origin, "__annotations__", None))
    )


def split(hint: Any) -> tuple[Any, list[Any]]:
    """Return an annotation's bare type and its `Annotated` extras, under any `NotRequired` and the like."""
    extras: list[Any] = []
    while True:
        origin = get_origin(hint)
        if origin is Annotated:
            hint, *own = get_args(hint)
            extras = own + extras
        elif getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly"):
            hint = get_args(hint)[0]
        else:
            return hint, extras


def channel_of(name: str, hint: Any) -> BaseChannel | ManagedValueSpec:
    """Return the channel, or the managed value, that a field's annotation asks for."""
    kind, extras = split(hint)
    channel: BaseChannel | None = None
    for extra in extras:
        if is_managed_value(managed := get_origin(extra) or extra):
            return managed
        if channel is None and isinstance(extra, BaseChannel):
            channel = copy.copy(extra)
            if isinstance(channel, DeltaChannel):
                channel.typ = kind
        elif channel is None and isinstance(extra, type) and issubclass(extra, BaseChannel):
            channel = extra(kind)
    if channel is None and (reducer := _reducer_in(name, extras)) is not None:
        channel = BinaryOperatorAggregate(kind, reducer)
    channel = channel or LastValue(hint)
    channel.key = name
    return channel


def _reducer_in(name: str, extras: list[Any]) -> Callable[..., Any] | None:
    """Return the last extra that takes a value and a write. Descriptions and markers may follow it."""
    function: Callable[..., Any]
    for function in filter(callable, reversed(extras)):
        # Before another extra, a class is a marker, whatever its constructor takes.
        is_marker = isinstance(function, type) and function is not extras[-1]
        if not is_marker and _takes_two(function):
            return function
    if extras and callable(extras[-1]):
        raise ValueError(
            f"Invalid reducer signature for the field {name!r}. "
            f"Expected (a, b) -> c. Got {inspect.signature(extras[-1])}"
        )
    return None


def _takes_two(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None, None)
    except ValueError:  # Built-ins such as `max` declare no signature.
        return True
    except TypeError:
        return False
    return True


def declared_defaults(schema: Any) -> dict[str, Callable[[], Any]]:
    """Return a maker of each default that a dataclass or a pydantic model declares."""
    makers: dict[str, Callable[[], Any]] = {}
    for name, field in getattr(schema, "__dataclass_fields__", {}).items():
        if field.default_factory is not NO_DEFAULT:
            makers[name] = field.default_factory
        elif field.default is not NO_DEFAULT and field.default is not None:
            makers[name] = partial(copy.deepcopy, field.default)
    for name, field in getattr(schema, "__pydantic_fields__", {}).items():
        takes_data = getattr(field, "default_factory_takes_validated_data", False)
        if not field.is_required() and field.default is not None and not takes_data:
            makers[name] = partial(field.get_default, call_default_factory=True)
    return makers


def hints_of(action: Any) -> tuple[Any, Any]:
    """Return the annotations of a callable's first parameter and of its result, or None for either."""
    function = action
    if type(function) is not FunctionType:
        if hasattr(type(action), "invoke"):
            return None, _result_hint(getattr(action, "func", None) or getattr(action, "afunc", None))
        function = action if inspect.isroutine(action) else getattr(action, "__call__", None)  # noqa: B004
    hints = getattr(function, "__annotations__", None)
    if not hints:
        return None, None
    try:
        if (
            type(function) is FunctionType
            and not function.__dict__
            and all(type(h) is not str for h in hints.values())
        ):
            first = function.__code__.co_varnames[0] if function.__code__.co_argcount else ""
        else:
            hints, first = get_type_hints(function), next(iter(inspect.signature(function).parameters), "")
    except (NameError, TypeError, ValueError):
        return None, None
    return hints.get(first), hints.get("return")


def _result_hint(function: Any) -> Any:
    return hints_of(function)[1] if inspect.isroutine(function) else None


def is_schema(hint: Any) -> bool:
    """Say whether an annotation is a class with named fields."""
    try:
        return isinstance(hint, type) and bool(names := annotations_of(hint)) and ROOT not in names
    except NameError:
        return False


def literals(hint: Any) -> tuple[Any, ...]:
    """Return the values of a `Literal`, or none for any other annotation."""
    return get_args(hint) if get_origin(hint) is Literal else ()


def command_targets(hint: Any) -> tuple[str, ...]:
    """Return the names in a result annotation such as `Command[Literal["a", "b"]]`."""
    origin = get_origin(hint)
    if origin is Union or origin is UnionType:
        return next(filter(None, map(command_targets, get_args(hint))), ())
    return literals(get_args(hint)[0]) if origin is Command else ()
