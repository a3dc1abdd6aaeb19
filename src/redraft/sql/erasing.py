"""The migration that erases the credentials which format 2 kept in the server's ended runs."""

from __future__ import annotations

import json

from redraft._secrets import without_credentials
from redraft.sql.base import Transaction

_ENDED = """SELECT seq, request, progress FROM redraft_runs
    WHERE seq > ? AND status NOT IN ('pending', 'running') ORDER BY seq LIMIT 200"""


def erase_credentials(tx: Transaction) -> None:
    """Erase them in each ended run, and delete the stored events, whose metadata may show them."""
    if tx.is_postgres:
        tx.change("DELETE FROM redraft_events")
    last = 0
    while rows := tx.rows(_ENDED, last):
        for seq, stored, progress in rows:
            request = json.loads(stored)
            config = request["config"]
            config["configurable"] = without_credentials(config["configurable"])
            request["context"] = request["context"] and without_credentials(request["context"])
            if request != json.loads(stored) or "displaced" in json.loads(progress):
                statement = "UPDATE redraft_runs SET request = ?, progress = '{}' WHERE seq = ?"
                tx.change(statement, json.dumps(request), seq)
        last = rows[-1][0]
