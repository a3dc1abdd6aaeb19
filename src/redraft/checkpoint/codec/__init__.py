"""Turns values into canonical bytes and back, without pickle. `docs/format.md` describes the format."""

from redraft.checkpoint.codec._classes import register_types
from redraft.checkpoint.codec._decode import decode, decode_all
from redraft.checkpoint.codec._encode import encode, encode_all
from redraft.checkpoint.codec._format import MAX_BYTES, MAX_DEPTH
from redraft.checkpoint.codec._opaque import Opaque, opaque_count
from redraft.checkpoint.codec._views import find_opaque, to_jsonable

__all__ = [
    "MAX_BYTES",
    "MAX_DEPTH",
    "Opaque",
    "decode",
    "decode_all",
    "encode",
    "encode_all",
    "find_opaque",
    "opaque_count",
    "register_types",
    "to_jsonable",
]
