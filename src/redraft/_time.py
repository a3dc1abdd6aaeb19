"""Stored times, which are microseconds since the epoch."""

from datetime import UTC, datetime, timedelta
from time import time_ns

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def now() -> int:
    """Return the present as a stored time."""
    return time_ns() // 1000


def moment(stored: int) -> datetime:
    """Return a stored time as a datetime in UTC."""
    return _EPOCH + stored * _MICROSECOND


def microseconds(at: datetime) -> int:
    """Return a datetime as a stored time. One without a zone is in UTC."""
    return (at.replace(tzinfo=at.tzinfo or UTC) - _EPOCH) // _MICROSECOND
