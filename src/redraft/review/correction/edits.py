"""Between the steps of a recompute: doing again what people did on the old branch, or asking them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redraft.engine import edits, questions, report, snapshot, step, updates
from redraft.engine.effects import Steps, perform
from redraft.engine.execute import RunRouting
from redraft.engine.model.fields import Fields, Values, Writes
from redraft.engine.model.records import AuditRecord
from redraft.engine.run import Run
from redraft.review import rejection
from redraft.review.branch import Branch, Entry, Event, place_of, positions
from redraft.review.correction.conflicts import (
    GOTO,
    OrphanedEdit,
    conflict,
    edits_among,
    folded,
    work_in_task,
    writes_of,
)
from redraft.review.correction.layers import Layer
from redraft.review.correction.messages import with_old_ids
from redraft.review.fingerprints import same

if TYPE_CHECKING:
    from redraft.review.correction.reuse import Reuse

_CHOICES = {"enum": ["keep", "discard"], "type": "string"}


class EditReapplier:
    """Takes one run of one graph through what people did on the old branch."""

    def __init__(self, reuse: Reuse, layers: Sequence[Layer], branches: Sequence[Branch]) -> None:
        self.reuse = reuse
        self.done = {event.act.source for branch in branches for event in branch.events if event.act}
        """The ids of the acts that were done again, and of the orphaned steps that were asked about."""
        events = [event for layer in layers for event in layer.events()]
        acts = {event.act.id: event for event in events if event.act and event.act.id not in self.done}
        inputs = {e.run: e for e in reversed(events) if e.act is None and e.run >= reuse.run_index}
        self.events = sorted([*acts.values(), *inputs.values()], key=lambda event: event.run)
        """Those still to come, in order."""

    def catch_up(self, run: Run) -> Steps[None]:
        """Go through the events up to the last one that belongs here. At the end of a run, through all."""
        while True:
            place = place_of(run.head, self.reuse.counts)
            ours = [event for event in self.events if event.run <= self.reuse.run_index]
            if not any(not place or event.place & place for event in ours):
                break
            event = ours[0]
            if not place and not event.place and (yield from self._settle_orphans(run)):
                continue
            if event.act is not None:
                yield from self._redo(
                    run, event, event.act, bool(event.place & place) or event.place == place
                )
            else:
                yield from self._replay(run, event)
            self.events.remove(event)
        if not place:
            yield from self._settle_orphans(run)

    def _redo(self, run: Run, event: Event, act: AuditRecord, in_place: bool) -> Steps[None]:
        if act.kind == "rejection" and not (in_place and any(later.act is None for later in self.events)):
            return  # The reviewer decides anew, unless the thread has gone on to other input since.
        if in_place and event.first:
            yield from self._finish_first(run, event)
        if run.head.frontier.sends:
            yield from perform(run.writer.commit())  # Making them again reads the step before.
        if act.kind == "rejection":
            yield from rejection.end_run(
                run.writer, rejection.refusal(run.writer, act.by, act.reason), {}, act.id
            )
        else:
            yield from self._reapply(run, act, in_place)

    def _finish_first(self, run: Run, event: Event) -> Steps[None]:
        """Run the tasks that had finished when the person acted."""
        frontier = run.head.frontier
        names, keys = dict(frontier.entries()), frontier.write_order()
        placed = zip(keys, positions([names[key] for key in keys], self.reuse.counts), strict=True)
        yield from step.finish_some(run, {key for key, position in placed if position in event.first})
        self.reuse.used.update(record.source for record in snapshot.finished(run.head))

    def _reapply(self, run: Run, act: AuditRecord, in_place: bool) -> Steps[None]:
        """Give fields the values that a person gave them, and ask where those have changed meanwhile."""
        now = run.head.values if "amends" in act.details else snapshot.overlaid(run.plan, run.head)
        changes = {name: pair for name, pair in act.changes.items() if name in run.plan.fields.by_name}
        kept, disputed = {}, {}
        for name, (base, edited) in changes.items():
            if not same(current := now.get(name), base):
                writes = writes_of(act, name)
                named = {
                    getattr(item, "id", None)
                    for write in writes
                    for item in (write if type(write) is list else [write])
                }
                state = now | {name: with_old_ids(current, base, named - {None})} if name in now else now
                edited = folded(run.plan.fields, state, name, writes, edited)
                if not same(current, edited):
                    disputed[name] = conflict(name, base, edited, current)
            kept[name] = edited
        discarded = _settle(run, act.id, disputed)
        values = {name: value for name, value in kept.items() if name not in discarded}
        yield from updates.redo(
            run.writer, RunRouting(run), act, values, in_place=in_place and (bool(values) or not changes)
        )
        report.values(run, run.head.values, values)

    def _replay(self, run: Run, event: Event) -> Steps[None]:
        assert event.input is not None
        yield from self._settle_orphans(run)
        self.reuse.start_run(run)
        run.restart_with(event.input.input)

    def _orphans(self) -> Steps[list[tuple[Entry, list[OrphanedEdit]]]]:
        """Return what people did to the steps of this run that the new route has not reached."""
        reuse, found = self.reuse, []
        for entry, layer in reuse.layer_of.items():
            if (entry.is_plain and entry.is_finished) or entry.run != reuse.run_index:
                continue
            was_entered = not entry.is_finished and reuse.counts[entry.name] > entry.position[1]
            if was_entered or entry.id in reuse.used or entry.id in self.done:
                continue
            if work := (yield from work_in_task(reuse.archive, entry, layer.branch.gaps)):
                found.append((entry, work))
        return found

    def left_over(self, node: str) -> Steps[list[OrphanedEdit]]:
        """Return all that is still to be done again, or asked about."""
        orphaned = yield from self._orphans()
        return [*(work for _, works in orphaned for work in works), *edits_among(self.events, node)]

    def _settle_orphans(self, run: Run) -> Steps[bool]:
        """Ask about each orphaned correction, and apply what is kept to the state. Say if there was any."""
        fields, orphaned = run.plan.fields, (yield from self._orphans())
        for entry, works in orphaned:
            now = run.head.values
            asked = {str(i): work.question(now.get(work.field)) for i, work in enumerate(works)}
            for question, work in zip(asked.values(), works, strict=True):
                if work.adds:
                    question["edited"] = folded(fields, now, work.field, work.values, now.get(work.field))
            discarded = _settle(run, entry.id, asked)
            change = _kept(fields, now, [work for at, work in enumerate(works) if str(at) not in discarded])
            yield from edits.edit(run.writer, RunRouting(run), change._replace(source=entry.id))
            report.values(run, run.head.values, change.values)
            self.done.add(entry.id)
        return bool(orphaned)


def _kept(fields: Fields, now: Values, orphans: list[OrphanedEdit]) -> edits.Change:
    """Return the change that keeps these edits, though their steps are not reached."""
    values: Values = {}
    goto: list[Any] = []
    writes: Writes = []
    for orphan in orphans:
        name, state = orphan.field, now | values
        if name == GOTO:
            goto += orphan.values[0]
        elif name not in fields.by_name:
            continue
        elif orphan.adds:
            values[name] = folded(fields, state, name, orphan.values, state.get(name))
            writes += [(name, value) for value in orphan.values]
        elif orphan.is_write:
            values |= fields.fold(state, [(name, value) for value in orphan.values], whole_step=False)
        else:
            values[name] = orphan.values[0]
    replaced = {orphan.field for orphan in orphans if not orphan.adds}
    return edits.Change(values, [write for write in writes if write[0] not in replaced], goto)


def _settle(run: Run, topic: str, conflicts: dict[str, Any]) -> set[str]:
    """Return the conflicts that a person chose to discard. Pause for each that has no answer yet."""
    answers = questions.ask_between_steps(run, topic, conflicts, _CHOICES)
    return {key for key, answer in answers.items() if answer == "discard"}
