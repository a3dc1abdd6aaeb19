"""What a user can see of a program, less ids, times and the order in which parallel tasks end."""

import dataclasses
import re
from collections import defaultdict

from tests.differential.programs import Model, Program, Record

MODES = ["values", "updates", "tasks", "checkpoints"]


def unordered(items):
    return sorted(items, key=repr)


def questions(interrupts):
    """LangGraph lists a question twice if a task function inside a subgraph asks it."""
    return sorted({each["value"] if isinstance(each, dict) else each.value for each in interrupts})


def without_ids(text):
    return re.sub(r":[0-9a-f-]{36}", "", text)


def plain(value):
    kind = type(value).__name__
    if isinstance(value, Model | Record) or dataclasses.is_dataclass(value):
        names = getattr(value, "__dataclass_fields__", None) or vars(value)
        return {kind: {name: plain(getattr(value, name)) for name in names}}
    if isinstance(value, dict):
        return {k: questions(v) if k == "__interrupt__" else plain(v) for k, v in sorted(value.items())}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def shown_state(state):
    if state is None or isinstance(state, dict):
        return state and without_ids(state["configurable"]["checkpoint_ns"])
    metadata = state.metadata or {}
    return {
        "step": metadata.get("step"),
        "source": metadata.get("source"),
        "values": plain(state.values),
        "next": state.next,
        "interrupts": questions(state.interrupts),
        "tasks": [
            {
                "name": task.name,
                "path": task.path,
                "failed": task.error is not None,
                "interrupts": questions(task.interrupts),
                "result": plain(task.result),
                "state": shown_state(task.state),
            }
            for task in state.tasks
        ],
    }


def shown_history(history):
    places = {state.config["configurable"]["checkpoint_id"]: i for i, state in enumerate(reversed(history))}
    return [
        shown_state(state)
        | {"parent": state.parent_config and places[state.parent_config["configurable"]["checkpoint_id"]]}
        for state in reversed(history)
    ]


def shown_chunk(mode, data):
    if mode == "checkpoints":
        # LangGraph lists a fork's tasks in one of two orders, by what it was forked from.
        order = sorted if data["metadata"]["source"] == "fork" else list
        return {
            "step": data["metadata"]["step"],
            "source": data["metadata"]["source"],
            "values": plain(data["values"]),
            "next": order(data["next"]),
            "tasks": order(task["name"] for task in data["tasks"]),
        }
    if mode == "tasks" and "input" in data:
        return {"start": data["name"], "input": plain(data["input"]), "triggers": list(data["triggers"])}
    if mode == "tasks":
        asked = questions(data["interrupts"])
        return {"end": data["name"], "result": plain(data["result"]), "asked": asked, "ok": not data["error"]}
    return plain(data)


def shown_stream(chunks):
    """Each graph's chunks, in steps: those between two checkpoints come in no fixed order."""
    graphs = defaultdict(lambda: [[]])
    for path, mode, data in chunks:
        steps = graphs[path]
        if mode == "checkpoints":
            steps.append([])
        steps[-1].append((mode, shown_chunk(mode, data)))
    return unordered(
        {"graph": without_ids("|".join(path)), "steps": [unordered(step) for step in steps if step]}
        for path, steps in graphs.items()
    )


class Subject(Program):
    """A program on one thread, called through its sync or its async methods."""

    def __init__(self, package, seed, runner):
        super().__init__(package, seed)
        self.runner = runner
        # Saving in the background, LangGraph may store a join as a later step has left it.
        self.options = {"durability": "sync"} if package == "langgraph" and not self.may_forget else {}
        self.thread = {"configurable": {"thread_id": "t"}}

    def call(self, method, *args, **options):
        if self.is_async:
            return self.runner.run(getattr(self.graph, "a" + method)(*args, **options))
        return getattr(self.graph, method)(*args, **options)

    def collect(self, method, *args, **options):
        async def gather():
            return [item async for item in getattr(self.graph, "a" + method)(*args, **options)]

        return self.runner.run(gather()) if self.is_async else list(self.call(method, *args, **options))

    def run(self, input, config, streams):
        config = {**(config or self.thread), "recursion_limit": 25}
        self.calls.clear()
        if streams:
            chunks = self.collect("stream", input, config, stream_mode=MODES, subgraphs=True, **self.options)
            seen = shown_stream(chunks)
        else:
            seen = plain(self.call("invoke", input, config, **self.options))
        # When a graph that keeps nothing starts over, Redraft replays the task functions that had finished.
        calls = [call for call in self.calls if not (self.may_forget and call.startswith("task "))]
        return {"calls": sorted(calls), "output": seen}

    def update(self, config, values, as_node):
        self.call("update_state", config, values, as_node=as_node)

    def look(self):
        self.state = self.call("get_state", self.thread, subgraphs=True)
        self.history = self.collect("get_state_history", self.thread)
        return {"state": shown_state(self.state), "history": shown_history(self.history)}


def first_difference(ours, theirs, path=""):
    if ours == theirs:
        return None
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        pairs = [(key, ours[key], theirs[key]) for key in ours]
    elif isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        own, other = [i for i in ours if i not in theirs], [i for i in theirs if i not in ours]
        if len(ours) != len(theirs) or (len(own) == len(other) == 1 and type(own[0]) is tuple):
            counts = f"{len(ours)} items against {len(theirs)}"
            return f"{path}: {counts}\n  only redraft:   {own}\n  only langgraph: {other}"
        pairs = [(index, *pair) for index, pair in enumerate(zip(ours, theirs, strict=True))]
    else:
        pairs = []
    found = (first_difference(own, other, f"{path}/{key}") for key, own, other in pairs)
    return next(filter(None, found), f"{path}\n  redraft:   {ours}\n  langgraph: {theirs}")
