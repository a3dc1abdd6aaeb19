"""What one small run costs a server, and a peer if there is one: python -m benchmarks.server_cost --help

One client creates a thread and streams a run of five nodes that return at once. The servers take turns,
and every run's events are checked. CPU time is that of the server's process, without PostgreSQL's.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import psycopg

from benchmarks.database import temporary_database

PROJECT = """
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    count: int

async def step(state):
    return {"count": state["count"] + 1}

graph = StateGraph(State).add_sequence([(f"n{i}", step) for i in range(5)]).add_edge(START, "n0").compile()
"""
REDRAFT = [sys.executable, "-m", "redraft", "serve"]


class Server:
    """A process that serves the project on loopback, until `stack` closes."""

    def __init__(self, stack, command, **variables):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "project.py").write_text(PROJECT)
        (folder / "langgraph.json").write_text(json.dumps({"graphs": {"graph": "./project.py:graph"}}))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.log = folder / "log"
        with self.log.open("w") as log:
            self.process = psutil.Popen(
                [*command, "--host", "127.0.0.1", "--port", str(port)],
                cwd=folder,
                env={**os.environ, "LANGSMITH_TRACING": "false", **variables},
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        stack.callback(self.stop)
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        self.http = stack.enter_context(client)

    def stop(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()

    def wait_until_ready(self):
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                return self.http.get("/info")
            time.sleep(0.1)
        sys.exit(f"A server did not start:\n{self.log.read_text()}")

    def one_run(self):
        """Return the seconds to the graph's first event, and to the end."""
        thread = self.http.post("/threads", json={}).raise_for_status().json()["thread_id"]
        body = {"assistant_id": "graph", "input": {"count": 0}, "stream_mode": ["values"]}
        began, counts, times = time.perf_counter(), [], []
        with self.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as reply:
            for line in reply.iter_lines():
                if line.startswith("data:") and '"count"' in line:
                    times.append(time.perf_counter() - began)
                    counts.append(json.loads(line.removeprefix("data:"))["count"])
        if counts != list(range(6)):
            raise RuntimeError(f"Thread {thread} lost or repeated events: {counts}")
        return times[0], time.perf_counter() - began

    def measure(self, runs):
        """Return the mean CPU seconds of a run, and the medians of what `one_run` gives."""
        before = sum(self.process.cpu_times()[:2])
        firsts, wholes = zip(*(self.one_run() for _ in range(runs)), strict=True)
        cpu = (sum(self.process.cpu_times()[:2]) - before) / runs
        return cpu, statistics.median(firsts), statistics.median(wholes)


def start_aegra(stack, python, url):
    """Give it a database of its own, in the same PostgreSQL."""
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute("CREATE DATABASE aegra")
        own = f"postgresql://{conn.info.user}@{conn.info.host}:{conn.info.port}/aegra"
    command = [python, "-m", "uvicorn", "aegra_api.main:app"]
    return Server(
        stack, command, DATABASE_URL=own, AEGRA_CONFIG="langgraph.json", OTEL_TARGETS="", PYTHONPATH=""
    )


def report(rounds):
    """Print each figure's median over the rounds, and that of Aegra's over it."""
    print("| Server | CPU a run | First event | Whole run |\n|---|--:|--:|--:|")
    for name in rounds[0]:
        cells = []
        for at in range(3):
            cell = f"{1000 * statistics.median(one[name][at] for one in rounds):.1f} ms"
            if name != "Aegra" and "Aegra" in rounds[0]:
                cell += f" ({statistics.median(one['Aegra'][at] / one[name][at] for one in rounds):.1f}x)"
            cells.append(cell)
        print(f"| {name} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aegra", metavar="PYTHON", help="a Python that has the package aegra-api")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=60, help="in each round, for each server")
    options = parser.parse_args()
    with ExitStack() as stack:
        url = stack.enter_context(temporary_database())
        servers = {
            "Redraft on SQLite": Server(stack, REDRAFT),
            "Redraft on PostgreSQL": Server(stack, [*REDRAFT, "--db", url]),
        }
        if options.aegra:
            servers["Aegra"] = start_aegra(stack, options.aegra, url)
        for server in servers.values():
            server.wait_until_ready()
            server.measure(20)
        rounds = [
            {name: one.measure(options.runs) for name, one in servers.items()} for _ in range(options.rounds)
        ]
    report(rounds)


if __name__ == "__main__":
    main()
