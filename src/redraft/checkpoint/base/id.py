"""Version 6 UUIDs, whose text sorts by the time they were made."""

from __future__ import annotations

import builtins
import os
import uuid
from typing import Any

from redraft._time import now
from redraft.engine.clock import clock

__all__ = ["UUID", "uuid6"]


class UUID(uuid.UUID):
    """Adds versions 6 to 8, which the standard class refuses before Python 3.14."""

    __slots__ = ()

    def __init__(
        self,
        hex: str | None = None,
        bytes: builtins.bytes | None = None,
        bytes_le: builtins.bytes | None = None,
        fields: Any = None,
        int: builtins.int | None = None,
        version: builtins.int | None = None,
        *,
        is_safe: uuid.SafeUUID = uuid.SafeUUID.unknown,
    ) -> None:
        if int is not None and version in (6, 7, 8):
            int = int & ~(0xF << 76 | 3 << 62) | version << 76 | 2 << 62
            version = None
        super().__init__(hex, bytes, bytes_le, fields, int, version, is_safe=is_safe)

    @property
    def subsec(self) -> builtins.int:
        """The 20 bits that follow the version, which hold a fraction of the time in some layouts."""
        return (self.int >> 64 & 0xFFF) << 8 | self.int >> 54 & 0xFF

    @property
    def time(self) -> builtins.int:
        """The timestamp: in milliseconds for version 7, and in units of 100 ns for versions 1 and 6."""
        if self.version == 6:
            return self.int >> 80 << 12 | self.int >> 64 & 0xFFF
        return self.int >> 80 if self.version == 7 else super().time


def uuid6(node: int | None = None, clock_seq: int | None = None) -> UUID:
    """Return an id that sorts after every one that this process has made, the engine's included."""
    noise = int.from_bytes(os.urandom(8))
    sequence = (noise >> 48 if clock_seq is None else clock_seq) & 0x3FFF
    host = (noise if node is None else node) & 0xFFFF_FFFF_FFFF
    high, low = divmod(clock.tick(now()), 0x1000)
    return UUID(int=high << 80 | low << 64 | sequence << 48 | host, version=6)
