"""Placeholders for credentials that code demands before it builds a client, which a replay never uses."""

from __future__ import annotations

import os
import re
from threading import Lock
from typing import Final

from redraft._secrets import is_credential
from redraft.calls.hiding import HIDDEN

_VARIABLE: Final = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")


class Placeholders:
    """Sets only the variables that an error asks for, since programs choose providers by what is set."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._before: dict[str, str | None] = {}

    def supply(self, error: str, tried: set[str]) -> bool:
        """Set the first missing credential that an error names. Say whether another attempt may do better.

        `tried` collects the names for one piece of work, as another may have set one in the meantime.
        """
        with self._lock:
            for name in _VARIABLE.findall(error):
                is_missing = name in self._before or not os.environ.get(name)
                if is_missing and name not in tried and is_credential(name):
                    self._before.setdefault(name, os.environ.get(name))
                    os.environ[name] = HIDDEN
                    tried.add(name)
                    return True
        return False

    def remove(self) -> None:
        """Leave the environment as it was."""
        for name, value in self._before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
