"""Databases that release 0.1.0 (commit 9756b86) wrote with `write.py`. They are never written again."""

import shutil
from pathlib import Path

FOLDER = Path(__file__).parent
COMMIT = "9756b86"
TOKEN = "rdt_not-a-real-token"
INDEX = {"dims": 2, "fields": ["drink"], "embed": lambda texts: [[t.count("tea"), 1.0] for t in texts]}


def restore(location):
    """Fill a SQLite path or an empty PostgreSQL database, and return it."""
    if not location.startswith("postgresql://"):
        return shutil.copy(FOLDER / "database.sqlite", location)
    import psycopg

    with psycopg.connect(location) as conn:
        conn.execute((FOLDER / "database.sql").read_text())
    return location
