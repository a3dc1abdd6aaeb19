"""The limits and the msgpack extension codes. Stored data depends on the codes: never renumber them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, TypeAlias

MAX_DEPTH: Final = 200
MAX_BYTES: Final = 256 * 1024 * 1024

# LangGraph's serializer counts up from 0. Ours start well clear, so neither is taken for the other.
FIRST_CODE: Final = 64

TUPLE: Final = 64
SET: Final = 65
FROZENSET: Final = 66
DICT: Final = 67
VALUE: Final = 68

OBJECT: Final = 72
DATACLASS: Final = 73
MODEL: Final = 74
MODEL_V1: Final = 75
ENUM: Final = 76
NAMED_TUPLE: Final = 77
SUBCLASS: Final = 78
EXCEPTION: Final = 79
CLASS: Final = 80
INTERRUPT: Final = 81

HUMAN_MESSAGE: Final = 96
SYSTEM_MESSAGE: Final = 97
AI_MESSAGE: Final = 98
TOOL_MESSAGE: Final = 99

Attempt: TypeAlias = Callable[[Any], Any]
"""Returns a stand-in for a value, to be put among a record's parts, or None if its type cannot be stored."""


class Unresolved(Exception):
    """The record is sound, but this process cannot rebuild it."""


class Refused(Exception):
    """A value's type cannot be stored."""

    def __init__(self, cls: type, detail: str = "") -> None:
        name = cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"
        super().__init__(f"{name} ({detail})" if detail else name)


class OverLimit(Exception):
    """A value is too large or too deep."""


TOO_LARGE: Final = (
    f"is larger than the limit of {MAX_BYTES >> 20} MiB. Keep the data elsewhere and store a reference to it."
)
TOO_DEEP: Final = f"contains itself, or is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
