"""Dates and times, as a form shows them and as people type them."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

EXAMPLES = {"date": "2027-01-16", "date-time": "2027-01-16 09:30", "time": "09:30"}
"""By the format's name in JSON Schema."""
PATTERNS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DD HH:MM", "time": "HH:MM"}
_NOUNS = {"date": "a date", "date-time": "a date and time", "time": "a time"}
_ZONED = re.compile(r"(.*\d)\s+([A-Za-z][\w+-]*(?:/[\w+-]+)*)")


def format_of(value: Any) -> str | None:
    """Return the JSON Schema format of a date or a time."""
    if isinstance(value, datetime):
        return "date-time"
    return "date" if isinstance(value, date) else "time" if isinstance(value, time) else None


def written(value: date | time) -> str:
    """Write a value so that `parsed` reads it back, with its zone by name where it has one."""
    if not isinstance(value, datetime | time):
        return value.isoformat()
    name = getattr(value.tzinfo, "key", None)
    shown = value.replace(tzinfo=None) if name else value
    text = shown.isoformat(timespec="auto" if value.second or value.microsecond else "minutes")
    return text.replace("T", " ") + (f" {name}" if name else "")


def parsed(format: str, text: str, before: Any) -> date | time:
    """Read what was typed in place of `before`, whose zone holds unless another is given.

    Raises `ValueError` with words for the person.
    """
    text, zone = text.strip(), None
    if format != "date" and (found := _ZONED.fullmatch(text)) and found[2].upper() not in ("AM", "PM"):
        text, zone = found[1], _zone(found[2])
    try:
        if format == "date":
            return date.fromisoformat(text)
        padded = re.sub(r"(?<![\d:+-])(\d:\d\d)", r"0\1", text)
        value = (time if format == "time" else datetime).fromisoformat(padded)
    except ValueError:
        raise ValueError(f"Enter {_NOUNS[format]} that exists, written like {EXAMPLES[format]}.") from None
    zone = zone or getattr(before, "tzinfo", None)
    if zone is None:
        return value
    readings = [value.replace(tzinfo=zone, fold=fold) for fold in (getattr(before, "fold", 0), 0, 1)]
    if value.tzinfo is not None:  # An offset that the zone has at that time is no change of zone.
        return next((one for one in readings if one.utcoffset() == value.utcoffset()), value)
    if isinstance(readings[0], datetime) and _is_skipped(readings[0]):
        raise ValueError(f"The clocks in {zone} skip that time.")
    return readings[0]


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name.upper() in ("UTC", "Z") else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"There is no time zone “{name}”. Write one like Europe/Paris, or +01:00.") from None


def _is_skipped(value: datetime) -> bool:
    first, second = (value.replace(fold=fold).utcoffset() for fold in (0, 1))
    return first is not None and second is not None and first < second
