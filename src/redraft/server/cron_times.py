"""The times at which a cron expression is due."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Final, NamedTuple

from cronsim import CronSim

_NICKNAMES: Final = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}
_RANGE: Final = re.compile(r"([0-9A-Z]+)-([0-9A-Z]+)(?:/0*([1-9][0-9]*))?")


class _Field(NamedTuple):
    cycle: range
    names: dict[str, int] = {}
    is_day: bool = False

    def number(self, text: str) -> int | None:
        number = int(text) if text.isdigit() and int(text) in self.cycle else None
        return self.names.get(text, number)


def _numbered(names: str, first: int) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split(), first)}


_FIELDS: Final = (
    _Field(range(60)),
    _Field(range(60)),
    _Field(range(24)),
    _Field(range(1, 32), is_day=True),
    _Field(range(1, 13), _numbered("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC", 1)),
    _Field(range(7), _numbered("SUN MON TUE WED THU FRI SAT", 0) | {"7": 7}, is_day=True),
)


def next_time(schedule: str, zone: tzinfo, after: datetime) -> datetime | None:
    """Return a schedule's first time that is later than `after`, in UTC, or raise `CronSimError`.

    A time of day that the clock repeats counts once, and one that it skips moves to the end of the gap.
    """
    # In the repeated hour, cronsim begins with the times of the hour's first pass, which are over.
    return next((at for at in _times(_six_fields(schedule), zone, after) if at > after), None)


def _times(fields: list[str], zone: tzinfo, start: datetime) -> Iterator[datetime]:
    """cronsim minds a change of the clock only for five fields, so the seconds are added to its minutes."""
    seconds = sorted(CronSim(" ".join(fields), start).seconds)
    earlier = start.astimezone(UTC) - timedelta(minutes=1)
    for minute in CronSim(" ".join(fields[1:]), earlier.astimezone(zone)):
        yield from (minute.astimezone(UTC) + timedelta(seconds=second) for second in seconds)


def _six_fields(schedule: str) -> list[str]:
    """Return the fields, seconds first, with what cronsim lacks spelled out. It refuses any other number."""
    text = schedule.strip().upper()
    fields = _NICKNAMES.get(text, text).split()
    if len(fields) not in (5, 6):
        return fields
    return [
        "*"
        if given == "?" and field.is_day
        else ",".join(_unwrapped(term, field) for term in given.split(","))
        for given, field in zip(["0", *fields][-6:], _FIELDS, strict=True)
    ]


def _unwrapped(term: str, field: _Field) -> str:
    """Return a range that wraps around, such as `22-2`, as a list. Any other term stays as it is."""
    if (match := _RANGE.fullmatch(term)) is None:
        return term
    start, end = field.number(match[1]), field.number(match[2])
    if start is None or end is None or start <= end:
        return term
    values = [*range(start, field.cycle.stop), *range(field.cycle.start, end + 1)]
    return ",".join(map(str, values[:: int(match[3] or 1)]))
