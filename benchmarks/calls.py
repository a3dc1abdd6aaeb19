"""What recording model and tool calls costs, in CPU time and in bytes."""

import asyncio
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from benchmarks.worker import Worker
from benchmarks.workloads import CONFIG, Counter, cpu_seconds, provider_message, texts
from redraft.checkpoint.memory import InMemorySaver
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.func import task
from redraft.graph import MessagesState, StateGraph
from redraft.types import Command, Send, interrupt

MESSAGES, CALLS = 200, 40
_TEXTS = texts(MESSAGES)


class Instant(BaseChatModel):
    """Answers at once, and never the same twice."""

    model_name: str = "instant"
    _llm_type = "instant"

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> Any:
        return ChatResult(generations=[ChatGeneration(message=provider_message(uuid.uuid4().hex * 15))])

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Any:
        return self._generate(messages)


MODEL = Instant()


@tool
def search(page: int) -> str:
    """Search."""
    return f"Page {page} has {uuid.uuid4()}"


def history() -> list[Any]:
    return [provider_message(text) if n % 2 else HumanMessage(text) for n, text in enumerate(_TEXTS)]


def _one_node(node: Callable[..., Any], state: type = MessagesState) -> StateGraph:
    return StateGraph(state).add_node("work", node).add_edge("__start__", "work")


def _timed(action: Callable[[], object]) -> float:
    started = cpu_seconds()
    action()
    return cpu_seconds() - started


def _replying(state: Any) -> Any:
    return {"messages": [MODEL.invoke(state["messages"])]}


def in_steps(compile: Callable[[StateGraph], Any]) -> float:
    builder = _one_node(_replying)
    builder.add_conditional_edges(
        "work", lambda s: "work" if len(s["messages"]) < MESSAGES + CALLS else "__end__"
    )
    graph, given = compile(builder), {"messages": history()}
    return _timed(lambda: graph.invoke(given, CONFIG))


def in_turns(compile: Callable[[StateGraph], Any]) -> float:
    graph = compile(_one_node(_replying))
    graph.invoke({"messages": history()}, CONFIG)
    return _timed(lambda: [graph.invoke({"messages": []}, CONFIG) for _ in range(CALLS)])


def in_one_node(compile: Callable[[StateGraph], Any]) -> float:
    messages = history()

    def loop(state: Any) -> None:
        for _ in range(CALLS):
            messages.append(MODEL.invoke(messages))

    graph = compile(_one_node(loop))
    return _timed(lambda: graph.invoke({"messages": []}, CONFIG))


def of_a_tool(compile: Callable[[StateGraph], Any]) -> float:
    graph = compile(_one_node(lambda state: [search.invoke({"page": n}) for n in range(CALLS)] and None))
    given = {"messages": history()}
    return _timed(lambda: graph.invoke(given, CONFIG))


SHAPES = {
    "A model call in each step, as an agent makes": in_steps,
    "A model call in each run, as a chat makes": in_turns,
    "A loop in one node, over a history of its own": in_one_node,
    "A tool call": of_a_tool,
}


def _seconds(shape: Callable[..., float], kind: str, *, records: bool) -> float:
    with tempfile.TemporaryDirectory() as folder, SqliteSaver.from_conn_string(Path(folder, "db")) as file:
        file.setup()
        saver = file if kind == "sqlite" else InMemorySaver()
        return shape(lambda builder: builder.compile(saver, record_calls=records))


def _added(shape: Callable[..., float], kind: str, rounds: int) -> float:
    """Return the CPU milliseconds that recording adds to one call, in the median round."""
    turns = [[_seconds(shape, kind, records=records) for records in (True, False)] for _ in range(rounds)]
    return median(recorded - unrecorded for recorded, unrecorded in turns) / CALLS * 1000


def cost(rounds: int) -> str:
    lines = [f"| CPU ms that recording adds, at {MESSAGES} messages | Memory | SQLite |", "|---|--:|--:|"]
    for name, shape in SHAPES.items():
        cells = (_added(shape, kind, rounds) for kind in ("memory", "sqlite"))
        lines.append(f"| {name} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |")
    return "\n".join(lines)


@task
def square(n: int) -> int:
    return n * n


def _prompt(n: int) -> str:
    return f"Summarise document d{n}. It is {time.time()}"


async def _gather(count: int) -> list[Any]:
    return [reply.text for reply in await asyncio.gather(*(MODEL.ainvoke(_prompt(n)) for n in range(count)))]


MANY: dict[str, Callable[[int], Any]] = {
    "Model calls in a loop": lambda count: [MODEL.invoke(_prompt(n)).text for n in range(count)],
    "Model calls in a batch": lambda count: [
        reply.text for reply in MODEL.batch([*map(_prompt, range(count))])
    ],
    "Model calls under `asyncio.gather`": _gather,
    "Tool calls in a loop": lambda count: [search.invoke({"page": n}) for n in range(count)],
    "Task functions": lambda count: [future.result() for future in [square(n) for n in range(count)]],
}


def _record_and_replay(make: Callable[[int], Any], count: int) -> tuple[float, float]:
    """Return the CPU seconds of a node that makes its calls and asks, and those of its second attempt."""
    results = []

    async def anode(state: Any) -> None:
        results.append(await make(count))
        interrupt("Go on?")

    def node(state: Any) -> None:
        results.append(make(count))
        interrupt("Go on?")

    is_async = asyncio.iscoroutinefunction(make)
    graph = _one_node(anode if is_async else node, Counter).compile(InMemorySaver())
    run = (
        (lambda given: asyncio.run(graph.ainvoke(given, CONFIG)))
        if is_async
        else graph.with_config(CONFIG).invoke
    )
    seconds = _timed(lambda: run({"n": 0})), _timed(lambda: run(Command(resume=True)))
    assert results[0] == results[1]
    return seconds


def _in_one_step(count: int) -> tuple[float, float]:
    """Each of so many Sends calls a model, and asks."""
    drafts: dict[int, str] = {}

    def work(n: int) -> None:
        draft = MODEL.invoke(_prompt(n)).text
        assert drafts.setdefault(n, draft) == draft
        interrupt(n)

    builder = StateGraph(Counter).add_node(work)
    builder.add_conditional_edges("__start__", lambda state: [Send("work", n) for n in range(count)])
    graph, paused = builder.compile(InMemorySaver()), {}
    first = _timed(lambda: paused.update(graph.invoke({"n": 0}, CONFIG)))
    answers = Command(resume={question.id: True for question in paused["__interrupt__"]})
    return first, _timed(lambda: graph.invoke(answers, CONFIG))


def growth(counts: tuple[int, int] = (1000, 10_000)) -> str:
    heads = [f"{verb} {count:,}" for verb in ("Make", "Replay") for count in counts]
    lines = ["| CPU ms a call | " + " | ".join(heads) + " |", "|---" + "|--:" * 4 + "|"]
    shapes = {name: lambda count, make=make: _record_and_replay(make, count) for name, make in MANY.items()}
    for name, shape in (shapes | {"Sends that each call a model": _in_one_step}).items():
        shape(10)
        seconds = [shape(count) for count in counts]
        cells = (seconds[at][phase] / count * 1000 for phase in (0, 1) for at, count in enumerate(counts))
        lines.append(f"| {name} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |")
    return "\n".join(lines)


def size(turns: tuple[int, int] = (100, 1000)) -> str:
    lines = ["| Turns of `research` | Stored over text | File over text |", "|--:|--:|--:|"]
    with Worker("redraft") as worker:
        for count in turns:
            figures = worker.run("research", count)
            ratios = (figures[name] / figures["text_bytes"] for name in ("stored_bytes", "closed_bytes"))
            lines.append(f"| {count:,} | " + " | ".join(f"{ratio:.2f}" for ratio in ratios) + " |")
    return "\n".join(lines)


def report(rounds: int) -> str:
    return "\n\n".join([cost(rounds), growth(), size()])
