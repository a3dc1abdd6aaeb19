"""What a workload's commits cost by themselves: the least that storing them in SQLite can take.

Each commit of a real run is made again as one insert of as many bytes, into a table without an index, with
no engine around it. It waits for the disk where the real one did.
"""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from benchmarks.cases import CASES
from benchmarks.compare import Result
from benchmarks.worker import trial
from redraft.checkpoint.sqlite.backend import PAGE_BYTES, SqliteBackend

ON_SQLITE = ("loop_sqlite", "chat", "agent", "pause_resume")
Commit = tuple[bytes, bool]


def recorded(name: str) -> list[Commit]:
    commits = []

    def noting(method):
        def call(backend, first, second, rows, sync):
            commits.append((b"".join(row[3] for row in rows), sync))
            return method(backend, first, second, rows, sync)

        return call

    with patch.multiple(SqliteBackend, swap=noting(SqliteBackend.swap), append=noting(SqliteBackend.append)):
        trial("redraft", name, CASES[name].size)
    return commits


def replay(commits: list[Commit]) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(Path(folder, "db"), isolation_level=None)) as conn,
    ):
        started, syncs = time.process_time(), None
        conn.executescript(
            f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL; CREATE TABLE log (body)"
        )
        for body, sync in commits:
            if sync != syncs:
                conn.execute(f"PRAGMA synchronous = {'FULL' if (syncs := sync) else 'NORMAL'}")
            conn.execute("INSERT INTO log VALUES (?)", (body,))
        return time.process_time() - started


def report(results: list[Result], rounds: int) -> str:
    lines = []
    for result in (result for result in results if result.name in ON_SQLITE):
        commits = recorded(result.name)
        bare = min(replay(commits) for _ in range(rounds))
        seconds = result.theirs["cpu_s"] / CASES[result.name].floor, bare, result.ours["cpu_s"]
        cells = (
            result.name,
            len(commits),
            sum(sync for _, sync in commits),
            *(f"{s * 1000:.1f}" for s in seconds),
        )
        lines.append("| " + " | ".join(map(str, cells)) + " |")
    caption = "Bare commits are a run's commits alone, each as one insert into a table without an index."
    header = "| CPU time | Commits | Synced | The floor allows, ms | Bare commits, ms | Redraft, ms |"
    return "\n".join([caption, "", header, "|---" + "|--:" * 5 + "|", *lines]) if lines else ""
