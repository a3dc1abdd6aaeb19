"""Between the steps of a recompute: doing again what people did on the old branch, or asking them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redraft.checkpoint.log.packing import canonical
from redraft.constants import TASKS
from redraft.engine import edits, opening, report, scheduler, snapshot
from redraft.engine.effects import Steps
from redraft.engine.fields import Values
from redraft.engine.records import DONE, GATE, PAUSED, WROTE, Act, Record
from redraft.engine.run import Run
from redraft.errors import GraphInterrupt, InvalidEditError
from redraft.review import matching
from redraft.review.branch import Branch, Entry, Event, shown, writes_to
from redraft.review.fingerprints import form, same
from redraft.review.revising import conflict
from redraft.types import Interrupt

if TYPE_CHECKING:
    from redraft.review.recall import Layer, Recall

_CHOICES = {"enum": ["keep", "discard"], "type": "string"}


class Redoing:
    def __init__(self, recall: Recall, layers: Sequence[Layer], branches: Sequence[Branch]) -> None:
        self.recall = recall
        self.done = {event.act.source for branch in branches for event in branch.events if event.act}
        self.events: list[Event] = []
        inputs: dict[int, Event] = {}
        for layer in layers:
            for event in layer.events():
                if event.act is None:
                    inputs.setdefault(event.run, event)
                elif event.act.id not in self.done:
                    self.events.append(event)
        self.events = sorted([*self.events, *inputs.values()], key=lambda event: event.run)
        self.events = [event for event in self.events if event.act or event.run >= recall.run_index]

    def catch_up(self, run: Run) -> Steps[None]:
        recall = self.recall
        while True:
            due = {(name, recall.counts[name]) for _, name in run.head.frontier.entries()}
            ours = [event for event in self.events if event.run <= recall.run_index]
            if not any(not due or event.place & due for event in ours):
                break
            event = ours[0]
            if event.act is not None:
                yield from self._redo(
                    run, event, event.act, in_place=bool(event.place & due) or due == event.place
                )
            else:
                yield from self._settle_orphans(run)
                self._replay(run, event)
            self.events.remove(event)
        if not due:
            yield from self._settle_orphans(run)
        elif run.before or run.after:
            self._break(run)

    def _redo(self, run: Run, event: Event, act: Act, *, in_place: bool) -> Steps[None]:
        if in_place and event.first:
            tasks = self.recall.prepare(run, scheduler.due_tasks(run), event.first)
            yield from scheduler.finish_some(run, [task for task in tasks if task.status != DONE])
        now = run.head.values if "amends" in act.details else snapshot.overlaid(run.plan, run.head)
        changes = {name: pair for name, pair in act.changes.items() if name in run.plan.fields.by_name}
        disputed = {
            name: conflict(name, base, edited, now.get(name))
            for name, (base, edited) in changes.items()
            if not same(now.get(name), base) and not same(now.get(name), edited)
        }
        discarded = _settle(run, act.id, disputed)
        values = {name: edited for name, (_, edited) in changes.items() if name not in discarded}
        yield from edits.redo(run, act, values, in_place=in_place and (bool(values) or not changes))
        report.values(run, run.head.values, values)

    def _replay(self, run: Run, event: Event) -> None:
        assert event.input is not None
        guard, run.guard = run.guard, None
        opening.take_input(run, run.head, event.input.input)
        run.guard, run.stop = guard, run.head.step + run.limit + 1
        self.recall.run_index += 1
        self.recall.counts.clear()

    def _settle_orphans(self, run: Run) -> Steps[None]:
        """Ask about what people did to steps that the new route never reached."""
        recall, fields = self.recall, run.plan.fields
        for entry, layer in list(recall.layer_of.items()):
            record = entry.record
            if entry.run != recall.run_index or not (record.replaced or record.children):
                continue
            if (
                entry.id in recall.used
                or entry.id in self.done
                or (not entry.is_finished and self._was_reached(entry))
            ):
                continue
            left = yield from self._human_work(entry, layer.branch)
            if not left:
                continue
            now = run.head.values
            questions = {
                str(i): conflict(name, base, edited, now.get(name))
                for i, (name, base, edited, _) in enumerate(left)
            }
            discarded = _settle(run, entry.id, questions)
            values: Values = {}
            for index, (name, _, edited, is_write) in enumerate(left):
                if str(index) not in discarded and name in fields.by_name:
                    values |= (
                        fields.fold(now | values, [(name, edited)], whole_step=False)
                        if is_write
                        else {name: edited}
                    )
            edits.replace_values(run, values, entry.id)
            self.done.add(entry.id)

    def _was_reached(self, entry: Entry) -> bool:
        name, nth, _ = entry.position
        return self.recall.counts[name] > nth

    def _human_work(self, entry: Entry, branch: Branch) -> Steps[list[tuple[str, Any, Any, bool]]]:
        """Return each field that was corrected or edited in a task: before, after, and if that is a write."""
        record = entry.record
        fix = self.recall.note["fixes"].get(entry.id, {"values": {}})["values"]
        bases = {**{name: writes_to(record, name) for name in fix}, **record.replaced}
        found = [
            (name, shown(base), fix.get(name, shown(writes_to(record, name))), True)
            for name, base in bases.items()
        ]
        for inner in (yield from self.recall.archive.inside(entry, branch.gaps)) if record.children else ():
            for nested in inner.entries:
                found += yield from self._human_work(nested, inner)
            acts = (event.act for event in inner.events if event.act)
            found += [
                (name, base, edited, False) for act in acts for name, (base, edited) in act.changes.items()
            ]
        return found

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
        here = recall.at.get((recall.run_index, (name, recall.counts[name], 0)), ())
        candidates = (*here, *recall.by_node.get((recall.run_index, name), ()))
        return any(
            entry.record.status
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
    holder = list(run.parent.lineage())[-1] if run.parent else head.tasks.get(GATE, Record(GATE, GATE))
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
