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
_MOST_BYTES: Final = PAGE_BYTES - 100
"""So that a row stays within a page."""
_MOST_RECORDS: Final = 15
_MARKS: Final = frozenset(bytes((0x90 + count,)) for count in range(2, _MOST_RECORDS + 1))
"""How MessagePack begins such an array. A lone record's body begins with 0 or 1."""
_OVERHEAD: Final = 48
_encode = Encoder().encode
_decode = Decoder(list[tuple[str, int, bytes]]).decode
_place, _id = itemgetter(0, 1), itemgetter(1)


class Bundle:
    """The last row that a run wrote, under the id and kind of its first record."""

    def __init__(self, seq: int, row: Row) -> None:
        self.seq, self._ns, self._records = seq, row[0], [row[1:]]
        # Readers find a snapshot by its row's kind, and read on from its id. A task's may lie before that.
        self._room = _MOST_BYTES - _OVERHEAD - len(row[3]) if row[2] == DIFF else 0

    def joined(self, row: Row) -> bytes | None:
        """Take in a record and return the new body. Return None if it needs a row of its own."""
        ns, id, kind, body = row
        records = self._records
        self._room -= _OVERHEAD + len(body)
        follows = id > records[-1][0] if kind == DIFF else DIFF < kind <= AMEND and id == records[-1][0]
        if not follows or ns != self._ns or self._room < 0 or len(records) == _MOST_RECORDS:
            return None
        records.append((id, kind, body))
        return _encode(records)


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
