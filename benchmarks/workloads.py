"""The workloads, written once for any package with LangGraph's module layout.

Only the `with trial.timed():` block is measured, and every result is checked.
"""

import asyncio
import operator
import os
import random
import resource
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypedDict

CONFIG = {"configurable": {"thread_id": "t"}, "recursion_limit": 1_000_000}


def cpu_seconds() -> float:
    """CPU used by all threads of this process and by its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@dataclass
class Trial:
    """One run of a workload: the package under test, a scratch folder, the figures."""

    package: str
    folder: Path
    durability: str | None
    figures: dict[str, float] = field(default_factory=dict)

    def module(self, name: str) -> ModuleType:
        return import_module(f"{self.package}.{name}")

    def builder(self, state: type) -> Any:
        return self.module("graph").StateGraph(state)

    @property
    def db(self) -> str:
        return str(self.folder / "db.sqlite")

    @contextmanager
    def timed(self) -> Iterator[None]:
        wall, cpu = time.perf_counter(), cpu_seconds()
        yield
        self.figures["wall_s"] = round(time.perf_counter() - wall, 6)
        self.figures["cpu_s"] = round(cpu_seconds() - cpu, 6)

    @contextmanager
    def saver(self, kind: str | None) -> Iterator[Any]:
        if kind == "sqlite":
            with self.module("checkpoint.sqlite").SqliteSaver.from_conn_string(self.db) as saver:
                yield saver
                self.weigh("disk_bytes")  # database, WAL and index, while open
            self.weigh("closed_bytes")
        elif kind == "postgres":
            url = os.environ["REDRAFT_BENCH_POSTGRES"]
            with self.module("checkpoint.postgres").PostgresSaver.from_conn_string(url) as saver:
                saver.setup()
                saver.delete_thread("t")
                yield saver
        else:
            yield self.module("checkpoint.memory").InMemorySaver() if kind else None

    def weigh(self, name: str) -> None:
        self.figures[name] = sum(path.stat().st_size for path in self.folder.iterdir())

    def stored_bytes(self) -> int:
        """Total length of every value in every table, whatever the schema."""
        with closing(sqlite3.connect(self.db)) as db:
            columns = db.execute(
                "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
                " WHERE t.type = 'table'"
            ).fetchall()
            sums = (f'SELECT total(length("{c}")) FROM "{t}"' for t, c in columns)
            return int(sum(db.execute(query).fetchone()[0] for query in sums))


class Counter(TypedDict):
    n: int


class Batch(TypedDict):
    results: Annotated[list[int], operator.add]


def bump(state: Counter) -> Counter:
    return {"n": state["n"] + 1}


def square(state: Counter) -> Batch:
    return {"results": [state["n"] ** 2]}


def as_async(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    async def node(state: Any) -> Any:
        return function(state)

    return node


def cycle(trial: Trial, state: type, a: Any, b: Any, route: Any) -> Any:
    """a -> b -> (a | end): one node per step, one conditional edge per lap."""
    builder = trial.builder(state).add_node("a", a).add_node("b", b)
    builder.add_edge("__start__", "a").add_edge("a", "b")
    return builder.add_conditional_edges("b", route, ["a", "__end__"])


def counter_cycle(trial: Trial, steps: int, wrap: Any = lambda function: function) -> Any:
    route = wrap(lambda state: "a" if state["n"] < steps else "__end__")
    return cycle(trial, Counter, wrap(bump), wrap(bump), route)


def loop(trial: Trial, steps: int, kind: str | None = None) -> None:
    with trial.saver(kind) as saver:
        graph = counter_cycle(trial, steps).compile(checkpointer=saver)
        with trial.timed():
            result = graph.invoke({"n": 0}, CONFIG, durability=trial.durability)
    assert result == {"n": steps}


def loop_async(trial: Trial, steps: int, kind: str | None = None) -> None:
    async def run(saver: Any) -> None:
        graph = counter_cycle(trial, steps, as_async).compile(checkpointer=saver)
        with trial.timed():
            result = await graph.ainvoke({"n": 0}, CONFIG, durability=trial.durability)
        assert result == {"n": steps}

    async def run_on_sqlite() -> None:
        saver_type = trial.module("checkpoint.sqlite.aio").AsyncSqliteSaver
        async with saver_type.from_conn_string(trial.db) as saver:
            await run(saver)
            trial.weigh("disk_bytes")
        trial.weigh("closed_bytes")

    if kind == "sqlite":
        asyncio.run(run_on_sqlite())
    else:
        with trial.saver(kind) as saver:
            asyncio.run(run(saver))


def loop_pydantic(trial: Trial, steps: int) -> None:
    from pydantic import BaseModel

    class Item(BaseModel):
        name: str
        price: float

    class Order(BaseModel):
        n: int
        user: str
        tags: list[str]
        items: list[Item]

    def node(state: Order) -> dict[str, int]:
        return {"n": state.n + 1}

    graph = cycle(trial, Order, node, node, lambda s: "a" if s.n < steps else "__end__").compile()
    items = [Item(name=f"item {i}", price=i) for i in range(10)]
    with trial.timed():
        result = graph.invoke({"n": 0, "user": "ada", "tags": list("abcde"), "items": items}, CONFIG)
    assert result["n"] == steps and result["items"] == items


def chain(trial: Trial, nodes: int) -> Any:
    builder = trial.builder(Counter).add_sequence([(f"n{i}", bump) for i in range(nodes)])
    return builder.add_edge("__start__", "n0").compile()


def chain_build(trial: Trial, nodes: int) -> None:
    with trial.timed():
        graph = chain(trial, nodes)
    assert graph.invoke({"n": 0}, CONFIG) == {"n": nodes}


def chain_run(trial: Trial, nodes: int) -> None:
    graph = chain(trial, nodes)
    with trial.timed():
        result = graph.invoke({"n": 0}, CONFIG)
    assert result == {"n": nodes}


def scatter(trial: Trial, width: int, worker: Any, use_async: bool = False) -> None:
    send = trial.module("types").Send
    builder = trial.builder(Batch).add_node("work", worker)
    builder.add_conditional_edges("__start__", lambda _: [send("work", {"n": i}) for i in range(width)])
    graph = builder.compile()
    with trial.timed():
        if use_async:
            result = asyncio.run(graph.ainvoke({"results": []}, CONFIG))
        else:
            result = graph.invoke({"results": []}, CONFIG)
    assert result == {"results": [i**2 for i in range(width)]}


def fanout(trial: Trial, width: int) -> None:
    scatter(trial, width, square)


def fanout_async(trial: Trial, width: int) -> None:
    scatter(trial, width, as_async(square), use_async=True)


def fanout_subgraph(trial: Trial, width: int) -> None:
    steps = [("up", bump), ("down", lambda state: {"n": state["n"] - 1}), ("square", square)]
    child = trial.module("graph").StateGraph(Counter, output_schema=Batch).add_sequence(steps)
    scatter(trial, width, child.add_edge("__start__", "up").compile())


def texts(count: int) -> list[str]:
    """Distinct 500-character texts that compress about as well as prose does."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 8))) for _ in range(2000)]
    return [" ".join(rng.choices(words, k=170))[:500] for _ in range(count)]


def message_state(trial: Trial, delta: bool) -> type:
    module = trial.module("graph.message")
    reducer = module.add_messages
    if delta:  # LangGraph at its best
        reducer = trial.module("channels").DeltaChannel(module._messages_delta_reducer)
    return TypedDict("Chat", {"messages": Annotated[list, reducer]})


def converse(trial: Trial, script: list[str], builder: Any, prompts: list[str]) -> None:
    """Send each prompt in its own invoke, then read the whole script back from the file."""
    from langchain_core.messages import HumanMessage

    with trial.saver("sqlite") as saver:
        graph = builder.compile(checkpointer=saver)
        with trial.timed():
            for prompt in prompts:
                graph.invoke({"messages": [HumanMessage(prompt)]}, CONFIG, durability=trial.durability)
    with trial.module("checkpoint.sqlite").SqliteSaver.from_conn_string(trial.db) as saver:
        messages = builder.compile(checkpointer=saver).get_state(CONFIG).values["messages"]
    assert [message.content for message in messages] == script
    trial.figures.update(stored_bytes=trial.stored_bytes(), text_bytes=sum(map(len, script)))


def chat(trial: Trial, turns: int, delta: bool = False) -> None:
    from langchain_core.messages import AIMessage

    script = texts(2 * turns)
    builder = trial.builder(message_state(trial, delta))
    builder.add_node("reply", lambda s: {"messages": [AIMessage(script[len(s["messages"])])]})
    converse(trial, script, builder.add_edge("__start__", "reply"), script[::2])


def agent(trial: Trial, steps: int, delta: bool = False) -> None:
    from langchain_core.messages import AIMessage, ToolMessage

    script = texts(steps + 1)

    def model(state: Any) -> Any:
        at = len(state["messages"])
        call = {"name": "search", "args": {"page": at}, "id": f"call_{at}"}
        return {"messages": [AIMessage(script[at], tool_calls=[call])]}

    def tool(state: Any) -> Any:
        at = len(state["messages"])
        return {"messages": [ToolMessage(script[at], tool_call_id=f"call_{at - 1}")]}

    def route(state: Any) -> str:
        return "a" if len(state["messages"]) <= steps else "__end__"

    converse(trial, script, cycle(trial, message_state(trial, delta), model, tool, route), script[:1])


def pause_resume(trial: Trial, cycles: int) -> None:
    types = trial.module("types")
    steps = [("draft", bump), ("review", lambda s: {"n": s["n"] + types.interrupt("ok?")})]
    builder = trial.builder(Counter).add_sequence(steps).add_edge("__start__", "draft")
    with trial.saver("sqlite") as saver:
        graph = builder.compile(checkpointer=saver)
        with trial.timed():
            for i in range(cycles):
                config = {"configurable": {"thread_id": str(i)}}
                graph.invoke({"n": 0}, config, durability=trial.durability)
                assert graph.get_state(config).next == ("review",)
                graph.update_state(config, {"n": 10}, as_node="draft")
                resume = types.Command(resume=5)
                assert graph.invoke(resume, config, durability=trial.durability) == {"n": 15}


def history(trial: Trial, checkpoints: int) -> None:
    steps = checkpoints - 2  # the input and the start step have checkpoints too
    with trial.saver("sqlite") as saver:
        graph = counter_cycle(trial, steps).compile(checkpointer=saver)
        graph.invoke({"n": 0}, CONFIG)
        with trial.timed():
            values = [snapshot.values.get("n") for snapshot in graph.get_state_history(CONFIG)]
    assert values == [*range(steps, -1, -1), None]


COLD_START = """
from typing import TypedDict
from {package}.graph import StateGraph
class State(TypedDict):
    n: int
builder = StateGraph(State).add_node("a", lambda state: dict(n=1)).add_edge("__start__", "a")
assert builder.compile().invoke(dict(n=0)) == dict(n=1)
"""


def cold_start(trial: Trial, _: int) -> None:
    """Includes interpreter start. Needs cached bytecode, which the warm-up writes if allowed."""
    with trial.timed():
        subprocess.run([sys.executable, "-c", COLD_START.format(package=trial.package)], check=True)


def scripted_model(replies: list[Any]) -> Any:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

    remaining = iter(replies)

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
            return self

        def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> Any:
            return ChatResult(generations=[ChatGeneration(message=next(remaining))])

        def _stream(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> Any:
            for word in next(remaining).content.split():
                yield ChatGenerationChunk(message=AIMessageChunk(word))

    return Scripted()


def tokens(trial: Trial, calls: int) -> None:
    """Stream 50 tokens from each of several model calls."""
    from langchain_core.messages import AIMessage

    model = scripted_model([AIMessage("word " * 50) for _ in range(calls)])

    def speak(state: Counter) -> Counter:
        model.invoke("go on")
        return bump(state)

    graph = cycle(trial, Counter, speak, speak, lambda s: "a" if s["n"] < calls else "__end__").compile()
    with trial.timed():
        words = [chunk.content for chunk, _ in graph.stream({"n": 0}, CONFIG, stream_mode="messages")]
    assert words.count("word") == 50 * calls


def create_agent(trial: Trial, calls: int) -> None:
    """LangChain's own agent, unmodified, on a scripted model that calls a tool again and again."""
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage

    def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    asks = [{"name": "double", "args": {"number": i}, "id": f"call_{i}"} for i in range(calls)]
    model = scripted_model([*(AIMessage("", tool_calls=[ask]) for ask in asks), AIMessage("done")])
    with trial.saver("sqlite") as saver:
        graph = create_agent(model, [double], checkpointer=saver)
        assert type(graph).__module__.startswith(trial.package)
        with trial.timed():
            result = graph.invoke({"messages": [("user", "count")]}, CONFIG)
    assert [m.content for m in result["messages"][2::2]] == [str(2 * i) for i in range(calls)]


def provider_message(text: str, tool_calls: Any = ()) -> Any:
    """A reply with the ids, usage and metadata that OpenAI's client gives one."""
    from langchain_core.messages import AIMessage

    usage = {"completion_tokens": 120, "prompt_tokens": 4000, "total_tokens": 4120}
    metadata = {"token_usage": usage, "model_provider": "openai", "model_name": "gpt-4.1-2025-04-14"}
    metadata |= {"id": f"chatcmpl-{os.urandom(15).hex()}", "finish_reason": "stop", "logprobs": None}
    return AIMessage(
        text,
        tool_calls=list(tool_calls),
        additional_kwargs={"refusal": None},
        response_metadata=metadata,
        usage_metadata={"input_tokens": 4000, "output_tokens": 120, "total_tokens": 4120},
    )


def research(trial: Trial, turns: int) -> None:
    """LangChain's agent with a system prompt. In each turn, its model and its tool each write a text."""
    from langchain.agents import create_agent

    system, *script = texts(2 * turns + 3)

    def search(page: int) -> str:
        """Read a page."""
        return script[2 * page + 2]

    asks = [{"name": "search", "args": {"page": i}, "id": f"call_{i:024}"} for i in range(turns)]
    replies = [provider_message(script[2 * i + 1], asks[i : i + 1]) for i in range(turns + 1)]
    with trial.saver("sqlite") as saver:
        graph = create_agent(scripted_model(replies), [search], system_prompt=system, checkpointer=saver)
        with trial.timed():
            result = graph.invoke({"messages": [("user", script[0])]}, CONFIG)
    assert [message.content for message in result["messages"]] == script
    trial.figures.update(stored_bytes=trial.stored_bytes(), text_bytes=sum(map(len, script)))


class Noted(TypedDict):
    note: str
    n: int


def correction(trial: Trial, steps: int) -> None:
    """Change what the first step wrote. Redraft corrects it; LangGraph forks there and replays the rest."""
    builder = trial.builder(Noted).add_node("first", lambda state: {"note": "wrong"})
    builder.add_node("count", lambda state: {"n": state["n"] + 1})
    builder.add_edge("__start__", "first").add_edge("first", "count")
    builder.add_conditional_edges("count", lambda s: "count" if s["n"] < steps - 1 else "__end__")
    with trial.saver("sqlite") as saver:
        graph = builder.compile(checkpointer=saver)
        graph.invoke({"n": 0}, CONFIG)
        after_first = next(iter(graph.get_state_history(CONFIG, filter={"step": 1}))).config
        with trial.timed():
            if hasattr(graph, "correct_step"):
                fork = graph.correct_step(CONFIG, "first", {"note": "right"}, by="reviewer")
            else:
                fork = graph.update_state(after_first, {"note": "right"}, as_node="first")
            result = graph.invoke(None, CONFIG | fork)
    assert result == {"note": "right", "n": steps - 1}
