"""The live objects around a node: globals, attributes and cells, and the side doors among them."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Iterator
from contextvars import ContextVar
from enum import EnumType
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from redraft.engine.fingerprint import own_attributes, reach
from redraft.review.reads.values import OTHER, UnclearError, Value, is_data, is_generated, known

# Ways to the state that pass the argument by: the running task, the saved thread, frames and closures.
_DOORS = frozenset(
    {"__pregel_read", "CONFIG_KEY_READ", "ChannelRead", "__redraft_task", "TASK_KEY", "current_task"}
    | {"redraft_task", "__pregel_checkpointer", "CONFIG_KEY_CHECKPOINTER", "get_tuple", "aget_tuple"}
    | {"get_state", "aget_state", "get_state_history", "aget_state_history"}
    | {"_getframe", "_current_frames", "currentframe", "f_locals", "f_back", "tb_frame", "gi_frame"}
    | {"cr_frame", "capture_locals", "settrace", "setprofile", "get_objects", "get_referrers"}
    | {"get_referents", "__closure__", "cell_contents", "getclosurevars", "__builtins__"}
    | {"ag_frame", "getargvalues", "getcoroutinelocals", "getgeneratorlocals", "show_locals", "log_locals"}
)
_BUILTIN_DOORS = frozenset({"locals", "vars", "eval", "exec", "breakpoint"})
# Names that are innocent unless the first appears too.
_PAIRED_DOORS = {"builtins": _BUILTIN_DOORS, "inspect": {"stack", "trace"}, "AttributeError": {"obj"}}
_REBINDS_ANYTHING = frozenset({"globals", "setattr", "__dict__", "__setattr__", "__code__", "__defaults__"})
_MISSING = object()


class Surroundings:
    """Resolves names as the node would, wherever the answer cannot change during a run."""

    def __init__(self, action: object) -> None:
        found = reach(action)
        self.followed = set(found.functions)
        self.rebound = found.rebound
        # A frozen dataclass's generated methods use `__setattr__`, but only on the new object.
        written = [f.__code__ for f in found.functions if not is_generated(f)]
        words = {word for code in written for word in _words(code)}
        words.update(word for it in found.values if not is_generated(it) and (word := _word(it)))
        doors = words & _DOORS
        doors.update(*(words & names for first, names in _PAIRED_DOORS.items() if first in words))
        doors.update(filter(None, map(_door, found.values)))
        if doors:
            raise UnclearError(f"can reach the state through {min(doors)}")
        self.unsteady = not words.isdisjoint(_REBINDS_ANYTHING)

    def settled(self, name: str, it: object, constants: bool = True) -> Value:
        """Trust a name that the node does not assign; as a key, only if it is spelt as a constant."""
        if it is _MISSING or self.unsteady or name in self.rebound:
            return OTHER
        return OTHER if is_data(it) and not (constants and name.isupper()) else known(it)

    def load_global(self, space: dict[str, Any], name: str) -> Value:
        if name not in space and name not in self.rebound and hasattr(builtins, name):
            return known(getattr(builtins, name))
        return self.settled(name, space.get(name, _MISSING))

    def load_cell(self, cell: Any) -> Value:
        try:
            return OTHER if id(cell) in self.rebound else known(cell.cell_contents)
        except ValueError:
            return OTHER

    def load_attribute(self, owner: Any, name: str) -> Value:
        """Look an attribute up without running any of the owner's code."""
        kind = type(owner)
        if kind is ModuleType:
            return self.settled(name, vars(owner).get(name, _MISSING))
        if kind is EnumType and name in owner.__members__:
            return known(owner[name])
        is_class = issubclass(kind, type)
        lookup: object = kind.__getattribute__
        if lookup not in (object.__getattribute__, type.__getattribute__):
            return OTHER
        it = inspect.getattr_static(owner, name, _MISSING)
        if not is_class and own_attributes(owner).get(name, _MISSING) is it:
            return self.settled(name, it, constants=False)
        if type(it) is staticmethod:
            it = it.__func__
        elif type(it) is classmethod:
            it = MethodType(it.__func__, owner if is_class else kind)
        elif type(it) is FunctionType:
            if is_class and not any(name in vars(base) for base in owner.__mro__):
                return OTHER  # A method of the metaclass.
            it = it if is_class else MethodType(it, owner)
        elif hasattr(type(it), "__get__"):
            return OTHER
        return self.settled(name, it)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant)


def _words(code: CodeType) -> Iterator[str]:
    for inner in _nested(code):
        yield from inner.co_names
        for constant in inner.co_consts:
            items = constant if type(constant) in (tuple, frozenset) else (constant,)
            yield from (item for item in items if type(item) is str)


def _word(value: Any) -> str | None:
    """Name a value, so that importing it under another name hides nothing."""
    if type(value) is str:
        return value
    if type(value) in (FunctionType, BuiltinFunctionType, ModuleType, ContextVar):
        return getattr(value, "name" if type(value) is ContextVar else "__name__", None)
    return None


def _door(value: Any) -> str | None:
    if type(value) is BuiltinFunctionType and value.__module__ == "builtins":
        return f"{value.__name__}()" if value.__name__ in _BUILTIN_DOORS else None
    if type(value) is FunctionType and value in (inspect.stack, inspect.trace):
        return f"inspect.{value.__name__}"
    if any(base.__name__ == "ToolNode" for base in (value if type(value) is type else type(value)).__mro__):
        return "a ToolNode"
    return None
