"""Moving a thread other than by a step: new input, forks, and checkpoints that carry a step along."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from redraft.engine.clock import clock
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import node_key
from redraft.engine.model.fields import Values
from redraft.engine.model.frontier import EDGE, Frontier, unconsumed_joins
from redraft.engine.model.notes import Gaps
from redraft.engine.model.records import BREAKPOINT, FAILED, GATE, RETURNED, Checkpoint, Record
from redraft.engine.ports import Journal
from redraft.engine.writer import Writer
from redraft.errors import UnfinishedCorrectionError


class Target(NamedTuple):
    """The place in a thread that a call's config names."""

    head: Checkpoint
    """The outermost graph's checkpoint there."""
    named: Checkpoint
    """The checkpoint that was named, which may be a subgraph's."""
    ns: str
    is_latest: bool


def find_target(writer: Writer, latest: Checkpoint, configurable: Mapping[str, Any]) -> Steps[Target | None]:
    """Return the place that a config names, or None where it stands for the thread as it is."""
    assert writer.journal is not None
    wanted, ns = configurable.get("checkpoint_id"), configurable.get("checkpoint_ns") or ""
    places = configurable.get("checkpoint_map") or {}
    if not wanted or (ns and "" not in places):
        return None
    if not ns:
        named = yield from checkpoint_named(writer, "", wanted, latest)
        stands_for_thread = named is latest and (latest.id != wanted or latest.is_correcting)
        return None if stands_for_thread else Target(named, named, "", named is latest)
    named = yield from writer.load(ns, wanted)
    is_latest = (yield from writer.journal.load(ns)).id == wanted
    for around in places.keys() - {ns}:
        is_latest = is_latest and (yield from _is_latest_step(writer.journal, around, places[around]))
    if is_latest and latest.is_correcting:
        return None
    return Target(latest if is_latest else (yield from writer.load("", places[""])), named, ns, is_latest)


def checkpoint_named(writer: Writer, ns: str, wanted: str | None, latest: Checkpoint) -> Steps[Checkpoint]:
    """Return the checkpoint to go on from. A correction's own means the latest, so that none is undone."""
    if not wanted or wanted == latest.id:
        return latest
    named = yield from writer.load(ns, wanted)
    return latest if named.is_correction_fork else named


def _is_latest_step(journal: Journal, ns: str, checkpoint_id: str) -> Steps[bool]:
    """Say whether a checkpoint is the latest, or has only been carried over since."""
    if (last := (yield from journal.load(ns))) is None:
        return False
    if checkpoint_id in (last.id, last.anchor):
        return True
    seen = (yield from journal.load(ns, checkpoint_id)) if last.anchor else None
    return seen is not None and seen.anchor == last.anchor


def visible(
    journal: Journal, ns: str, gaps: Gaps, before: str | None = None
) -> Steps[tuple[Checkpoint | None, bool]]:
    """Return a subgraph's latest checkpoint on this branch, and whether it is the latest of all."""
    head = latest = yield from journal.load(ns, before=before)
    for start, end in sorted(gaps, key=lambda gap: gap[1], reverse=True):
        if head is not None and start < head.id < end:
            head = yield from journal.load(ns, before=start + "\x01")
    return head, head is latest


def leave_branch(writer: Writer, since: Checkpoint) -> None:
    """Hide from subgraphs all that was stored after a checkpoint, as the thread goes back to it."""
    _add_gaps(writer, [[since.anchor or since.id, clock.next()[0]]])


def leave_branch_around(writer: Writer, ns: str, update: Checkpoint) -> Steps[None]:
    """Keep a subgraph's update, while the graphs around it go back to where it branched off."""
    origin = update
    while origin.source == "update" and origin.parent:
        origin = yield from writer.load(ns, origin.parent)
    _add_gaps(writer, [[origin.id, update.id], [update.id, clock.next()[0]]])


def _add_gaps(writer: Writer, gaps: Gaps) -> None:
    earlier = writer.notes.get("gaps", ())
    outside = [gap for gap in earlier if not any(start <= gap[0] and gap[1] <= end for start, end in gaps)]
    writer.note(gaps=[*outside, *gaps])


def require_no_correction(thread_id: str, head: Checkpoint) -> None:
    """Refuse new input while it would leave a correction half done."""
    if head.is_correcting:
        raise UnfinishedCorrectionError(
            f"Thread {thread_id!r} has an unfinished correction, so it takes no new input. "
            "Nothing was changed. Finish it with invoke(None, config), or end it with reject(config, by=...)."
        )


def take_input(writer: Writer, input: Any) -> None:
    """Start a new run on a thread. Whatever was under way is left behind."""
    plan, head = writer.plan, writer.head
    frontier = Frontier({plan.entry: EDGE})
    if head.is_blank:
        started, changed = Checkpoint(-1, "input", head.values, frontier), head.values
    else:
        frontier.joins = unconsumed_joins(plan, head.frontier)
        frontier.deferred = {name: why for name, why in head.frontier.deferred.items() if name in plan.nodes}
        changed = plan.fields.fold(head.values, [])
        started = Checkpoint(head.step + 1, "input", plan.fields.merge(head.values, changed), frontier)
        started.opaque = head.opaque_without(("",))
    if plan.fields.prepared and type(input) is dict:
        input = dict(plan.fields.prepare(list(input.items())))
    started.input = input
    writer.move_to(started, changed)


def taken_in(head: Checkpoint) -> dict[str, Record]:
    """Return the tasks whose writes an edit has taken in. Running them again would count those twice."""
    return {
        record.key: record for record in head.node_records() if record.status in RETURNED and record.spent
    }


def fork(writer: Writer, *, keep_ids: bool) -> None:
    """Go on from a copy of the head in which no task has begun."""
    head = writer.head
    copy = Checkpoint(head.step + 1, "fork", head.values, head.frontier, head.ran)
    copy.input, copy.opaque, copy.tasks = head.input, head.opaque, taken_in(head)
    if keep_ids:
        copy.anchor = head.anchor or head.id
    writer.move_to(copy, ())


def carried(head: Checkpoint, values: Values, changed: Collection[str], frontier: Frontier) -> Checkpoint:
    """Return a checkpoint with other values, in which the tasks that are still due stay as they are."""
    copy = Checkpoint(head.step + 1, "update", values, frontier, head.ran)
    copy.anchor, copy.input, copy.opaque = (
        head.anchor or head.stamp(),
        head.input,
        head.opaque_without(changed),
    )
    due = {GATE, *frontier.write_order()}
    for key, record in head.tasks.items():
        if node_key(key) in due:
            copy.tasks[key] = record.copy()
            if changed and record.status in RETURNED:
                copy.tasks[key].spent = [*record.spent, *changed]
    return copy


def carry_to(writer: Writer, following: Checkpoint, changed: Collection[str] = ()) -> None:
    """Move to what `carried` returned. It still waits where the head did."""
    if "breakpoints" in writer.head.notes and "breakpoints" not in writer.notes:
        writer.note(breakpoints=writer.head.notes["breakpoints"])
    writer.note(reached=True)
    writer.move_to(following, changed)


def renew_head(writer: Writer) -> None:
    """Give the head a new id, so that whoever expects the old one must look again."""
    head = writer.head
    carry_to(writer, carried(head, head.values, (), head.frontier))


def after_edit(record: Record, by: str | None, checkpoint_id: str) -> Record:
    """Return a task's record with an edit noted on each of its questions, answered or not."""
    if record.status in RETURNED:
        return record
    ids = list(record.all_questions)
    if record.status == FAILED:
        ids.append(BREAKPOINT)
    unseen = {id: [*record.unseen.get(id, ()), [by, checkpoint_id]] for id in ids}
    return record.copy(unseen={**record.unseen, **unseen}) if unseen else record
