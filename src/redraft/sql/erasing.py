"""The migration that erases the credentials which format 2 kept in the server's ended runs."""

from __future__ import annotations

import json

from redraft._secrets import scrubbed
from redraft.sql.base import Transaction

_ENDED = """SELECT seq, request, progress, metadata FROM redraft_runs
    WHERE seq > ? AND status NOT IN ('pending', 'running') ORDER BY seq LIMIT 200"""


def erase_credentials(tx: Transaction) -> None:
    """Erase them in each ended run, and delete the stored events, whose metadata may show them."""
    if tx.is_postgres:
        tx.change("DELETE FROM redraft_events")
    last = 0
    while rows := tx.rows(_ENDED, last):
        for seq, stored, progress, metadata in rows:
            request = json.loads(stored)
            request["config"] = {name: scrubbed(part) for name, part in request["config"].items()}
            request["context"], rest = scrubbed(request["context"]), scrubbed(json.loads(metadata))
            if (request, rest) != (json.loads(stored), json.loads(metadata)) or "displaced" in json.loads(
                progress
            ):
                statement = "UPDATE redraft_runs SET request = ?, metadata = ?, progress = '{}' WHERE seq = ?"
                tx.change(statement, json.dumps(request), json.dumps(rest, separators=(",", ":")), seq)
        last = rows[-1][0]
