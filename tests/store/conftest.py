from contextlib import ExitStack

import pytest

from redraft import _time
from redraft.store import _expiry
from redraft.store.memory import InMemoryStore
from redraft.store.postgres import PostgresStore
from redraft.store.sqlite import SqliteStore


@pytest.fixture(scope="session")
def shared_database(postgres_cluster):
    """One database for many tests, as dropping tables is far quicker than making a database."""
    return postgres_cluster.create_database()


@pytest.fixture
def empty_url(shared_database):
    import psycopg

    with psycopg.connect(shared_database, autocommit=True) as conn:
        tables = conn.execute("SELECT string_agg(tablename, ',') FROM pg_tables WHERE schemaname = 'public'")
        if names := tables.fetchone()[0]:
            conn.execute(f"DROP TABLE {names}")
    return shared_database


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def location(kind, request, tmp_path):
    return request.getfixturevalue("empty_url") if kind == "postgres" else str(tmp_path / "store.db")


@pytest.fixture
def open_store(kind, location):
    with ExitStack() as stack:

        def open_store(**settings):
            if kind == "memory":
                return stack.enter_context(InMemoryStore(**settings))
            cls = PostgresStore if kind == "postgres" else SqliteStore
            return stack.enter_context(cls.from_conn_string(location, **settings))

        yield open_store


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        moment = _time.now()

        def advance(self, minutes):
            self.moment += round(minutes * _expiry.MINUTE)

    clock = Clock()
    monkeypatch.setattr(_time, "now", lambda: clock.moment)
    return clock
