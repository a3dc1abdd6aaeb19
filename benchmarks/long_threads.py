"""What it costs to read and to correct a long thread, at a usual size and at ten times that."""

import gc
import operator
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import median
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage

from redraft.checkpoint.sqlite import SqliteSaver
from redraft.graph import END, START, StateGraph, add_messages
from redraft.prebuilt import ToolNode

THREAD = {"configurable": {"thread_id": "t"}, "recursion_limit": 1_000_000}
_files, _facts = count(), count()


class State(TypedDict, total=False):
    fact: int
    turn: int
    blob: str
    log: Annotated[list, operator.add]
    messages: Annotated[list, add_messages]


def first(state: State) -> State:
    return {"fact": -1}


def cpu(work: Callable[[], object], *, collects: bool = True) -> float:
    if collects:
        gc.collect()
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def peak(work: Callable[[], object]) -> float:
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def compiled(builder: StateGraph, folder: Path):
    return builder.add_edge(START, "first").compile(
        SqliteSaver.from_conn_string(folder / f"{next(_files)}.db")
    )


def loop(folder: Path, step: Callable[[State], State], turns: int):
    builder = StateGraph(State).add_sequence([first, ("step", step)])
    builder.add_conditional_edges("step", lambda state: "step" if state["turn"] < turns else END)
    return compiled(builder, folder)


def correct(graph) -> None:
    graph.correct_step(THREAD, "first", {"fact": next(_facts)}, by="ana")
    graph.invoke(None, THREAD)


def row(work: str, on: str, took: float, beside: str, megabytes: str = "") -> str:
    return f"| {work} | {on} | {took:.0f} | {beside} | {megabytes} |"


def appending(folder: Path, steps: int) -> Iterator[str]:
    graph = loop(folder, lambda state: {"turn": state["turn"] + 1, "log": [f"{state['turn']:60}"]}, steps)
    ran = cpu(lambda: graph.invoke({"turn": 0}, THREAD))
    works = {
        "Ten checkpoints of history": lambda: list(graph.get_state_history(THREAD, limit=10)),
        "The last ten steps": lambda: graph.get_steps(THREAD, limit=10),
        "All steps": lambda: graph.get_steps(THREAD),
        "A preview": lambda: graph.preview_correction(THREAD, "first", {"fact": 0}),
        "A correction, with its recompute": lambda: correct(graph),
    }
    for name, work in works.items():
        yield row(
            name, f"{steps:,} appending steps", cpu(work), f"{ran:.0f} to run them", f"{peak(work):.0f}"
        )


def agent(folder: Path, messages: int) -> str:
    def look(turn: int) -> str:
        """Return 20 kB."""
        return f"{turn:20000}"

    def model(state: State) -> State:
        turn = len(state["messages"])
        calls = [{"name": "look", "args": {"turn": turn}, "id": str(turn)}] if turn < messages - 1 else []
        return {"messages": [AIMessage("", tool_calls=calls)]}

    builder = (
        StateGraph(State).add_sequence([first, model]).add_node(ToolNode([look])).add_edge("tools", "model")
    )
    builder.add_conditional_edges("model", lambda state: "tools" if state["messages"][-1].tool_calls else END)
    graph = compiled(builder, folder)
    ran = cpu(lambda: graph.invoke({"messages": "Hello"}, THREAD))
    took = min(cpu(lambda: graph.preview_correction(THREAD, "first", {"fact": 0})) for _ in range(2))
    return row("A preview", f"{messages:,} messages, with 20 kB results", took, f"{ran:.0f} to run them")


def large_value(folder: Path, steps: int) -> str:
    graph = loop(folder, lambda state: {"turn": state["turn"] + bool(state["blob"])}, steps)
    ran = cpu(lambda: graph.invoke({"turn": 0, "blob": "z" * 50_000_000}, THREAD))
    graph.correct_step(THREAD, "first", {"fact": 0}, by="ana")
    took = cpu(lambda: graph.invoke(None, THREAD))
    assert graph.get_steps(THREAD, limit=1)[0].origin == "reused"
    return row("Reusing steps", f"{steps:,} steps that read 50 MB", took, f"{ran:.0f} to run them")


def many_corrections(folder: Path, times: int) -> str:
    graph = loop(folder, lambda state: {"turn": state["turn"] + 1}, 20)
    graph.invoke({"turn": 0}, THREAD)
    costs = [cpu(lambda: correct(graph), collects=False) for _ in range(times)]
    late, early = median(costs[-5:]), median(costs[1:6])
    return row(f"The {times:,}th correction", "20 steps", late, f"{early:.0f} for the second")


def report() -> str:
    lines = ["| Work | On | CPU ms | Beside | Peak MB |", "|---|---|--:|--:|--:|"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        warm_up = loop(folder, lambda state: {"turn": 1}, 1)
        warm_up.invoke({}, THREAD)
        correct(warm_up)
        lines += [line for steps in (1000, 10_000) for line in appending(folder, steps)]
        for measure, size in ((agent, 240), (large_value, 100), (many_corrections, 100)):
            lines += measure(folder, size), measure(folder, size * 10)
    return "\n".join(lines)


if __name__ == "__main__":
    print(report())
