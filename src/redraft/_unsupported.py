"""Classes that libraries import, subclass and test for, but whose feature Redraft does not offer."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from redraft.errors import UnsupportedError


class Unsupported:
    """Refuses to be instantiated, and says what to use instead."""

    _advice: ClassVar[str]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        raise UnsupportedError(f"{cls.__name__} is not supported by Redraft. {cls._advice}")

    def __class_getitem__(cls, item: Any) -> type[Self]:
        return cls


class StreamV3(Unsupported):
    _advice = 'It belongs to stream_events(version="v3"). Use stream() or astream_events(version="v2").'
