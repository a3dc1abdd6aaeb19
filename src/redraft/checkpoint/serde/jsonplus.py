"""The default serializer, with which third-party savers store whole checkpoints."""

from __future__ import annotations

import json
from collections.abc import Iterable
from importlib import import_module
from typing import Any, Final, Self

from redraft.checkpoint import codec
from redraft.checkpoint.codec._classes import candidates
from redraft.checkpoint.codec._decode import ForeignRecord
from redraft.checkpoint.codec._format import MODEL
from redraft.checkpoint.codec._models import build_model
from redraft.checkpoint.codec._records import kind_of
from redraft.checkpoint.serde.base import SerializerProtocol
from redraft.checkpoint.serde.event_hooks import emit_serde_event
from redraft.errors import DamagedRecordError, StorageError, UnsupportedError

__all__ = ["EMPTY_BYTES", "LC_REVIVER", "InvalidModuleError", "JsonPlusSerializer"]

EMPTY_BYTES: Final = b""

# LangGraph's extension codes, for code that imports them. Redraft neither writes nor reads these.
EXT_CONSTRUCTOR_SINGLE_ARG: Final = 0
EXT_CONSTRUCTOR_POS_ARGS: Final = 1
EXT_CONSTRUCTOR_KW_ARGS: Final = 2
EXT_METHOD_SINGLE_ARG: Final = 3
EXT_PYDANTIC_V1: Final = 4
EXT_PYDANTIC_V2: Final = 5
EXT_NUMPY_ARRAY: Final = 6
EXT_DELTA_SNAPSHOT: Final = 7
EXT_TRANSCRIPT_REF: Final = 8

_FOREIGN = (
    "This record was written by LangGraph's serializer, in a form that Redraft does not read. "
    "Copy SQLite or PostgreSQL threads with `redraft import`; finish any others on LangGraph."
)


class InvalidModuleError(Exception):
    """Kept for code that catches it. Redraft imports no module that stored data names, so never raises it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


def _is_envelope(value: dict[str, Any]) -> bool:
    path = value.get("id")
    named = isinstance(path, list) and len(path) > 1 and all(isinstance(part, str) for part in path)
    return named and value.get("lc") in (1, 2) and value.get("type") == "constructor"


def _revive(value: dict[str, Any]) -> Any:
    """Rebuild the message, document or loaded pydantic model in a JSON envelope. Leave anything else."""
    if not _is_envelope(value) or not isinstance(fields := value.get("kwargs"), dict):
        return value
    *path, name = value["id"]
    if value["lc"] == 1 and path[0] in ("langchain", "langchain_core"):
        module = import_module(
            "langchain_core.documents" if name == "Document" else "langchain_core.messages"
        )
        cls = getattr(module, name) if name in module.__all__ else None
        if isinstance(cls, type) and kind_of(cls) == MODEL:
            return cls(**fields)
    for cls in candidates(f"{'.'.join(path)}:{name}"):
        if kind_of(cls) == MODEL:
            return _revive_model(cls, fields)
    return value


def _revive_model(cls: Any, fields: dict[str, Any]) -> Any:
    """JSON has turned dates, tuples and enums into text and lists, which only validation turns back."""
    try:
        return cls.model_validate(fields, by_name=True)
    except ValueError:
        return build_model(cls, fields, list(fields), None, None, {})


LC_REVIVER: Final = _revive


class JsonPlusSerializer(SerializerProtocol):
    """Stores every value that Redraft's codec does.

    The allowlists are accepted and restrict nothing: stored data never chooses a module to import or a
    function to call. Classes listed in them are registered.
    """

    def __init__(
        self,
        *,
        pickle_fallback: bool = False,
        allowed_json_modules: Iterable[Any] | bool | None = None,
        allowed_msgpack_modules: Iterable[Any] | bool | None = None,
        __unpack_ext_hook__: Any = None,
    ) -> None:
        if pickle_fallback:
            raise UnsupportedError(
                "pickle_fallback=True is unsupported, because loading a pickle can run any code. "
                "Remove it, and hold such values as plain data, dataclasses or pydantic models."
            )
        if __unpack_ext_hook__ is not None:
            raise UnsupportedError("__unpack_ext_hook__ is unsupported: Redraft has its own extension codes.")
        self.pickle_fallback = False
        for allowed in (allowed_json_modules, allowed_msgpack_modules):
            if isinstance(allowed, Iterable):
                self.with_msgpack_allowlist(allowed)

    def with_msgpack_allowlist(self, extra_allowlist: Iterable[Any]) -> Self:
        """Register any classes listed, so that stored values resolve to them. Return this serializer."""
        for entry in extra_allowlist:
            codec.register_types(entry)
        return self

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """Return a tag and the bytes of a value, or raise `UnstorableValueError`."""
        if obj is None:
            return "null", EMPTY_BYTES
        if type(obj) is bytes:
            return "bytes", obj
        if type(obj) is bytearray:
            return "bytearray", bytes(obj)
        return "msgpack", codec.encode(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """Return the value that a tag and its bytes stand for."""
        tag, blob = data
        match tag:
            case "null":
                return None
            case "bytes":
                return bytes(blob)
            case "bytearray":
                return bytearray(blob)
            case "msgpack":
                return self._load_msgpack(blob)
            case "json":
                return self._load_json(blob)
            case "pickle":
                raise StorageError(_FOREIGN)
        if "+" in tag:
            raise StorageError(
                f"This record is encrypted ({tag!r}). "
                "Give the saver serde=EncryptedSerializer(...) with its key."
            )
        raise UnsupportedError(
            f"Unknown serialization type {tag!r}. Use the serializer that wrote this record."
        )

    def _load_msgpack(self, blob: bytes) -> Any:
        before = codec.opaque_count()
        try:
            value = codec.decode(blob)
        except DamagedRecordError as error:
            if isinstance(error.__cause__, ForeignRecord):
                raise StorageError(_FOREIGN) from None
            raise
        if codec.opaque_count() != before and (opaque := codec.find_opaque(value)) is not None:
            module, _, name = opaque.class_name.rpartition(".")
            emit_serde_event({"kind": "msgpack_blocked", "module": module, "name": name})
        return value

    def _load_json(self, blob: bytes) -> Any:
        def revive(value: dict[str, Any]) -> Any:
            revived = self._reviver(value)
            if revived is value and _is_envelope(value):
                raise StorageError(_FOREIGN)
            return revived

        try:
            return json.loads(bytes(blob), object_hook=revive)
        except (ValueError, TypeError, RecursionError) as error:
            raise DamagedRecordError(f"A stored JSON value cannot be read: {error}") from error

    def _reviver(self, value: dict[str, Any]) -> Any:
        """Called by the Redis saver's subclass, which writes JSON of its own."""
        return _revive(value)
