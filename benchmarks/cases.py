"""What is compared: a workload at a size, and the least that LangGraph's CPU time over ours should be."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import workloads as w


class Case(NamedTuple):
    workload: Callable[[w.Trial, int], None]
    size: int
    floor: float
    durability: str | None = None


MAIN = {
    "loop": Case(w.loop, 1000, 20),
    "loop_memory": Case(partial(w.loop, kind="memory"), 1000, 20),
    "loop_async": Case(w.loop_async, 1000, 12),
    "loop_async_memory": Case(partial(w.loop_async, kind="memory"), 1000, 12),
    "loop_pydantic": Case(w.loop_pydantic, 1000, 10),
    "chain_run": Case(w.chain_run, 300, 15),
    "chain_build": Case(w.chain_build, 300, 3),
    "fanout": Case(w.fanout, 1000, 6),
    "fanout_async": Case(w.fanout_async, 1000, 10),
    "fanout_subgraph": Case(w.fanout_subgraph, 100, 12),
    "loop_sqlite": Case(partial(w.loop, kind="sqlite"), 1000, 12),
    "loop_async_sqlite": Case(partial(w.loop_async, kind="sqlite"), 1000, 8),
    "chat": Case(w.chat, 200, 10),
    "agent": Case(w.agent, 200, 10),
    "pause_resume": Case(w.pause_resume, 100, 6),
    "history": Case(w.history, 500, 4),
    "cold_start": Case(w.cold_start, 1, 7),
}
"""The cases of the geometric mean."""

MORE = {
    "correction": Case(w.correction, 1000, 10),
    "loop_postgres": Case(partial(w.loop, kind="postgres"), 500, 1),
    "tokens": Case(w.tokens, 40, 1),
    "create_agent": Case(w.create_agent, 50, 1),
    "chat_delta": Case(partial(w.chat, delta=True), 200, 1),
    "agent_delta": Case(partial(w.agent, delta=True), 200, 1),
    "loop_sqlite_exit": Case(partial(w.loop, kind="sqlite"), 1000, 1, "exit"),
    "chat_exit": Case(w.chat, 200, 1, "exit"),
    "loop_sqlite_sync": Case(partial(w.loop, kind="sqlite"), 500, 1, "sync"),
}
CASES = MAIN | MORE
