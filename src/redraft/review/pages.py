"""Reading a branch's steps or calls a page at a time, from the end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from redraft.engine.effects import Steps
from redraft.errors import InvalidEditError
from redraft.review.branch import Entry

T = TypeVar("T")


@dataclass(frozen=True)
class Page:
    """The last `limit` items that come `before` one, which is given by itself or by its id."""

    limit: int | None = None
    before: Any = None

    def __post_init__(self) -> None:
        if self.limit is not None and (type(self.limit) is not int or self.limit < 0):
            raise ValueError(f"`limit` must be a whole number that is not negative, not {self.limit!r}")

    def of(
        self, entries: Sequence[Entry], items_in: Callable[[Entry], Steps[list[T]]], id_of: Callable[[T], str]
    ) -> Steps[list[T]]:
        """Return the page, oldest first. The tasks before it are not looked into."""
        wanted, found = getattr(self.before, "id", self.before), []
        for entry in reversed(entries):
            for item in reversed((yield from items_in(entry))):
                if wanted is None:
                    found.append(item)
                elif id_of(item) == wanted:
                    wanted = None
            if wanted is None and self.limit is not None and len(found) >= self.limit:
                break
        if wanted is not None:
            raise InvalidEditError(f"`before` names {wanted!r}, which is not on this branch")
        return found[: self.limit][::-1]
