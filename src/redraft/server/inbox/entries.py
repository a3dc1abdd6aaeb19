"""Turning what a person entered in a form into values."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from pydantic import BaseModel, ValidationError

from redraft.channels.base import MISSING
from redraft.integrations.schemas import field_adapter
from redraft.server.inbox.widgets import Widget, members
from redraft.server.refusals import Refusal

_BOUNDS = {
    "minimum": (operator.ge, "Enter {} or more."),
    "maximum": (operator.le, "Enter {} or less."),
    "exclusiveMinimum": (operator.gt, "Enter more than {}."),
    "exclusiveMaximum": (operator.lt, "Enter less than {}."),
    "minLength": (operator.ge, "Enter at least {} characters."),
    "maxLength": (operator.le, "Enter at most {} characters."),
    "minItems": (operator.ge, "Give at least {} items."),
    "maxItems": (operator.le, "Give at most {} items."),
}
_PLAIN = (str, int, float, bool, list, dict, type(None))


class FormInput(BaseModel):
    """What the page sends for one widget."""

    at: int = 0
    """The page's number for the control, by which an error finds its place."""
    text: str | None = None
    """None if it was left as it was."""
    children: list[FormInput] = []
    origin: int | None = None
    """Of an item in a list, the position that it had. None for a new one."""
    hidden: int = 0
    """How many of a list's first items the page left out."""


class Invalid(Refusal):
    """What was entered in one control cannot be used."""

    def __init__(self, entry: FormInput, message: str) -> None:
        super().__init__(422, message)
        self.at = entry.at


def _mismatch() -> Refusal:
    return Refusal(422, "This form does not match the thread. Copy what you typed, and reload the page.")


def read(widget: Widget, entry: FormInput) -> Any:
    """Return the value entered: the widget's own object if nothing in it was changed."""
    value = _entered(widget, entry)
    if value is widget.value:
        return _default(widget, entry) if value is MISSING and widget.is_required else value
    _check_bounds(widget, entry, value)
    return _like(widget.value, value, entry)


def _entered(widget: Widget, entry: FormInput) -> Any:
    if widget.kind in ("list", "map", "passages"):
        return _items(widget, entry)
    if widget.kind in ("object", "message"):
        return _record(widget, entry)
    if widget.kind == "fixed" or (entry.text is None and widget.kind != "options"):
        return widget.value
    if widget.kind in ("choice", "options"):
        return _chosen(widget, entry)
    text = entry.text or ""
    if widget.kind == "switch":
        return text == "on"
    if not text.strip() and (widget.is_nullable or (widget.value is None and widget.kind != "text")):
        return None
    if widget.kind == "text":
        return text.replace("\n", "\r\n") if _has_only_crlf(widget.value) else text
    try:
        return _number(widget, entry) if widget.kind == "number" else msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(entry, f'This is not JSON ({error}). Put text in "double quotes".') from None


def _has_only_crlf(value: Any) -> bool:
    return isinstance(value, str) and value.count("\r\n") == value.count("\n") > 0


def is_touched(entry: FormInput) -> bool:
    """Say whether the person changed a control, or any inside it."""
    return entry.text is not None or any(map(is_touched, entry.children))


def _default(widget: Widget, entry: FormInput) -> Any:
    """Return what an untouched control means where a value is needed."""
    if widget.is_nullable:
        return None
    if widget.kind == "choice" and len(widget.options) == 1:
        return widget.options[0].answer(None)
    blanks: dict[str, Any] = {"text": "", "switch": False, "list": [], "map": {}, "object": {}}
    if widget.kind not in blanks:
        raise Invalid(entry, "Choose one." if widget.kind == "choice" else "Fill this in.")
    _check_bounds(widget, entry, blanks[widget.kind])
    return blanks[widget.kind]


def _number(widget: Widget, entry: FormInput) -> int | float:
    text, declared = (entry.text or "").strip().replace("\u2212", "-"), widget.schema.get("type")
    with suppress(ValueError):
        if declared == "integer" or (declared is None and type(widget.value) is int):
            return int(text)
    with suppress(ValueError):
        if declared != "integer" and math.isfinite(number := float(text)):
            return number
    example = "a whole number, such as 1200" if declared == "integer" else "a number, such as 1200 or 12.5"
    raise Invalid(entry, f"Enter {example}.")


def _chosen(widget: Widget, entry: FormInput) -> Any:
    wanted = str(widget.selected) if entry.text is None else entry.text
    option = {str(index): option for index, option in enumerate(widget.options)}.get(wanted)
    if option is None:
        raise Invalid(entry, "Choose one.")
    if option.widget is None:
        return option.answer(None)
    if len(entry.children) != 1:
        raise _mismatch()
    value = read(option.widget, entry.children[0])
    return option.answer(None if value is MISSING else value)


def _items(widget: Widget, entry: FormInput) -> Any:
    items = [child.value for child in widget.children[: max(entry.hidden, 0)]]
    for given in entry.children:
        if given.origin is None and widget.blank is not None:
            if is_touched(given) or not widget.is_conversation:
                items.append(read(widget.blank, given))
        elif given.origin is not None and 0 <= given.origin < len(widget.children):
            items.append(read(widget.children[given.origin], given))
        else:
            raise _mismatch()
    before = [child.value for child in widget.children]
    if len(items) == len(before) and all(map(operator.is_, items, before)):
        return widget.value
    if widget.kind != "map":
        return items if widget.kind == "list" else "".join(items)
    if len(named := {item["name"]: item["value"] for item in items}) < len(items):
        raise Invalid(entry, "Two entries have the same name.")
    return named


def _record(widget: Widget, entry: FormInput) -> Any:
    if len(entry.children) != len(widget.children):
        raise _mismatch()
    is_absent = widget.value is MISSING or widget.value is None
    is_needed = widget.value is MISSING and widget.is_required and not widget.is_nullable
    if is_absent and not is_needed and not is_touched(entry):
        return widget.value
    value = {} if is_absent else widget.value
    for child, given in zip(widget.children, entry.children, strict=True):
        if not is_absent and child.value is MISSING and not is_touched(given):
            continue
        new = read(child, given)
        if new is not MISSING and (is_absent or new is not child.value):
            try:
                value = _replaced(value, child.path, new)
            except (ValueError, TypeError) as error:  # From a dataclass's own checks.
                raise Invalid(given, str(error)) from error
    return value


def _replaced(whole: Any, path: tuple[Any, ...], new: Any) -> Any:
    if not path:
        return new
    key, held = path[0], members(whole)
    if held is None:
        return [_replaced(item, path[1:], new) if i == key else item for i, item in enumerate(whole)]
    update = {key: _replaced(held.get(key), path[1:], new)}
    if isinstance(whole, BaseModel):
        return whole.model_copy(update=update)
    return {**whole, **update} if isinstance(whole, dict) else dataclasses.replace(whole, **update)


def _check_bounds(widget: Widget, entry: FormInput, value: Any) -> None:
    size = len(value) if isinstance(value, str | list) else value
    for name, (holds, message) in _BOUNDS.items():
        bound = widget.schema.get(name)
        if isinstance(bound, int | float) and isinstance(size, int | float) and not holds(size, bound):
            raise Invalid(entry, message.format(bound))


def _like(before: Any, value: Any, entry: FormInput) -> Any:
    """Give a new value the class of the one that it replaces: a date stays a date, and a set a set."""
    if before is MISSING or value is None or type(before) in _PLAIN:
        return value
    try:
        if isinstance(value, BaseModel):  # A copy is not validated.
            type(value).model_validate(dict(value), by_name=True)
        adapter = None if type(value) is type(before) else field_adapter(type(before))
        return adapter.validate_python(value) if adapter else value
    except ValidationError as error:
        raise Invalid(entry, f"{error.errors()[0]['msg']}.") from None


def read_fields(
    widgets: Mapping[str, Widget], entries: Mapping[str, FormInput], annotations: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the fields that were changed. Whether that is allowed is for the service to say."""
    if entries.keys() - widgets.keys():
        raise _mismatch()
    values = {name: read(widgets[name], entry) for name, entry in entries.items()}
    return {
        name: _typed(annotations.get(name, Any), value)
        for name, value in values.items()
        if value is not widgets[name].value
    }


def _typed(annotation: Any, value: Any) -> Any:
    """Make new items the class that their field declares, like the items that were there."""
    if (adapter := field_adapter(annotation)) is not None:
        # Validators raise anything. The service says what is wrong, if anything is.
        with suppress(Exception):
            return _classed(value, adapter.validate_python(value))
    return value


def _classed(value: Any, validated: Any) -> Any:
    """Take only the classes from validation, which also drops unknown keys and turns 1 into 1.0."""
    if type(value) is not type(validated):
        return validated if type(value) in _PLAIN and type(validated) not in _PLAIN else value
    if type(value) is list and len(value) == len(validated):
        return list(map(_classed, value, validated))
    if type(value) is dict:
        return {name: _classed(item, validated.get(name, item)) for name, item in value.items()}
    return value
