"""A server and a worker behind a real PgBouncer, which gives each transaction whichever session is free."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.scale.fleet import Fleet
from tests.support.server import until

SETTINGS = """
[databases]
* = host=127.0.0.1 port={database_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = {users}
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def pooled_url(postgres_cluster, postgres_url):
    if not (program := shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))):
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up("No PgBouncer. Run .ci/install-postgres.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    users, settings = postgres_cluster.folder / "users.txt", postgres_cluster.folder / "pgbouncer.ini"
    users.write_text('"postgres" ""\n')
    settings.write_text(SETTINGS.format(database_port=postgres_cluster.port, port=port, users=users))
    with subprocess.Popen([program, "--quiet", settings], user=postgres_cluster.user) as pooler:
        try:
            until(lambda: is_listening(port))
            yield postgres_url.replace(f":{postgres_cluster.port}/", f":{port}/")
        finally:
            pooler.kill()


def test_runs_are_accepted_streamed_paused_and_answered(tmp_path, pooled_url):
    with Fleet(tmp_path, pooled_url) as fleet, fleet.start(1, 1).servers[0].client() as client:

        def review(number):
            thread = client.threads.create()["thread_id"]
            events = client.runs.stream(thread, "reviewed", input={"log": []}, stream_mode="updates")
            updates = [name for event in events if event.event == "updates" for name in event.data]
            log = client.runs.wait(thread, "reviewed", command={"resume": number})["log"]
            return updates, log[1]

        with ThreadPoolExecutor(15) as pool:
            results = list(pool.map(review, range(1, 31)))

        assert results == [(["write", "__interrupt__"], number) for number in range(1, 31)]
        assert len(fleet.calls(node="send")) == 30
        assert [line for line in fleet.servers[0].logged() if line["level"] == "error"] == []
        assert "prepared statement" not in (tmp_path / "worker.log").read_text()
        # Whatever stays on a session would reach the pooler's other clients.
        left = "SELECT name FROM pg_prepared_statements UNION ALL SELECT pg_listening_channels()"
        assert [fleet.sql(left) for _ in range(16)] == [[]] * 16
