"""What is compared: each workload, at its size."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import workloads as w


class Case(NamedTuple):
    workload: Callable[[w.Trial, int], None]
    size: int
    durability: str | None = None


MAIN = {
    "loop": Case(w.loop, 1000),
    "loop_memory": Case(partial(w.loop, kind="memory"), 1000),
    "loop_async": Case(w.loop_async, 1000),
    "loop_async_memory": Case(partial(w.loop_async, kind="memory"), 1000),
    "loop_pydantic": Case(w.loop_pydantic, 1000),
    "chain_run": Case(w.chain_run, 300),
    "chain_build": Case(w.chain_build, 300),
    "fanout": Case(w.fanout, 1000),
    "fanout_async": Case(w.fanout_async, 1000),
    "fanout_subgraph": Case(w.fanout_subgraph, 100),
    "loop_sqlite": Case(partial(w.loop, kind="sqlite"), 1000),
    "loop_async_sqlite": Case(partial(w.loop_async, kind="sqlite"), 1000),
    "chat": Case(w.chat, 200),
    "agent": Case(w.agent, 200),
    "pause_resume": Case(w.pause_resume, 100),
    "history": Case(w.history, 500),
    "cold_start": Case(w.cold_start, 1),
}
"""The cases of the geometric mean."""

MORE = {
    "correction": Case(w.correction, 1000),
    "loop_postgres": Case(partial(w.loop, kind="postgres"), 500),
    "tokens": Case(w.tokens, 40),
    "create_agent": Case(w.create_agent, 50),
    "research": Case(w.research, 100),
    "chat_delta": Case(partial(w.chat, delta=True), 200),
    "agent_delta": Case(partial(w.agent, delta=True), 200),
    "loop_sqlite_exit": Case(partial(w.loop, kind="sqlite"), 1000, "exit"),
    "chat_exit": Case(w.chat, 200, "exit"),
    "loop_sqlite_sync": Case(partial(w.loop, kind="sqlite"), 500, "sync"),
}
CASES = MAIN | MORE
