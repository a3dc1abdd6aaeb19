"""A count of the rows at the end of each of a thread's namespaces.

A row that is lost from the middle of a chain is missed by the one after it. The last rows have no such
witness, so the thread's summary keeps their count.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Final, TypeAlias

from redraft.checkpoint.log.rows import AUDIT_NS, WHOLE, WRITES, Row

TailCounts: TypeAlias = dict[str, list[Any]]
"""By namespace: its last checkpoint's id, and how many rows that has at least. For the audit, all rows."""

_MOST_SUBGRAPHS: Final = 64


def count_rows(counts: TailCounts, rows: Iterable[Row]) -> None:
    """Add rows to the counts, but not those from `put` and `put_writes`, which may be given again."""
    for ns, id, kind, _ in rows:
        if kind in (WHOLE, WRITES):
            continue
        last, count = counts.get(ns, ("", 0))
        if ns == AUDIT_NS or id == last:
            counts[ns] = [id, count + 1]
        elif id > last:
            counts[ns] = [id, 1]


def worth_keeping(counts: TailCounts, is_waiting: bool) -> TailCounts:
    """Return the counts without the subgraphs, but for the last ones of a thread that may go on in them."""
    recent = sorted(counts, key=counts.__getitem__)[-_MOST_SUBGRAPHS:] if is_waiting else []
    return {ns: counts[ns] for ns in (*recent, "", AUDIT_NS) if ns in counts}


def missing_rows(counts: TailCounts, ns: str, id: str, found: int | None) -> str | None:
    """Say what is missing from a namespace that ends with `found` rows of the checkpoint `id`, if anything.

    `found` is None for a checkpoint that was given to `put`, whose rows are not counted.
    """
    last, least = counts.get(ns, ("", 0))
    is_short = found is not None and found < least
    if ns == AUDIT_NS:
        return "an entry of its audit is missing" if is_short else None
    if id < last:
        where = f" in {ns!r}" if ns else ""
        return f"its latest checkpoint{where}, {last}, is missing"
    if id == last and is_short:
        return f"a record of checkpoint {id} is missing"
    return None
