"""The 1,000-step loop on other graph libraries."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.worker import trial

STEPS = 1000


def burr() -> Callable[[], int]:
    from burr import telemetry
    from burr.core import ApplicationBuilder, State, action, default, expr

    telemetry.disable_telemetry()

    @action(reads=["n"], writes=["n"])
    def bump(state: State) -> State:
        return state.update(n=state["n"] + 1)

    @action(reads=[], writes=[])
    def end(state: State) -> State:
        return state

    transitions = ("a", "b"), ("b", "a", expr(f"n < {STEPS}")), ("b", "end", default)
    builder = ApplicationBuilder().with_actions(a=bump, b=bump, end=end).with_transitions(*transitions)
    app = builder.with_state(n=0).with_entrypoint("a").build()
    return lambda: app.run(halt_after=["end"])[2]["n"]


def pydantic_graph() -> Callable[[], int]:
    from pydantic_graph import BaseNode, End, GraphBuilder, GraphRunContext, StepContext

    @dataclass
    class Count:
        n: int = 0

    class A(BaseNode[Count]):
        async def run(self, ctx: GraphRunContext[Count]) -> "B":
            ctx.state.n += 1
            return B()

    class B(BaseNode[Count, None, int]):
        async def run(self, ctx: GraphRunContext[Count]) -> A | End[int]:
            ctx.state.n += 1
            return A() if ctx.state.n < STEPS else End(ctx.state.n)

    builder = GraphBuilder(state_type=Count, output_type=int)

    @builder.step
    async def start(ctx: StepContext[Count, None, None]) -> A:
        return A()

    builder.add(builder.node(A), builder.node(B), builder.edge_from(builder.start_node).to(start))
    graph = builder.build()
    return lambda: graph.run_sync(state=Count())


def _cpu(prepare: Callable[[], Callable[[], int]]) -> float:
    run = prepare()
    started = time.process_time()
    assert run() == STEPS
    return time.process_time() - started


def report(rounds: int) -> str:
    timers = {
        "Redraft": lambda: trial("redraft", "loop", STEPS)["cpu_s"],
        "Redraft, async": lambda: trial("redraft", "loop_async", STEPS)["cpu_s"],
        "Apache Burr": lambda: _cpu(burr),
        "pydantic-graph": lambda: _cpu(pydantic_graph),
    }
    turns = [[timer() for timer in timers.values()] for _ in range(rounds)]
    rows = (f"| {name} | {min(times) * 1000:.1f} |" for name, *times in zip(timers, *turns, strict=True))
    return "\n".join(["| 1,000-step loop | CPU ms |", "|---|--:|", *rows])
