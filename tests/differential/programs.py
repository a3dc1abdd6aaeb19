"""Random programs. One seed gives the same program for any package with LangGraph's API."""

import dataclasses
import operator
from importlib import import_module
from random import Random
from typing import Annotated

from pydantic import BaseModel
from typing_extensions import TypedDict

FUEL = 7
"""Each node burns one unit, and routes only forwards once this much is gone."""
Trail = Annotated[list, lambda old, new: [*old, *new][-12:]]


class Plain(TypedDict, total=False):
    trail: Trail
    fuel: Annotated[int, operator.add]
    seen: Annotated[dict, operator.or_]
    last: str


@dataclasses.dataclass
class Record:
    trail: Trail = dataclasses.field(default_factory=list)
    fuel: Annotated[int, operator.add] = 0
    seen: Annotated[dict, operator.or_] = dataclasses.field(default_factory=dict)
    last: str = "unset"


class Model(BaseModel):
    trail: Trail = []
    fuel: Annotated[int, operator.add] = 0
    seen: Annotated[dict, operator.or_] = {}
    last: str = "unset"


class Summary(TypedDict, total=False):
    trail: Trail
    fuel: Annotated[int, operator.add]


def as_dict(state):
    return state if isinstance(state, dict) else dict(vars(state))


def dice(*facts):
    """Chance that depends only on what a node was given, so that any difference spreads."""
    return Random(repr([sorted(fact.items()) if isinstance(fact, dict) else fact for fact in facts]))


def finish(body):
    """Run a node's body, which yields each graph call or future that it waits for."""
    try:
        wanted = next(body)
        while True:
            wanted = body.send(wanted[0].invoke(wanted[1]) if isinstance(wanted, tuple) else wanted.result())
    except StopIteration as stop:
        return stop.value


async def afinish(body):
    try:
        wanted = next(body)
        while True:
            wanted = body.send(await (wanted[0].ainvoke(wanted[1]) if isinstance(wanted, tuple) else wanted))
    except StopIteration as stop:
        return stop.value


class Program:
    """`graph` is the compiled program, and `calls` notes each node and task function that starts."""

    def __init__(self, package, seed):
        self.types, self.func = import_module(f"{package}.types"), import_module(f"{package}.func")
        self.StateGraph = import_module(f"{package}.graph").StateGraph
        self.random = random = Random(seed)
        self.calls, self.outline, self.traits = [], [], set()
        self.is_async = random.random() < 0.5
        self.asking = random.choice([0, 0.2, 0.4])
        self.nesting = random.choice([0, 0, 0.25, 0.4])
        # When it continues a step, LangGraph skips any call of a graph that remembers and had not begun,
        # and its forks share that memory. So these programs have no breakpoints and no time travel.
        self.may_remember = self.nesting and random.random() < 0.3
        # LangGraph needs `durability="sync"` to store joins faithfully, and then cannot run such a graph.
        self.may_forget = self.nesting and not self.may_remember and random.random() < 0.35
        self.is_workflow = random.random() < 0.15
        saver = import_module(f"{package}.checkpoint.memory").InMemorySaver()
        self.nodes, self.may_pause, self.is_narrow = [], True, False
        self.graph = self.workflow("w", 0, saver) if self.is_workflow else self.state_graph("", 0, saver)

    def chance(self, trait, probability):
        happens = self.random.random() < probability
        if happens:
            self.traits.add(trait)
        return happens

    def state_graph(self, prefix, depth, checkpointer, exits=(), shares_state=False):
        """`exits` are the nodes of the parent that a `Command.PARENT` may go to."""
        random = self.random
        names = [prefix + letter for letter in random.sample("abcdef", random.randint(2, 3 if depth else 6))]
        schema = random.choice([Plain, Plain, Record, Model])
        narrow = shares_state or random.random() < 0.15
        builder = self.StateGraph(schema, output_schema=Summary if narrow else None)
        self.outline.append(f"graph {prefix!r}: {schema.__name__}, checkpointer={str(checkpointer)[:5]}")
        # Which siblings of a node that leaves the graph get to finish is a race, so it has none.
        linear = bool(exits) and self.chance("parent command", 0.4)
        for index, name in enumerate(names):
            goto = not linear and self.chance("goto", 0.2)
            route = self.chooser(name, names, index) if goto else None
            later = () if linear else names[index + 1 :]
            action = self.action(name, depth, later, route, exits if linear else ())
            defer = not linear and self.chance("defer", 0.12)
            builder.add_node(name, action, defer=defer)
            self.outline.append(f"  node {name}: goto={goto} defer={defer}")
        self.wire(builder, names, linear)
        pauses = {
            when: random.sample(names, 1)
            for when in ("interrupt_before", "interrupt_after")
            if self.may_pause and not self.may_remember and self.chance("breakpoint", 0.1 if depth else 0.25)
        }
        self.outline.append(f"  edges {sorted(builder.edges)} joins {sorted(builder.waiting_edges)} {pauses}")
        if not depth:
            self.nodes, self.is_narrow = names, narrow
        return builder.compile(checkpointer, **pauses)

    def wire(self, builder, names, linear):
        random = self.random
        builder.add_edge("__start__", names[0])
        for index, name in enumerate(names[1:], 1):
            earlier = names[:index]
            if linear:
                builder.add_edge(earlier[-1], name)
            elif index > 1 and not (self.may_forget and self.may_pause) and self.chance("join", 0.3):
                builder.add_edge(random.sample(earlier, 2), name)
            else:
                for source in {random.choice([*earlier, "__start__"]), random.choice(earlier)}:
                    builder.add_edge(source, name)
        for index, name in enumerate(["__start__", *names], -1):
            if not linear and self.chance("router", 0.3 if index >= 0 else 0.1):
                builder.add_conditional_edges(name, self.chooser(f"after {name}", names, index))
                self.outline.append(f"  router after {name}")

    def chooser(self, label, names, index):
        # Parallel calls of a graph that remembers would share one namespace.
        sends = not self.may_remember and self.chance("send", 0.4)

        def route(state):
            state = as_dict(state)
            roll = dice(label, state)
            allowed = names if state.get("fuel", 0) < FUEL else names[index + 1 :]
            chosen = roll.sample(allowed, min(len(allowed), roll.randint(0, 2)))
            fuel = state.get("fuel", 0) + 1
            return [
                self.types.Send(name, {"trail": [f"{label}>{i}"], "fuel": fuel})
                if sends and roll.random() < 0.7
                else name
                for i, name in enumerate(chosen)
            ] or "__end__"

        return route

    def child(self, name, depth, exits, *, as_node):
        # Inside a graph that keeps nothing, LangGraph stores checkpoints that it cannot find again.
        other = True if self.may_remember else False if self.may_forget else None
        mode = self.random.choice([None, other, other]) if self.may_pause else False
        self.traits.add({None: "subgraph", False: "forgetful", True: "remembering"}[mode])
        if not as_node and self.may_pause and self.chance("inner workflow", 0.2):
            return self.workflow(name + "w", depth + 1, None)
        # LangGraph cannot get past a pause inside a graph that keeps nothing.
        could_pause, self.may_pause = self.may_pause, self.may_pause and mode is not False
        graph = self.state_graph(name, depth + 1, mode, exits, as_node and self.random.random() < 0.8)
        self.may_pause = could_pause
        return graph

    def action(self, name, depth, later, route, exits):
        random = self.random
        nests = depth < 2 and random.random() < self.nesting / (depth + 1)
        if nests and random.random() < 0.5:
            self.outline.append(f"  {name} is a graph")
            return self.child(name, depth, later, as_node=True)
        child = self.child(name, depth, later, as_node=False) if nests else None
        work = self.work(name, child, tasks=0.1)
        style = random.choice(["dict"] * 6 + ["none", "last", "last", "overwrite", "command", "commands"])
        self.outline.append(f"  {name} returns {style}")

        def body(state):
            state = as_dict(state)
            label = yield from work(state)
            update = {"trail": [label], "fuel": 1, "seen": {name: state.get("fuel", 0)}}
            if style == "last":
                update["last"] = label
            elif style == "overwrite":
                update["trail"] = self.types.Overwrite([label])
            Command = self.types.Command
            if exits and dice(name, state).random() < 0.5:
                return Command(graph=Command.PARENT, update=update, goto=dice(state).choice(exits))
            if route is not None:
                return Command(update=update, goto=route(state))
            if style == "commands":
                return [Command(update=update), Command(update={"fuel": 1})]
            return {"none": None, "command": Command(update=update)}.get(style, update)

        return self.function(name, body, child, may_block=not work.waits and random.random() < 0.3)

    def work(self, name, child, tasks):
        """Return the middle of a node: its questions, task functions and calls of a graph."""
        random = self.random
        asking = self.asking if self.may_pause else 0
        steps = ["ask"] * (random.choice([1, 1, 2]) if self.chance("question", asking) else 0)
        calls = 0 if child is None else random.choice([1, 1, 2])
        steps += ["child"] * (0 if self.may_remember else calls)
        steps += ["tasks"] * (random.choice([1, 2]) if self.chance("task", tasks) else 0)
        random.shuffle(steps)
        steps[:0] = ["child"] * bool(self.may_remember and calls)
        asks = "tasks" in steps and self.chance("question in task", asking)
        helper = self.task(name + "_task", asks)
        self.outline.append(f"  {name} does {steps}")

        def work(state):
            label = f"{name}{dice(state).randrange(1000)}"
            self.calls.append(label)
            for index, step in enumerate(steps):
                if step == "ask":
                    label += self.types.interrupt(f"{label}?{index}")
                elif step == "child":
                    result = yield (child, {"trail": [label], "fuel": FUEL - 3})
                    label += f"({dice(result).randrange(1000)})"
                else:
                    # Of the questions that parallel task functions ask, LangGraph reports only one.
                    count = 1 if asks else dice(label).randint(1, 3)
                    for future in [helper(f"{label}.{i}") for i in range(count)]:
                        label += yield future
            return label

        work.waits = "child" in steps or "tasks" in steps
        return work

    def task(self, name, asks):
        def body(label):
            self.calls.append(f"task {label}")
            yield from ()
            return self.types.interrupt(f"{label}?") if asks else f"+{dice(label).randrange(10)}"

        return self.func.task(self.function(name, body, None))

    def workflow(self, name, depth, checkpointer):
        self.traits.add("workflow")
        nests = depth < 2 and self.random.random() < self.nesting
        child = self.child(name, depth, (), as_node=False) if nests else None
        work = self.work(name, child, tasks=0.9)
        saves = self.random.random() < 0.5

        def body(given, previous):
            label = yield from work({**given, "previous": previous})
            return self.func.entrypoint.final(value=label, save=label[:5]) if saves else label

        def sync(given, previous=None):
            return (child, finish(body(given, previous)))[1]

        async def later(given, previous=None):
            return (child, await afinish(body(given, previous)))[1]

        chosen = later if self.is_async else sync
        chosen.__name__ = name
        return self.func.entrypoint(checkpointer=checkpointer)(chosen)

    def function(self, name, body, child, may_block=False):
        """A function names the graph that it calls, as that is how a subgraph is found."""

        def sync(state):
            return (child, finish(body(state)))[1]

        async def later(state):
            return (child, await afinish(body(state)))[1]

        chosen = later if self.is_async and not may_block else sync
        chosen.__name__ = name
        return chosen
