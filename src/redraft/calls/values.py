"""The stored forms of a call's arguments, result and error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from redraft.calls.hiding import without_credentials
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import decode, decode_all, encode, find_opaque, opaque_count
from redraft.checkpoint.log.calls import CallRow, Turn
from redraft.errors import UnstorableValueError


class Extra(TypedDict, total=False):
    """The rarer attributes of a call. The keys are part of the stored format."""

    error: list[Any]
    """What `stored_error` keeps of it."""
    partial: Any
    """For a stream that failed: the chunks before the error, as one."""
    call_id: str
    """The id that a model gave to a tool call."""
    injected: bytes
    """A digest of the arguments that the model does not see."""
    read_state: bool
    runs_again: bool
    """It is a hand-off, whose result holds the state."""
    choices: list[Any]
    """A model's messages after the first."""
    writes: list[Any]
    """What a tool wrote to its task directly."""
    asked: list[str]
    children: list[str]
    read_store: bool
    wrote_store: bool
    declined: bool
    correction: str
    """The `since` of the correction in which it was made."""
    trail: Sequence[Turn]
    """For an effect in a correction: its path from the outermost graph on."""
    base: bytes | None
    """For a corrected call: the result that a person replaced."""
    ids: list[str]
    """For a note: the calls that it concerns."""
    numbers: list[Any]
    """For a note: a counter of the task, and the number that a call took from it."""
    is_settled: bool
    """For a note of a question: no code ran beside it."""
    before: Any
    """For a write to the store: the item's earlier value."""


def extra_of(row: CallRow) -> Extra:
    return decode(row.extra) if row.extra else Extra()


def stored(value: Any) -> bytes | None:
    """Return a value's bytes, or None if it cannot be stored."""
    try:
        return encode(value)
    except UnstorableValueError:
        return None


def result_of(row: CallRow) -> Any:
    """Return a call's result, or `MISSING` if that was not stored or needs a class that is not loaded."""
    if row.result is None:
        return MISSING
    made = opaque_count()
    value = decode(row.result)
    return MISSING if opaque_count() != made and find_opaque(value) is not None else value


def argument_parts(arguments: Mapping[str, Any], *, hides: bool) -> list[bytes]:
    """Return names and values by turns. One that cannot be stored is given as its type's name.

    Code may pass what the state never holds, so for its own calls this `hides` credentials.
    """
    parts: list[bytes] = []
    for name, value in arguments.items():
        part = stored(value)
        if hides and part is not None and (shown := without_credentials(value, name)) is not value:
            part = stored(shown)
        parts += encode(name), part or encode(f"[{type(value).__name__}]")
    return parts


def arguments_from(parts: Sequence[bytes]) -> dict[str, Any]:
    items = decode_all(list(parts))
    return dict(zip(items[::2], items[1::2], strict=True))
