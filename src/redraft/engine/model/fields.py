"""The fields of a graph: how writes fold into values, and what each node is shown."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from redraft.channels import BaseChannel, BinaryOperatorAggregate, LastValue
from redraft.channels.base import MISSING, ValueChannel
from redraft.constants import ROOT
from redraft.engine.model.aliases import Aliases, by_alias, required_paths
from redraft.errors import EmptyChannelError
from redraft.managed.base import ManagedValueMapping, Progress
from redraft.types import Overwrite

Values = dict[str, Any]
Writes = list[tuple[str, Any]]
Keys = str | Sequence[str]
"""One name selects that field's bare value; several select a dict."""

_PROTOCOL = ("update", "get", "from_checkpoint")


class Field:
    """A channel, reduced to functions over its stored value."""

    def __init__(self, name: str, channel: BaseChannel) -> None:
        self.name, self.channel = name, channel
        self.overwrites = type(channel) is LastValue
        self.pure = self.overwrites or getattr(channel, "pure", False)
        self.prepare: Callable[[Any], Any] | None = None
        self.merges_by_id = False
        self.default: Callable[[], Any] | None = None
        """Makes the value that the schema declares for a reducer field."""
        self.fold: Callable[[Any, Sequence[Any]], Any]
        kind = type(channel)
        self.plain = kind.__module__ == "redraft.channels.topic" or all(
            getattr(kind, method) is getattr(ValueChannel, method) for method in _PROTOCOL
        )
        if self.plain and isinstance(channel, ValueChannel):
            self.fold, self.initial = channel.fold, channel.initial
            self.transient, self.tracked = channel.transient, channel.tracked
            if isinstance(channel, BinaryOperatorAggregate):
                self.prepare = getattr(channel.operator, "prepare", None)
                self.merges_by_id = getattr(channel.operator, "merges_by_id", False) is True
        else:
            self.fold, self.initial = self._fold_through_channel, lambda: MISSING
            self.transient = self.tracked = True

    def _fold_through_channel(self, current: Any, writes: Sequence[Any]) -> Any:
        channel = self.channel.from_checkpoint(_detached(current))
        return channel.checkpoint() if channel.update(writes) else current

    def read(self, stored: Any) -> Any:
        try:
            return self.channel.from_checkpoint(stored).get()
        except EmptyChannelError:
            return MISSING


class Fields:
    """All the fields of one graph. A run's values are a plain dict in this order, without the empty ones."""

    def __init__(
        self, channels: Mapping[str, BaseChannel], managed: ManagedValueMapping, schemas: Iterable[Any] = ()
    ) -> None:
        self.by_name = {name: Field(name, channel) for name, channel in channels.items()}
        self.managed, self.aliases = managed, Aliases(schemas, self.by_name)
        fields = self.by_name.values()
        self.names = tuple(self.by_name)
        self.root = self.names == (ROOT,)
        self.keys = frozenset(() if self.root else self.names)
        """The keys by which a dict may update the state."""
        self.overwritten = frozenset(field.name for field in fields if field.overwrites)
        self.transient = [field for field in fields if field.transient]
        self.untracked = frozenset(field.name for field in fields if not field.tracked)
        self.custom = [field for field in fields if not field.plain]
        self.prepared = {field.name: field.prepare for field in fields if field.prepare}
        self._seeded = [field for field in fields if not field.overwrites]
        self.defaulted: list[Field] = []

    def declare_default(self, name: str, make: Callable[[], Any]) -> None:
        field = self.by_name[name]
        if isinstance(field.channel, BinaryOperatorAggregate) and field.default is None:
            field.default = make
            self.defaulted.append(field)

    def adopt(self, stored: Values) -> Values:
        """Return the values that this graph knows, with empty ones for the reducer fields that lack one."""
        if tuple(stored) == self.names:
            return stored
        values = dict(stored)
        for field in self._seeded:
            if field.name not in values and (value := field.initial()) is not MISSING:
                values[field.name] = value
        return {name: values[name] for name in self.names if name in values}

    def defaults(self, written: Iterable[str]) -> Values:
        """Return the declared defaults of the reducer fields that a thread's first input left out."""
        return {f.name: f.default() for f in self.defaulted if f.default and f.name not in written}

    def prepare(self, writes: Writes) -> Writes:
        """Settle what a reducer would otherwise make up on each fold, such as the ids of messages."""
        prepared = self.prepared
        return [(name, prepared[name](write) if name in prepared else write) for name, write in writes]

    def fold(self, values: Values, writes: Writes, *, whole_step: bool = True, trial: bool = False) -> Values:
        """Return the changes that writes make, `MISSING` for a field that empties. `values` stays as is.

        A `trial` fold will be repeated, so even a reducer that works deep in place must leave no trace.
        """
        if len(writes) == 1 and not self.transient:
            name, write = writes[0]
            if name in self.overwritten and type(write) is not dict and type(write) is not Overwrite:
                return {name: write}
            if not trial:
                return {name: self.by_name[name].fold(values.get(name, MISSING), [write])}
        grouped: dict[str, list[Any]] = {}
        for name, write in writes:
            grouped.setdefault(name, []).append(write)
        changes = {}
        for name, group in grouped.items():
            field, current = self.by_name[name], values.get(name, MISSING)
            if trial and not field.pure:
                current, group = _detached(current), _detached(group)
            changes[name] = field.fold(current, group)
        if whole_step:
            for field in self.transient:
                current = values.get(field.name, MISSING)
                if field.name not in changes and (value := field.fold(current, ())) is not current:
                    changes[field.name] = value
        return changes

    def try_fold(self, values: Values, writes: Writes) -> Values:
        """Return the changes that a part of a step's writes would make, leaving no trace."""
        return self.fold(values, writes, whole_step=False, trial=True)

    def merge(self, values: Values, changes: Values) -> Values:
        merged = values | changes
        if len(merged) != len(values) or self.transient:
            return {name: merged[name] for name in self.names if merged.get(name, MISSING) is not MISSING}
        return merged

    def select(self, values: Values, keys: Keys) -> Any:
        """Return what a reader of these fields sees."""
        if self.custom:
            read = {field.name: field.read(values.get(field.name, MISSING)) for field in self.custom}
            values = {name: value for name, value in (values | read).items() if value is not MISSING}
        elif keys is self.names:
            return values.copy()
        if isinstance(keys, str):
            return values.get(keys)
        return {name: values[name] for name in keys if name in values}


class View:
    """Builds the input of a node or router from the state."""

    def __init__(self, fields: Fields, names: Iterable[str], schema: Any = None) -> None:
        names = tuple(names)
        stored = tuple(name for name in names if name not in fields.managed)
        self.fields, self.schema = fields, schema
        self.keys: Keys = ROOT if stored == (ROOT,) else fields.names if stored == fields.names else stored
        self.names = frozenset(names)
        self.managed = [(name, fields.managed[name]) for name in names if name in fields.managed]
        self.build = schema if _is_model(schema) and self.keys != ROOT else None
        self.copies = self.keys is fields.names and not (self.managed or self.build or fields.custom)
        self._paths = required_paths(self.build)
        self._late = [name for name, f in getattr(schema, "__dataclass_fields__", {}).items() if not f.init]

    def __call__(self, values: Values, step: int, stop: int) -> Any:
        if self.copies:
            return values.copy()
        state = self.fields.select(values, self.keys)
        for name, manager in self.managed:
            state[name] = manager.get(Progress(step, stop))
        return state if self.build is None else self.coerce(state)

    def coerce(self, state: Any) -> Any:
        """Turn a dict into the dataclass or model that the schema names."""
        if self.build is None or not isinstance(state, dict):
            return state
        if not self._late and not self._paths:
            return self.build(**state)
        given = {name: value for name, value in state.items() if name not in self._late}
        instance = self.build(**by_alias(given, self._paths))
        for name in self._late:
            if name in state:
                object.__setattr__(instance, name, state[name])
        return instance


def are_equal(one: Any, other: Any) -> bool:
    try:
        return type(one) is type(other) and bool(one == other)
    except Exception:  # Arrays, for one, do not compare to a single truth.
        return False


def _is_model(schema: Any) -> bool:
    marks = ("__dataclass_fields__", "__pydantic_fields__", "__fields__")
    return isinstance(schema, type) and any(hasattr(schema, mark) for mark in marks)


def _detached(value: Any) -> Any:
    """Copy a value as deeply as a reducer is likely to change it."""
    if type(value) is list:
        return [_detached(item) if type(item) in (list, dict, set) else item for item in value]
    if type(value) is dict:
        return {key: _detached(item) for key, item in value.items()}
    return deep_copy(value)


def deep_copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:  # It holds something like a lock, so the best we can do is share it.
        return value
