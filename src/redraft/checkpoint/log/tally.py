"""A count of the rows at each end of a thread.

A row that is lost from the middle of a chain is missed by the one after it. The last rows have no such
witness, so the thread's summary keeps their count.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Final, TypeAlias

from redraft.checkpoint.log.rows import AMEND, AUDIT_NS, WHOLE, Row

Tally: TypeAlias = dict[str, list[Any]]
"""By namespace: its last checkpoint's id, and how many rows that has at least. For the audit, all rows."""

_SUBGRAPHS: Final = 64
_ALWAYS_KEPT: Final = frozenset(("", AUDIT_NS))


def count(tally: Tally, rows: Iterable[Row]) -> Tally:
    for ns, id, kind, _ in rows:
        end = tally.get(ns)
        if ns == AUDIT_NS:
            tally[ns] = [id, end[1] + 1 if end else 1]
        elif kind > AMEND or kind == WHOLE:  # What was given to `put` may be given again.
            continue
        elif end is None or id > end[0]:
            tally[ns] = [id, 1]
        elif id == end[0]:
            tally[ns] = [id, end[1] + 1]
    return tally


def worth_keeping(tally: Tally, is_waiting: bool) -> Tally:
    """Leave out the subgraphs, but for the last ones of a thread that may go on in them."""
    if tally.keys() <= _ALWAYS_KEPT:
        return tally
    recent = sorted(tally, key=tally.__getitem__)[-_SUBGRAPHS:] if is_waiting else []
    return {ns: tally[ns] for ns in (*recent, "", AUDIT_NS) if ns in tally}


def shortfall(tally: Tally, ns: str, id: str, rows: int | None) -> str | None:
    """Say what is missing from a namespace that ends with so many rows of this checkpoint."""
    last, least = tally.get(ns, ("", 0))
    if ns == AUDIT_NS:
        return "an entry of its audit is missing" if (rows or 0) < least else None
    if id < last:
        return f"its latest checkpoint{ns and f' in {ns!r}'}, {last}, is missing"
    return f"a record of checkpoint {id} is missing" if id == last and rows and rows < least else None
