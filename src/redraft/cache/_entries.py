"""Values to cache entries and back. What cannot make the trip is a miss, so its node simply runs."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from redraft.cache.base import FullKey
from redraft.checkpoint import codec
from redraft.checkpoint.serde.base import SerializerProtocol
from redraft.errors import DamagedRecordError, UnstorableValueError


class Entry(NamedTuple):
    tag: str
    blob: bytes
    expires_at: float


def now() -> float:
    return time.time()


def pack(serde: SerializerProtocol, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> dict[FullKey, Entry]:
    entries = {}
    for key, (value, seconds) in pairs.items():
        try:
            entries[key] = Entry(*serde.dumps_typed(value), math.inf if seconds is None else now() + seconds)
        except UnstorableValueError as error:
            warnings.warn(f"A result for {key[0]!r} was not cached. {error}", RuntimeWarning, stacklevel=3)
            entries[key] = Entry("null", b"", -math.inf)  # An older value must not answer in its place.
    return entries


def unpack(serde: SerializerProtocol, entries: Mapping[FullKey, Entry | None]) -> dict[FullKey, Any]:
    values = {}
    for key, entry in entries.items():
        if entry is not None and entry.expires_at > now():
            with suppress(DamagedRecordError):
                before = codec.opaque_count()
                value = serde.loads_typed((entry.tag, entry.blob))
                if codec.opaque_count() == before or codec.find_opaque(value) is None:
                    values[key] = value
    return values
