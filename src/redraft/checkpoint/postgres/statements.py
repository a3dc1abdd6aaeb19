"""The log's statements. A commit is one statement, so a client that freezes holds no lock."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any, Final

from redraft.checkpoint.log.backend import THREADS
from redraft.checkpoint.log.rows import Row

HAS_LANGGRAPHS_TABLES: Final = """
SELECT count(*) = 2 FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE nspname = current_schema() AND relname IN ('checkpoints', 'checkpoint_blobs')
    AND has_table_privilege(pg_class.oid, 'SELECT')"""

THREAD: Final = f"""{THREADS} WHERE thread_id = $1 UNION ALL
    (SELECT thread_id, NULL, NULL, NULL, NULL FROM redraft_log
     WHERE thread_id = $1 AND NOT EXISTS (SELECT FROM redraft_threads WHERE thread_id = $1)
     ORDER BY ns, checkpoint_id LIMIT 1)"""

CREATE: Final = """INSERT INTO redraft_threads
    SELECT $1::text, $2::bigint, $3::text, $4::bigint, $5::bytea, $6::bigint, $7::bigint
    WHERE true ON CONFLICT DO NOTHING"""
SWAP: Final = """UPDATE redraft_threads
    SET version = $2, status = $3, updated_at = $4, summary = $5, owner = $6, ticket = $7, commits = 0
    WHERE thread_id = $1 AND version = $8 AND commits >= $9"""
APPEND: Final = """UPDATE redraft_threads SET commits = commits + 1
    WHERE thread_id = $1 AND version = $2 AND commits >= $3"""
DELETE: Final = """DELETE FROM redraft_threads
    WHERE thread_id = $1 AND version = coalesce($2::bigint, version) RETURNING 1"""
HOLDS: Final = "SELECT $1::text WHERE true"

_FEW: Final = 6
"""Up to this many rows go as plain parameters, which are quicker than arrays."""
_TYPES: Final = ("text", "text", "smallint", "bytea")


def commit(change: str, values: Sequence[Any], rows: Sequence[Row], sync: bool) -> tuple[str, list[Any]]:
    """Return a statement that changes the thread's row and, only if it did, appends rows and gives a row."""
    count = min(len(rows), _FEW + 1)
    cells = chain.from_iterable(rows) if count <= _FEW else map(list, zip(*rows, strict=True))
    return _commit(change, len(values), count, sync), [*values, *cells]


@cache
def _commit(change: str, taken: int, count: int, sync: bool) -> str:
    result = "1" if sync else "set_config('synchronous_commit', 'off', true)"
    if not count:
        return f"{change} RETURNING {result}"

    def cells(row: int, suffix: str = "") -> str:
        return ", ".join(f"${taken + 4 * row + n}::{kind}{suffix}" for n, kind in enumerate(_TYPES, 1))

    if count <= _FEW:
        source = "(VALUES " + ", ".join(f"({cells(row)}, {row})" for row in range(count)) + ")"
    else:
        source = f"unnest({cells(0, '[]')}) WITH ORDINALITY"
    return f"""WITH thread AS ({change} RETURNING thread_id), added AS (
        INSERT INTO redraft_log (thread_id, ns, checkpoint_id, kind, body)
        SELECT thread_id, ns, id, kind, body FROM thread, {source} AS given (ns, id, kind, body, place)
        ORDER BY place)
    SELECT {result} FROM thread"""
