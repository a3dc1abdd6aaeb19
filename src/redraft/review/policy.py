"""Who may change which field, and to what."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from redraft._hints import nearest
from redraft.channels.base import MISSING
from redraft.constants import ROOT
from redraft.engine.lazy import lazy
from redraft.engine.model.fields import Values
from redraft.engine.model.plan import Plan
from redraft.engine.writes import read_result
from redraft.errors import EditDeniedError, InvalidEditError


@dataclass(frozen=True)
class Editable:
    """A field that people may change: anyone, or those with one of `roles`.

    `check(old, new)` refuses a change by raising `ValueError`.
    """

    roles: Collection[str] | None = None
    check: Callable[[Any, Any], Any] | None = None

    def __post_init__(self) -> None:
        if self.roles is not None:
            roles = [self.roles] if isinstance(self.roles, str) else self.roles
            object.__setattr__(self, "roles", frozenset(roles))


def declared_policy(
    editable: Iterable[str] | Mapping[str, Editable] | None, plan: Plan
) -> dict[str, Editable] | None:
    if editable is None:
        return None
    names = [editable] if isinstance(editable, str) else editable
    rules = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names, Editable())
    for name, rule in rules.items():
        if name not in plan.fields.by_name:
            raise ValueError(
                f"`editable` names {name!r}, which is not a field. {nearest(name, plan.fields.names)}"
            )
        if not isinstance(rule, Editable):
            raise TypeError(f"`editable` must map {name!r} to an Editable, not to {rule!r}")
    return rules


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Report the failure of a field's reducer as a fault of the value that a person gave."""
    try:
        yield
    except Exception as error:
        raise InvalidEditError(f"The new value cannot be written to {name!r}: {error}", field=name) from error


class _AnyName:
    """Holds every key of an update but those that a result may carry without being fields."""

    def __init__(self, managed: Collection[str]) -> None:
        self.managed = managed

    def __contains__(self, name: object) -> bool:
        return name == ROOT or not (name in self.managed or str(name).startswith("__"))


class Policy:
    """The rules for one graph, given the graphs around it from the outermost in, and a caller's roles."""

    def __init__(self, graphs: Sequence[Any], thread_id: str = "", roles: Collection[str] = ()) -> None:
        self.graphs, self.thread_id, self.roles = graphs, thread_id, roles

    @property
    def plan(self) -> Plan:
        plan: Plan = self.graphs[-1].plan
        return plan

    @lazy
    def is_declared(self) -> bool:
        return any(graph.editable is not None for graph in self.graphs)

    def rules(self, name: str) -> list[Editable] | None:
        """Return all the rules that a change to a field must meet, or None if nobody may change it.

        A subgraph's own `editable` decides its private fields. A field that it shares with a graph around
        it flows into that one, so that graph's rule holds too. Without its own, the nearest one applies.
        """
        declaring = [graph for graph in self.graphs if graph.editable is not None]
        binding = [g for g in declaring if g is declaring[-1] or name in g.plan.fields.by_name]
        found = [graph.editable.get(name) for graph in binding]
        return None if None in found else found

    def allows(self, name: str, roles: Collection[str]) -> bool:
        rules = self.rules(name)
        return rules is not None and all(r.roles is None or not set(r.roles).isdisjoint(roles) for r in rules)

    def permit(self, names: Iterable[str]) -> None:
        """Raise unless the caller may change all these fields."""
        fields, roles = self.plan.fields, self.roles
        for name in names:
            if name not in fields.by_name:
                hint = nearest(name, fields.names)
                raise InvalidEditError(f"Thread {self.thread_id!r} has no field {name!r}. {hint}", field=name)
            if self.allows(name, roles):
                continue
            if (rules := self.rules(name)) is None:
                others = ", ".join(other for other in fields.names if self.rules(other) is not None) or "none"
                cause = f"is not editable. Editable fields: {others}"
            else:
                needed = next(
                    r.roles for r in rules if r.roles is not None and set(r.roles).isdisjoint(roles)
                )
                cause = f"may be changed only with one of these roles: {', '.join(sorted(needed))}"
            raise EditDeniedError(f"The field {name!r} of thread {self.thread_id!r} {cause}.", field=name)

    def screen(self, before: Values, update: Any) -> None:
        """With `editable`, refuse a key that is no field, and a write that its reducer cannot take."""
        if not self.is_declared:
            return
        fields = self.plan.fields
        writes, _ = read_result(self.plan, update, None, _AnyName(fields.managed))
        self.permit(dict(writes))
        for name in dict(writes):
            own = [write for write in writes if write[0] == name]
            with refusing(name):
                fields.try_fold(before, fields.prepare(own))

    def check(self, before: Values, after: Values) -> Values:
        """Check an update, and return its values.

        As in LangGraph, types count only with `editable` or a pydantic state. With `editable`, plain data
        becomes the annotated class.
        """
        if not (self.plan.has_pydantic_state or self.is_declared):
            return after
        conformed = self.validate(before, after)
        return after | conformed if self.is_declared else after

    def validate(self, before: Values, after: Values) -> Values:
        """Check a change in full. Return the new values as their types would have them."""
        from redraft.review.validation import conform

        self.permit(after)
        given = {name: value for name, value in after.items() if value is not MISSING}
        conformed = conform(self.plan, before, given)
        for name, value in conformed.items():
            for check in (rule.check for rule in self.rules(name) or () if rule.check is not None):
                try:
                    check(before.get(name), value)
                except ValueError as error:
                    raise InvalidEditError(
                        f"The new value of {name!r} was refused: {error}", field=name
                    ) from error
        return conformed
