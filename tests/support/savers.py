"""The `saver` fixture, which runs a test on memory, SQLite and PostgreSQL.

To choose among them: `@pytest.mark.parametrize("saver_kind", ["sqlite", "postgres"])`.
"""

import itertools
from contextlib import ExitStack

import pytest

from redraft.checkpoint.memory import InMemorySaver
from redraft.checkpoint.urls import open_saver

_schemas = itertools.count()


@pytest.fixture(scope="session")
def _savers_database(postgres_cluster):
    return postgres_cluster.create_database()


@pytest.fixture
def postgres_schema_url(_savers_database, postgres_cluster):
    """The URL of an empty schema, which is far quicker to make than a database."""
    import psycopg

    postgres_cluster.start()
    name = f"schema_{next(_schemas)}"
    with psycopg.connect(_savers_database, autocommit=True) as conn:
        conn.execute(f"CREATE SCHEMA {name}")
    return f"{_savers_database}?options=-csearch_path%3D{name}"


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def saver_kind(request):
    return request.param


@pytest.fixture
def saver_location(saver_kind, request, tmp_path):
    """What `open_saver` or `--db` takes. None for memory."""
    if saver_kind == "postgres":
        return request.getfixturevalue("postgres_schema_url")
    return str(tmp_path / "threads.db") if saver_kind == "sqlite" else None


@pytest.fixture
def new_saver(saver_location):
    """Opens another saver on the same data, with nothing cached."""
    memory = InMemorySaver()._log.backend
    with ExitStack() as stack:

        def new_saver(**options):
            if saver_location is not None:
                return stack.enter_context(open_saver(saver_location, **options))
            saver = InMemorySaver(**options)
            saver._log.backend = memory
            return saver

        yield new_saver


@pytest.fixture
def saver(new_saver):
    return new_saver()
