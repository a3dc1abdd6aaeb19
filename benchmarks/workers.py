"""Throughput by the number of workers, what a run writes, and the time to take over.

Run `python -m benchmarks.workers`. The database is a new cluster on loopback, with fsync on.
"""

import argparse
import os
import signal
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil

from tests.scale.fleet import Fleet
from tests.support.postgres import Cluster, find_binaries
from tests.support.server import until

STEPS = 3
WRITTEN = (
    """SELECT pg_current_wal_insert_lsn() - '0/0', pg_snapshot_xmax(pg_current_snapshot())::text::bigint"""
)


@contextmanager
def fleet_of(cluster, workers, *options):
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, cluster.create_database()) as fleet:
        yield fleet.start(1, workers, *options)


def processor_seconds(cluster):
    main = psutil.Process(int((cluster.data / "postmaster.pid").read_text().split()[0]))
    total = sum(main.cpu_times()[:4])
    for child in main.children():
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def finish(fleet, count, graph, input):
    """Return the seconds from the first run's acceptance to the last one's end."""
    began = time.monotonic()
    for start in range(0, count, 20):
        batch = [{"assistant_id": graph, "input": input, "on_completion": "keep"}] * min(20, count - start)
        fleet.servers[0].http.post("/runs/batch", json=batch).raise_for_status()
    while fleet.sql("SELECT 1 FROM redraft_runs WHERE status IN ('pending', 'running') LIMIT 1"):
        time.sleep(0.2)
    seconds = time.monotonic() - began
    assert fleet.sql("SELECT DISTINCT status FROM redraft_runs") == [("success",)]
    return seconds


def throughput(cluster, slots, wait, waves):
    print(f"Runs of {STEPS} nodes that wait {wait} s each; a worker takes {slots} at once")
    for workers in (1, 2, 4):
        with fleet_of(cluster, workers, "--workers", str(slots)) as fleet:
            count = waves * slots * workers
            rate = count / finish(fleet, count, "plain", {"seconds": wait})
        print(f"  {workers} workers: {rate:.1f} runs/s, of {workers * slots / STEPS / wait:.1f} possible")


def writes(cluster, count=60):
    """Two lengths of run tell the cost of a step from that of a run. Every step streams the state."""
    with fleet_of(cluster, 1) as fleet:
        finish(fleet, 20, "plain", {})
        costs = []
        for steps in (2, 22):
            before = (*fleet.sql(WRITTEN)[0], processor_seconds(cluster) * 1000)
            finish(fleet, count, "loop", {"steps": steps})
            after = (*fleet.sql(WRITTEN)[0], processor_seconds(cluster) * 1000)
            costs.append([float(new - old) / count for old, new in zip(before, after, strict=True)])
    print("What PostgreSQL does, when each step writes 1 kB")
    for name, short, long in zip(("bytes of WAL", "write transactions", "ms of CPU"), *costs, strict=True):
        step = (long - short) / 20
        print(f"  {name}: {step:.2f} a step, and {short - 2 * step:.2f} a run")


def takeover(cluster):
    print("Seconds until a run's node starts again on another worker")
    with fleet_of(cluster, 3) as fleet:
        for stop in (signal.SIGKILL, signal.SIGSTOP):
            fleet.hold(thread := stop.name, "b")
            body = {"assistant_id": "plain", "input": {"log": []}, "if_not_exists": "create"}
            fleet.servers[0].http.post(f"/threads/{thread}/runs", json=body).raise_for_status()
            fleet.worker_of(until(partial(fleet.calls, thread, "b"))[0]).send_signal(stop)
            began = time.monotonic()
            until(lambda thread=thread: fleet.calls(thread, "b")[1:], 60)
            print(f"  {stop.name}: {time.monotonic() - began:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=16, help="runs at once in each worker")
    parser.add_argument("--wait", type=float, default=1.0, help="seconds that each node waits")
    parser.add_argument("--waves", type=int, default=5, help="runs for each slot")
    options = parser.parse_args()
    cluster = Cluster(find_binaries())
    try:
        cluster.create()
        for setting in ("fsync", "full_page_writes", "autovacuum"):
            cluster.execute(f"ALTER SYSTEM SET {setting} = on")
        cluster.restart()
        throughput(cluster, options.slots, options.wait, options.waves)
        writes(cluster)
        takeover(cluster)
        print(f"{os.cpu_count()} cores, load average {os.getloadavg()[1]:.1f}")
    finally:
        cluster.destroy()


if __name__ == "__main__":
    main()
