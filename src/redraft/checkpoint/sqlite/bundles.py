"""Reading the rows of a SQLite log that hold several records. Only format 2 wrote such bundles."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import Final

from msgspec import DecodeError
from msgspec.msgpack import Decoder

from redraft.checkpoint.log.rows import Row

_MARKS: Final = frozenset(bytes((mark,)) for mark in range(0x92, 0xA0))
"""MessagePack counts an array of up to 15 items in its first byte. A lone record begins with 0 or 1."""
_decode = Decoder(list[tuple[str, int, bytes]]).decode
_place, _id = itemgetter(0, 1), itemgetter(1)


def unbundled(rows: list[Row]) -> list[Row]:
    """Return the records in these rows, in order of namespace, checkpoint id and storing."""
    records: list[Row] = []
    for row in rows:
        records += _records_in(row) if type(row[3]) is bytes and row[3][:1] in _MARKS else (row,)
    # A fork's tasks and `put_writes` add rows to a checkpoint that lies inside a bundle.
    return rows if len(records) == len(rows) else sorted(records, key=_place)


def _records_in(row: Row) -> list[Row]:
    """A damaged bundle is returned as one record, whose checksum then fails for whoever needs it."""
    try:
        inner = _decode(row[3])
    except (DecodeError, UnicodeDecodeError):
        return [row]
    return [(row[0], *record) for record in inner] if inner and inner[0][:2] == row[1:3] else [row]


def through_first(records: list[Row], not_below: str) -> list[Row]:
    """Drop the records that follow those of the first checkpoint whose id is not below this."""
    first = bisect_left(records, not_below, key=_id)
    return records[: bisect_right(records, records[first][1], key=_id)] if first < len(records) else records
