"""Choosing a form control for a value, from its JSON Schema or else from the value itself."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Any, Literal, overload
from uuid import UUID
from weakref import WeakKeyDictionary

from pydantic import BaseModel, RootModel

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import to_jsonable
from redraft.integrations.schemas import field_adapter, field_jsonschema
from redraft.server.inbox import times, words

Schema = Mapping[str, Any]
Kind = Literal[
    "text",
    "passages",
    "number",
    "switch",
    "choice",
    "list",
    "map",
    "object",
    "message",
    "options",
    "json",
    "fixed",
]
_SCALARS = (str, int, float, Enum, date, time, Decimal, UUID, PurePath)
PLAIN = (str, int, float, bool, list, dict, type(None))
_SEQUENCES = (list, tuple, set, frozenset)
_KINDS: dict[str, Kind] = {"string": "text", "integer": "number", "number": "number", "boolean": "switch"}
_DEEPEST = 8
_SCHEMAS: WeakKeyDictionary[Any, Schema] = WeakKeyDictionary()
_LONG_TEXT = 40_000
"""A browser takes seconds over each key in a far longer text area, so such a text is edited in passages."""
_PASSAGE = re.compile(r".{1,12000}\Z|.{6000,12000}\n|.{6000,12000} |.{12000}", re.DOTALL)


@dataclass
class Option:
    label: str
    answer: Callable[[Any], Any]
    """Makes the value from what was entered in `widget`."""
    hint: str = ""
    widget: Widget | None = None


@dataclass
class Widget:
    kind: Kind
    label: str = ""
    value: Any = MISSING
    """The value itself, not its JSON, so that what a person leaves alone comes back as it was."""
    schema: Schema = field(default_factory=dict)
    path: tuple[Any, ...] = ()
    """Where it is in the value of the widget around it."""
    children: Sequence[Widget] = ()
    blank: Widget | None = None
    """The item that a list grows by."""
    like: Any = MISSING
    """Of such an item, where no annotation gives its class: an item that has it."""
    options: list[Option] = field(default_factory=list)
    selected: int | None = None
    is_required: bool = False
    is_nullable: bool = False
    is_unfolded: bool = False
    """A message that is shown ready to edit, and not as Markdown."""
    lock: str = ""
    """Why this person cannot change it."""

    @property
    def is_empty(self) -> bool:
        is_bare = self.kind in ("list", "map", "text") and self.value in ([], (), {}, "")
        return self.value is MISSING or self.value is None or is_bare

    @property
    def is_conversation(self) -> bool:
        return self.blank is not None and self.blank.kind == "message"

    @property
    def is_clearable(self) -> bool:
        """Whether it holds other controls, and a box says that it is None."""
        return self.is_nullable and self.kind in ("object", "list", "map")

    @property
    def is_absent(self) -> bool:
        return self.value is MISSING or self.value is None

    @property
    def time_format(self) -> str | None:
        """The JSON Schema format of the date or time that it holds."""
        declared = self.schema.get("format")
        return times.format_of(self.value) or next(
            (name for name in times.EXAMPLES if name == declared), None
        )

    @property
    def pattern(self) -> str:
        return times.PATTERNS.get(self.time_format or "", "")

    @property
    def text(self) -> str:
        if self.value is MISSING or (self.value is None and self.kind != "json"):
            return ""
        if self.kind == "json":
            return json.dumps(to_jsonable(self.value), indent=2, ensure_ascii=False)
        return times.written(self.value) if times.format_of(self.value) else words.prose(self.value)


class Items(Sequence[Widget]):
    """The controls of a list's items, each made when it is asked for. A page shows few of a long list."""

    def __init__(self, values: list[Any], make: Callable[[int], Widget]) -> None:
        self.values, self._make = values, cache(make)

    def __len__(self) -> int:
        return len(self.values)

    @overload
    def __getitem__(self, index: int) -> Widget: ...
    @overload
    def __getitem__(self, index: slice) -> list[Widget]: ...
    def __getitem__(self, index: int | slice) -> Widget | list[Widget]:
        chosen = range(len(self))[index]
        return self._make(chosen) if isinstance(chosen, int) else list(map(self._make, chosen))


def build(
    label: str, value: Any = MISSING, schema: Any = None, *, is_new: bool = False, is_required: bool = False
) -> Widget:
    """Return the control for a value. `is_new` says that defaults stand in for a missing one."""
    schema = schema if isinstance(schema, Mapping) else {}
    return _Builder(schema, is_new).child(label, value, schema, (), required=is_required)


def alternatives(schema: Any, part: Any) -> list[Schema]:
    """Return the alternatives that a part of a schema allows, with references followed."""
    return _Builder(schema, False).branches(part)


def schema_of(annotation: Any) -> Schema:
    """Return a type's JSON Schema. It is kept, as making that of the messages takes longer than a page."""
    if (adapter := field_adapter(annotation)) is None:
        return {}
    if adapter not in _SCHEMAS:
        _SCHEMAS[adapter] = field_jsonschema(annotation)
    return _SCHEMAS[adapter]


def with_members(whole: Any, update: Mapping[Any, Any]) -> Any:
    """Return a copy of a dict, model or dataclass with some members replaced."""
    if isinstance(whole, BaseModel):
        return whole.model_copy(update=update)
    return {**whole, **update} if isinstance(whole, dict) else dataclasses.replace(whole, **update)


def members(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, BaseModel) and not isinstance(value, RootModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return None


def _type_of(value: Any) -> str | None:
    if isinstance(value, _SEQUENCES):
        return "array"
    if members(value) is not None:
        return "object"
    if isinstance(value, _SCALARS):
        return {str: "string", bool: "boolean", int: "integer", float: "number"}.get(type(to_jsonable(value)))
    return None


def _fits(schema: Schema, value: Any) -> bool:
    if "enum" in schema:
        return to_jsonable(value) in schema["enum"]
    actual, held = _type_of(value), members(value)
    if schema.get("type") == "object" and held is not None:
        tags = {k: p["const"] for k, p in _properties(schema).items() if "const" in p and k in held}
        return all(to_jsonable(held[name]) == tag for name, tag in tags.items())
    return schema.get("type") == actual or (schema.get("type"), actual) == ("number", "integer")


def _own_schema(value: Any, declared: Schema) -> Schema | None:
    """Return the schema of a value's class, if the annotation says less than that does."""
    if isinstance(value, Enum):
        return None if "enum" in declared else schema_of(type(value))
    held = None if isinstance(value, dict) else members(value)
    return schema_of(type(value)) if held and held.keys() - _properties(declared).keys() else None


def _properties(schema: Schema) -> dict[str, Schema]:
    return {name: p if isinstance(p, Mapping) else {} for name, p in schema.get("properties", {}).items()}


class _Builder:
    def __init__(self, root: Schema, is_new: bool) -> None:
        self.root, self.is_new = root, is_new

    def branches(self, schema: Any, depth: int = 0) -> list[Schema]:
        """Return the alternatives that a schema allows, with references followed."""
        if not isinstance(schema, Mapping) or depth > _DEEPEST:
            return [{}]
        rest = {k: v for k, v in schema.items() if k not in ("$ref", "anyOf", "oneOf", "allOf")}
        if "$ref" in schema:
            target: Any = self.root
            for part in str(schema["$ref"]).split("/")[1:]:
                target = target.get(part, {}) if isinstance(target, Mapping) else {}
            # A class's docstring is written for programmers.
            return [{**b, "description": None, **rest} for b in self.branches(target, depth + 1)]
        if given := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return [{**branch, **rest} for one in given for branch in self.branches(one, depth + 1)]
        if isinstance(schema.get("type"), list):
            return [{**rest, "type": name} for name in schema["type"]]
        if "const" in schema:
            return [{**rest, "enum": [schema["const"]]}]
        return [{"type": "object", **rest} if "properties" in rest else rest]

    def widget(self, label: str, value: Any, schema: Any, above: tuple[Any, ...]) -> Widget:
        if words.speaker(members(value)):
            return self._message(value, above)
        branches = self.branches(schema)
        real = [branch for branch in branches if branch.get("type") != "null"] or [{}]
        if len(real) > 1 and all("enum" in branch for branch in real):
            real = [{**real[0], "enum": [choice for branch in real for choice in branch["enum"]]}]
        if value is MISSING and self.is_new:
            value = real[0].get("default", MISSING)
        is_absent = value is MISSING or value is None
        if is_absent:
            chosen = real[0] if len(real) == 1 else next((b for b in real if b.get("type") == "string"), {})
        else:
            fitting = sorted((b for b in real if _fits(b, value)), key=lambda b: b.get("type") == "integer")
            chosen = fitting[0] if fitting else {"description": real[0].get("description")}
        if (own := _own_schema(value, chosen)) and schema is not own:
            widget = _Builder(own, self.is_new).widget(label, value, own, above)
            widget.schema = {**widget.schema, "description": chosen.get("description")}
            widget.is_nullable = branches != real
            return widget
        widget = Widget("json", label, value, chosen, is_nullable=branches != real)
        kind = chosen.get("type") or (None if is_absent else _type_of(value))
        is_endless = len(above) > _DEEPEST or (is_absent and kind == "object" and schema in above)
        if "enum" in chosen:
            self._choice(widget)
        elif type(value) is str and len(value) > _LONG_TEXT:
            widget.kind = "passages"
            passages = enumerate(_PASSAGE.findall(value), 1)
            widget.children = [Widget("text", f"{label}, part {n}", text) for n, text in passages]
        elif kind in _KINDS:
            widget.kind = _KINDS[kind]
        elif (kind is None or is_endless) and not is_absent:
            widget.kind = "fixed"
        elif kind == "array" and not is_endless:
            self._list(widget, (*above, schema))
        elif kind == "object" and not is_endless:
            self._object(widget, (*above, schema))
        return widget

    def _choice(self, widget: Widget) -> None:
        choices = [*widget.schema["enum"], *[None] * widget.is_nullable]
        widget.kind = "choice"
        widget.options = [Option(words.label(words.prose(c)) or "Not set", constant(c)) for c in choices]
        if widget.value is not MISSING and (plain := to_jsonable(widget.value)) in choices:
            widget.selected = choices.index(plain)

    def child(
        self, label: str, value: Any, schema: Any, above: tuple[Any, ...], *path: Any, required: bool = False
    ) -> Widget:
        child = self.widget(label, value, schema, above)
        child.path, child.is_required = path, required
        if child.kind == "switch" and (child.is_nullable or (child.value is MISSING and not required)):
            # A switch that was left alone could not be told from one that was set to No.
            child.schema = {**child.schema, "enum": [True, False]}
            self._choice(child)
        return child

    def _list(self, widget: Widget, above: tuple[Any, ...]) -> None:
        items = list(widget.value) if isinstance(widget.value, _SEQUENCES) else []
        each, fixed = widget.schema.get("items"), widget.schema.get("prefixItems", [])
        if fixed and not items:
            return
        widget.kind = "list"
        widget.children = Items(
            items,
            lambda i: self.child(
                f"{widget.label} {i + 1}", items[i], fixed[i] if i < len(fixed) else each, above, i
            ),
        )
        samples = {id(item) if isinstance(item, dict) else type(item): item for item in items}.values()
        is_chat = widget.label == "Messages" or any(
            branch.get("title") in ("HumanMessage", "BaseMessage") for branch in self.branches(each)
        )
        if all(words.speaker(members(item)) for item in samples) and (items or is_chat):
            is_plain = not items and self.branches(each)[0].get("type") == "string"
            if not is_plain:
                widget.blank = self.widget("", {"role": "user", "content": ""}, None, above)
                return
        if fixed:
            return
        like = items[-1] if items else ""
        own = schema_of(type(like)) if not each and type(like) not in PLAIN else None
        widget.blank = _Builder(own or self.root, True).child(
            f"New item of {widget.label}", MISSING, own or each or _shape(like), above, required=True
        )
        widget.blank.like = like if own else MISSING

    def _object(self, widget: Widget, above: tuple[Any, ...]) -> None:
        held, declared = members(widget.value) or {}, _properties(widget.schema)
        others = widget.schema.get("additionalProperties")
        if not declared and isinstance(others, Mapping) and others and all(type(k) is str for k in held):
            entry = {"properties": {"name": {"type": "string"}, "value": others}}
            entry_schema = {**entry, "required": ["name", "value"]}
            widget.kind, widget.blank = "map", self.child("", MISSING, entry_schema, above, required=True)
            widget.children = [
                self.child("", {"name": name, "value": item}, entry, above) for name, item in held.items()
            ]
            return
        if isinstance(widget.value, BaseModel):  # Its schema goes by aliases, and leaves no field out.
            fields = type(widget.value).model_fields
            declared = {
                name: declared.get(f.alias or name, {}) for name, f in fields.items() if not f.exclude
            }
            held = {name: item for name, item in held.items() if name in declared or name not in fields}
        required = widget.schema.get("required", ())
        widget.children = [
            self.child(
                words.label(name), held.get(name, MISSING), declared.get(name), above, name, required=needed
            )
            for name in {**declared, **held}
            for needed in [name in required]
        ]
        widget.kind = "object" if widget.children else "json"

    def _message(self, message: Any, above: tuple[Any, ...]) -> Widget:
        held = members(message) or {}
        speaker, content = words.speaker(held) or "", held["content"]
        parts: list[tuple[str, Any, tuple[Any, ...]]] = []
        if isinstance(content, str):
            parts += [(f"{speaker} message", content, ("content",))]
        for i, block in enumerate(content if isinstance(content, list) else ()):
            is_text = isinstance(block, dict) and isinstance(block.get("text"), str)
            parts += [(f"{speaker} message", block["text"], ("content", i, "text"))] if is_text else []
            parts += [] if is_text else [(f"{speaker} message", block, ("content", i))]
        calls = held.get("tool_calls")
        if isinstance(calls, list) and calls:
            parts = [part for part in parts if part[1] != ""]
            parts += [
                (f"Uses {words.label(call.get('name') or 'a tool')}", call["args"], ("tool_calls", i, "args"))
                for i, call in enumerate(calls)
                if isinstance(call, dict) and "args" in call
            ]
        children = [self.child(name, value, None, (*above, None), *path) for name, value, path in parts]
        return Widget("message", speaker, message, children=children)


def constant(value: Any) -> Callable[[Any], Any]:
    return lambda _: value


def _shape(value: Any, depth: int = 0) -> Schema:
    """Return a schema for further items like this one."""
    if depth < _DEEPEST and (held := members(value)):
        return {"properties": {k: _shape(v, depth + 1) for k, v in held.items() if isinstance(k, str)}}
    kind = _type_of(value)
    return {"type": kind} if kind else {}
