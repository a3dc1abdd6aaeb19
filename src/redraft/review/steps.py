"""The steps of a thread, as people see and name them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, Literal

from redraft._hints import nearest
from redraft.engine import snapshot
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import remembers
from redraft.errors import InvalidEditError
from redraft.review.branch import Archive, Branch, Entry, Path
from redraft.review.pages import Page

SHORTEST_ID, _WHOLE_ID = 8, 36


@dataclass(frozen=True)
class Step:
    id: str
    node: str
    path: tuple[str, ...]
    """The nodes whose subgraphs it ran inside of, from the outermost in."""
    writes: dict[str, Any]
    """What it returned, before any reducer."""
    origin: Literal["ran", "reused", "corrected"]
    goto: tuple[Any, ...] = ()
    run: int = 0
    """Counts the thread's inputs from 0."""
    checkpoint_id: str = ""
    """The checkpoint that it, or the outermost node around it, started from."""
    seconds: float = 0.0
    """How long the node took when it ran. Like `tokens`, this includes the steps inside it."""
    tokens: int = 0
    parent: str | None = None
    """The id of the step that it ran inside of."""


def is_borrowed(path: Path) -> bool:
    """Say whether a task is inside one that was reused whole."""
    return any(
        e.record.origin == "reused" or (e.id not in inner.ns and not remembers(inner.ns))
        for e, inner in pairwise(path)
    )


def step_of(path: Path) -> Step:
    record = path[-1].record
    return Step(
        path[-1].id,
        record.name,
        tuple(entry.record.name for entry in path[:-1]),
        snapshot.result_of(record.writes, dict(record.writes)),
        "reused" if is_borrowed(path) and record.origin == "ran" else record.origin,
        tuple(record.goto),
        path[0].run,
        path[0].checkpoint.id,
        record.seconds,
        record.tokens,
        path[-2].id if len(path) > 1 else None,
    )


def list_steps(archive: Archive, branch: Branch, page: Page) -> Steps[list[Step]]:
    """Return a page of the finished steps of a branch, oldest first."""

    def steps_in(entry: Entry) -> Steps[list[Path]]:
        return [path for path in (yield from archive.walk_task(branch, (entry,))) if path[-1].is_finished]

    return list(map(step_of, (yield from page.of(branch.entries, steps_in, lambda path: path[-1].id))))


def find(paths: Sequence[Path], branch: Branch, step: str | Step, thread_id: str) -> Path:
    """Return the finished step with this id, or the one step of this node in the latest run."""
    wanted = step.id if isinstance(step, Step) else step
    if not isinstance(wanted, str):
        raise InvalidEditError(f"Name a step by its id or its node, not by {wanted!r}")
    paths = [path for path in paths if path[-1].is_finished]
    if "|" in wanted:
        named = [path for path in paths if wanted == "|".join(entry.name for entry in path)]
    else:
        named = [path for path in paths if wanted == path[-1].name]
    found = [path for path in named if path[0].run == branch.run]
    if not named and len(wanted) >= SHORTEST_ID:
        matches = (path for path in paths if path[-1].id.startswith(wanted))
        found = list(islice(matches, 1 if len(wanted) == _WHOLE_ID else None))
    if len(found) == 1:
        return found[0]
    if found:
        problem = f"is ambiguous: it names {len(found)} steps. Use one of their ids: {_ids(found)}"
    elif named and branch.unrecorded:
        problem = (
            "has no stored step in the latest run. Steps that ran with durability='exit' cannot be "
            f"corrected. For a step of an earlier run, use its id ({_ids(named)})"
        )
    elif named:
        problem = (
            f"ran only in an earlier run. Use its id ({_ids(named)}), with later_runs='replay' or 'drop'"
        )
    elif branch.unrecorded:
        problem = "is not a stored step. Steps that ran with durability='exit' cannot be corrected"
    else:
        hint = nearest(wanted, sorted({path[-1].name for path in paths})) if paths else ""
        problem = f"is not a finished step on this branch. {hint}".strip()
    if not found and (note := why_missing(branch, "invoke(None, config)")):
        problem += f" {note}" if problem.endswith((".", "?")) else f". {note}"
    raise InvalidEditError(f"In thread {thread_id!r}, {wanted!r} {problem}")


def why_missing(branch: Branch, resume: str) -> str:
    """Say what may keep a step that once ran off this branch. `resume` is how to continue the thread."""
    notes = []
    if branch.is_pruned and not branch.unrecorded:
        notes.append("The thread's earlier steps were pruned, and pruned steps cannot be corrected.")
    if branch.is_recomputing:
        notes.append(f"A correction is unfinished. To correct a later step, continue first with: {resume}")
    return " ".join(notes)


def _ids(paths: Sequence[Path]) -> str:
    return ", ".join([*(path[-1].id for path in paths[:5]), *["..."] * (len(paths) > 5)])
