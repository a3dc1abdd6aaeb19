"""Splits dataclasses and pydantic models into fields, and restores them without validators or `__init__`."""

from __future__ import annotations

import dataclasses
from functools import lru_cache
from typing import Any

from redraft.checkpoint.codec._attributes import assign, attributes, by_name, instance_dict
from redraft.checkpoint.codec._format import Attempt

_set = object.__setattr__


@lru_cache(maxsize=1024)
def _dataclass_fields(cls: type) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(cls)}


def split_dataclass(value: Any, _attempt: Attempt) -> list[Any]:
    """Return a dataclass's fields, and its other attributes."""
    cls: type = type(value)
    rest = attributes(value)
    fields = {}
    for name in _dataclass_fields(cls):
        if name in rest:
            fields[name] = rest.pop(name)
        elif (item := getattr(value, name, dataclasses.MISSING)) is not dataclasses.MISSING:
            fields[name] = item
    return [fields, by_name(rest)]


def build_dataclass(cls: type, stored: dict[str, Any], rest: dict[str, Any]) -> Any:
    """Rebuild a dataclass without calling it. A field that was added since gets its default."""
    fields = _dataclass_fields(cls)
    if stored.keys() != fields.keys():
        stored = {name: item for name, item in stored.items() if name in fields}
        for name, field in fields.items():
            if name in stored or name in rest:
                continue
            if (info := getattr(cls, "__pydantic_fields__", {}).get(name)) is not None:
                if not info.is_required():
                    stored[name] = info.get_default(call_default_factory=True, validated_data=stored)
            elif field.default is not dataclasses.MISSING:
                stored[name] = field.default
            elif field.default_factory is not dataclasses.MISSING:
                stored[name] = field.default_factory()
    return assign(object.__new__(cls), {**rest, **stored} if rest else stored)


def _storable_private(cls: Any, private: dict[str, Any], attempt: Attempt) -> dict[str, Any]:
    """Leave out a lock, client or the like that the class makes for itself. Loading makes a new one."""
    kept = {}
    for name, item in by_name(private).items():
        if getattr(cls.__private_attributes__.get(name), "default_factory", None) is None:
            kept[name] = item
        elif (stand_in := attempt(item)) is not None:
            kept[name] = stand_in
    return kept


def _with_private_defaults(cls: Any, stored: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    private = {}
    for name, attribute in cls.__private_attributes__.items():
        if name in stored:
            private[name] = stored[name]
        elif getattr(attribute, "default_factory_takes_validated_data", False):
            private[name] = attribute.default_factory({**fields, **private})
        elif attribute.default_factory is not None:
            private[name] = attribute.default_factory()
        elif not type(attribute.default).__name__.endswith("UndefinedType"):
            private[name] = attribute.get_default()
    return private


def split_model(value: Any, attempt: Attempt) -> list[Any]:
    """Return a pydantic model's fields, those that were set, its extras, private and other attributes."""
    cls = type(value)
    rest = instance_dict(value)
    fields = {name: rest.pop(name) for name in cls.__pydantic_fields__ if name in rest}
    private = getattr(value, "__pydantic_private__", None)
    return [
        fields,
        sorted(value.__pydantic_fields_set__),
        value.__pydantic_extra__,
        private and _storable_private(cls, private, attempt),
        by_name(rest),
    ]


def build_model(
    cls: Any,
    fields: dict[str, Any],
    given: list[str],
    extra: dict[str, Any] | None,
    private: dict[str, Any] | None,
    rest: dict[str, Any],
) -> Any:
    """Rebuild a pydantic model without running its validators."""
    if extra is None and cls.model_config.get("extra") == "allow":
        extra = {}
    if fields.keys() != cls.__pydantic_fields__.keys():
        fields = _current_fields(cls, fields, extra or {})
        given = [name for name in given if name in fields or name in (extra or ())]
    if cls.__private_attributes__:
        private = _with_private_defaults(cls, private or {}, fields)
    elif private:
        private = None
    model = object.__new__(cls)
    _set(model, "__dict__", {**fields, **rest} if rest else fields)
    _set(model, "__pydantic_fields_set__", set(given))
    if not cls.__pydantic_root_model__:
        _set(model, "__pydantic_extra__", extra if extra is None else {**extra})
    if private is not None or not cls.__pydantic_root_model__:
        _set(model, "__pydantic_private__", private)
    return model


def _current_fields(cls: Any, stored: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Fit stored fields to the class as it is now. An extra that has become a field moves over."""
    fields = {}
    for name, field in cls.__pydantic_fields__.items():
        if name in stored:
            fields[name] = stored[name]
        elif name in extra:
            fields[name] = extra.pop(name)
        elif not field.is_required():
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    return fields


def split_model_v1(value: Any, attempt: Attempt) -> list[Any]:
    """Like `split_model`, for pydantic 1."""
    cls = type(value)
    extra = instance_dict(value)
    fields = {name: extra.pop(name) for name in cls.__fields__ if name in extra}
    private = {name: getattr(value, name) for name in cls.__private_attributes__ if hasattr(value, name)}
    return [fields, sorted(value.__fields_set__), extra, _storable_private(cls, private, attempt)]


def build_model_v1(
    cls: Any, stored: dict[str, Any], given: list[str], extra: dict[str, Any], private: dict[str, Any]
) -> Any:
    """Like `build_model`, for pydantic 1."""
    fields = {
        name: stored[name] if name in stored else field.get_default()
        for name, field in cls.__fields__.items()
        if name in stored or not field.required
    }
    fields.update(extra)
    model = object.__new__(cls)
    _set(model, "__dict__", fields)
    _set(model, "__fields_set__", fields.keys() & given)
    return assign(model, _with_private_defaults(cls, private, fields))
