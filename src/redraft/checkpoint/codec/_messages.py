"""A compact form for the four common chat messages, which are most of what a chat thread stores.

A record is `[given, content, id, *own]` and, if any other field is not at its default, a map of those.
`given` has a bit for each field that was set explicitly. Every run reads a whole history, so `builder`
spells out the common cases rather than looping over them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from redraft.checkpoint.codec import _format as codes
from redraft.checkpoint.codec._models import build_model


class Layout(NamedTuple):
    """How one class of message is stored."""

    module: str
    name: str
    defaults: dict[str, Any]
    """Every field in the class's order. The format depends on these, whatever langchain-core later does."""
    positional: tuple[str, ...]


def _layout(kind: str, name: str, own: tuple[str, ...] = (), **more: Any) -> Layout:
    common: dict[str, Any] = {
        "content": "",
        "additional_kwargs": {},
        "response_metadata": {},
        "type": kind,
        "name": None,
    }
    return Layout(
        f"langchain_core.messages.{kind}", name, {**common, "id": None, **more}, ("content", "id", *own)
    )


LAYOUTS = {
    codes.HUMAN_MESSAGE: _layout("human", "HumanMessage"),
    codes.SYSTEM_MESSAGE: _layout("system", "SystemMessage"),
    codes.AI_MESSAGE: _layout(
        "ai", "AIMessage", ("name", "tool_calls"), tool_calls=[], invalid_tool_calls=[], usage_metadata=None
    ),
    codes.TOOL_MESSAGE: _layout(
        "tool", "ToolMessage", ("name", "tool_call_id"), tool_call_id="", artifact=None, status="success"
    ),
}


@cache
def _given(code: int) -> list[frozenset[str]]:
    """List the sets of explicit fields by their number. The likeliest fields take the low bits: one byte."""
    layout = LAYOUTS[code]
    sets: list[frozenset[str]] = [frozenset()]
    for name in dict.fromkeys((*layout.positional, *layout.defaults)):
        sets += [known | {name} for known in sets]
    return sets


def _fits(cls: Any, layout: Layout) -> bool:
    return list(cls.__pydantic_fields__) == list(layout.defaults) and not cls.__private_attributes__


def code_of(cls: type) -> int | None:
    """Return the code of a class's compact form, or None if it has none or its fields have changed."""
    for code, layout in LAYOUTS.items():
        if (cls.__module__, cls.__qualname__) == layout[:2] and _fits(cls, layout):
            return code
    return None


def numbers_of(code: int) -> dict[frozenset[str], int]:
    """Return the `given` for each set of explicit fields."""
    return {names: number for number, names in enumerate(_given(code))}


def builder(code: int) -> Callable[[list[Any]], Any]:
    """Return a function that makes a message from its parts. This is what imports langchain-core."""
    layout, sets = LAYOUTS[code], _given(code)
    cls = getattr(import_module(layout.module), layout.name)
    fits, kind, size = _fits(cls, layout), layout.defaults["type"], len(layout.positional) + 1
    template, new = layout.defaults.copy, object.__new__
    slots = vars(import_module("pydantic").BaseModel)
    set_dict, set_given, set_extra, set_private = (
        slots[name].__set__
        for name in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
    )

    def build(parts: list[Any]) -> Any:
        d = template()
        d["additional_kwargs"], d["response_metadata"] = {}, {}
        rest = parts.pop() if len(parts) > size else None
        if kind == "ai":
            given, d["content"], d["id"], d["name"], d["tool_calls"] = parts
            d["invalid_tool_calls"] = []
        elif kind == "tool":
            given, d["content"], d["id"], d["name"], d["tool_call_id"] = parts
        else:
            given, d["content"], d["id"] = parts
        if rest is not None:
            d.update(rest)
        if not fits:
            return build_model(cls, d, list(sets[given]), {}, None, {})
        message = new(cls)
        set_dict(message, d)
        set_given(message, {*sets[given]})
        set_extra(message, {})
        set_private(message, None)
        return message

    return build
