"""The calls of a thread as people see them: those of a branch, and the effects of all branches."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from operator import itemgetter
from typing import Any, Final, Literal, NamedTuple, cast

from redraft._time import moment
from redraft.calls.earlier import NOTE, Earlier
from redraft.calls.effects import returned
from redraft.calls.lanes import ROUTER
from redraft.calls.values import arguments_from, extra_of
from redraft.checkpoint.codec import decode_all
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.engine.effects import Steps
from redraft.engine.model.records import Origin
from redraft.errors import InvalidEditError
from redraft.review.branch import Archive, Branch, Entry, Path
from redraft.review.pages import Page
from redraft.review.steps import SHORTEST_ID, is_borrowed

CallKind = Literal["model", "tool", "task", "node", "store"]
LISTED: Final = ("model", "tool", "task")
"""The kinds that `get_calls` lists. The others are effects, or serve a replay."""
TAKEN_BACK: Final = "taken_back"
LEFT: Final = "left"
"""The names of the rows that list the writes to the store which a correction has undone, or has let stay."""


class Call:
    """One call of a model, a tool or a task function. Its request and result are decoded when first used.

    Attributes:
        id: Names it to `correct_call`, as do its first eight characters.
        name: The model's, the tool's or the task's.
        step: The id of the step that made it.
        path: The nodes that `node` ran inside of, from the outermost in.
        parent: The id of the call that it was made in, if any.
        seconds: How long it took when it ran. Like `tokens`, this adds nothing to a run that reuses it.
        superseded: The branch has no use for it: its node failed on it, or a correction left it behind.
    """

    undone = False
    """It is a write to the store that a correction has taken back."""

    def __init__(
        self, stored: StoredCall, step: str, origin: Origin, parent: str, *, superseded: bool
    ) -> None:
        row = stored.row
        self.stored, self.id, self.kind, self.name = stored, row.id, cast(CallKind, row.kind), row.name
        *path, self.node = row.node.split("|")
        self.step, self.path, self.parent = step, tuple(path), parent or None
        self.origin, self.superseded = origin, superseded
        self.seconds, self.tokens = row.microseconds / 1e6, row.tokens

    @property
    def at(self) -> datetime:
        """When it began."""
        return moment(self.stored.row.at)

    @cached_property
    def request(self) -> Any:
        """A model's messages, or the arguments by name. None if they could not be stored."""
        parts = self.stored.request()
        if parts is None:
            return None
        return decode_all(parts) if self.kind == "model" else arguments_from(parts)

    @cached_property
    def result(self) -> Any:
        """A model's message, or the value returned. None if it failed, or that could not be stored."""
        result = returned(self.stored.row)
        if self.kind == "node" and result is not None:
            return dict(result["writes"])
        if self.kind == "model" and hasattr(result, "tool_call_chunks"):
            from langchain_core.messages import message_chunk_to_message

            return message_chunk_to_message(result)
        return result

    @property
    def error(self) -> str | None:
        """The class and message of the error that it raised, if any."""
        error = extra_of(self.stored.row).get("error")
        return None if error is None else f"{error[0][0][1]}: {error[1]}"

    @property
    def tool_call_id(self) -> str | None:
        """The id under which a model asked for this tool call."""
        return extra_of(self.stored.row).get("call_id")

    @property
    def may_write(self) -> bool:
        """Whether it counts as an effect."""
        return self.stored.row.acts

    @property
    def ran_as(self) -> str:
        """The id of the call that really ran: its own, unless it took another's record."""
        return self.stored.row.source or self.id

    @property
    def is_declined(self) -> bool:
        """Whether a person kept it from being made, so that its result is an error."""
        return self.origin == "corrected" and "declined" in extra_of(self.stored.row)

    @property
    def overrules(self) -> Sequence[str]:
        """The id of the corrected call whose result a person kept for this one, if any."""
        return extra_of(self.stored.row).get("ids", ()) if self.origin == "corrected" else ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and (self.id, self.step) == (other.id, other.step)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in ("id", "kind", "name", "node", "origin"))
        return f"Call({', '.join(shown)})"


class Placed(NamedTuple):
    """A call, and the task of the branch that it belongs to."""

    call: Call
    path: Path


def rows_of(archive: Archive, path: Path) -> Steps[list[StoredCall]]:
    """Return the rows of a task's calls. One that was reused has those of the task that made them."""
    entry = path[-1]
    own = archive.calls_at(entry.checkpoint, entry.id)
    if len(path) > 1:  # The outermost graph holds what a subgraph could no longer store.
        own = [*own, *archive.calls_at(path[0].checkpoint, entry.id)]
    if entry.is_plain or not entry.record.calls_at:
        return own
    ns, checkpoint_id, step = entry.record.calls_at
    checkpoint = yield from archive.checkpoint(ns, checkpoint_id)
    earlier = archive.calls_at(checkpoint, step) if checkpoint else ()
    return [*(call for call in earlier if call.row.lane[:1] != (ROUTER,)), *own]


def calls_on(archive: Archive, branch: Branch, above: Path = ()) -> Steps[list[Placed]]:
    """Return all the calls of a branch in order, those of unfinished tasks and of subgraphs included."""
    found: list[Placed] = []
    for entry in branch.entries:
        if above or _may_have_calls(entry):
            found += yield from _calls_in(archive, branch, (*above, entry))
    return found


def _calls_in(archive: Archive, branch: Branch, path: Path) -> Steps[list[Placed]]:
    entry, earlier = path[-1], Earlier((yield from rows_of(archive, path)))
    blocks: list[tuple[int, list[Placed]]] = []
    callers: dict[str, str] = {}
    for stored in earlier.calls.values():
        row = stored.row
        is_reused = row.origin == "ran" and (row.step != entry.id or is_borrowed(path))
        origin = cast(Origin, "reused" if is_reused else row.origin)
        call = Call(stored, entry.id, origin, row.parent, superseded=row.id in earlier.void)
        inner = (yield from _made_in(archive, entry, call)) if _hides_calls(row) else []
        blocks.append((row.at, [Placed(each, path) for each in (call, *inner)]))
        if row.extra and not entry.is_plain and entry.record.children:
            callers |= dict.fromkeys(extra_of(row).get("children", ()), row.id)
    began: dict[str, int] = {}  # A call that started again comes before all that its graph had done.
    for inside in (yield from archive.inside(entry, branch.gaps)):
        placed = yield from calls_on(archive, inside, path)
        ids = {each.call.id for each in placed}
        for each in placed if inside.ns in callers else ():
            each.call.parent = each.call.parent if each.call.parent in ids else callers[inside.ns]
        if placed:
            blocks.append((inside.entries[0].checkpoint.at, placed))
            if inside.ns in callers:
                began.setdefault(callers[inside.ns], blocks[-1][0])
    if began:
        blocks = [(min(at, began.get(block[0].call.id, at)), block) for at, block in blocks]
    return [each for _, block in sorted(blocks, key=itemgetter(0)) for each in block]


def _hides_calls(row: CallRow) -> bool:
    """Say whether a call took another's record. One that called a graph shows that graph's steps instead."""
    return bool(row.source) and "children" not in extra_of(row)


def _made_in(archive: Archive, entry: Entry, outer: Call) -> Steps[list[Call]]:
    """Return the calls that were made inside the one whose record a call has taken."""
    found, waiting = [], [(outer.ran_as, outer.id)]
    children = yield from archive.calls_by_parent()
    for original, parent in waiting:
        for stored in children.get(original, ()):
            origin: Origin = "corrected" if stored.row.origin == "corrected" else "reused"
            found.append(Call(stored, entry.id, origin, parent, superseded=outer.superseded))
            waiting.append((stored.row.source or stored.row.id, stored.row.id))
    return found


def list_calls(archive: Archive, branch: Branch, page: Page) -> Steps[list[Call]]:
    """Return a page of the model, tool and task calls of a branch, in order."""

    def calls_in(entry: Entry) -> Steps[list[Call]]:
        return listed((yield from _calls_in(archive, branch, (entry,)))) if _may_have_calls(entry) else []

    return page.of(branch.entries, calls_in, lambda call: call.id)


def _may_have_calls(entry: Entry) -> bool:
    return bool(entry.checkpoint.stored.calls) or not entry.is_plain


def listed(placed: Sequence[Placed]) -> list[Call]:
    return [each.call for each in placed if each.call.kind in LISTED]


def in_use(placed: Sequence[Placed], branch: Branch) -> set[str]:
    """Return the ids of the calls that ran and that a branch rests on."""
    unlisted = (call.row.id for checkpoint in branch.skipping for call in checkpoint.stored.calls)
    return {each.call.ran_as for each in placed if not each.call.superseded}.union(
        set(unlisted).difference(each.call.id for each in placed)
    )


def effects_of(archive: Archive, branch: Branch, read_only: Collection[str]) -> Steps[list[Call]]:
    """Return the effects that really happened on any branch of a thread, oldest first."""
    made = yield from archive.all_calls()
    used = in_use((yield from calls_on(archive, branch)), branch)
    effects = [
        Call(call, call.row.step, "ran", call.row.parent, superseded=call.row.id not in used)
        for call in made
        if call.row.acts
        and call.row.origin == "ran"
        and call.row.kind != NOTE
        and not (call.row.kind == "tool" and call.row.name in read_only)
    ]
    undone = settled_writes(made, TAKEN_BACK)
    for effect in effects:
        effect.undone = effect.id in undone
    return effects


def settled_writes(calls: Sequence[StoredCall], how: str) -> set[str]:
    """Return the ids of the writes to the store that were `TAKEN_BACK`, or `LEFT`."""
    rows = (call.row for call in calls if (call.row.kind, call.row.name) == ("store", how))
    return {id for row in rows for id in extra_of(row)["ids"]}


def find_call(placed: Sequence[Placed], wanted: str | Call, thread_id: str) -> Placed:
    """Return the call of a branch with this id, or with an id that begins so."""
    id = wanted.id if isinstance(wanted, Call) else wanted
    if not isinstance(id, str):
        raise InvalidEditError(f"Name a call by its id, not by {id!r}")
    start = id.strip().lower()
    found = [each for each in placed if each.call.kind in LISTED and each.call.id.startswith(start)]
    if len(start) < SHORTEST_ID or not found:
        raise InvalidEditError(
            f"In thread {thread_id!r}, {id!r} is not the id of a call on this branch. get_calls lists them."
        )
    return found[-1]
