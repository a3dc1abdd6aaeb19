"""One task of a replay, beside its record: its questions, the graphs that it calls, and its writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from redraft.calls import node_runs
from redraft.checkpoint.codec import find_opaque
from redraft.checkpoint.log.packing import pack
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Writes, deep_copy
from redraft.engine.model.records import WROTE, Answered, Record
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.errors import GraphInterrupt
from redraft.replay import case
from redraft.replay.capture import place_of
from redraft.replay.capture_tasks import whole_call
from redraft.replay.case import Fix, Question, Script, Value
from redraft.replay.findings import Where
from redraft.replay.records import Records
from redraft.replay.report import Difference
from redraft.review.correction.conflicts import GOTO, shown
from redraft.review.correction.messages import ids_in
from redraft.review.correction.permissions import requested_calls
from redraft.types import Interrupt

if TYPE_CHECKING:
    from redraft.replay.follower import Follower


class Rerun:
    """The engine's `Revision` in a replay. A task that the thread did not have here has no `recorded`."""

    source: str | None = None
    earlier_answers: Sequence[tuple[Any, Any]] = ()
    skips_cache = True

    def __init__(self, follower: Follower, task: Task, recorded: case.Task | None, where: Where) -> None:
        self.follower, self.findings = follower, follower.findings
        self.task, self.recorded, self.where = task, recorded, where
        self.is_given = False
        """Its node was not called."""
        self._records: Records | None = None
        self._questions = list(recorded.questions) if recorded else []
        self._scripts = list(recorded.graphs) if recorded else []
        self._argument_fixes: list[Fix] = []
        """The tool calls that its answers have edited. Its recorded writes are what those made of them."""
        self._followers: dict[tuple[str, str], Follower] = {}
        if task.node.retry and recorded is not None and (recorded.error or recorded.is_handled):
            hurried = [policy._replace(initial_interval=0, jitter=False) for policy in task.node.retry]
            task.node = replace(task.node, retry=hurried)

    @property
    def records(self) -> Records:
        if self._records is None:
            with self.follower.replayer.lock:
                self._records = self._records or Records(self.follower.replayer, self.recorded, self.where)
        return self._records

    # --- Before and after its node ---

    def keep(self, task: Task) -> Steps[Record | None]:
        """Return the recorded writes of a node that acts, or whose result came from a cache."""
        yield from ()
        self.task, recorded = task, self.recorded
        is_cached = recorded is not None and recorded.is_cached and task.node.cache is not None
        self.is_given = task.node.rerun == "ask" or is_cached or (recorded is not None and recorded.is_effect)
        if not self.is_given:
            return None
        if recorded is None:
            return self._given_by_call(task)
        if not recorded.has_returned:
            raise GraphInterrupt
        for fix in recorded.fixes:
            self.findings.reach(fix, fix.original.get())
        writes = [(name, value.get()) for name, value in recorded.writes]
        return _returning(task, writes, recorded.goto.get() if recorded.goto else ())

    def _given_by_call(self, task: Task) -> Record:
        """In a graph that keeps no checkpoints, such a node's run is recorded as a call."""
        call = node_runs.begin(task)
        records = None if call is None else self.follower.replayer.records_for(call)
        found = None if call is None or records is None else records.take(call)
        if found is None:
            self.findings.differ(self.where, "request", 'has rerun="ask" and no recorded run', name=task.name)
            self.findings.stop()
        if found.result is None:
            raise RuntimeError(f"The node {task.name!r} failed when the thread ran")
        result = found.result.get()
        return _returning(task, [(name, value) for name, value in result["writes"]], result["goto"])

    def note_effects(self, task: Task) -> None:
        pass

    def can_hold(self, task: Task) -> Steps[bool]:
        yield from ()
        return False

    def settle(self, task: Task) -> Steps[Record]:
        """Compare a node's writes with the recorded ones, and put in what people corrected."""
        yield from ()
        recorded, record = self.recorded, task.record
        if self.findings.has_stopped:
            self.findings.stop()
        if recorded is not None and not recorded.has_returned:
            if not recorded.is_edited:
                self._note_return(task, recorded)
            raise GraphInterrupt
        if recorded is None:
            return record
        self.compare_writes(task, recorded)
        return record

    def _note_return(self, task: Task, recorded: case.Task) -> None:
        """Note that a node returns which did not. Where its reducer had failed, that may fail again."""
        if recorded.status == "failed":
            fields = task.run.plan.fields
            fields.try_fold(task.head.values, task.record.writes)
            pack([value for name, value in task.record.writes if name not in fields.untracked])
            self.findings.differ(
                self.where, "error", f"no longer fails with {recorded.error}", recorded.error
            )
        else:
            self._note_unasked()

    def compare_writes(self, task: Task, recorded: case.Task) -> None:
        record, untracked = task.record, task.run.plan.fields.untracked
        own, theirs = _by_field(record.writes), _by_field(recorded.writes)
        fixes = {fix.field: fix for fix in recorded.fixes}
        for name in {**theirs, **own, **fixes}:
            today, values = own.get(name, []), theirs.get(name, [])
            if name in untracked or name == GOTO or (name not in fixes and _are_identical(values, today)):
                continue
            known, old = ids_in(task.head.values.values()), [value.get() for value in values]
            expected, got = fixes[name].original.get() if name in fixes else shown(old), shown(today)
            is_same = self.findings.comparer.same(expected, got, known) and (
                name in fixes or len(old) == len(today)
            )
            found = [] if is_same else [self._differ(name, expected, got, known, bool(today))]
            if name in fixes:
                self.findings.reach(fixes[name], deep_copy(got), found)
            elif found and self._argument_fixes:
                found += self.follower.restore(name)
                for fix in self._argument_fixes:
                    self.findings.explain(fix, found)
            elif found:
                self.follower.taint(name, found)
                continue
            if find_opaque(old) is None and name in task.run.plan.fields.by_name:
                # With the recorded ids and clocks in the state, later requests are the recorded ones.
                record.writes, task.shown = _replaced(record.writes, name, old), None
        if GOTO in fixes:
            self.findings.reach(fixes[GOTO], list(record.goto))
            record.goto = fixes[GOTO].corrected.get()

    def _differ(self, name: str, expected: Any, got: Any, known: set[str], is_written: bool) -> Difference:
        summary = f"writes another value to {name}" if is_written else f"no longer writes {name}"
        return self.findings.differ(
            self.where, "write", summary, expected, deep_copy(got), name=name, known=known
        )

    def finish(self) -> None:
        """Once its routers have run too: note what the task no longer does."""
        recorded = self.recorded
        if recorded is None or recorded.status != "done" or self.is_given or recorded.is_handled:
            return
        self._note_unasked()
        if recorded.calls:
            self.records.note_unused()
        if self._scripts and not any(call.fix for call in case.with_inner(recorded.calls)):
            nodes = [[task.node for task in script.tasks()] for script in self._scripts]
            self.findings.differ(self.where, "route", "no longer calls a graph that it called", nodes[0])

    # --- Questions ---

    def answer(self, task: Task, question: Interrupt) -> Answered | None:
        """Return the recorded answer to a question, or None where the thread still waits for it."""
        comparer, recorded = self.findings.comparer, self.recorded
        equal = (each for each in self._questions if comparer.same(each.value.get(), question.value))
        found, differences = next(equal, None), []
        if found is None and self._questions:
            found = self._questions[0]
            if recorded is None or not recorded.is_edited:  # An answer may outlast an edit of its question.
                summary, expected = "asks another question", found.value.get()
                differences = [
                    self.findings.differ(self.where, "question", summary, expected, question.value)
                ]
        if found is None:
            if recorded is not None and recorded.status in ("begun", "paused") and not recorded.questions:
                return None
            self.findings.differ(self.where, "question", "asks a new question", None, question.value)
            self.findings.stop()
        self._questions.remove(found)
        self._reach_arguments(found, question.value, differences)
        return None if found.answer is None else (question, found.answer.get())

    def _reach_arguments(self, found: Question, asked: Any, differences: list[Difference]) -> None:
        old, new = requested_calls(found.value.get()) if found.fixes else [], requested_calls(asked)
        for fix in found.fixes:
            original = fix.original.get()
            for before, now in zip(old, new, strict=False):
                if before["name"] == now["name"] == fix.field and before.get("args") == original:
                    today = now.get("args")
                elif whole_call(before) == original:
                    today = whole_call(now)
                else:
                    continue
                self.findings.reach(fix, today, [*differences, *self.follower.route_differences])
                self._argument_fixes.append(fix)

    def _note_unasked(self) -> None:
        for question in self._questions:
            self.findings.differ(self.where, "question", "no longer asks a question", question.value.get())
        self._questions = []

    # --- The graphs that it calls ---

    def reuse_in(self, run: Run) -> Steps[Follower]:
        yield from ()
        return self.follower.replayer.follow(run)

    def follower_for(self, run: Run) -> Follower:
        """Return what leads a graph that the task calls. Another attempt goes on with the same."""
        key = run.ns, run.writer.notes.get("caller", "")
        if run.continues and key in self._followers:
            return self._followers[key]
        has_steps = run.writer.journal is not None and run.parent is not None
        script = self._script_for(run) if has_steps else None
        if script is None and has_steps and self.recorded is not None and not self.recorded.has_returned:
            raise GraphInterrupt  # The thread got no further.
        where = self.where._replace(order=(*self.where.order, len(self._followers)))
        follower = self._followers[key] = self.follower.inside(run, script, where)
        return follower

    def _script_for(self, run: Run) -> Script | None:
        def unfitness(script: Script) -> tuple[bool, ...]:
            first = next(script.tasks(), None)
            given = script.moves[0]
            assert isinstance(given, case.Input)
            is_same = self.findings.comparer.same(given.value.get(), run.head.input)
            return first is not None and first.node not in run.plan.nodes, not is_same, script.place != place

        place = place_of(run.ns)
        if not self._scripts:
            return None
        found = min(self._scripts, key=unfitness) if len(self._scripts) > 1 else self._scripts[0]
        self._scripts.remove(found)
        return found


def _returning(task: Task, writes: Writes, goto: Sequence[Any]) -> Record:
    known = [write for write in writes if write[0] in task.run.plan.fields.by_name]
    return task.record.copy(status=WROTE, origin="reused", writes=known, goto=goto)


def _by_field(writes: Sequence[tuple[str, Any]]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for name, value in writes:
        found.setdefault(name, []).append(value)
    return found


def _are_identical(recorded: list[Value], today: list[Any]) -> bool:
    return len(recorded) == len(today) and all(
        old.packed == pack(new).packed for old, new in zip(recorded, today, strict=True)
    )


def _replaced(writes: Writes, name: str, values: list[Any]) -> Writes:
    at = next((at for at, write in enumerate(writes) if write[0] == name), len(writes))
    others = [write for write in writes if write[0] != name]
    return [*others[:at], *((name, value) for value in values), *others[at:]]
