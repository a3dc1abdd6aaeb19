"""Names for annotations and defaults."""

from typing import TypedDict

from redraft.channels.base import MISSING

__all__ = ["EMPTY_SEQ", "MISSING", "DeprecatedKwargs"]

EMPTY_SEQ: tuple[str, ...] = ()


class DeprecatedKwargs(TypedDict):
    """Annotates a `**kwargs` that takes only the former names of parameters."""
