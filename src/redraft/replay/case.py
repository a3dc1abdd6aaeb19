"""A case: what it takes to run one branch of a thread again, and to tell whether that went as before.

These classes are the format of an exported case too, so their attributes' names are pinned.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from msgspec import Raw, Struct, msgpack

from redraft.checkpoint.codec import _format as codes
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.packing import LIST, TEXT, Packed, pack, parts_of, unpack


class Value:
    """A value in its stored form. Most are only compared, which takes no decoding."""

    __slots__ = ("packed",)

    def __init__(self, packed: Packed) -> None:
        self.packed = packed

    @classmethod
    def of(cls, value: Any) -> Value:
        return cls(pack(value).packed)

    def get(self) -> Any:
        """Decode it, into objects that nobody else has."""
        return unpack(self.packed)

    @property
    def items(self) -> list[bytes] | None:
        """The parts of a list, or None for any other value."""
        return None if isinstance(self.packed, bytes) or self.packed[0] != LIST else parts_of(self.packed)

    def __deepcopy__(self, memo: Any) -> Value:
        return self

    def whole(self) -> bytes:
        """Return its bytes in one piece."""
        if isinstance(self.packed, bytes):
            return self.packed
        kind, parts = self.packed[0], parts_of(self.packed)
        if kind == TEXT:
            return encode(self.get())
        if kind == LIST:
            return msgpack.encode(list(map(Raw, parts)))
        keys = [msgpack.decode(part) for part in parts[::2]]
        if all(type(key) is str for key in keys):
            return msgpack.encode(dict(zip(keys, map(Raw, parts[1::2]), strict=True)))
        return msgpack.encode(msgpack.Ext(codes.DICT, msgpack.encode(list(map(Raw, parts)))))


class _Part(Struct, omit_defaults=True, forbid_unknown_fields=True, eq=False):
    pass


class Fix(_Part):
    """One value that a person put in the place of another."""

    field: str
    original: Value
    corrected: Value
    by: str | None = None
    reason: str | None = None


class Call(_Part):
    """A call that a task's code made."""

    kind: Literal["model", "tool", "task", "store", "node"]
    name: str
    place: str
    """Where in that code. It tells equal calls apart."""
    key: str = ""
    """A digest of a model's settings and tools, or of a task function's code and arguments."""
    request: Value | None = None
    """A model's messages, or the arguments by name."""
    result: Value | None = None
    extra: Value | None = None
    """The rarer attributes of its row that giving it again takes, such as its error."""
    is_entered: bool = False
    """It runs again, since all that it does is recorded: a hand-off, or a tool that calls a graph."""
    inside: list[Call] = []
    is_declined: bool = False
    fix: Fix | None = None


class Question(_Part):
    value: Value
    answer: Value | None = None
    fixes: list[Fix] = []
    """The arguments of tool calls that the answer changed. Each has its tool's name as its `field`."""


class Task(_Part):
    """One run of one node."""

    node: str
    index: int = 0
    """Its place among the tasks of its step."""
    status: Literal["done", "unrouted", "paused", "failed", "begun"] = "done"
    calls: list[Call] = []
    questions: list[Question] = []
    graphs: list[Script] = []
    writes: list[tuple[str, Value]] = []
    goto: Value | None = None
    routes: list[str] = []
    """The nodes that its `goto` and its routers chose."""
    error: str = ""
    fixes: list[Fix] = []
    is_effect: bool = False
    """It had `rerun="ask"`."""
    is_cached: bool = False
    is_handled: bool = False
    """It failed, and the writes are its error handler's."""
    is_edited: bool = False
    """The state was edited after it may have begun, so its first attempts saw another."""

    @property
    def has_returned(self) -> bool:
        return self.status in ("done", "unrouted")


class Input(_Part, tag="input", tag_field="move"):
    """The start of a run."""

    value: Value


class Settings(_Part, tag="settings", tag_field="move"):
    """The plain values of the config from here on."""

    configurable: Value
    metadata: Value


class Step(_Part, tag="step", tag_field="move"):
    """The tasks of one step. One that `stops` lists those that ran before something else happened."""

    due: list[str] | None
    """The nodes, in the order in which their writes apply. None where that is not known."""
    sends: Value | None = None
    tasks: list[Task] = []
    state: dict[str, Value] = {}
    """What reducers made of the writes. A field that just took its one write is left out."""
    kept: dict[str, int] = {}
    """Only in a file: how many items of a field's last `state` come before those that it lists."""
    stops: bool = False


class Change(_Part, tag="change", tag_field="move"):
    """An edit, an update or a rejection."""

    kind: Literal["edit", "update", "command", "rejection"]
    values: dict[str, Value] = {}
    as_node: list[str] = []
    goto: Value | None = None
    by: str | None = None
    reason: str | None = None
    fixes: list[Fix] = []


Move: TypeAlias = Input | Settings | Step | Change


class Script(_Part):
    """All that happened in one thread's outermost graph, or in one call of a subgraph."""

    moves: list[Move]
    place: str = ""
    """Tells it from the other graphs that its task called."""
    is_early: bool = False
    """It took its input before an edit of the graph around it."""

    def tasks(self) -> Iterator[Task]:
        return (task for move in self.moves if isinstance(move, Step) for task in move.tasks)

    def walk(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Script]]:
        """Yield this script and those inside it, each with the nodes that it ran inside of."""
        yield path, self
        for task in self.tasks():
            for inner in task.graphs:
                yield from inner.walk((*path, task.node))


class Case(_Part):
    """The current branch of one thread."""

    thread: str
    graph: str
    """What the thread calls its graph. It is only ever shown."""
    script: Script
    mutated: list[str] = []
    """The fields that nodes changed in place. The log notices that late, so their states say little."""

    @property
    def first_settings(self) -> Settings | None:
        """The plain config of its first run, if that had any."""
        first = self.script.moves[0]
        return first if isinstance(first, Settings) else None


def with_inner(calls: list[Call]) -> Iterator[Call]:
    """Yield calls, and those made inside them."""
    for call in calls:
        yield call
        yield from with_inner(call.inside)
