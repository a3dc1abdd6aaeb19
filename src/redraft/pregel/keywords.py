"""The keywords that say who makes a call, and refusing those that are misspelt."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Final, Literal, TypedDict

from redraft.engine.model.records import NOBODY, Actor
from redraft.types import All, Durability, StreamMode


class Why(TypedDict, total=False):
    reason: str | None
    roles: Collection[str]
    expect: str | None
    """The checkpoint id that the caller saw last. If the thread has moved on, nothing is done.

    "" expects a thread that has no checkpoint yet.
    """


class Who(Why, total=False):
    by: str | None


class EditOptions(Why, total=False):
    context: Any
    """The run's context, for routers that read it."""


class UpdateOptions(EditOptions, Who, total=False):
    pass


class CorrectionOptions(Why, total=False):
    goto: Any
    """Replaces the route that the step chose with `Command(goto=...)`."""
    later_runs: Literal["replay", "drop"] | None
    allow: Collection[str]
    """The tools that may be called again without a question."""


class PreviewOptions(CorrectionOptions, Who, total=False):
    context: Any
    """The context that the run will continue with. Left out, it is taken to be unchanged."""


class ReplayOptions(TypedDict, total=False):
    models: Literal["recorded", "live"]
    """With "live", a model's request that has no record goes to its provider, up to `max_calls` times."""
    max_calls: int | None
    judge: Callable[[Any, Any, Any], Any] | None
    """Takes the original, the person's and today's value. Says whether a correction is still needed."""
    ignore: Collection[Any]
    """Regular expressions whose matches do not count, on either side."""
    context: Any


class RunOptions(Who, total=False):
    """The keywords of `invoke` and `stream`. Others are ignored, as a Runnable's must be."""

    context: Any
    stream_mode: StreamMode | Sequence[StreamMode] | None
    print_mode: StreamMode | Sequence[StreamMode]
    output_keys: str | Sequence[str] | None
    interrupt_before: All | Sequence[str] | None
    interrupt_after: All | Sequence[str] | None
    durability: Durability | None
    control: Any
    """A `RunControl`."""
    subgraphs: bool
    debug: bool | None
    version: Literal["v1", "v2"]
    actor: Actor
    """All of `Who` in one value, for a server that calls on someone's behalf."""


_WHO: Final = Who.__optional_keys__


def actor_of(options: Mapping[str, Any]) -> Actor:
    """Return who makes a call with these keywords."""
    for name in options.keys() - RunOptions.__optional_keys__:
        if (meant := _near_miss(name)) is not None:
            raise TypeError(f"Unexpected keyword argument {name!r}. Did you mean {meant!r}?")
    if isinstance(actor := options.get("actor"), Actor):
        return actor
    if _WHO.isdisjoint(options):
        return NOBODY
    for name in ("by", "reason", "expect"):
        if not isinstance(options.get(name), str | None):
            raise TypeError(f"`{name}` must be a string, not {type(options[name]).__name__}")
    roles = options.get("roles") or ()
    roles = (roles,) if isinstance(roles, str) else roles
    return Actor(options.get("by"), options.get("reason"), roles, options.get("expect"))


def _near_miss(name: str) -> str | None:
    """Return the keyword that a name may stand for. Ignoring it would skip a check or a name in the audit."""
    from difflib import get_close_matches

    words = name.casefold().strip("_").split("_")
    if words[-1] == "by" and (len(words) == 1 or words[-2].endswith("ed")):
        return "by"
    for word in words:
        for meant in get_close_matches(
            word, ("expect", "roles") if len(words) > 1 else ("by", "expect", "roles"), 1, 0.75
        ):
            return meant
    return None


def require_only(options: Mapping[str, Any], allowed: Any) -> None:
    """Raise `TypeError` for a keyword that is not in a `TypedDict`, besides `by`."""
    for name in options.keys() - allowed.__optional_keys__ - {"by"}:
        raise TypeError(
            f"Unexpected keyword argument {name!r}. Choose from: {sorted({*allowed.__optional_keys__, 'by'})}"
        )
