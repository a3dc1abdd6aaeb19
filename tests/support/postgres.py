"""A PostgreSQL cluster of the tests' own, one per pytest process. `.ci/install-postgres` installs it."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
full_page_writes = off
shared_buffers = 32MB
max_connections = 200
autovacuum = off
"""


def find_binaries():
    """Return the first folder of PostgreSQL programs that has pgvector, or None."""
    if chosen := os.environ.get("REDRAFT_PG_BIN"):
        folders = [chosen]
    else:
        folders = ["/opt/redraft-postgres/bin", *glob.glob("/usr/lib/postgresql/*/bin"), *os.get_exec_path()]
    for folder in map(Path, folders):
        if (folder / "initdb").exists() and (folder / "pg_config").exists():
            shared = subprocess.check_output([folder / "pg_config", "--sharedir"], text=True).strip()
            if Path(shared, "extension", "vector.control").exists():
                return folder
    return None


class Cluster:
    def __init__(self, binaries):
        self.binaries = binaries
        # PostgreSQL refuses to run as root, and other users cannot enter pytest's temporary folders.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="redraft-postgres-"))
        self.data = self.folder / "data"
        self.port = None
        self._numbers = itertools.count()
        if self.user:
            shutil.chown(self.folder, self.user)

    def create(self):
        self._run("initdb", "--username=postgres", "--auth=trust", "--no-sync", "--no-locale", "-EUTF8")
        with (self.data / "postgresql.conf").open("a") as file:
            file.write(SETTINGS)
        for tries_left in (2, 1, 0):  # Another process may take the port before the server does.
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            try:
                return self.start()
            except RuntimeError:
                if not tries_left:
                    raise

    @property
    def running(self):
        return (self.data / "postmaster.pid").exists()

    def start(self):
        if not self.running:
            self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "-o", f"-p {self.port}")

    def stop(self, mode="fast"):
        """Stop the server. The mode "immediate" is a crash."""
        if self.running:
            self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def execute(self, sql):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as conn:
            conn.execute(sql)

    def create_database(self):
        """Return the URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} STRATEGY FILE_COPY")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE IF EXISTS {url.rpartition('/')[2]} WITH (FORCE)")

    def destroy(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def _run(self, program, *args):
        command = [self.binaries / program, *args, "--pgdata", self.data]
        done = subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            log = self.folder / "log"
            raise RuntimeError(f"{program} failed:\n{done.stderr}{log.read_text() if log.exists() else ''}")


@pytest.fixture(scope="session")
def postgres_cluster():
    binaries = find_binaries()
    if binaries is None:
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up("No PostgreSQL with pgvector. Run .ci/install-postgres, or set REDRAFT_PG_BIN.")
    cluster = Cluster(binaries)
    try:
        cluster.create()
        yield cluster
    finally:
        cluster.destroy()


@pytest.fixture
def postgres_url(postgres_cluster):
    """The URL of a fresh database. The server is started again if the test leaves it stopped."""
    url = postgres_cluster.create_database()
    yield url
    postgres_cluster.start()
    postgres_cluster.drop_database(url)
