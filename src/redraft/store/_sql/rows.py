"""How namespaces, keys and values are written in columns."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote

from redraft._context import current_task
from redraft.checkpoint import codec
from redraft.errors import DamagedRecordError, UnknownClassError

# No database takes lone surrogates as text, and PostgreSQL takes no NUL.
_UNSAFE_IN_KEY = re.compile("[%\0\ud800-\udfff]")
_UNSAFE_IN_LABEL = re.compile("[%/\0\ud800-\udfff]")


def _escape(found: re.Match[str]) -> str:
    return quote(found[0], safe="", errors="surrogatepass")


def pack_key(key: str) -> str:
    return _UNSAFE_IN_KEY.sub(_escape, key)


def unpack_key(text: str) -> str:
    return unquote(text, errors="surrogatepass")


def pack_namespace(namespace: Iterable[str]) -> str:
    """Every label ends in "/", so a prefix of labels is a prefix of the text and so a range in the index."""
    return "".join(_UNSAFE_IN_LABEL.sub(_escape, label) + "/" for label in namespace)


def unpack_namespace(text: str) -> tuple[str, ...]:
    return tuple(map(unpack_key, text.split("/")[:-1]))


def pack_value(value: dict[str, Any]) -> bytes:
    blob = codec.encode(value)
    return _checksum(blob) + blob


def unpack_value(stored: object, namespace: str, key: str) -> dict[str, Any]:
    if not isinstance(stored, bytes) or len(stored) <= 4 or stored[:4] != _checksum(stored[4:]):
        raise DamagedRecordError(f"{_describe(namespace, key)} is damaged. Put it again, or delete it.")
    value: dict[str, Any] = codec.decode(stored[4:])
    return value


def refuse_opaque(value: dict[str, Any], namespace: str, key: str) -> None:
    """A value of an unknown class can be listed and shown, but a node would take it for the real thing."""
    if current_task() is not None and (opaque := codec.find_opaque(value)) is not None:
        raise UnknownClassError(
            f"{_describe(namespace, key)} holds a {opaque.class_name}, a class that this process has not "
            "loaded. Import its module first."
        )


def _checksum(blob: bytes) -> bytes:
    return zlib.crc32(blob).to_bytes(4)


def _describe(namespace: str, key: str) -> str:
    return f"The store's item {unpack_key(key)!r} in {unpack_namespace(namespace)!r}"
