"""Many streaming runs at once through a real server on loopback: python -m benchmarks.server --help

Each client creates a thread and streams a run of five nodes, each of which emits 10 events, 10 ms apart. So
a run cannot take less than 0.5 s. Every event is checked off, and a lost or repeated one fails the benchmark.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TypedDict

import h11
import psutil

NODES, EVENTS, PAUSE = 5, 10, 0.01


class State(TypedDict):
    sent: int


def graph():
    from redraft.graph import START, StateGraph

    async def speak(state, writer):
        for number in range(state["sent"], state["sent"] + EVENTS):
            await asyncio.sleep(PAUSE)
            writer({"number": number, "at": time.time()})
        return {"sent": state["sent"] + EVENTS}

    return StateGraph(State).add_sequence([(f"n{i}", speak) for i in range(NODES)]).add_edge(START, "n0")


class Connection:
    """A bare HTTP client. With 200 connections, httpx would use more of the machine than the server."""

    def __init__(self, reader, writer):
        self.reader, self.writer, self.http = reader, writer, h11.Connection(h11.CLIENT)

    async def post(self, path, body):
        """Yield the reply's body as it comes."""
        content = json.dumps(body).encode()
        request = h11.Request(
            method="POST", target=path, headers=[("host", "127.0.0.1"), ("content-length", str(len(content)))]
        )
        self.writer.write(b"".join(map(self.http.send, (request, h11.Data(content), h11.EndOfMessage()))))
        while not isinstance(event := self.http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                self.http.receive_data(await self.reader.read(65536))
            elif isinstance(event, h11.Data):
                yield bytes(event.data)
            elif getattr(event, "status_code", None) != 200:
                raise RuntimeError(f"{path} gave {event}")
        self.http.start_next_cycle()


async def one_run(connection, samples):
    thread = json.loads(b"".join([part async for part in connection.post("/threads", {})]))["thread_id"]
    body = {"assistant_id": "graph", "input": {"sent": 0}, "stream_mode": ["custom", "updates"]}
    began, pending, names, numbers = time.time(), b"", [], []
    async for part in connection.post(f"/threads/{thread}/runs/stream", body):
        *events, pending = (pending + part).split(b"\n\n")
        for event in (event for event in events if not event.startswith(b":")):
            fields = dict(line.split(": ", 1) for line in event.decode().split("\n"))
            names.append(fields["event"])
            if fields["event"] == "custom":
                data = json.loads(fields["data"])
                samples["delivery"].append(time.time() - data["at"])
                samples["first event"] += [] if numbers else [time.time() - began]
                numbers.append(data["number"])
    samples["whole run"].append(time.time() - began)
    expected = ["metadata", *(["custom"] * EVENTS + ["updates"]) * NODES, "end"]
    if names != expected or numbers != list(range(NODES * EVENTS)):
        raise RuntimeError(f"Thread {thread} lost or repeated events: {names} {numbers}")
    return len(names)


async def load(port, clients, rounds):
    samples = {"first event": [], "delivery": [], "whole run": []}

    async def client():
        connection = Connection(*await asyncio.open_connection("127.0.0.1", port))
        events = sum([await one_run(connection, samples) for _ in range(rounds)])
        connection.writer.close()
        return events

    async with asyncio.timeout(300):
        return sum(await asyncio.gather(*(client() for _ in range(clients)))), samples


async def measure(process, port, clients, rounds):
    await load(port, 1, 1)
    idle = peak = process.memory_info().rss
    cpu, began = sum(process.cpu_times()[:2]), time.perf_counter()
    loading = asyncio.create_task(load(port, clients, rounds))
    while not (await asyncio.wait([loading], timeout=0.05))[0]:
        peak = max(peak, process.memory_info().rss)
    seconds, (events, samples), runs = time.perf_counter() - began, loading.result(), clients * rounds
    print(f"{runs} runs, {clients} at once: {runs / seconds:.1f} runs/s; {events} events, none lost")
    for name, times in samples.items():
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        print(f"{name}: median {cuts[49] * 1000:.0f} ms, 99th percentile {cuts[98] * 1000:.0f} ms")
    print(f"server CPU: {(sum(process.cpu_times()[:2]) - cpu) / runs * 1000:.1f} ms a run")
    print(f"server memory: {idle / 2**20:.0f} MiB idle, {peak / 2**20:.0f} MiB at the peak")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5, help="runs for each client")
    parser.add_argument("--db", help="a PostgreSQL URL (default: a temporary SQLite file)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        command = [sys.executable, "-c", "from redraft.cli import main; main()", "serve", f"{__file__}:graph"]
        command += ["--port", "0", "--db", options.db or f"{folder}/redraft.db"]
        with psutil.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server:
            try:
                if not (line := server.stdout.readline()):
                    sys.exit(Path(log.name).read_text())
                port = int(line.rpartition(":")[2])
                asyncio.run(measure(server, port, options.clients, options.rounds))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
