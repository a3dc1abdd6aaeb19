"""What replaying threads costs beside running them: `python -m benchmarks.replay [THREADS]`."""

import gc
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from benchmarks.workloads import provider_message
from redraft.checkpoint.urls import open_saver
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode, tools_condition
from redraft.replay.batch import Job, Runner, stored_case
from redraft.replay.files import read_case, write_case
from redraft.replay.replayer import Options

CALLS, JOBS = 20, 4
"""Of each thread: eleven calls of the model and nine of the tool, in two runs."""


@tool
def search(page: int) -> str:
    """Search."""
    return f"Page {page} has {uuid.uuid4().hex * 15}"


class Instant(BaseChatModel):
    """Calls the tool five times for the first question and four for the second, and then answers."""

    _llm_type = "instant"

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> Any:
        call = {"name": "search", "args": {"page": len(messages)}, "id": uuid.uuid4().hex}
        reply = provider_message(uuid.uuid4().hex * 8, [] if len(messages) in (12, 22) else [call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent(saver: Any) -> Any:
    model = Instant().bind(tools=[convert_to_openai_tool(search)])

    def think(state: MessagesState) -> Any:
        return {"messages": [model.invoke([("system", "Search, then answer."), *state["messages"]])]}

    builder = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode([search]))
    builder.add_edge(START, "think").add_conditional_edges("think", tools_condition)
    return builder.add_edge("tools", "think").compile(saver)


def running(graph: Any, ids: list[str]) -> Iterator[None]:
    for id in ids:
        for question in ("Find the first thing.", "Now the second."):
            graph.invoke({"messages": question}, {"configurable": {"thread_id": id}})
        yield


def replaying(graph: Any, ids: list[str], load: Callable[[str], Any]) -> Iterator[None]:
    """As `redraft replay` does."""
    options = Options()
    with Runner(JOBS) as runner:
        for report in runner.run(Job(id, lambda id=id: (graph, load(id)), options) for id in ids):
            assert report.is_same, report.failure()
            yield


def measured(work: Iterator[None], count: int) -> tuple[float, float, float]:
    """Return the CPU seconds, and the resident MiB after a tenth of the threads and after all."""
    gc.collect()
    sizes, started = [], time.process_time()
    for done, _ in enumerate(work, 1):
        if done in (max(count // 10, 1), count):
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    return time.process_time() - started, sizes[0], sizes[-1]


def report(count: int = 1000) -> str:
    ids = [f"thread-{number}" for number in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        with open_saver(str(Path(folder, "threads.db"))) as saver:
            graph = agent(saver)
            rows = {"Running, with an instant model": measured(running(graph, ids), count)}
            assert len(graph.get_calls({"configurable": {"thread_id": ids[0]}})) == CALLS
        with open_saver(str(Path(folder, "threads.db"))) as saver:
            graph, stored = agent(saver), partial(stored_case, saver)
            rows["Replaying the stored threads"] = measured(replaying(graph, ids, stored), count)
            files = {id: write_case(stored(id), folder) for id in ids}
        exported = replaying(agent(None), ids, lambda id: read_case(files[id]))
        rows["Replaying their exported cases"] = measured(exported, count)
    base = next(iter(rows.values()))[0]
    lines = [
        f"| {count:,} threads of {CALLS} calls | CPU seconds | Ratio | MiB after a tenth | After all |",
        "|---|--:|--:|--:|--:|",
    ]
    for name, (seconds, early, late) in rows.items():
        lines.append(f"| {name} | {seconds:.1f} | {seconds / base:.2f} | {early:.0f} | {late:.0f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(report(*map(int, sys.argv[1:2])))
