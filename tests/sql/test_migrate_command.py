"""`redraft migrate`, and the tables of the queue, which are Procrastinate's."""

from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from procrastinate.schema import SchemaManager

from redraft.cli import main
from redraft.errors import StorageError
from redraft.server.cluster.queue import create_queue
from redraft.server.storage.database import ServerDatabase

MIGRATIONS = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
SHAPE = """SELECT proname || oidvectortypes(proargtypes) FROM pg_proc WHERE proname LIKE 'procrastinate%'
    UNION SELECT table_name || '.' || column_name FROM information_schema.columns
    WHERE table_name LIKE 'procrastinate%'"""


def migrate(url):
    return CliRunner().invoke(main, ["migrate", "--db", url])


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as conn:
        cursor = conn.execute(statement)
        return cursor.fetchall() if cursor.description else None


def start(url):
    with closing(ServerDatabase(url)) as db:
        create_queue(db)


@pytest.fixture
def as_rows_only(postgres_url):
    """The URL for a role that gets rights to the rows of whatever tables are made later."""
    role = "rows_of_" + postgres_url.rpartition("/")[2]
    grant = "ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES"
    sql(postgres_url, f"CREATE ROLE {role} LOGIN; {grant} TO {role}")
    return postgres_url.replace("postgres@", f"{role}@")


def test_a_role_with_rights_to_rows_is_told_to_have_the_tables_made(postgres_url, as_rows_only):
    with pytest.raises(StorageError, match=r"permission was denied.*redraft migrate"):
        start(as_rows_only)

    assert [migrate(postgres_url).exit_code for _ in range(2)] == [0, 0]
    start(as_rows_only)


def test_an_older_queue_is_upgraded_with_its_jobs(postgres_cluster, postgres_url, as_rows_only):
    ServerDatabase(postgres_url).close()
    older = [file for file in MIGRATIONS if file.name < "03.01"]
    for file in older:
        sql(postgres_url, file.read_text())
    sql(postgres_url, f"INSERT INTO redraft_jobs_format VALUES ('{older[-1].name}')")
    sql(postgres_url, "INSERT INTO procrastinate_jobs (queue_name, task_name) VALUES ('redraft', 'waiting')")
    with pytest.raises(StorageError, match=r"permission was denied.*redraft migrate"):
        start(as_rows_only)

    assert migrate(postgres_url).exit_code == 0

    start(as_rows_only)
    start(fresh := postgres_cluster.create_database())
    assert set(sql(postgres_url, SHAPE)) == set(sql(fresh, SHAPE))
    assert sql(postgres_url, "SELECT task_name FROM procrastinate_jobs") == [("waiting",)]


def test_a_queue_of_a_newer_procrastinate_is_refused(postgres_url):
    start(postgres_url)
    sql(postgres_url, "UPDATE redraft_jobs_format SET migration = '99.00.00_01_later.sql'")

    ended = migrate(postgres_url)

    assert ended.exit_code == 1 and "upgrade" in ended.stderr


def test_every_sqlite_connection_asks_macos_to_flush_the_drive(tmp_path):
    assert migrate(str(tmp_path / "db")).exit_code == 0

    with closing(ServerDatabase(str(tmp_path / "db"))) as db:
        assert db.sql.execute("PRAGMA fullfsync") == [(1,)]
