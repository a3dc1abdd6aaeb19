"""Between the steps of a recompute: doing again what people did on the old branch, or asking them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redraft.checkpoint.log.packing import canonical
from redraft.constants import TASKS
from redraft.engine import edits, opening, report, scheduler, snapshot, step
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Values
from redraft.engine.model.records import DONE, GATE, PAUSED, WROTE, AuditRecord, Record
from redraft.engine.run import Run
from redraft.errors import GraphInterrupt, InvalidEditError
from redraft.review import matching
from redraft.review.branch import Branch, Entry, Event, place_of
from redraft.review.conflicts import GOTO, Stranded, conflict, edits_among, folded, work_in_task, writes_of
from redraft.review.fingerprints import form, same
from redraft.review.layers import Layer
from redraft.types import Interrupt

if TYPE_CHECKING:
    from redraft.review.recall import Recall

_CHOICES = {"enum": ["keep", "discard"], "type": "string"}


class Redoing:
    def __init__(self, recall: Recall, layers: Sequence[Layer], branches: Sequence[Branch]) -> None:
        self.recall = recall
        self.done = {event.act.source for branch in branches for event in branch.events if event.act}
        """The ids of the acts that were done again, and of the stranded steps that were asked about."""
        events = [event for layer in layers for event in layer.events()]
        acts = {event.act.id: event for event in events if event.act and event.act.id not in self.done}
        inputs = {e.run: e for e in reversed(events) if e.act is None and e.run >= recall.run_index}
        self.events = sorted([*acts.values(), *inputs.values()], key=lambda event: event.run)
        """Those still to come, in order."""

    def catch_up(self, run: Run) -> Steps[None]:
        """Go through the events up to the last one that belongs here. At the end of a run, through all."""
        while True:
            place = place_of(run.head, self.recall.counts)
            ours = [event for event in self.events if event.run <= self.recall.run_index]
            if not any(not place or event.place & place for event in ours):
                break
            event = ours[0]
            if not place and not event.place and (yield from self._settle_stranded(run)):
                continue
            if event.act is not None:
                yield from self._redo(
                    run, event, event.act, bool(event.place & place) or event.place == place
                )
            else:
                yield from self._replay(run, event)
            self.events.remove(event)
        if not place:
            yield from self._settle_stranded(run)
        if (run.before or run.after) and run.head.frontier.entries():
            self._break(run)

    def _redo(self, run: Run, event: Event, act: AuditRecord, in_place: bool) -> Steps[None]:
        if in_place and event.first:
            tasks = self.recall.prepare(run, step.due_tasks(run), event.first)
            yield from step.finish_some(run, [task for task in tasks if task.status != DONE])
            self.recall.used.update(record.source for record in snapshot.finished(run.head))
        now = run.head.values if "amends" in act.details else snapshot.overlaid(run.plan, run.head)
        changes = {name: pair for name, pair in act.changes.items() if name in run.plan.fields.by_name}
        kept, disputed = {}, {}
        for name, (base, edited) in changes.items():
            if not same(current := now.get(name), base):
                edited = folded(run.plan.fields, now, name, writes_of(act, name), edited)
                if not same(current, edited):
                    disputed[name] = conflict(name, base, edited, current)
            kept[name] = edited
        discarded = _settle(run, act.id, disputed)
        values = {name: value for name, value in kept.items() if name not in discarded}
        yield from edits.redo(run, act, values, in_place=in_place and (bool(values) or not changes))
        report.values(run, run.head.values, values)

    def _replay(self, run: Run, event: Event) -> Steps[None]:
        assert event.input is not None
        yield from self._settle_stranded(run)
        guard, run.guard = run.guard, None  # It was checked when it was given.
        opening.take_input(run, run.head, event.input.input)
        run.guard, run.stop = guard, run.head.step + run.limit + 1
        self.recall.run_index += 1
        self.recall.counts.clear()

    def _stranded(self) -> Steps[list[tuple[Entry, list[Stranded]]]]:
        """Return what people did to the steps of this run that the new route has not reached."""
        recall, found = self.recall, []
        for entry, layer in recall.layer_of.items():
            if (entry.is_plain and entry.is_finished) or entry.run != recall.run_index:
                continue
            was_entered = not entry.is_finished and recall.counts[entry.name] > entry.position[1]
            if was_entered or entry.id in recall.used or entry.id in self.done:
                continue
            if work := (yield from work_in_task(recall.archive, entry, layer.branch.gaps)):
                found.append((entry, work))
        return found

    def left_over(self, node: str) -> Steps[list[Stranded]]:
        """Return all that is still to be done again, or asked about."""
        stranded = yield from self._stranded()
        return [*(work for _, works in stranded for work in works), *edits_among(self.events, node)]

    def _settle_stranded(self, run: Run) -> Steps[bool]:
        """Ask about each stranded correction, and apply what is kept to the state. Say if there was any."""
        fields, stranded = run.plan.fields, (yield from self._stranded())
        for entry, works in stranded:
            now = run.head.values
            questions = {str(i): work.question(now.get(work.field)) for i, work in enumerate(works)}
            for question, work in zip(questions.values(), works, strict=True):
                if work.adds:
                    question["edited"] = folded(fields, now, work.field, work.values, now.get(work.field))
            discarded = _settle(run, entry.id, questions)
            values: Values = {}
            goto, writes = [], []
            for index, work in enumerate(works):
                if str(index) in discarded:
                    continue
                if work.field == GOTO:
                    goto += work.values[0]
                elif work.field in fields.by_name and work.adds:
                    state = now | values
                    values[work.field] = folded(fields, state, work.field, work.values, state.get(work.field))
                    writes += [(work.field, value) for value in work.values]
                elif work.field in fields.by_name and work.is_write:
                    values |= fields.fold(
                        now | values, [(work.field, v) for v in work.values], whole_step=False
                    )
                elif work.field in fields.by_name:
                    values[work.field] = work.values[0]
            replaced = {w.field for i, w in enumerate(works) if not w.adds and str(i) not in discarded}
            edits.replace_values(run, values, entry.id, goto, [w for w in writes if w[0] not in replaced])
            report.values(run, run.head.values, values)
            self.done.add(entry.id)
        return bool(stranded)

    def _break(self, run: Run) -> None:
        """Pause at a breakpoint, unless the old branch went on from this very state."""
        head = run.head
        is_after = any(name in run.after for name in head.ran)
        if not (is_after or scheduler.at_breakpoint(run)):
            return
        gate = head.tasks.get(GATE)
        if (gate is not None and gate.status == WROTE) or self._is_approved(run):
            return
        _keep_gate(run, status=WROTE, interrupts=())
        run.halt = "interrupt_after" if is_after else "interrupt_before"
        raise GraphInterrupt()

    def _is_approved(self, run: Run) -> bool:
        recall, head = self.recall, run.head
        if any(key != GATE for key in head.tasks):
            return True  # The step has begun.
        acts = recall.archive.acts_on(head)
        if run.resumed is head and any("as_node" in act.details and act.source is None for act in acts):
            return True  # A person has just put the thread here.
        sends = form(list(head.frontier.sends)) if head.frontier.sends else None
        name = head.frontier.entries()[0][1]
        candidates = (*recall.at((name, recall.counts[name], 0)), *recall.of_node(name))
        return any(
            entry.status
            and entry.id not in recall.used
            and entry.checkpoint.frontier.due.keys() == head.frontier.due.keys()
            and canonical(entry.fields.get(TASKS)) == sends
            and matching.same_state(run.plan, entry, head.values)
            for entry in candidates
        )


def _keep_gate(run: Run, **changes: Any) -> None:
    gate = (run.head.tasks.get(GATE) or Record(GATE, GATE)).copy(**changes)
    run.keep(gate)
    run.head.note(gate)


def _settle(run: Run, topic: str, conflicts: dict[str, Any]) -> set[str]:
    """Return the conflicts that a person chose to discard. Pause for each that has no answer yet."""
    head, root = run.head, run.root
    holder = run.parent.lineage()[-1] if run.parent else head.tasks.get(GATE, Record(GATE, GATE))
    discarded = set()
    for key, value in conflicts.items():
        question = Interrupt.from_ns(
            value, f"{run.ns} {head.anchor or head.stamp()} {topic} {key}", response_schema=_CHOICES
        )
        found = holder.answers.get(question.id) or root.offered.get(question.id)
        if found is None:
            _keep_gate(run, status=PAUSED, interrupts=(question,), answers=holder.answers)
            raise GraphInterrupt((question,))
        if found[1] not in _CHOICES["enum"]:
            error = InvalidEditError(f"Answer this conflict with 'keep' or 'discard', not {found[1]!r}")
            error._invalid_resume = True  # type: ignore[attr-defined]
            raise error
        if question.id not in holder.answers:
            holder.answers = {**holder.answers, question.id: found}
            root.audit("answer", answers=[found])
        if found[1] == "discard":
            discarded.add(key)
    if GATE in head.tasks:
        _keep_gate(run, status=DONE, answers=holder.answers)
        head.tasks = {key: record for key, record in head.tasks.items() if key != GATE}
    return discarded
