"""A short digest of a node's code. A correction reuses a recorded task only under the same digest.

It covers what the author wrote and leaves out what a run can change, so two processes agree on it.
"""

from __future__ import annotations

import builtins
import os
from enum import Enum
from functools import cached_property, lru_cache, partial, partialmethod
from hashlib import blake2b
from opcode import hasconst, opmap
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

__all__ = [
    "Reach",
    "Walk",
    "fingerprint",
    "is_library",
    "own_attributes",
    "own_bases",
    "reach",
    "steady_form",
]

_SIZE = 8
_HOMES = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep)
_SCALARS = frozenset({type(None), type(...), bool, float, complex, str, bytes, range})
_VALUE_MODULES = frozenset({"datetime", "decimal", "fractions", "pathlib", "uuid"})
# Where Runnables and tools keep the code that they run.
_FUNCTIONS = ("func", "afunc", "coroutine")
_COMPOSED = ("steps", "steps__", "bound", "runnable", "fallbacks", "mapper", "branches", "default")
_PARTS = (*_FUNCTIONS, *_COMPOSED, "tools_by_name")
_CONSTRUCTORS = ("__init__", "__post_init__")
# Methods that run without being named.
_IMPLICIT = (
    *_CONSTRUCTORS,
    *("__call__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__aiter__"),
    *("__str__", "__format__", "__getitem__", "__missing__", "__contains__", "__getattr__"),
)
_MAX_TABLE = 256
_WRAPPERS = (staticmethod, classmethod)

_SIGNATURE_FLAGS = 0x4 | 0x8 | 0x20 | 0x80 | 0x200  # *args, **kwargs, generator, coroutine, async generator
_CONSTANT_OPS = frozenset(hasconst)
_EXTENDED_ARG, _LOAD_GLOBAL, _STORE_NAME = opmap["EXTENDED_ARG"], opmap["LOAD_GLOBAL"], opmap["STORE_NAME"]
_LOAD_NAME, _STORE_DEREF = opmap["LOAD_NAME"], opmap["STORE_DEREF"]
_STORE_ATTR, _STORE_GLOBAL = opmap["STORE_ATTR"], opmap["STORE_GLOBAL"]
_LOAD_CONST, _LOAD_SMALL_INT = opmap["LOAD_CONST"], opmap.get("LOAD_SMALL_INT")


def fingerprint(action: object) -> bytes:
    """Return 8 bytes that change with the code of `action` and of the helpers it calls. Never raises."""
    try:
        walk = Walk(frozenset()).run(action)
        if walk.rebound & walk.consulted:
            walk = Walk(frozenset(walk.rebound)).run(action)
        return _digest(walk.parts)
    except Exception:
        return os.urandom(_SIZE)  # Matches no record, so the node runs again.


class Reach(NamedTuple):
    """What a node's code can get at, as far as can be told without running it."""

    functions: list[FunctionType]  # Those that the user wrote.
    values: list[object]
    rebound: set[object]  # Names, and ids of cells, that these functions assign.


def reach(action: object) -> Reach:
    """Walk a node as `fingerprint` does, and through its tables of functions too. Return what was met."""
    walk = Walk(frozenset(), tables=True).run(action)
    return Reach(walk.functions, walk.values, walk.rebound)


@lru_cache(maxsize=1024)
def is_library(filename: str) -> bool:
    """Say whether a file belongs to the standard library, an installed package or Redraft itself."""
    return filename.startswith((*_HOMES, "<frozen ")) or any(
        f"{os.sep}{folder}-packages{os.sep}" in filename for folder in ("site", "dist")
    )


def _digest(parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=_SIZE).digest()


def steady_form(value: Any) -> object:
    """Return a form of an immutable value whose repr is the same in every process, or None."""
    kind = type(value)
    if kind in _SCALARS:
        return repr(value)
    if kind is int:
        return hex(value)  # repr refuses very long integers.
    if issubclass(kind, tuple):
        return [steady_form(item) for item in value]
    if kind is frozenset:
        return "set", sorted(repr(steady_form(item)) for item in value)
    if kind is CodeType:
        return _summarise(value).digest
    if issubclass(kind, Enum):
        return kind.__name__, value.name, steady_form(value.value)
    if kind is slice or kind.__module__.partition(".")[0] in _VALUE_MODULES:
        return kind.__name__, str(value)
    if kind.__module__ == "re" and kind.__name__ == "Pattern":
        return "re", value.pattern, value.flags
    if getattr(vars(kind).get("__dataclass_params__"), "frozen", False):
        return kind.__name__, [steady_form(getattr(value, name, None)) for name in kind.__dataclass_fields__]
    return None


class _Summary(NamedTuple):
    """One code object, with those nested in it."""

    digest: bytes
    names: frozenset[str]
    globals: tuple[str, ...]
    stored_names: frozenset[str]
    stored_cells: frozenset[str]


@lru_cache(maxsize=1024)
def _summarise(code: CodeType) -> _Summary:
    raw = bytearray(code.co_code)
    constants: list[Any] = []
    loaded, stored, cells = set(), set(), set()
    high = 0
    for at, op in enumerate(raw[::2]):
        if not op:
            continue
        arg = high | raw[2 * at + 1]
        high = arg << 8 if op == _EXTENDED_ARG else 0
        if op in _CONSTANT_OPS:
            # By value, not by index: a docstring takes a slot and shifts the others.
            constants.append(code.co_consts[arg])
            raw[2 * at + 1] = 0
        elif op == _LOAD_GLOBAL:
            loaded.add(code.co_names[arg >> 1])
        elif op == _LOAD_NAME:
            loaded.add(code.co_names[arg])
        elif op == _STORE_GLOBAL or (op == _STORE_ATTR and code.co_name not in _CONSTRUCTORS):
            stored.add(code.co_names[arg])
        elif op == _STORE_DEREF:
            cells.add(code._varname_from_oparg(arg))  # type: ignore[attr-defined]
        elif op == _STORE_NAME and code.co_names[arg] in ("__doc__", "__firstlineno__", "__qualname__"):
            if raw[2 * at - 2] == _LOAD_SMALL_INT:  # From 3.14, a low line number is in the instruction.
                raw[2 * at - 2 : 2 * at] = _LOAD_CONST, 0
            else:
                del constants[-1:]
    names = set(code.co_names)
    for inner in (_summarise(value) for value in constants if type(value) is CodeType):
        names |= inner.names
        loaded.update(inner.globals)
        stored |= inner.stored_names
        cells |= inner.stored_cells
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    shape = counts, code.co_flags & _SIGNATURE_FLAGS, code.co_names, code.co_varnames, code.co_freevars
    digest = _digest(
        (raw.hex(), code.co_exceptiontable.hex(), shape, [steady_form(value) for value in constants])
    )
    free = frozenset(cells.intersection(code.co_freevars))
    return _Summary(digest, frozenset(names), tuple(sorted(loaded)), frozenset(stored), free)


def own_attributes(value: object) -> dict[str, Any]:
    """Return an object's `__dict__` without waking a proxy or a lazy module."""
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def _is_own_class(kind: type) -> bool:
    """Judge a class by its methods: its module may be unnamed, or no longer loaded."""
    methods = (v.__func__ if type(v) in _WRAPPERS else v for v in vars(kind).values())
    files = (m.__code__.co_filename for m in methods if type(m) is FunctionType)
    return any(not is_library(file) for file in files)


def own_bases(kind: type) -> tuple[type, ...]:
    """Return the classes in an MRO that the user wrote."""
    return _own_among(kind.__mro__)


@lru_cache(maxsize=1024)
def _own_among(mro: tuple[type, ...]) -> tuple[type, ...]:
    return tuple(base for base in mro[:-1] if _is_own_class(base))


class Walk:
    """Lists the code that a node can reach, in an order that depends on that code alone."""

    def __init__(
        self, ignored: frozenset[object], tables: bool = False, data: list[Any] | None = None
    ) -> None:
        self.ignored, self.tables, self.data = ignored, tables, data
        self.parts: list[object] = []
        self.functions: list[FunctionType] = []
        self.values: list[object] = []
        self.rebound: set[object] = set()
        self.consulted: set[object] = set()
        self.seen: dict[int, tuple[int, object]] = {}
        self.names: set[str] = set(_IMPLICIT)
        self.spaces: dict[int, tuple[Any, bool, set[str]]] = {}
        self.homes: set[str] = set()

    def run(self, action: object, root: bool = True) -> Walk:
        self.visit(action, root)
        # Which object a method is called on is unknown, so try every name on every object met.
        while self.visit_attributes():
            pass
        return self

    def visit_attributes(self) -> bool:
        found = False
        for space, of_class, done in list(self.spaces.values()):
            for name in sorted((self.names - done) & space.keys()):
                found = True
                done.add(name)
                value = space[name]
                if (of_class and type(value) in (FunctionType, cached_property)) or self.is_fixed(name):
                    self.labelled(name, value)
        return found

    def is_fixed(self, key: object) -> bool:
        self.consulted.add(key)
        return key not in self.ignored

    def note(self, label: object, value: object) -> None:
        if self.data is not None and value is not None:
            plain = steady_form(value)
            self.data.append((label, value if plain is None else repr(plain)))
            for item in value if type(value) is tuple else ():
                self.note(label, item)

    def labelled(self, label: object, value: object) -> None:
        """Visit a value; data, which adds nothing, leaves no label either."""
        self.note(label, value)
        size = len(self.parts)
        self.visit(value)
        if len(self.parts) > size:
            self.parts.append(label)

    def bound(self, label: object, value: object) -> None:
        """Visit a default, a cell or an argument of a partial. There, immutable data counts too."""
        if (plain := steady_form(value)) is not None:
            self.parts.append((label, plain))
        for item in value if type(value) is tuple else (value,):
            self.labelled(label, item)

    def is_new(self, value: object) -> bool:
        if id(value) in self.seen:
            self.parts.append(self.seen[id(value)][0])
            return False
        self.seen[id(value)] = len(self.seen), value
        return True

    def visit(self, value: Any, root: bool = False) -> None:
        self.values.append(value)
        kind = type(value)
        if kind in _SCALARS or kind is int:
            return
        if kind in (list, dict, set, tuple):
            self.table(value)
        elif kind is FunctionType:
            self.function(value, root)
        elif kind is MethodType:
            self.visit(value.__func__, root)
            self.holder(value.__self__)
        elif kind in _WRAPPERS:
            self.visit(value.__func__)
        elif kind is property:
            self.visit(value.fget)
        elif kind is cached_property:
            self.rebound.add(value.attrname)
            self.visit(value.func)
        elif issubclass(kind, (partial, partialmethod)):
            self.visit(value.func, root)
            for label, argument in (*enumerate(value.args), *sorted(value.keywords.items())):
                self.bound(label, argument)
        elif kind is BuiltinFunctionType:
            self.parts.append(value.__qualname__)
            self.bound("self", value.__self__)
        elif kind.__module__ == "operator":
            self.parts.append(steady_form(value.__reduce__()[1]))
        else:
            self.instance(value, root)

    def table(self, value: Any) -> None:
        """A run may change a collection, so a fingerprint leaves it out."""
        if self.tables and len(value) <= _MAX_TABLE and self.is_new(value):
            for item in list(value.values() if type(value) is dict else value):
                if callable(item) or hasattr(type(item), "invoke"):
                    self.visit(item)

    def function(self, function: FunctionType, root: bool) -> None:
        if not self.is_new(function):
            return
        code = function.__code__
        if root:
            self.homes.add(code.co_filename)  # A node's own file counts even where it is installed.
        if "__wrapped__" in function.__dict__:
            self.visit(function.__dict__["__wrapped__"], root)
        if code.co_filename not in self.homes and is_library(code.co_filename):
            self.parts.append(code.co_qualname)
            for name, _, value in _cells(function):
                self.note(name, value if hasattr(type(value), "invoke") else None)
                if type(value) is FunctionType:
                    self.visit(value)
            return
        summary = _summarise(code)
        self.functions.append(function)
        self.parts.append(summary.digest)
        self.names |= summary.names
        self.rebound |= summary.stored_names
        defaults = (*enumerate(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items())
        for label, value in defaults:
            self.bound(label, value)
        for name, key, value in _cells(function):
            if name in summary.stored_cells:
                self.rebound.add(key)
            elif self.is_fixed(key):
                self.bound(name, value)
        for name in summary.globals:
            if name not in function.__globals__:
                self.values.append(getattr(builtins, name, None))
            elif self.is_fixed(name):
                self.labelled(name, function.__globals__[name])

    def instance(self, value: Any, root: bool) -> None:
        kind = type(value)
        self.holder(value)
        if issubclass(kind, ModuleType):
            return
        if issubclass(kind, type):
            self.parts.append(value.__name__)
            return
        runnable = hasattr(kind, "invoke")
        if not (runnable or root or callable(value)) or not self.is_new(value):
            return
        self.parts.append(kind.__name__)
        own = own_attributes(value)
        self.note("", value)
        if root and not runnable and not own_bases(kind):  # Its code is a library's, and may read any.
            for name, attribute in own.items():
                self.note(name, None if name.startswith("_") or name in self.ignored else attribute)
        self.visit(own.get("__wrapped__"), root)
        if root and callable(value):
            self.visit(kind.__call__, root and not runnable)
        if runnable:
            self.names.update(("invoke", "ainvoke", "_run", "_arun"))
        for name in _PARTS if runnable or root else _FUNCTIONS:
            declared = hasattr(kind, name)
            self.part(name, getattr(value, name, None) if declared else own.get(name), root)

    def part(self, label: object, value: Any, root: bool) -> None:
        if type(value) is dict:
            for key, item in value.items():
                self.part(steady_form(key), item, root)
        elif type(value) in (list, tuple):
            for item in value:
                self.part(label, item, root)
        elif callable(value) or hasattr(type(value), "invoke"):
            self.parts.append(label)
            self.visit(value, root)

    def holder(self, value: Any) -> None:
        """Note a module, class or object of the user's, on which the code may look up helpers."""
        kind = type(value)
        if issubclass(kind, ModuleType):
            space = own_attributes(value)
            file = space.get("__file__") or ""
            if not is_library(file) and getattr(space.get("__spec__"), "origin", None) != "built-in":
                self.spaces.setdefault(id(space), (space, False, set()))
            return
        is_class = issubclass(kind, type)
        bases = own_bases(value if is_class else kind)
        if bases and not is_class and (space := own_attributes(value)):
            self.spaces.setdefault(id(space), (space, False, set()))
        for base in bases:
            self.spaces.setdefault(id(base), (vars(base), True, set()))


def _cells(function: FunctionType) -> list[tuple[str, int, object]]:
    found = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found.append((name, id(cell), cell.cell_contents))
        except ValueError:  # Not assigned yet.
            found.append((name, id(cell), []))
    return found
