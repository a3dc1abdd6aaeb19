"""Leading one run of one graph along its script, between its steps."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final

from redraft.checkpoint.codec import find_opaque
from redraft.checkpoint.log.packing import Packed
from redraft.constants import END, START, TASKS
from redraft.engine import edits, snapshot, step, updates
from redraft.engine.effects import Steps, perform
from redraft.engine.execute import RunRouting
from redraft.engine.memories import Memories
from redraft.engine.model.fields import deep_copy
from redraft.engine.model.notes import Details
from redraft.engine.model.records import DONE, AuditRecord, Checkpoint
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.errors import GraphBubbleUp, GraphInterrupt
from redraft.replay.case import Change, Input, Script, Settings, Step, Value
from redraft.replay.findings import Where
from redraft.replay.report import Difference
from redraft.replay.tasks import Rerun
from redraft.review import rejection

if TYPE_CHECKING:
    from redraft.replay.replayer import Replayer

_MOST_ASTRAY: Final = 25
"""How many steps in a row a run may take that its script does not have."""


class Follower:
    """The engine's `Reuse` in a replay. Without a script, its graph just runs, with nothing to compare."""

    def __init__(
        self, replayer: Replayer, script: Script | None, where: Where, outer: Follower | None
    ) -> None:
        self.replayer, self.findings = replayer, replayer.findings
        self._script, self._where, self._outer = script, where, outer
        self._moves = script.moves if script else []
        self._at = next((at + 1 for at, move in enumerate(self._moves) if isinstance(move, Input)), 0)
        self._step: Step | None = None
        """The recorded step that is under way."""
        self._head: Checkpoint | None = None
        """Where the step that is under way began."""
        self._turn = self._astray = 0
        self._reruns: list[Rerun] = []
        self._last: list[Rerun] = []
        """The tasks of the step before."""
        self._tainted: dict[str, list[Difference]] = {}
        """The fields that differ from the record, with the differences that made them."""
        self._has_strayed = outer is not None and not self.findings.is_clean
        """Its input, its memory or its route may differ, and so may any field."""
        self._restored: set[str] = set()
        self.route_differences: list[Difference] = []
        """Those of the way to the step that is under way."""

    @property
    def calls(self) -> Replayer:
        return self.replayer

    def inside(self, run: Run, script: Script | None, where: Where) -> Follower:
        """Return the follower of a graph that one of its tasks calls."""
        return Follower(self.replayer, script, where, self)

    def taint(self, name: str, differences: Iterable[Difference]) -> None:
        """Note that a field differs, so that what follows from that is not laid to its reducer."""
        found = list(differences)
        self._tainted.setdefault(name, []).extend(found)
        if self._outer is not None:
            self._outer.taint(name, found)

    def restore(self, name: str) -> list[Difference]:
        """Give a field its recorded value once the step ends. Return the last difference that it had."""
        self._restored.add(name)
        return self._tainted.get(name, [])[-1:]

    def was_approved(self, run: Run) -> bool:
        return True

    def decide(self, tasks: Sequence[Task], only: Container[str] | None = None) -> dict[str, Rerun]:
        recorded = {task.index: task for task in self._step.tasks} if self._step else {}
        nodes, order, found = self._where.nodes, self._where.order, {}
        for index, task in enumerate(tasks):
            if task.node.action is None:
                self._take_input(task)
            elif task.record.status != DONE and (only is None or task.key in only):
                where = Where((*nodes, task.name), (*order, self._turn, index))
                own = recorded.get(index)
                found[task.key] = Rerun(self, task, own if own and own.node == task.name else None, where)
        self._reruns += found.values()
        self.replayer.under_way.update(found.values())
        return found

    def _take_input(self, task: Task) -> None:
        """Give a subgraph the recorded input, if it is the same but for ids, or was taken before an edit."""
        first = self._moves[0] if self._moves and self._outer is not None else None
        if not isinstance(first, Input) or self._script is None:
            return
        with suppress(TypeError):  # It holds a field that is never stored.
            if Value.of(task.arg).packed == first.value.packed:
                return
        given, untracked = first.value.get(), task.run.plan.fields.untracked
        if type(given) is dict and type(task.arg) is dict:
            given |= {name: value for name, value in task.arg.items() if name in untracked}
        if self._script.is_early or self.findings.comparer.same(given, task.arg):
            task.arg = given if find_opaque(given) is None else task.arg
        else:
            self._has_strayed = True

    # --- Between steps ---

    def catch_up(self, run: Run) -> Steps[None]:
        """Compare the step that has ended, and do again what people did before the next."""
        if self.findings.has_stopped:
            self.findings.stop()
        if self._head is not None and run.head is not self._head:
            self._end_step(run)
        self._head = self._step = None
        if self._script is not None:
            yield from self._go_on(run)
        self._head = run.head
        self._turn += 1

    def _go_on(self, run: Run) -> Steps[None]:
        while self._at < len(self._moves):
            move = self._moves[self._at]
            if isinstance(move, Settings):
                self.replayer.configure(run, move)
            elif isinstance(move, Input):
                run.restart_with(move.value.get())
                self._last, run.memories = [], Memories()
            elif isinstance(move, Change):
                yield from self._change(run, move)
            elif not self._is_due(run, move) and not self._rejoin(run):
                return
            elif self._moves[self._at] is not move:
                continue
            elif not move.stops:
                self._begin_step(run, move)
                return
            elif not (yield from self._stop_at(run, move)):
                return
            self._at += 1

    def _begin_step(self, run: Run, recorded: Step) -> None:
        """The count of steps starts anew where the thread was continued."""
        self._step, self._astray = recorded, 0
        if run.head.step >= run.stop or any(task.questions or task.is_edited for task in recorded.tasks):
            run.stop = run.head.step + run.options.limit + 2

    def _end_step(self, run: Run) -> None:
        recorded, records = self._step, {record.key: record for record in run.finished}
        for rerun in self._reruns:
            record = records.get(rerun.task.key, rerun.task.record)
            if record.handled:
                self._compare_handled(rerun, record)
            rerun.task.record = record
        self._finish_tasks()
        if recorded is not None:
            self._at += not recorded.stops
            self._compare_state(run, recorded)
        self._restored, self.route_differences = set(), []

    def _finish_tasks(self) -> None:
        for rerun in self._reruns:
            rerun.finish()
        self.replayer.under_way.difference_update(self._reruns)
        self._last, self._reruns = self._reruns or self._last, []

    def _compare_handled(self, rerun: Rerun, record: Any) -> None:
        """An error handler's writes are seen only now, once they are folded."""
        recorded = rerun.recorded
        if recorded is not None and recorded.is_handled:
            rerun.task.record = record.copy()
            rerun.compare_writes(rerun.task, recorded)
        elif recorded is not None and not self.findings.has_stopped:
            found = self.findings.differ(rerun.where, "error", "fails, and its error handler takes over")
            for name, _ in (*record.writes, *recorded.writes):
                self.taint(name, [found])

    # --- The state ---

    def _compare_state(self, run: Run, recorded: Step) -> None:
        expected = {name: value for task in recorded.tasks for name, value in task.writes} | recorded.state
        fields, overwritten = _stored_fields(run), run.plan.fields.overwritten
        for name, value in expected.items():
            if fields.get(name) == value.packed:
                self._tainted.pop(name, None)
            elif name in run.head.values and (name in recorded.state or name not in overwritten):
                self._compare_field(run, name, value.get())

    def _compare_field(self, run: Run, name: str, expected: Any) -> None:
        got = run.head.values[name]
        if name in self._restored or self.findings.comparer.same(expected, got):
            self._tainted.pop(name, None)
            if find_opaque(expected) is None:
                run.head.values = run.head.values | {name: expected}
                run.writer.amend([name])
        elif name not in self._tainted and not self._has_strayed and name not in self.replayer.mutated:
            writers = [rerun.where for rerun in self._last if name in dict(rerun.task.record.writes)]
            where, summary = (
                (writers or [self.last_place])[-1],
                f"writes the same, but the reducer of {name} folds it otherwise",
            )
            self.taint(
                name, [self.findings.differ(where, "state", summary, expected, deep_copy(got), name=name)]
            )

    @property
    def last_place(self) -> Where:
        """The last task that has ended, or else the start of the graph."""
        if self._last:
            return self._last[-1].where
        return Where((*self._where.nodes, START), (*self._where.order, self._turn))

    # --- Routes ---

    def _is_due(self, run: Run, recorded: Step) -> bool:
        """Say whether the recorded nodes are due. Note where the route, or what is sent along, differs."""
        due = _due(run)
        if recorded.due is None:
            return True
        if recorded.due != due:
            if not self._astray:
                summary = f"leads to {_listed(due)} in place of {_listed(recorded.due)}"
                self.route_differences = [
                    self.findings.differ(self._router(), "route", summary, recorded.due, due)
                ]
            return False
        if recorded.sends is not None and _stored_fields(run).get(TASKS) != recorded.sends.packed:
            expected, got = recorded.sends.get(), list(run.head.frontier.sends)
            if not self.findings.comparer.same(expected, got):
                summary = f"sends other arguments to {_listed([send.node for send in got])}"
                self.route_differences = [
                    self.findings.differ(self._router(), "route", summary, expected, got)
                ]
        return True

    def _router(self) -> Where:
        """Return the task of the last step whose choice has changed, or else its last."""
        for rerun in self._last:
            record = rerun.task.record
            chosen = [getattr(target, "node", target) for target in (*record.goto, *record.routes)]
            if rerun.recorded is not None and chosen != rerun.recorded.routes:
                return rerun.where
        return self.last_place

    def _rejoin(self, run: Run) -> bool:
        """After another route, move on to the next recorded step of this run with these nodes, if any."""
        due, self._astray = _due(run), self._astray + 1
        for at in range(self._at, len(self._moves)):
            move = self._moves[at]
            if isinstance(move, Input) and due:
                break
            if isinstance(move, Input) or (isinstance(move, Step) and move.due == due):
                here = self._moves[self._at]
                is_edit_next = (
                    isinstance(here, Step) and here.stops and isinstance(self._moves[self._at + 1], Change)
                )
                self._at = self._at + 1 if is_edit_next else at
                self._has_strayed = True
                return True
        self._has_strayed = True
        if self._astray > _MOST_ASTRAY:
            self.findings.stop()
        return False

    # --- Where the thread stopped ---

    def _stop_at(self, run: Run, recorded: Step) -> Steps[bool]:
        """Run the tasks that had begun in a step that did not end. Say whether the script goes on."""
        is_last, self._step = self._at + 1 == len(self._moves), recorded
        if is_last and (not recorded.due or self._is_left(run)):
            return False
        keys, ending = run.head.frontier.write_order(), None
        tasks = [task for task in recorded.tasks if task.index < len(keys)]
        finished = [keys[task.index] for task in tasks if task.status == "done"]
        for part in filter(None, (finished, *([keys[t.index]] for t in tasks if t.status != "done"))):
            try:
                yield from step.finish_some(run, part)
            except Exception as error:
                if not isinstance(error, GraphBubbleUp):
                    self.replayer.note_error(error, self.last_place)
                ending = error if ending is None or isinstance(ending, GraphInterrupt) else ending
            self._finish_tasks()
        yield from perform(run.writer.commit())
        if is_last:
            raise ending if ending is not None and self._outer is not None else GraphInterrupt()
        self._step = None
        return True

    def _is_left(self, run: Run) -> bool:
        """Say whether a subgraph ended here, by a command or an error, and the node around it went on."""
        around = run.parent.owner.revision if run.parent is not None else None
        return isinstance(around, Rerun) and around.recorded is not None and around.recorded.has_returned

    def _change(self, run: Run, change: Change) -> Steps[None]:
        """Give fields the values that a person gave them, or end the run as they did."""
        writer, fields = run.writer, run.plan.fields
        now = run.head.values if change.kind == "command" else snapshot.overlaid(run.plan, run.head)
        for fix in change.fixes:
            explained = [*self._tainted.get(fix.field, ()), *self.route_differences]
            self.findings.reach(fix, deep_copy(now.get(fix.field)), explained)
        values = {name: value.get() for name, value in change.values.items() if name in fields.by_name}
        goto = change.goto.get() if change.goto else ()
        yield from perform(writer.commit())
        if change.kind == "rejection":
            yield from rejection.end_run(writer, rejection.refusal(writer, change.by, change.reason), {})
            yield from edits.edit(writer, RunRouting(run), edits.Change(values), kind=None)
        elif change.kind == "edit":
            yield from edits.edit(writer, RunRouting(run), edits.Change(values, goto=goto), kind=None)
        else:
            details = Details(as_node=change.as_node, goto=goto, amends=change.kind == "command")
            act = AuditRecord("update", None, None, "", details=details)
            yield from updates.redo(writer, RunRouting(run), act, values, in_place=True)
        for name in values:
            self._tainted.pop(name, None)
        self.route_differences = []


def _stored_fields(run: Run) -> dict[str, Packed]:
    recorder: Any = run.writer.recorder
    fields: dict[str, Packed] = recorder.stored.fields
    return fields


def _due(run: Run) -> list[str]:
    frontier = run.head.frontier
    return [*sorted(frontier.due), *(send.node for send in frontier.sends)]


def _listed(nodes: Sequence[str]) -> str:
    counted = {name: nodes.count(name) for name in dict.fromkeys(nodes)}
    return ", ".join(name if n == 1 else f"{name} ({n} times)" for name, n in counted.items()) or END
