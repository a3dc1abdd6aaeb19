"""Turning what a person entered in a form into values."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from pydantic import BaseModel, ValidationError

from redraft.channels.base import MISSING
from redraft.integrations.schemas import field_adapter
from redraft.review.validation import member_annotations, with_classes
from redraft.server.inbox import problems, times, words
from redraft.server.inbox.widgets import PLAIN, Items, Widget, members, with_members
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


def located(widget: Widget, entry: FormInput, problem: Mapping[str, Any]) -> Invalid:
    """Return one of pydantic's errors in plain words, at the innermost control that it is about."""
    place, message = list(problem["loc"]), problems.plain(problem)
    while place:
        if (inner := _inside(widget, entry, place[0])) is not None:
            widget, entry = inner
        elif widget.kind == "json":
            return Invalid(entry, f"{' → '.join(map(words.label, place))}: {message}")
        del place[0]  # A part that names no control is the name of a union's alternative.
    return Invalid(entry, message)


def _inside(widget: Widget, entry: FormInput, key: Any) -> tuple[Widget, FormInput] | None:
    if widget.kind == "list" and isinstance(key, int) and 0 <= key - entry.hidden < len(entry.children):
        given = entry.children[key - entry.hidden]
        child = widget.blank if given.origin is None else widget.children[given.origin]
        return (child, given) if child else None
    pairs = zip(widget.children, entry.children, strict=False)
    return next((pair for pair in pairs if widget.kind == "object" and pair[0].path == (key,)), None)


def _mismatch() -> Refusal:
    return Refusal(422, "This form does not match the thread. Copy what you typed, and reload the page.")


def read(widget: Widget, entry: FormInput) -> Any:
    """Return the value entered: the widget's own object if nothing in it was changed."""
    value = _entered(widget, entry)
    if value is widget.value:
        return _default(widget, entry) if value is MISSING and widget.is_required else value
    _check_bounds(widget, entry, value)
    return _like(widget, value, entry)


def _entered(widget: Widget, entry: FormInput) -> Any:
    if widget.is_clearable and entry.text == "none":
        return None
    if widget.is_clearable and widget.is_absent and entry.text != "some":
        return widget.value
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
    if not text.strip() and widget.value is MISSING:
        return MISSING
    if widget.kind == "text" and widget.time_format:
        return _time(widget, entry, widget.time_format)
    if widget.kind == "text":
        return text.replace("\n", "\r\n") if _has_only_crlf(widget.value) else text
    try:
        return _number(widget, entry) if widget.kind == "number" else msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(entry, f'This is not JSON ({error}). Put text in "double quotes".') from None


def _time(widget: Widget, entry: FormInput, format: str) -> Any:
    """Return a date or a time, as text unless it replaces an object or has a zone that text would lose."""
    before = widget.value
    if isinstance(before, str):
        with suppress(ValueError):
            before = times.parsed(format, before, None)
    try:
        value = times.parsed(format, entry.text or "", before)
    except ValueError as error:
        raise Invalid(entry, str(error)) from None
    is_named = isinstance(getattr(value, "tzinfo", None), ZoneInfo)
    return value if times.format_of(widget.value) or (is_named and widget.is_absent) else value.isoformat()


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
    blanks: dict[str, Any] = {"switch": False, "list": [], "map": {}, "object": {}}
    if widget.is_conversation:
        raise Invalid(entry, "Write a message.")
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
    children = widget.children
    before = children.values if isinstance(children, Items) else [child.value for child in children]
    items = before[: max(entry.hidden, 0)]
    for given in entry.children:
        if given.origin is None and widget.blank is not None:
            if is_touched(given) or not widget.is_conversation:
                items.append(read(widget.blank, given))
        elif given.origin is not None and 0 <= given.origin < len(widget.children):
            items.append(read(widget.children[given.origin], given))
        else:
            raise _mismatch()
    if entry.text is None and len(items) == len(before) and all(map(operator.is_, items, before)):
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
    whole = {} if is_absent else widget.value
    annotations, changes = member_annotations(whole), []
    for child, given in zip(widget.children, entry.children, strict=True):
        if not is_absent and child.value is MISSING and not is_touched(given):
            continue
        new = read(child, given)
        if new is not MISSING and (is_absent or new is not child.value):
            changes.append((child.path, with_classes(annotations.get(child.path[0], Any), new)))
    try:
        return _replaced(whole, changes) if changes else whole
    except ValidationError as error:
        raise located(widget, entry, error.errors()[0]) from None
    except (ValueError, TypeError, AssertionError) as error:  # From a dataclass's own checks.
        raise Invalid(entry, problems.sentence(str(error))) from error


def _replaced(whole: Any, changes: Sequence[tuple[tuple[Any, ...], Any]]) -> Any:
    """Put new values at their paths, all at once, since a class may check one member against another."""
    if not changes[0][0]:
        return changes[0][1]
    held = members(whole)
    parts = dict(enumerate(whole)) if held is None else held
    update = {
        key: _replaced(parts.get(key), [(path[1:], new) for path, new in changes if path[0] == key])
        for key in dict.fromkeys(path[0] for path, _ in changes)
    }
    return list((parts | update).values()) if held is None else with_members(whole, update)


def _check_bounds(widget: Widget, entry: FormInput, value: Any) -> None:
    size = len(value) if isinstance(value, str | list) else value
    for name, (holds, message) in _BOUNDS.items():
        bound = widget.schema.get(name)
        if isinstance(bound, int | float) and isinstance(size, int | float) and not holds(size, bound):
            raise Invalid(entry, message.format(bound))


def _like(widget: Widget, value: Any, entry: FormInput) -> Any:
    """Give a new value the class of the one that it replaces: a date stays a date, and a set a set."""
    before = widget.like if widget.value is MISSING else widget.value
    if before is MISSING or value is None or type(before) in PLAIN:
        return value
    try:
        if isinstance(value, BaseModel):  # A copy is not validated.
            type(value).model_validate(dict(value), by_name=True)
        adapter = None if type(value) is type(before) else field_adapter(type(before))
        return adapter.validate_python(value) if adapter else value
    except ValidationError as error:
        raise located(widget, entry, error.errors()[0]) from None


def read_fields(
    widgets: Mapping[str, Widget], entries: Mapping[str, FormInput], annotations: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the fields that were changed. Whether that is allowed is for the service to say."""
    if entries.keys() - widgets.keys():
        raise _mismatch()
    values = {name: read(widgets[name], entry) for name, entry in entries.items()}
    changed = {name: value for name, value in values.items() if value is not widgets[name].value}
    return {name: with_classes(annotations.get(name, Any), value) for name, value in changed.items()}
