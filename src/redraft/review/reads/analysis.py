"""Finds the functions that a node runs, calls them on a symbolic state, and sums up what they return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from redraft.engine.fingerprint import own_attributes, own_bases
from redraft.review.reads import flow
from redraft.review.reads.calls import Call, Calls
from redraft.review.reads.heap import Heap
from redraft.review.reads.program import check_version
from redraft.review.reads.shape import Shape
from redraft.review.reads.values import Box, Holder, Known, UnclearError, Value, is_state, known, one, union


@dataclass(frozen=True)
class Reads:
    """What a node's output can depend on.

    A record holds for a new state if all `fields` are unchanged, presence included. If the node `forwards`:

    - a key in `assigned` (any key, if that is None) that came back equal to its input counts as read;
    - a recorded write to any other key takes that key's current value, or is dropped if it has none;
    - a key that the state has gained is written too if the node `always_forwards`; if not, run the node.

    The analysis sees the node alone. The caller compares a model's fields after validation, and takes a task
    to have read everything if its input was not of the schema's kind or if it called a returned Runnable.
    """

    fields: frozenset[str] | None
    """None stands for everything, and then the other attributes but `why` say nothing."""
    forwards: bool = False
    """Some path returns the state's own entries."""
    assigned: frozenset[str] | None = frozenset()
    """With `forwards`: the keys that the node may set, or change in place, so `fields` are among them."""
    always_forwards: bool = False
    """Every path returns all the state's entries."""
    why: str = ""
    """The use that was not understood, such as "formats the state (write, line 12)"."""


def analyse(action: object, schema: Any = None) -> Reads:
    """Say what a node reads from a state of the class `schema`, or from a dict. Never runs it or raises."""
    try:
        check_version()
        return _analyse(action, Shape(schema))
    except UnclearError as error:
        return Reads(None, assigned=None, why=f"{error} ({error.where})" if error.where else str(error))
    except Exception as error:  # Such as recursion too deep to follow. Running the node is always right.
        return Reads(None, assigned=None, why=f"could not be analysed ({type(error).__name__})")


def _analyse(action: object, shape: Shape) -> Reads:
    calls = Calls(action, shape, flow.run)
    entries = _entries(action, calls)
    call = Call(("node",), (one(shape.state),), {})
    while True:
        calls.start_round()
        returns = _Returns(calls.heap, runnable=hasattr(type(action), "invoke"))
        returns.add(calls.call(entries, call))
        if not calls.heap.stale:
            return returns.reads()


def _entries(action: Any, calls: Calls) -> Value:
    """Return the callables that may be given the state."""
    kind = type(action)
    if not hasattr(kind, "invoke"):
        return known(action)
    if own_bases(kind):
        names = [name for name in ("invoke", "ainvoke") if hasattr(kind, name)]
        methods = union(calls.attribute(known(action), name) for name in names)
        return methods | known(action) if callable(action) else methods
    own = own_attributes(action)
    functions = [own[name] for name in ("func", "afunc") if own.get(name) is not None]
    # A tool has a `func` too, but spreads its input over the parameters.
    if not functions or "args_schema" in own or own.get("kwargs"):
        raise UnclearError(f"is a {kind.__name__}, which may read any field")
    return union(map(known, functions))


class _Returns:
    def __init__(self, heap: Heap, runnable: bool) -> None:
        self.heap, self.runnable = heap, runnable
        self.forwards = self.withholds = False
        self.keys: set[str | None] = set()

    def add(self, value: Value, in_command: bool = False) -> None:
        for atom in value:
            if isinstance(atom, Holder) and atom.kind != "iterator":
                self.add(atom.inner, in_command or atom.kind == "command")
                continue
            self.forwards |= is_state(atom)
            self.withholds |= not is_state(atom)
            if isinstance(atom, Box):
                self.keys.update(self.heap.entries(atom))
                self.heap.escape(union(self.heap.parts(atom)), "returns the state inside another value")
            elif atom != Known(None):
                # A Runnable that is returned is called in turn, with the whole state.
                is_runnable = isinstance(atom, Known) and hasattr(type(atom.it), "invoke")
                if not in_command and (self.runnable or is_runnable):
                    raise UnclearError("may return a Runnable, which would be given the state")
                self.heap.escape(one(atom), "returns the state inside another value")
                self.keys.add(None)

    def reads(self) -> Reads:
        fields = frozenset(self.heap.reads)
        if not self.forwards:
            return Reads(fields)
        assigned = None if None in self.keys else fields.union(key for key in self.keys if key is not None)
        return Reads(fields, True, assigned, not (self.withholds or self.heap.deletes))
