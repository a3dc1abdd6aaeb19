"""Calls: follow the ones that receive the state, and model the few that copy or probe it."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import typing
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from redraft.review.reads.heap import Entries, Heap
from redraft.review.reads.live import Surroundings
from redraft.review.reads.program import Program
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
    known,
    one,
    union,
)
from redraft.types import Command

# The runtime may fill parameters of these names, so their defaults prove nothing.
_INJECTED = frozenset({"config", "writer", "store", "previous", "runtime", "error", "run_manager"})
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_MAX_STEPS = 100_000


class Call(NamedTuple):
    site: Site
    args: tuple[Value, ...]
    keywords: Entries
    certain: bool = True  # False where the keywords came through `**`, so that any of them may be absent.

    def everything(self) -> Value:
        return union((*self.args, *self.keywords.values()))


class Calls:
    """One analysis. `run` interprets a function's body, given its first local variables."""

    def __init__(self, action: object, shape: Shape, run: Callable[[Calls, Function, list[Value]], Value]):
        self.heap = Heap(shape, self.release)
        self.live = Surroundings(action)
        self.run = run
        self.entered: set[object] = set()
        self.attributes: dict[tuple[Known, str], Value] = {}
        self.programs: dict[Known, Program] = {}
        self.steps = 0

    def start_round(self) -> None:
        self.heap.start_round()
        self.entered.clear()

    def spend(self) -> None:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise UnclearError("is too intricate to analyse")

    def attribute(self, owner: Value, name: str) -> Value:
        return union(self._attribute(atom, name) for atom in owner)

    def _attribute(self, atom: object, name: str) -> Value:
        if isinstance(atom, Known):
            # Remembered because each lookup of a method makes a new object, and rounds must agree.
            if (atom, name) not in self.attributes:
                self.attributes[atom, name] = self.live.load_attribute(atom.it, name)
            return self.attributes[atom, name]
        if isinstance(atom, Box):
            if atom.kind == "model":
                shape = self.heap.shape
                is_method = shape.is_pydantic and name in ("model_copy", "copy") and name not in shape.fields
            else:
                is_method = name in ("get", "copy", "update", "pop", "setdefault")
            if is_method:
                return one(Method(atom, name))
            if is_state(atom):
                return self.heap.get_field(atom, known(name))
        return self.heap.escape(one(atom))

    def call(self, callee: Value, call: Call) -> Value:
        return union(self._call(atom, call) for atom in callee)

    def _call(self, atom: object, call: Call) -> Value:
        result = None
        if isinstance(atom, Function):
            result = self.enter(atom, call)
        elif isinstance(atom, Method):
            result = self.method(atom.box, atom.name, call)
        elif isinstance(atom, Known):
            result = self.builtin(atom.it, call)
            if result is None and self.heap.holds_state(call.everything()):
                result = self.follow(atom.it, call)
        if result is None:
            return self.heap.escape(one(atom) | call.everything(), f"passes the state to {_describe(atom)}")
        return result

    def follow(self, it: Any, call: Call) -> Value | None:
        if type(it) is MethodType:
            return self.follow(it.__func__, call._replace(args=(known(it.__self__), *call.args)))
        if type(it) is partial:
            keywords: Entries = {name: known(value) for name, value in it.keywords.items()}
            for name in keywords:
                keywords[name] |= call.keywords.get(name, NOTHING) | call.keywords.get(None, NOTHING)
            args = (*map(known, it.args), *call.args)
            return self._call(Known(it.func), call._replace(args=args, keywords=call.keywords | keywords))
        if type(it) is FunctionType:
            return self.enter(self.adopt(it), call) if it in self.live.followed else None
        method = next((vars(base)["__call__"] for base in type(it).__mro__ if "__call__" in vars(base)), None)
        return self.follow(MethodType(method, it), call) if type(method) is FunctionType else None

    def adopt(self, function: FunctionType) -> Function:
        closure = []
        for live in function.__closure__ or ():
            cell = Cell((id(live),), live=True)
            self.heap.learn(cell, self.live.load_cell(live))
            closure.append(one(cell))
        return Function(
            Known(function.__code__),
            Known(function.__globals__),
            tuple(closure),
            tuple(map(known, function.__defaults__ or ())),
            tuple((name, known(value)) for name, value in (function.__kwdefaults__ or {}).items()),
        )

    def release(self, function: Function) -> None:
        """A nested function got away: anyone may call it, with anything, and keep what it returns."""
        defaults = (*function.defaults, *(value for _, value in function.keyword_defaults))
        self.heap.escape(union(defaults), "stores the state")  # Its signature shows them.
        result = self.enter(function, Call((id(function.body),), (), {None: OTHER}, False), loose=True)
        self.heap.escape(result, f"returns the state from {function.body.co_name}")

    def enter(self, function: Function, call: Call, loose: bool = False) -> Value:
        flags = function.body.co_flags
        if flags & _GENERATOR and any(map(is_state, call.everything())):
            raise UnclearError(f"passes the state to the generator {function.body.co_name}")
        slots = self.bind(function, call, loose)
        key = function, tuple(slots)
        if key not in self.entered:  # A recursive call uses the result so far; later rounds complete it.
            self.entered.add(key)
            self.heap.learn(key, self.run(self, function, slots))
        result = self.heap.recall(key)
        if flags & _GENERATOR:
            return self.heap.escape(result)
        return one(Holder("coroutine", self.heap.shallow(result))) if flags & inspect.CO_COROUTINE else result

    def bind(self, function: Function, call: Call, loose: bool) -> list[Value]:
        """Give each parameter all that it may receive."""
        code, keywords = function.body, dict(call.keywords)
        count = code.co_argcount
        names = code.co_varnames[: count + code.co_kwonlyargcount]
        defaults = dict(zip(names[:count][::-1], function.defaults[::-1], strict=False))
        defaults.update(function.keyword_defaults)
        slots = list(call.args[:count])
        for index in range(len(slots), len(names)):
            name = names[index]
            given = keywords.pop(name, NOTHING) if index >= code.co_posonlyargcount else NOTHING
            if not (given and call.certain):
                given |= keywords.get(None, NOTHING) | defaults.get(name, NOTHING)
            slots.append(given | OTHER if name in _INJECTED else given)
        if code.co_flags & inspect.CO_VARARGS:
            slots.append(OTHER if loose else one(Items(tuple(map(self.heap.shallow, call.args[count:])))))
        if code.co_flags & inspect.CO_VARKEYWORDS:
            rest = Box((*call.site, id(code)), "plain")
            self.heap.extend(rest, keywords.items())
            slots.append(one(rest))
        return slots

    def method(self, box: Box, name: str, call: Call) -> Value | None:
        heap, args, keywords = self.heap, call.args, call.keywords
        if box.kind == "model":
            if args or not keywords.keys() <= {"update", "deep"}:
                return None
            heap.shape.check_copy()
            heap.escape(keywords.get("deep", NOTHING))
            made = heap.copy(box, call.site)
            heap.update(made, keywords.get("update", NOTHING))
            return one(made)
        if name == "update":
            heap.update(box, union(args))
            heap.extend(box, keywords.items())
            return known(None)
        if name == "copy":
            return one(heap.copy(box, call.site))
        if keywords or not args:
            return None
        default = union(args[1:])
        if name == "setdefault":
            heap.set_item(one(box), args[0], default)
        heap.deletes |= name == "pop" and is_state(box)
        return heap.look_up(box, args[0]) | default

    def builtin(self, it: Any, call: Call) -> Value | None:
        """Model a library function, or return None."""
        args = call.args
        if it is Command:
            return self.command(call)
        if it is dict and len(args) <= 1:
            return self.copied(self.as_dict(union(args), call.site, empty=not args), call)
        if it is typing.cast and len(args) == 2:
            return args[1]
        if (it is len or it is bool) and len(args) == 1:
            return self.heap.measure(args[0])
        if not args or not any(map(is_state, args[0])):
            return None
        states = [atom for atom in args[0] if isinstance(atom, Box) and is_state(atom)]
        result = self.on_states(it, states, call)
        if result is not None and (others := args[0].difference(states)):
            result |= self.heap.escape(others.union(*args[1:], *call.keywords.values()))
        return result

    def on_states(self, it: Any, states: list[Box], call: Call) -> Value | None:
        heap, rest = self.heap, call.args[1:]
        if it is dataclasses.replace and not rest:
            heap.shape.check_replace()
            return self.copied(frozenset(states), call)
        if call.keywords:
            return None
        if (it is copy.copy or it is copy.deepcopy) and not rest:
            heap.shape.check_copy()
            return self.copied(frozenset(states), call)
        if (it is getattr or it is hasattr) and rest:
            return union(heap.get_field(state, rest[0]) for state in states) | union(rest[1:])
        if it is setattr and len(rest) == 2:
            heap.set_field(frozenset(states), *rest)
            return known(None)
        if it is isinstance and len(rest) == 1 and self.are_classes(rest[0]):
            return OTHER
        return None

    def are_classes(self, value: Value) -> bool:
        return all(
            all(map(self.are_classes, atom.values))
            if isinstance(atom, Items)
            else isinstance(atom, Known) and self.heap.shape.is_plain_test(atom.it)
            for atom in value
        )

    def as_dict(self, source: Value, site: Site, empty: bool) -> Value:
        blank = one(Box((*site, "blank"), "plain"))
        return blank if empty else self.heap.merge(blank, source, site)

    def copied(self, boxes: Value, call: Call) -> Value:
        """Copy each box, and assign the call's keywords in the copy."""
        made = [self.heap.copy(box, call.site) for box in boxes if isinstance(box, Box)]
        for box in made:
            self.heap.extend(box, call.keywords.items())
        return frozenset(made)

    def command(self, call: Call) -> Value | None:
        if call.args or None in call.keywords:
            return None
        others = dict(call.keywords)
        update = others.pop("update", known(None)) | (NOTHING if call.certain else known(None))
        if "graph" in others and self.heap.holds_state(update):
            raise UnclearError("hands the state to another graph")
        self.heap.escape(union(others.values()), "stores the state in a Command")
        return one(Holder("command", self.heap.shallow(update)))


def _describe(atom: object) -> str:
    if isinstance(atom, Method):
        return f".{atom.name}()"
    if not isinstance(atom, Known):
        return "a function that cannot be followed"
    it = atom.it.__func__ if type(atom.it) is MethodType else atom.it
    named = type(it) in (FunctionType, type(len)) or issubclass(type(it), type)
    return f"{(it if named else type(it)).__qualname__}()"
