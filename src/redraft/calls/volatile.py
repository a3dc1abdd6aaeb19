"""Telling a clock or a fresh id in a request from a change of what is asked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Final

_MONTHS: Final = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_DAYS: Final = rf"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?|(?:{_MONTHS})[a-z]*"
_FRESH: Final = re.compile(
    r"\b(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d| ?[AP]M)?"  # A time.
    r"|\b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b|\b\d+\.\d{5,}\b"  # Time since the epoch, or a timer's.
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-z])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,}\b"
)
_FIGURES: Final = re.compile(rf"[\w.:+-]*\d[\w.:+-]*|\b(?:{_DAYS}|[AP]M|[0-9a-f]{{6,}})\b")


def without_fresh(value: Any) -> Any:
    """Return a value without the times and random ids in it. An amount or a date stays."""
    return _masked(value, _FRESH)


def without_figures(value: Any) -> Any:
    """Return a value without any number, id or name of a day or month."""
    return _masked(value, _FIGURES)


def _masked(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, Mapping):
        return {name: _masked(item, pattern) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, pattern) for item in value]
    is_text = isinstance(value, str | int | float) or type(value).__module__ in ("uuid", "datetime")
    return pattern.sub("#", str(value)) if is_text else value
