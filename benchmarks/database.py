"""A PostgreSQL server of the benchmark's own."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.postgres import Cluster, find_binaries


@contextmanager
def temporary_database() -> Iterator[str]:
    """Yield its URL. Unlike the tests' server, this one syncs to disk."""
    binaries = find_binaries()
    if binaries is None:
        raise SystemExit("No PostgreSQL. Run .ci/install-postgres, or set REDRAFT_BENCH_POSTGRES to a URL.")
    cluster = Cluster(binaries)
    try:
        cluster.create()
        for setting in ("fsync", "synchronous_commit", "full_page_writes"):
            cluster.execute(f"ALTER SYSTEM SET {setting} = on")
        cluster.restart()
        yield cluster.create_database()
    finally:
        cluster.destroy()
