"""Several records in one row of a SQLite log, from format 2 on.

A new row changes a page of the table and a page of its index, and SQLite writes each changed page at every
commit. A record that joins the row before it changes one page, and repeats no thread id or namespace.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import Final

from msgspec import DecodeError
from msgspec.msgpack import Decoder, Encoder

from redraft.checkpoint.log.rows import AMEND, DIFF, Row

PAGE_BYTES: Final = 2048
"""Half the usual size, since a commit writes whole pages for a record that is mostly far smaller."""
_MOST_BYTES: Final = PAGE_BYTES - 150
"""So that a row stays within a page."""
_FULL: Final = 0x9F
_MARKS: Final = frozenset(bytes((mark,)) for mark in range(0x92, _FULL + 1))
"""MessagePack counts an array of up to 15 items in its first byte. A lone record begins with 0 or 1."""
_encode_into = Encoder().encode_into
_decode = Decoder(list[tuple[str, int, bytes]]).decode
_place, _id = itemgetter(0, 1), itemgetter(1)


class Bundle:
    """A row that more records may join. It has the id and kind of its first."""

    def __init__(self, first: Row) -> None:
        self.first, self.body = first, bytearray()
        self.seq = 0
        """Its place in the table, once it is stored."""
        self._ns, self._last = first[0], first[1]

    def takes(self, row: Row) -> bool:
        """Add a record to the body, unless it needs a row of its own."""
        ns, id, kind, record = row
        body = self.body
        follows = id > self._last if kind == DIFF else DIFF < kind <= AMEND and id == self._last
        if not follows or ns != self._ns:
            return False
        if not body:
            _encode_into([self.first[1:]], body)
        if len(body) + len(record) > _MOST_BYTES or body[0] == _FULL:
            return False
        _encode_into((id, kind, record), body, -1)
        body[0] += 1
        self._last = id
        return True


def begun_by(row: Row) -> Bundle | None:
    """Readers find a snapshot by its row's kind, and read on from its id. A task's may lie before that."""
    return Bundle(row) if row[2] == DIFF and len(row[3]) < _MOST_BYTES else None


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
