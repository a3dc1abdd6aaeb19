"""The stored forms of a call's arguments, result and error."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Final, TypedDict

from redraft._secrets import is_credential
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import decode, decode_all, encode, find_opaque, opaque_count
from redraft.checkpoint.log.calls import CallRow, Turn
from redraft.errors import UnstorableValueError

HIDDEN: Final = "[hidden]"
_TRANSIENT_STATUSES: Final = frozenset((408, 425, 429))
_TRANSIENT_CLASSES: Final = frozenset(
    ("ConnectionError", "TimeoutError", "APIConnectionError", "TransportError", "ServerError")
)


class Extra(TypedDict, total=False):
    """The rarer attributes of a call. The keys are part of the stored format."""

    error: list[Any]
    """The module and name of each of its classes, its message, and its plain attributes."""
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
        with suppress(RecursionError):
            value = _without_credentials(name, value) if hides else value
        parts += encode(name), stored(value) or encode(f"[{type(value).__name__}]")
    return parts


def _without_credentials(name: Any, value: Any) -> Any:
    if type(value) is dict and not is_credential(name):
        return {key: _without_credentials(key, item) for key, item in value.items()}
    if type(value) in (list, tuple) and not is_credential(name):
        return type(value)(_without_credentials("", item) for item in value)
    return HIDDEN if isinstance(name, str) and is_credential(name) else value


def arguments_from(parts: Sequence[bytes]) -> dict[str, Any]:
    items = decode_all(list(parts))
    return dict(zip(items[::2], items[1::2], strict=True))


def stored_error(error: BaseException) -> list[Any]:
    """Return what is kept of an error. A provider's holds the whole request, headers included."""
    classes = [[kind.__module__, kind.__qualname__] for kind in type(error).__mro__[:-2]]
    plain = {
        name: value
        for name, value in vars(error).items()
        if type(value) in (str, int, float, bool, type(None)) and not is_credential(name)
    }
    args = list(error.args) if all(type(arg) in (str, int) for arg in error.args) else [str(error)]
    return [classes, str(error), args, plain]


def error_from(kept: list[Any]) -> Exception:
    """Return an error of the same class, or of its nearest base that can be made. Nothing is imported."""
    classes, message, args, plain = kept
    for module, name in classes:
        kind: Any = sys.modules.get(module)
        for part in name.split("."):
            kind = getattr(kind, part, None)
        kind = kind or _local_class(module, name)
        if isinstance(kind, type) and issubclass(kind, Exception):
            with suppress(Exception):
                error = kind.__new__(kind)
                error.args = tuple(args)
                vars(error).update(plain)
                if str(error) != message:
                    error.args = (message,)
                return error
    return RuntimeError(message)


def _local_class(module: str, name: str) -> type | None:
    found, waiting = None, [Exception]
    for kind in waiting:
        waiting += kind.__subclasses__()
        if (kind.__module__, kind.__qualname__) == (module, name):
            found = kind
    return found


def is_transient(error: BaseException) -> bool:
    """Say whether an error, or one that led to it, is a provider's or a network's and may pass."""
    for cause in _causes(error):
        status = getattr(cause, "status_code", None) or getattr(
            getattr(cause, "response", None), "status_code", 0
        )
        if isinstance(status, int) and (status in _TRANSIENT_STATUSES or status >= 500):
            return True
        names = (kind.__name__ for kind in type(cause).__mro__)
        if getattr(cause, "is_retryable", False) is True or not _TRANSIENT_CLASSES.isdisjoint(names):
            return True
    return False


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
