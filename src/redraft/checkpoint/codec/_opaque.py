"""The stand-in for a stored value whose class this process does not have."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any

_serials = count(1)
_made = 0


def opaque_count() -> int:
    """Return how many `Opaque` values this process has made, so a caller can tell that a decode made none."""
    return _made


class Opaque:
    """A stored value that cannot be rebuilt here. It can be shown and compared, and is stored again whole."""

    __slots__ = ("class_name", "_code", "_payload", "_describe")

    def __init__(
        self, class_name: str, code: int, payload: bytes, describe: Callable[[int, bytes], dict[str, Any]]
    ) -> None:
        global _made
        self.class_name, self._code, self._payload, self._describe = class_name, code, payload, describe
        _made = next(_serials)

    @property
    def fields(self) -> dict[str, Any]:
        """What the value held, for display. Changing this copy changes nothing that is stored."""
        return self._describe(self._code, self._payload)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Opaque):
            return NotImplemented
        return self._code == other._code and self._payload == other._payload

    def __hash__(self) -> int:
        return hash(self._payload)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self.fields.items())
        return f"<Opaque {self.class_name}({shown})>"
