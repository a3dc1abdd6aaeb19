"""Random graphs whose nodes depend only on the state. They are made as source, so the analysis is real."""

import dataclasses
import operator
import zlib
from typing import Annotated, TypedDict

from pydantic import BaseModel, field_validator

from redraft.graph import END, START, StateGraph
from redraft.types import Command, Send

PLAIN = ("a", "b", "c", "d")
FOLDED = ("log", "total", "trail")
FUSE = []
"""While it has items, each call of a node takes one, and fails on a true one."""
CALLS = []


def latest(old, new):
    return (old + new)[-5:]


class Keyed(TypedDict, total=False):
    a: int
    b: int
    c: int
    d: int | None
    turn: int
    bag: list
    log: Annotated[list, operator.add]
    total: Annotated[int, operator.add]
    trail: Annotated[str, latest]


@dataclasses.dataclass
class Data:
    a: int = 0
    b: int = 0
    c: int = 0
    d: int | None = None
    turn: int = 0
    bag: list = dataclasses.field(default_factory=list)
    log: Annotated[list, operator.add] = dataclasses.field(default_factory=list)
    total: Annotated[int, operator.add] = 0
    trail: Annotated[str, latest] = ""


class Model(BaseModel):
    a: int = 0
    b: int = 0
    c: int = 0
    d: int | None = None
    turn: int = 0
    bag: list = []
    log: Annotated[list, operator.add] = []
    total: Annotated[int, operator.add] = 0
    trail: Annotated[str, latest] = ""

    @field_validator("c")
    @classmethod
    def depends_on_a(cls, value, info):
        return value + 1 if info.data["a"] > 50 and value < 2 else value


class Total(TypedDict):
    total: Annotated[int, operator.add]


class StoppedError(Exception):
    pass


def tick(name):
    if FUSE and FUSE.pop():
        raise StoppedError
    CALLS.append(name)


def mix(*parts):
    """Few outputs, so that a step which runs again often returns what it did before."""
    return zlib.crc32(repr(parts).encode()) % 3


class Maker:
    """Makes one graph, stage by stage. `wrap` is given each node, and returns what to add in its place."""

    def __init__(self, random, wrap=None, depth=0, *, shared=False, schema=None):
        self.random, self.wrap, self.depth = random, wrap, depth
        self.shared = shared
        """It runs beside other tasks, so a change in place would be a race."""
        self.schema = schema or random.choice([Keyed, Keyed, Data, Model])
        self.builder = StateGraph(self.schema, **({"output_schema": Total} if shared else {}))
        self.mutates = not shared and random.random() < 0.25
        self.doublings = 2 - depth
        self.scope = {"tick": tick, "mix": mix, "Command": Command, "Send": Send, "END": END}
        self.scope |= {"replace": dataclasses.replace, "Schema": self.schema}
        self.source = []
        self.count = 0

    def make(self, **options):
        stages = [self.single, self.single, self.parallel, self.choice, self.command, self.fan_out]
        first = last = self.single(START)
        for _ in range(self.random.randint(0, 1) if self.depth else self.random.randint(1, 4)):
            last = self.random.choice(stages)(last)
        if self.random.random() < (0.2 if self.depth else 0.4):
            last = self.loop(last, first)
        self.builder.add_edge(last, END)
        return self.builder.compile(**options)

    def name(self):
        self.count += 1
        return f"{'nst'[self.depth]}{self.random.randrange(10)}_{self.count}"

    def define(self, name, *lines):
        self.source.append(f"def {name}(state):\n" + "".join(f"    {line}\n" for line in lines))
        exec(compile(self.source[-1], "<random graph>", "exec"), self.scope)
        return self.scope[name]

    def add(self, name, action):
        self.builder.add_node(name, self.wrap(action) if self.wrap else action)
        return name

    def get(self, field):
        if self.schema is not Keyed:
            return f"state.{field}"
        return f"state.get({field!r})" if field == "d" else f"state[{field!r}]"

    def reading(self):
        """Return an expression that reads a few fields, in one of several ways."""
        random = self.random
        fields = random.sample([*PLAIN, *PLAIN, *FOLDED, "bag", "turn"], random.choice([0, 1, 1, 1, 2]))
        parts = [self.get(field) for field in fields]
        match random.randrange(12):
            case 0:
                parts.append("repr(state)")
            case 1:
                helper = self.define(f"helper_{self.name()}", f"return {self.get(random.choice(PLAIN))}")
                parts.append(f"{helper.__name__}(state)")
            case 2 if self.schema is Keyed:
                parts.append("'d' in state")
        return f"mix({random.randrange(100)}, {', '.join(parts)})"

    def writes(self, fields, value="v"):
        forms = {"log": f"[{value}]", "bag": f"[{value}]", "trail": f"str({value})"}
        chosen = self.random.sample(fields, self.random.randint(1, 2))
        return {field: forms.get(field, value) for field in chosen}

    def value(self, name, reading):
        """Return the lines with which a node gets its `v`."""
        return [f"tick({name!r})", f"v = {reading}"]

    def node(self, own=None):
        """Add a node. One that runs beside others writes no plain field but its `own`."""
        random, name = self.random, self.name()
        writes = self.writes([*PLAIN, *PLAIN, *FOLDED, "bag"] if own is None else [own, own, *FOLDED])
        update = "{" + ", ".join(f"{field!r}: {value}" for field, value in writes.items()) + "}"
        lines, roll = self.value(name, self.reading()), random.random()
        if roll < 0.1 and self.depth < 2 and (own or self.doublings > 0):
            self.doublings -= own is None
            return self.add(name, self.subgraph(shared=bool(own), schema=self.schema))
        if roll < 0.2 and self.depth < 2:
            lines += [*self.calling(name), f"return {update}"]
        elif roll < 0.4 and own is None and self.doublings > 0:
            self.doublings -= 1
            lines += self.forwarding(writes, update)
        elif roll < 0.7 and own is None and self.mutates:
            bag = self.get("bag")
            returned = random.choice([update, update, f"{{'bag': {bag}}}", f"{{'bag': {bag}[-2:]}}", "None"])
            lines += [f"{bag}.append(v)", f"return {returned}"]
        else:
            lines += [f"return {update}" + random.choice(["", "", "", " if v else None"])]
        return self.add(name, self.define(name, *lines))

    def subgraph(self, *, shared, schema=None):
        maker = type(self)(
            self.random, self.wrap, self.depth + 1, shared=shared or self.shared, schema=schema
        )
        graph = maker.make()
        self.source += maker.source
        return graph

    def calling(self, name):
        self.scope[f"graph_{name}"] = self.subgraph(shared=False)
        given = f"{{'a': v, 'b': {self.get('b')}, 'c': 0, 'turn': 0, 'bag': []}}"
        return [f"v = mix(graph_{name}.invoke({given}))"] * self.random.choice([1, 1, 1, 2])

    def forwarding(self, writes, update):
        key = "state[{!r}]" if self.schema is Keyed else "state.{}"
        assigning = [f"{key.format(field)} = {value}" for field, value in writes.items()]
        copy = {
            Keyed: f"{{**state, **{update}}}",
            Data: f"replace(state, {', '.join(map('='.join, writes.items()))})",
            Model: f"state.model_copy(update={update})",
        }[self.schema]
        return self.random.choice(
            [
                ["return state"],
                [f"return {copy}"],
                [f"return {copy} if v else {update}"],
                [*assigning, "return state"],
                [f"if v: {assigning[0]}", "return state"],
            ]
        )

    def single(self, last):
        self.builder.add_edge(last, name := self.node())
        return name

    def parallel(self, last):
        ends = []
        for own in self.random.sample(PLAIN, self.random.randint(2, 3)):
            end = last
            for _ in range(self.random.randint(1, 2)):
                self.builder.add_edge(end, end := self.node(own))
            ends.append(end)
        self.builder.add_edge(ends, joined := self.node())
        return joined

    def choice(self, last):
        options = [self.node(), self.node(), self.node()]
        self.route(last, f"return {options}[{self.reading()}]")
        return self.meet(options)

    def meet(self, options):
        for option in options[:-1]:
            self.builder.add_edge(option, options[-1])
        return options[-1]

    def route(self, last, line):
        self.builder.add_conditional_edges(last, self.define(f"route_{self.name()}", line))

    def command(self, last):
        name, options = self.name(), [self.node(), self.node(), self.node()]
        result = f"Command(update={{{self.random.choice(PLAIN)!r}: v}}, goto={options}[v])"
        self.add(name, self.define(name, f"tick({name!r})", f"v = {self.reading()}", f"return {result}"))
        self.builder.add_edge(last, name)
        return self.meet(options)

    def fan_out(self, last):
        random, worker, after = self.random, self.name(), self.node()
        if self.depth < 2 and random.random() < 0.2:
            self.add(worker, self.subgraph(shared=True))
        else:
            update = ", ".join(f"{field!r}: {value}" for field, value in self.writes(FOLDED).items())
            read = random.choice(["state['a']", "state['a'], state['b']", "state"])
            self.add(worker, self.define(worker, *self.value(worker, f"mix({read})"), f"return {{{update}}}"))
        arg = f"{{'a': i + {self.reading()}, 'b': {self.reading()}, 'c': 0, 'turn': 0, 'bag': []}}"
        self.route(last, f"return [Send({worker!r}, {arg}) for i in range({self.reading()} + 1)]")
        return self.meet([worker, after])

    def loop(self, last, first):
        name, after, turn = self.name(), self.node(), self.get("turn")
        self.add(name, self.define(name, f"tick({name!r})", f"return {{'turn': {turn} + 1}}"))
        self.builder.add_edge(last, name)
        self.route(name, f"return {first!r} if {turn} < 3 and {self.reading()} else {after!r}")
        return after
