"""Bytes to values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec.msgpack import Decoder

from redraft.checkpoint.codec import _format as codes
from redraft.checkpoint.codec import _messages as messages
from redraft.checkpoint.codec import _records as records
from redraft.checkpoint.codec import _values as values
from redraft.checkpoint.codec._format import Unresolved
from redraft.checkpoint.codec._opaque import Opaque
from redraft.errors import DamagedRecordError
from redraft.types import Interrupt


class ForeignRecord(ValueError):
    """The extension code is in the range that LangGraph's serializer uses."""


def decode(blob: bytes | memoryview) -> Any:
    """Return the value that `encode` stored, or raise `DamagedRecordError`."""
    try:
        return _unpack(blob)
    except Exception as error:
        raise _damaged(error) from error


def decode_all(blobs: Iterable[bytes | memoryview]) -> list[Any]:
    """Return the value of each blob."""
    blobs = list(blobs)  # So that an error of the iterator is not taken for damage.
    try:
        # One call each: joined, a blob that was cut short could borrow the bytes of the next.
        return list(map(_unpack, blobs))
    except Exception as error:
        raise _damaged(error) from error


def _damaged(error: Exception) -> DamagedRecordError:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else repr(error)[:200]
    return DamagedRecordError(
        f"A stored value cannot be read: {cause}. Run `redraft check` on the database, or restore a backup."
    )


def _extension(code: int, payload: memoryview) -> Any:
    build = _builders.get(code) or _builder(code)
    parts = _unpack_parts(payload)
    try:
        return build(parts)
    except Unresolved:
        name = parts[0]
        _fields(code, parts)
        name = f"{values.FORMS[name].module}.{name}" if code == codes.VALUE else name.replace(":", ".", 1)
        return Opaque(name, code, bytes(payload), _describe)


def _describe(code: int, payload: bytes) -> dict[str, Any]:
    return _fields(code, decode(payload))


def _fields(code: int, parts: list[Any]) -> dict[str, Any]:
    return {"value": parts[1:]} if code == codes.VALUE else records.KINDS[code].describe(*parts[1:])


def _builder(code: int) -> Callable[[list[Any]], Any]:
    if code in messages.LAYOUTS:
        _builders[code] = messages.builder(code)
        return _builders[code]
    if 0 <= code < codes.FIRST_CODE:
        raise ForeignRecord(f"extension code {code} is not Redraft's")
    raise ValueError(f"unknown extension code {code}")


def _interrupt(parts: list[Any]) -> Interrupt:
    value, id, schema = parts
    return Interrupt(value, id, response_schema=schema)


def _build_record(code: int, parts: list[Any]) -> Any:
    return records.build(code, *parts)


_builders: dict[int, Callable[[list[Any]], Any]] = {
    codes.TUPLE: tuple,
    codes.SET: set,
    codes.FROZENSET: frozenset,
    codes.DICT: lambda parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    codes.INTERRUPT: _interrupt,
    codes.VALUE: lambda parts: values.build(*parts),
    **{code: partial(_build_record, code) for code in records.KINDS},
}
_unpack = Decoder(ext_hook=_extension).decode
_unpack_parts = Decoder(list, ext_hook=_extension).decode
