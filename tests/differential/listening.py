"""What a listener hears of a conversation: its streams, its events and its tree of callback runs."""

import asyncio
import dataclasses
import re
from collections import defaultdict
from threading import Lock

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from tests.differential.conversations import Conversation
from tests.differential.observing import unordered

WAYS = ("messages", "messages with subgraphs", "custom and debug", "events", "callbacks")
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def shown(value):
    """Return a value as plain data, without ids and times."""
    kind = type(value).__name__
    if isinstance(value, BaseMessage):
        return f"{kind} {value.content!r} {[call['id'] for call in getattr(value, 'tool_calls', ())]}"
    if kind == "Interrupt":
        return f"Interrupt {value.value}"
    if isinstance(value, BaseException):
        return kind
    if kind == "Send":
        return {kind: [value.node, shown(value.arg)]}
    if dataclasses.is_dataclass(value):
        return {kind: shown({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})}
    if isinstance(value, dict) and value.get("__type") == "tool_call_with_context":
        return shown([value["tool_call"]])  # Redraft's agent sends a tool call without a copy of the state.
    if isinstance(value, dict):
        kept = sorted((key, item) for key, item in value.items() if key not in ("id", "timestamp"))
        return {shown(key): sorted(item) if key == "tags" else shown(item) for key, item in kept}
    if isinstance(value, list | tuple):
        return [shown(item) for item in value]
    if isinstance(value, BaseModel):
        return kind
    return UUID.sub("ID", value) if isinstance(value, str) else value


class Tree:
    """Runs by their parents. Siblings may run in parallel, so only each run's own events have an order."""

    def __init__(self):
        self.runs, self.children = {}, defaultdict(list)

    def start(self, run_id, parent, name, tags, metadata):
        assert run_id not in self.runs, f"{name} has the id of another run"
        assert parent is None or parent in self.runs, f"{name} starts outside any known run"
        self.runs[run_id] = {
            "name": name,
            "tags": sorted(tags or ()),
            "metadata": shown(metadata),
            "events": [],
        }
        self.children[parent].append(run_id)

    def note(self, run_id, event, data):
        self.runs[run_id]["events"].append([event, shown(data)])

    def allow_for_differences(self):
        for run in self.runs.values():
            if run["name"].endswith("_handoff"):
                del run["events"][1:]  # LangGraph reports a hand-off as an error, and Redraft as the result.
            if run["name"].endswith("_runnable"):
                del run["events"][:-1]  # For its events, LangGraph streams a node that is a Runnable.
            if run["name"] == "LangGraph":  # Parallel tasks end in any order.
                run["events"] = unordered(run["events"])
        return self

    def under(self, parent=None):
        runs = [self.runs[each] | {"children": self.under(each)} for each in self.children[parent]]
        return sorted(runs, key=lambda run: repr((run["name"], run["events"][:1], run["metadata"])))


class Listener(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self):
        self.tree, self.lock = Tree(), Lock()

    def _start(self, serialized, given, *, run_id, parent_run_id=None, tags=None, metadata=None, **rest):
        with self.lock:
            name = rest.get("name") or serialized["name"]
            self.tree.start(run_id, parent_run_id, name, tags, metadata)
            self.tree.note(run_id, "start", given)

    def _end(self, result, *, run_id, **rest):
        self.tree.note(run_id, "end", result)

    def on_custom_event(self, name, data, *, run_id, **rest):
        self.tree.note(run_id, name, data)

    on_chain_start = on_chat_model_start = on_tool_start = _start
    on_chain_end = on_llm_end = on_tool_end = on_chain_error = on_tool_error = _end


def tree_of(events):
    tree = Tree()
    for event in events:
        if event["event"].endswith("_start"):
            parent = event["parent_ids"][-1] if event["parent_ids"] else None
            tree.start(event["run_id"], parent, event["name"], event["tags"], event["metadata"])
        tree.note(event["run_id"], event["event"], event["data"])
    return tree.allow_for_differences().under()


class Speaker(Conversation):
    """A conversation on one thread."""

    def __init__(self, package, seed):
        super().__init__(package, seed)
        self.thread = {"configurable": {"thread_id": "t"}, "tags": ["mine"], "metadata": {"user": "ida"}}
        self.thread["recursion_limit"] = 50  # Without one, LangGraph gives a graph inside a tool 25 steps.

    def collect(self, method, *args, **options):
        async def gather():
            return [item async for item in getattr(self.graph, method)(*args, **options)]

        return asyncio.run(gather())

    def stream(self, input, config=None, **options):
        config = self.thread | (config or {})
        if self.is_async:
            return self.collect("astream", input, config, durability="sync", **options)
        return list(self.graph.stream(input, config, durability="sync", **options))

    def hear(self, way, input):
        if way == "events":
            return tree_of(self.collect("astream_events", input, self.thread, version="v2"))
        if way == "callbacks":
            self.stream(input, {"callbacks": [listener := Listener()]})
            return listener.tree.allow_for_differences().under()
        if way == "custom and debug":
            return unordered(shown(self.stream(input, stream_mode=["custom", "debug"], subgraphs=True)))
        chunks = shown(self.stream(input, stream_mode="messages", subgraphs=way != "messages"))
        # LangGraph never streams a message that a subgraph hands to its parent.
        return unordered(chunk for chunk in chunks if way == "messages" or "hands over" not in chunk[1][0])

    def converse(self, way):
        """Start the thread, answer its questions, and return what was heard of each call."""
        heard = [self.hear(way, {"messages": [("user", "hello")]})]
        while self.graph.get_state(self.thread).interrupts:
            heard.append(self.hear(way, self.types.Command(resume="yes")))
        return heard
