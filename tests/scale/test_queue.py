"""Setting up as the manual says, and seeing what the queue is doing."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.scale.fleet import Fleet
from tests.support.server import until

ROOT = Path(__file__).parents[2]
NEW = {"input": {"log": []}, "if_not_exists": "create"}


def gauges(text):
    names = ("runs_due", "runs_unfinished", "workers_alive")
    return [float(re.search(rf"^redraft_{name} (.*)$", text, re.M)[1]) for name in names]


def test_queued_runs_and_the_lack_of_a_worker_are_reported(tmp_path, postgres_url):
    with Fleet(tmp_path, postgres_url, limits={"lease_seconds": 2}) as fleet:
        server, hold = fleet.add_server("--workers", "0"), fleet.hold("first", "a")

        def get(path):
            return server.http.get(path).raise_for_status().text

        def shown():
            """Each thread's row and page, which must agree."""
            rows = dict(
                re.findall(
                    r'"(\w+)" data-row>.*?</strong><span dir="auto">(\w+)', get("/inbox?tab=running"), re.S
                )
            )
            del rows["later"]  # It is listed as scheduled.
            pages = {name: re.search(r"data-status>(\w+)", get(f"/inbox/{name}"))[1] for name in rows}
            return rows if rows == pages else None

        def warnings():
            return [line for line in server.logged() if line["event"] == "no worker is alive"]

        with server.client() as client:
            for thread, delay in (("first", None), ("second", None), ("later", 600)):
                client.runs.create(thread, "plain", after_seconds=delay, **NEW)
        assert shown() == {"first": "Queued", "second": "Queued"}
        assert gauges(get("/metrics")) == [2, 3, 0]
        assert all("No worker is alive" in get(path) for path in ("/inbox", "/inbox/first"))
        until(warnings)

        worker = fleet.add_worker("--workers", "1")
        until(lambda: shown() == {"first": "Running", "second": "Queued"})
        until(lambda: "No worker is alive" not in get("/inbox") + get("/inbox/second"))
        until(lambda: "a worker is alive" in server.log.read_text())

        before = len(warnings())
        worker.kill()
        until(lambda: len(warnings()) > before)
        assert shown() == {"first": "Queued", "second": "Queued"}

        hold.unlink()
        fleet.add_worker()
        until(lambda: gauges(get("/metrics")) == [0, 1, 1])


def test_the_manuals_commands_start_a_server_and_a_worker(tmp_path, postgres_cluster):
    blocks = re.findall(r"^```sh\n(.*?)^```$", (ROOT / "docs" / "deployment.md").read_text(), re.M | re.S)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = re.sub(r"^pip install .*", "set -e", "".join(b for b in blocks if "curl" in b)).replace(
        "2024", str(port)
    )
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = {
        "PATH": os.pathsep.join(
            map(str, [Path(sys.executable).parent, postgres_cluster.binaries, os.defpath])
        ),
        **{"PGHOST": "127.0.0.1", "PGPORT": str(postgres_cluster.port), "PGUSER": "postgres"},
    }
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["sh", "-c", script], cwd=tmp_path, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        status = shell.wait(90)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # The group is the shell's own, with its server and worker.
        postgres_cluster.drop_database(postgres_cluster.url("redraft"))
    printed = (tmp_path / "output").read_text()
    assert status == 0 and "three acorns" in printed, printed
    assert "This server executes no runs" in printed
    assert gauges(printed)[2] == 1
