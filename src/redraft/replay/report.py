"""What a replay found."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from redraft.checkpoint.codec import to_jsonable

DifferenceKind = Literal["request", "write", "state", "route", "question", "error", "refused"]
CorrectionKind = Literal["step", "call", "edit", "arguments"]
Judge: TypeAlias = Callable[[Any, Any, Any], Any]
"""Takes the original, the person's and today's value, and says whether the correction is still needed."""


@dataclass(frozen=True, eq=False)
class Difference:
    """One thing that today's code does otherwise than the thread did.

    Attributes:
        path: The nodes that `node` ran inside of, from the outermost in.
        name: The model, tool, task function or field that it concerns, if any.
        summary: What happened, as the rest of a sentence that begins with the node.
        diff: The lines in which `expected` and `got` differ.
    """

    kind: DifferenceKind
    node: str
    path: tuple[str, ...]
    name: str
    expected: Any
    got: Any
    summary: str
    diff: str = ""

    @property
    def headline(self) -> str:
        return f"{'|'.join((*self.path, self.node))} {self.summary}"

    def __str__(self) -> str:
        return f"{self.headline}\n{self.diff}" if self.diff else self.headline


@dataclass(eq=False)
class Correction:
    """One value that a person changed.

    Attributes:
        kind: A step's write, a call's result, an edit of the state, or the arguments of a tool call.
        node: The node whose work it changed. For an edit, that is the last one that wrote the field.
        tool: The model, tool or task function, for a call or its arguments.
        field: The field of the state, or the names of the arguments that changed.
        request: What the call was asked. For a step or an edit, that is the node's last model request.
        was_reached: Whether the replay got as far. If not, it has no `today`, and counts as still needed.
        still_needed: False where today's code already gives the person's value.
    """

    kind: CorrectionKind
    node: str
    path: tuple[str, ...]
    tool: str
    field: str
    request: Any
    original: Any
    corrected: Any
    by: str | None
    reason: str | None
    today: Any = None
    was_reached: bool = False
    still_needed: bool = True

    @property
    def subject(self) -> str:
        """Says what was corrected, in a few words."""
        return " ".join(filter(None, ("|".join((*self.path, self.node)), self.tool, self.field)))

    @property
    def verdict(self) -> str:
        if not self.was_reached:
            return "was not reached"
        return "is still needed" if self.still_needed else "is no longer needed"


@dataclass
class Report:
    """The outcome of replaying one thread.

    Attributes:
        differences: In the order of the thread. Later ones often follow from the first.
        live_calls: How many requests went to a provider, and `tokens` what they cost.
        problem: Why it could not be replayed to its end, if that is no fault of the code.
        is_over_budget: It stopped at a request that `max_calls` did not allow.
    """

    thread_id: str
    differences: list[Difference] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)
    live_calls: int = 0
    tokens: int = 0
    problem: str | None = None
    is_over_budget: bool = False

    @property
    def is_same(self) -> bool:
        return not self.differences and self.problem is None

    @property
    def status(self) -> Literal["same", "different", "error"]:
        return "error" if self.problem is not None else "different" if self.differences else "same"

    def failure(self, *, fixed: bool = False) -> str | None:
        """Return why a test of it fails, if it does. With `fixed`, no correction may still be needed."""
        if not self.is_same:
            return "\n".join(str(each) for each in (self.problem, *self.differences[:1]) if each is not None)
        needed = [each for each in self.corrections if fixed and each.still_needed]
        return "\n".join(f"The correction of {each.subject} {each.verdict}." for each in needed) or None

    def as_json(self) -> dict[str, Any]:
        """Return the report as plain data."""
        shown: dict[str, Any] = to_jsonable(self)
        return {"thread_id": self.thread_id, "status": self.status} | shown
