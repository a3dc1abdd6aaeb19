"""The steps of a thread, as people see and name them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from redraft.engine import snapshot
from redraft.engine.effects import Steps
from redraft.engine.run import Run
from redraft.engine.writes import nearest
from redraft.errors import InvalidEditError
from redraft.review.branch import Archive, Branch, Entry

Path = tuple[Entry, ...]
"""A task, after the tasks that it ran inside of."""
_SHORTEST_ID = 8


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


def step_of(path: Path) -> Step:
    record = path[-1].record
    is_borrowed = any(
        e.record.origin == "reused" or (e.id not in inner.ns and ":" in inner.ns)
        for e, inner in zip(path, path[1:], strict=False)
    )
    return Step(
        path[-1].id,
        record.name,
        tuple(entry.record.name for entry in path[:-1]),
        snapshot.result_of(record.writes, dict(record.writes)),
        "reused" if is_borrowed and record.origin == "ran" else record.origin,
        tuple(record.goto),
        path[0].run,
        path[0].checkpoint.id,
        record.seconds,
        record.tokens,
    )


def list_steps(run: Run) -> Steps[list[Step]]:
    assert run.journal is not None
    archive = yield from Archive.open(run.journal)
    branch = yield from archive.branch("", run.head.id)
    paths = (yield from archive.walk(branch)) if branch else []
    return [step_of(path) for path in paths if path[-1].is_finished]


def find(paths: Sequence[Path], branch: Branch, step: str | Step, thread_id: str) -> Path:
    """Return the finished step with this id, or the one step of this node in the latest run."""
    wanted = step.id if isinstance(step, Step) else step
    if not isinstance(wanted, str):
        raise InvalidEditError(f"Name a step by its id or its node, not by {wanted!r}")
    paths = [path for path in paths if path[-1].is_finished]
    named = [
        p
        for p in paths
        if wanted == p[-1].record.name or ("|" in wanted and wanted == "|".join(e.record.name for e in p))
    ]
    found = [path for path in named if path[0].run == branch.run]
    if not named and len(wanted) >= _SHORTEST_ID:
        found = [path for path in paths if path[-1].id.startswith(wanted)]
    if len(found) == 1:
        return found[0]
    ids = ", ".join(path[-1].id for path in (found or named)[:5]) + (
        ", ..." if len(found or named) > 5 else ""
    )
    if found:
        problem = f"{wanted!r} is ambiguous: it names {len(found)} steps. Use one of their ids: {ids}"
    elif named:
        problem = (
            f"{wanted!r} ran only in an earlier run. Use its id ({ids}), with later_runs='replay' or 'drop'"
        )
    elif branch.unrecorded:
        problem = f"has no stored step {wanted!r}. Steps that ran with durability='exit' cannot be corrected"
    else:
        names = {path[-1].record.name for path in paths}
        problem = f"has no finished step {wanted!r} on this branch. {nearest(wanted, sorted(names)) if names else ''}"
    raise InvalidEditError(
        f"{'In thread' if found or named else 'Thread'} {thread_id!r}{',' * bool(found or named)} {problem}".strip()
    )
