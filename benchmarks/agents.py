"""Agents in which one tool result is wrong, on a scripted model that notes every call.

They import `langgraph`, so the same code runs on both packages.
"""

import json
import operator
import re
import uuid
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send

WRONG, RIGHT = "costs 120", "costs 180"
TOPICS = ("tea", "rice", "salt")


class World:
    """What the tools know, and each call that was really made, as its kind and its request."""

    fact = WRONG
    calls: list[tuple[str, str]] = []


class Model(BaseChatModel):
    """Answers by its `role`, from the messages alone. Its tool-call ids are fresh, as a provider's are."""

    role: str

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> "Model":
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        asked = [
            (m.type, m.text, [(c["name"], c["args"]) for c in getattr(m, "tool_calls", ())]) for m in messages
        ]
        World.calls.append(("model", json.dumps([self.role, asked])))
        task = next(message.text for message in messages if message.type == "human")
        facts = " and ".join(sorted(set(re.findall(r"costs \d+", " ".join(m.text for m in messages)))))
        reply = _ROLES[self.role](task, facts)[sum(message.type == "ai" for message in messages)]
        if not isinstance(reply, str):
            calls = [{"name": name, "args": args, "id": uuid.uuid4().hex} for name, args in reply]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply))])


def _looking_up(topic: str) -> list[Any]:
    return [[("search", {"topic": topic})], [("fetch", {"topic": topic})]]


def _delegating() -> list[Any]:
    return [[("task", {"description": topic, "subagent_type": "worker"})] for topic in TOPICS]


_ROLES: dict[str, Callable[[str, str], list[Any]]] = {
    "alone": lambda task, facts: [*(turn for topic in TOPICS for turn in _looking_up(topic)), f"It {facts}"],
    "worker": lambda task, facts: [*_looking_up(task), f"On {task}: {facts or 'nothing'}"],
    "lead": lambda task, facts: [turn for topic in TOPICS for turn in (topic, "")] + [f"It {facts}"],
    "deep": lambda task, facts: [*_delegating(), f"It {facts}"],
    "reader": lambda task, facts: [f"In short: {task}"],
}
"""Each role's replies, by how many replies its conversation already holds."""


@tool
def search(topic: str) -> str:
    """Search for a topic."""
    World.calls.append(("tool", f"search {topic}"))
    return f"Tea {World.fact}" if topic == "tea" else f"Little is known of {topic}"


@tool
def fetch(topic: str) -> str:
    """Fetch a page on a topic."""
    World.calls.append(("tool", f"fetch {topic}"))
    return f"A page on {topic}"


search.metadata = fetch.metadata = {"readOnlyHint": True}


def react(saver: Any) -> Any:
    """One agent searches for and fetches three topics, a call at a time."""
    return create_agent(Model(role="alone"), [search, fetch], checkpointer=saver)


def supervisor(saver: Any) -> Any:
    """A lead hands three topics, one after another, to a worker that sees only its topic."""
    model, worker = Model(role="lead"), create_agent(Model(role="worker"), [search, fetch])

    def lead(state: MessagesState) -> Any:
        return {"messages": [model.invoke(state["messages"])]}

    def work(state: MessagesState) -> Any:
        return {"messages": worker.invoke({"messages": state["messages"][-1].text})["messages"][-1:]}

    builder = StateGraph(MessagesState).add_node(lead).add_node(work)
    builder.add_conditional_edges(
        "lead", lambda state: "work" if state["messages"][-1].text in TOPICS else END
    )
    return builder.add_edge(START, "lead").add_edge("work", "lead").compile(saver)


def deep(saver: Any) -> Any:
    """The same, as a deep agent whose `task` tool calls the worker."""
    worker = {"name": "worker", "description": "Looks a topic up", "system_prompt": "Look it up."}
    worker |= {"model": Model(role="worker"), "tools": [search, fetch]}
    return create_deep_agent(Model(role="deep"), subagents=[worker], checkpointer=saver)


class Documents(MessagesState):
    documents: list[str]
    summaries: Annotated[list[str], operator.add]


class Document(TypedDict):
    text: str


def mapping(saver: Any) -> Any:
    """One node finds ten documents, a `Send` has each shortened, and a last call joins them."""
    model = Model(role="reader")

    def load(state: Documents) -> Any:
        return {"documents": [search.invoke(topic) for topic in ("tea", *(f"topic {n}" for n in range(9)))]}

    def shorten(document: Document) -> Any:
        return {"summaries": [model.invoke(document["text"]).text]}

    def join(state: Documents) -> Any:
        return {"messages": [model.invoke("\n".join(state["summaries"]))]}

    builder = StateGraph(Documents).add_node(load).add_node(shorten).add_node(join)
    builder.add_conditional_edges(
        "load", lambda state: [Send("shorten", {"text": t}) for t in state["documents"]]
    )
    return builder.add_edge(START, "load").add_edge("shorten", "join").compile(saver)


SHAPES = {"A ReAct loop": react, "A supervisor": supervisor, "deepagents": deep, "A map": mapping}
