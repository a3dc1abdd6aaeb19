"""Whether cost grows with the work and with nothing else."""

import asyncio
import gc
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.cases import CASES
from benchmarks.worker import Worker
from benchmarks.workloads import Counter, bump
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.graph import StateGraph

GROWING = (
    "loop",
    "loop_memory",
    "loop_async",
    "loop_pydantic",
    "loop_sqlite",
    "chain_build",
    "chain_run",
    "fanout",
    "fanout_async",
    "fanout_subgraph",
    "history",
)


def growth(rounds: int) -> str:
    lines = [
        "| At ten times the size | CPU time grows | Peak memory grows | Stored over text |",
        "|---|--:|--:|--:|",
    ]
    with Worker("redraft") as worker:
        for name in (*GROWING, "chat", "agent"):
            sizes = CASES[name].size, CASES[name].size * 10
            worker.run(name, 10)
            turns = [
                [worker.run(name, size) for size in sizes] for _ in range(1 if name == "chat" else rounds)
            ]
            # The best round would hide a fault that only most rounds have, such as threads that queue.
            grows = median(large["cpu_s"] / small["cpu_s"] for small, large in turns)
            low, high = (worker.run(name, size, memory=True)["peak_bytes"] for size in sizes)
            last = turns[0][1]
            stored = f"{last['stored_bytes'] / last['text_bytes']:.2f}" if "text_bytes" in last else ""
            lines.append(f"| {name} | {grows:.1f} | {high / low:.1f} | {stored} |")
    return "\n".join(lines)


def _builder(*nodes: Callable) -> StateGraph:
    steps = [(f"n{index}", node) for index, node in enumerate(nodes)]
    return StateGraph(Counter).add_sequence(steps).add_edge("__start__", "n0")


def _thread(name: object) -> dict:
    return {"configurable": {"thread_id": str(name)}}


def _best(action: Callable[[int], object], times: int = 600) -> float:
    def timed(index: int) -> float:
        started = time.perf_counter()
        action(index)
        return time.perf_counter() - started

    return sorted(map(timed, range(times)))[times // 10]


def many_threads(folder: Path, counts: tuple[int, int] = (1000, 100_000)) -> str:
    """One thread in ten waits. Each opening is of another thread, by a saver that has not seen it."""
    path, builder = folder / "threads.sqlite", _builder(bump, bump)
    lines, stored = ["| Threads stored | List 50 waiting, µs | Open one, µs |", "|--:|--:|--:|"], 0
    for count in counts:
        with SqliteSaver.from_conn_string(path) as saver:
            graph = builder.compile(saver)
            for index in range(stored, count):
                graph.invoke({"n": 0}, _thread(index), interrupt_before=[] if index % 10 else ["n1"])
        stored = count
        with SqliteSaver.from_conn_string(path) as saver:
            graph = builder.compile(saver)
            assert len(saver.list_threads("interrupted")) == 50
            listing = _best(lambda _, saver=saver: saver.list_threads("interrupted"))
            opening = _best(
                lambda i, graph=graph, count=count: graph.get_state(_thread(i * 7919 % count)).values["n"]
            )
        lines.append(f"| {count:,} | {listing * 1e6:.0f} | {opening * 1e6:.0f} |")
    return "\n".join(lines)


async def concurrency(folder: Path, threads: int = 1000) -> str:
    async def wait(state: Counter) -> Counter:
        await asyncio.sleep(0.01)
        return bump(state)

    worst = 0.0

    async def watch() -> None:
        nonlocal worst
        while True:
            started = time.perf_counter()
            await asyncio.sleep(0.001)
            worst = max(worst, time.perf_counter() - started - 0.001)

    async with SqliteSaver.from_conn_string(folder / "concurrent.sqlite") as saver:
        graph = _builder(*[wait] * 5).compile(saver)
        await graph.ainvoke({"n": 0}, _thread("first"))
        watcher, started = asyncio.create_task(watch()), time.perf_counter()
        results = await asyncio.gather(*(graph.ainvoke({"n": 0}, _thread(i)) for i in range(threads)))
        elapsed = time.perf_counter() - started
        watcher.cancel()
    assert results == [{"n": 5}] * threads
    return (
        f"{threads:,} async threads of five steps, started at once on one SQLite saver, all finished in "
        f"{elapsed:.1f} s. The event loop's worst stall was {worst * 1000:.0f} ms."
    )


def memory(runs: int = 100_000) -> str:
    """Each thread is deleted after its run, so that only what the engine holds on to is left."""
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph, blocks = _builder(bump, bump).compile(saver), []
        for index in range(1, runs + 1):
            assert graph.invoke({"n": 0}, _thread(index)) == {"n": 2}
            saver.delete_thread(str(index))
            if index in (runs // 10, runs):
                gc.collect()
                blocks.append(sys.getallocatedblocks())
    early, late = blocks
    return f"Python held {early:,} memory blocks after {runs // 10:,} runs, and {late:,} after {runs:,}."


def report(rounds: int) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return "\n\n".join([growth(rounds), many_threads(folder), asyncio.run(concurrency(folder)), memory()])
