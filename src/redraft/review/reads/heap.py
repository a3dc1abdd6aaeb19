"""Everything learnt about one node so far, and what each use of the state adds to it.

The facts only grow, and hold for the whole call whatever the order of its statements.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator

from redraft.review.reads.shape import Shape
from redraft.review.reads.values import (
    NOTHING,
    OTHER,
    Box,
    Cell,
    Function,
    Holder,
    Items,
    Known,
    Method,
    Site,
    UnclearError,
    Value,
    is_state,
    key_of,
    known,
    one,
    union,
)

Entries = dict[str | None, Value]
"""What the node put in a box. None stands for keys that are not known."""


class Heap:
    def __init__(self, shape: Shape, release: Callable[[Function], None]) -> None:
        self.shape = shape
        self.release = release
        self.reads: set[str] = set()
        self.deletes = False
        self.boxes: dict[Box, Entries] = {}
        self.facts: dict[Hashable, Value] = {}  # Cells' contents, calls' results, lists' unknown items.
        self.consulted: set[Hashable] = set()
        self.stale = False  # A fact grew after this round had relied on it, so another round is due.
        self.escaped: set[object] = set()

    def start_round(self) -> None:
        self.stale = False
        self.consulted.clear()
        self.escaped.clear()

    def recall(self, key: Hashable) -> Value:
        self.consulted.add(key)
        return self.facts.get(key, NOTHING)

    def learn(self, key: Hashable, value: Value) -> None:
        if not value <= (old := self.facts.get(key, NOTHING)):
            self.facts[key] = old | value
            self.stale |= key in self.consulted

    def entries(self, box: Box) -> Entries:
        self.consulted.add(box)
        return self.boxes.get(box, {})

    def put(self, box: Box, key: str | None, value: Value) -> None:
        if is_state(box):
            value = self.escape(value, "stores the state")
        entries = self.boxes.setdefault(box, {})
        if key not in entries or not value <= entries[key]:
            entries[key] = entries.get(key, NOTHING) | value
            self.stale |= box in self.consulted

    def parts(self, atom: object) -> Iterator[Value]:
        match atom:
            case Box():
                yield from list(self.entries(atom).values())
            case Items():
                yield from atom.values
            case Method():
                yield one(atom.box)
            case Holder():
                yield atom.inner

    def holds_state(self, value: Value) -> bool:
        """Say whether the state might be reached through a value."""
        seen, queue = set(value), list(value)
        for atom in queue:
            if is_state(atom) or isinstance(atom, Function):
                return True
            fresh = union(self.parts(atom)) - seen
            seen |= fresh
            queue += fresh
        return False

    def escape(self, value: Value, how: str = "uses the state as a whole") -> Value:
        """Hand a value to code that is not followed, which may do anything with it. Return OTHER."""
        for atom in value:
            if isinstance(atom, (str, Known)) or atom in self.escaped:
                continue
            if is_state(atom):
                raise UnclearError(how)
            self.escaped.add(atom)
            if isinstance(atom, Function):
                self.release(atom)
            elif isinstance(atom, Box):
                self.put(atom, None, OTHER)
            elif isinstance(atom, Items) and atom.site:
                self.learn(atom.site, OTHER)
            elif isinstance(atom, Cell):
                raise UnclearError("uses a closure cell as a value")
            for part in self.parts(atom):
                self.escape(part, how)
        return OTHER

    def measure(self, value: Value) -> Value:
        """Take the truth or the length of a value."""
        if any(map(is_state, value)):
            raise UnclearError("tests the size of the state")
        return OTHER

    def shallow(self, value: Value) -> Value:
        """Prepare a value to be nested, so that a loop cannot nest it for ever."""
        deep = frozenset(
            atom
            for atom in value
            if isinstance(atom, (Items, Holder))
            and any(isinstance(inner, (Items, Holder)) for inner in union(self.parts(atom)))
        )
        return (value - deep) | self.escape(deep, "stores the state") if deep else value

    def sequence(self, atom: object) -> tuple[Value, ...] | None:
        """Return the items of a tuple, or of a list that nothing can have changed."""
        if isinstance(atom, Items) and not (atom.site and self.recall(atom.site)):
            return atom.values
        if isinstance(atom, Known) and type(atom.it) is tuple:
            return tuple(map(known, atom.it))
        return None

    def elements(self, value: Value) -> Value:
        """Return what iterating over a value may give."""
        found = NOTHING
        for atom in value:
            if (items := self.sequence(atom)) is not None:
                found |= union(items)
            elif isinstance(atom, Known) and type(atom.it) is frozenset:
                found |= union(map(known, atom.it))
            elif isinstance(atom, Holder) and atom.kind == "iterator":
                found |= atom.inner
            else:
                found |= self.escape(one(atom), "iterates over the state")
        return found

    def read(self, keys: Value) -> list[str]:
        names = [key_of(atom) for atom in keys]
        if None in names:
            raise UnclearError("reads a key that is not a constant")
        found = [name for name in names if name is not None]
        self.reads.update(found)
        return found

    def look_up(self, box: Box, keys: Value) -> Value:
        """`box[key]`, `box.get(key)` or `key in box`."""
        if is_state(box):
            if box.kind == "model":
                self.shape.forbid("__getitem__", "__contains__", "__iter__")
                if self.shape.is_pydantic:  # `in` falls back on iteration over all the fields.
                    raise UnclearError("uses a model as a dict")
            self.read(keys)
            return OTHER
        self.escape(keys)
        return OTHER | union(self.parts(box))

    def get_item(self, container: Value, keys: Value) -> Value:
        found = NOTHING
        for atom in container:
            if isinstance(atom, Box):
                found |= self.look_up(atom, keys)
            elif (items := self.sequence(atom)) and all(_is_index(key, len(items)) for key in keys):
                found |= union(items[key.it] for key in keys if isinstance(key, Known))
            else:
                found |= self.escape(one(atom) | keys)
        return found

    def set_item(self, container: Value, keys: Value, value: Value) -> None:
        self.escape(keys)
        for atom in container:
            if isinstance(atom, Box) and atom.kind != "model":
                for key in keys:
                    self.put(atom, key_of(key), value)
            else:
                self.escape(one(atom) | value, "stores the state")

    def delete_item(self, container: Value, keys: Value) -> None:
        for atom in container:
            if isinstance(atom, Box) and atom.kind == "dict":
                self.read(keys)
                self.deletes = True
            else:
                self.escape(one(atom) | keys)

    def get_field(self, box: Box, names: Value) -> Value:
        for name in self.read(names):
            if box.kind == "model":
                self.shape.check_field(name)
            elif hasattr(dict, name) or not self.shape.declared:
                raise UnclearError(f"uses .{name} of the state")
        return OTHER

    def set_field(self, target: Value, names: Value, value: Value) -> None:
        self.escape(value | names, "stores the state")
        for atom in target:
            if isinstance(atom, Box) and atom.kind == "model":
                for name in map(key_of, names):
                    self.shape.check_assignment(name or "?")
                    self.put(atom, name, value)
            else:
                self.escape(one(atom))

    def update(self, box: Box, source: Value) -> None:
        """Copy into a box the entries of dicts other than the state."""
        for atom in source:
            if isinstance(atom, Box) and atom.kind == "plain":
                self.extend(box, self.entries(atom).items())
            elif atom != Known(None):
                self.put(box, None, self.escape(one(atom), "unpacks the state"))

    def extend(self, box: Box, entries: Iterable[tuple[str | None, Value]]) -> None:
        for key, value in list(entries):
            self.put(box, key, value)

    def copy(self, box: Box, site: Site) -> Box:
        made = Box(site, box.kind)
        self.extend(made, self.entries(box).items())
        return made

    def merge(self, left: Value, right: Value, site: Site) -> Value:
        """`{**left, **right}`, where `left` holds only dicts."""
        return frozenset(self.merged(a, b, site) for a in left if isinstance(a, Box) for b in right)

    def merged(self, left: Box, right: object, site: Site) -> Box:
        if not (isinstance(right, Box) and right.kind == "dict"):
            made = self.copy(left, site)
            self.update(made, one(right))
            return made
        # The keys on the left show only where the state lacks them, so their presence is read.
        entries = self.entries(left)
        if None in entries:
            raise UnclearError("lays the state over keys that are not known")
        self.read(union(map(known, entries)))
        made = self.copy(right, site)
        self.extend(made, entries.items())
        return made


def _is_index(atom: object, length: int) -> bool:
    return isinstance(atom, Known) and type(atom.it) is int and -length <= atom.it < length
