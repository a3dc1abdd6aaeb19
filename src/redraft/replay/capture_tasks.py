"""One task of a stored thread as a part of a case: its calls, questions, writes and corrections."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final, cast

from redraft.calls.earlier import Earlier
from redraft.calls.effects import returned
from redraft.calls.lanes import Path as Lane
from redraft.calls.lanes import position
from redraft.calls.values import extra_of
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.checkpoint.log.chain import Stored
from redraft.checkpoint.log.packing import DICT, LIST
from redraft.constants import TASKS
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import inside, remembers
from redraft.engine.model.notes import Gaps
from redraft.engine.model.records import DONE, FAILED, PAUSED, PENDING, WROTE, AuditRecord, Record
from redraft.replay.case import Call, Fix, Question, Task, Value
from redraft.review.branch import Archive, Branch, Entry, Path
from redraft.review.calls import LEFT, TAKEN_BACK, rows_of
from redraft.review.correction.conflicts import GOTO, shown
from redraft.review.correction.permissions import requested_calls
from redraft.review.fixes import writes_to

_STATUSES: Final[dict[int, Any]] = {
    DONE: "done",
    WROTE: "unrouted",
    PAUSED: "paused",
    FAILED: "failed",
    PENDING: "begun",
}
_GIVEN_AGAIN: Final = ("error", "partial", "choices", "writes")
_CUT_SHORT: Final = ("GraphRecursionError(", "NodeTimeoutError(", "NodeCancelledError(")
"""Errors that come from a call's limits, which are not stored, or from the time that it took."""


class Authors:
    """Finds who made a correction or gave an answer. The step may have been reused many times since."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._sources: dict[str, str | None] | None = None

    def _corrections(self) -> list[AuditRecord]:
        return [act for act in reversed(self._archive.acts) if act.kind == "correction"]

    def of_step(self, record: Record, name: str) -> Steps[AuditRecord | None]:
        if self._sources is None:
            lines = yield from self._archive.journal.lines(but=())
            self._sources = {
                checkpoint.task_id(ns, key): earlier.source
                for ns, line in lines.items()
                for checkpoint in line.values()
                if isinstance(checkpoint.stored, Stored)
                for key, earlier in checkpoint.tasks.items()
            }
        steps, source = set(), record.source
        while source is not None and source not in steps:
            steps.add(source)
            source = self._sources.get(source)
        own = (a for a in self._corrections() if a.details.get("step") in steps and "call" not in a.details)
        return next((a for a in own if name in a.changes or (name == GOTO and a.details.get("goto"))), None)

    def of_call(self, row: CallRow) -> Steps[AuditRecord | None]:
        ran = extra_of(row).get("ids", [row.source])[0]
        calls = yield from self._archive.all_calls()
        ids = {call.row.id for call in calls if ran in (call.row.id, call.row.source)}
        return next((act for act in self._corrections() if act.details.get("call") in ids), None)

    def of_answer(self, answer: Any) -> AuditRecord | None:
        acts = reversed(self._archive.acts)
        return next((act for act in acts if any(given == answer for _, given in act.answers)), None)


def _fix(name: str, original: Any, corrected: Any, act: AuditRecord | None) -> Fix:
    return Fix(name, Value.of(original), Value.of(corrected), *((act.by, act.reason) if act else ()))


def has_begun(archive: Archive, entry: Entry) -> Steps[bool]:
    """Say whether a task has left any trace."""
    if entry.status != PENDING:
        return not entry.record.by_hand
    if archive.calls_at(entry.checkpoint, entry.id):
        return True
    return bool((yield from archive.line(inside(entry.ns, entry.name, entry.id))))


def capture_task(
    archive: Archive, authors: Authors, path: Path, gaps: Gaps
) -> Steps[tuple[Task, list[Branch]]]:
    """Return a task without its graphs, and the branches of those that a replay of it calls."""
    entry = path[-1]
    task, stored = (
        Task(entry.name, status=_STATUSES[entry.status]),
        entry.checkpoint.stored.tasks.get(entry.key),
    )
    if stored is not None:
        task.writes = [(name, Value(packed)) for name, packed in stored.writes if name != TASKS]
        task.is_cached = entry.is_finished and not stored.row.microseconds
        targets = [*stored.row.goto, *stored.row.routes]
        if None in targets:
            targets = [getattr(to, "node", to) for to in (*entry.record.goto, *entry.record.routes)]
        task.routes, task.goto = targets, Value.of(list(entry.record.goto)) if stored.row.goto else None
    if stored is not None and not entry.is_plain:
        yield from _take_record(task, entry.record, authors)
    calls = _Calls(archive, authors, task)
    if rows := (yield from rows_of(archive, path)):
        yield from calls.take(Earlier(rows))
    branches = yield from archive.inside(entry, gaps)
    if stored is not None and not entry.is_plain:
        records = (record for branch in branches for record in branch.last.tasks.values())
        inner = {question.id for record in records for question in record.interrupts}
        task.questions = list(_questions(entry.record, calls.asked | inner, authors))
    return task, [branch for branch in branches if branch.ns not in calls.graphs]


def _take_record(task: Task, record: Record, authors: Authors) -> Steps[None]:
    task.is_handled = record.handled
    if record.error:
        task.error = record.error if isinstance(record.error, str) else repr(record.error)
    if task.status == "failed" and task.error.startswith(_CUT_SHORT):
        task.status = "begun"
    for name, original in record.replaced.items():
        act = yield from authors.of_step(record, name)
        fix = _fix(name, shown(original), shown(writes_to(record, name)), act)
        if fix.original.packed != fix.corrected.packed:  # People pass on the fields that were right.
            task.fixes.append(fix)
    if record.rerouted:
        task.fixes.append(_fix(GOTO, None, list(record.goto), (yield from authors.of_step(record, GOTO))))


def _questions(record: Record, others: set[str], authors: Authors) -> Iterator[Question]:
    """Yield the questions that a task's code asks itself in a replay. Those of a correction are not."""
    for id in dict.fromkeys(record.asked):
        if id in record.answers and id not in others:
            question, answer = record.answers[id]
            fixes = [
                _fix(name, old, new, authors.of_answer(answer))
                for name, old, new in edited_calls(question.value, answer)
            ]
            yield Question(Value.of(question.value), Value.of(answer), fixes)
    for question in record.interrupts if record.status == PAUSED else ():
        is_own = not isinstance(question.value, dict) or question.value.get("kind") not in (
            "effect",
            "conflict",
        )
        if is_own and question.id not in others and question.id not in record.asked:
            yield Question(Value.of(question.value))


def edited_calls(question: Any, answer: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the tool, and its arguments before and after, of each "edit" in `HumanInTheLoopMiddleware`.

    For an edit that names another tool, they are the `whole_call`s.
    """
    decisions = answer.get("decisions", [answer]) if isinstance(answer, Mapping) else ()
    for request, decision in zip(requested_calls(question), decisions or (), strict=False):
        is_edit = isinstance(decision, Mapping) and decision.get("type") == "edit"
        action = decision.get("edited_action") if is_edit else None
        if not isinstance(action, Mapping):
            continue
        if action.get("name", request["name"]) != request["name"]:
            yield str(request["name"]), whole_call(request), whole_call(action)
        elif action.get("args") != request.get("args"):
            yield str(request["name"]), request.get("args"), action.get("args")


def whole_call(call: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": call["name"], "args": call.get("args")}


def place_of(within: str, lane: Lane) -> str:
    """Return where a call is made, in words that are the same in every run."""
    return "/".join(position(lane)) + (f" in {within}" if within else "")


class _Calls:
    """Puts a task's calls into a tree. Those inside a call that a replay does not enter are left out."""

    def __init__(self, archive: Archive, authors: Authors, task: Task) -> None:
        self._archive, self._authors, self._task = archive, authors, task
        self._by_parent: dict[str, list[StoredCall]] = {}
        self._moved: Mapping[str, Lane] = {}
        self.asked: set[str] = set()
        """The questions that were asked inside the calls that a replay does not enter."""
        self.graphs: set[str] = set()
        """The namespaces of the graphs that those called."""

    def take(self, earlier: Earlier) -> Steps[None]:
        task, self._moved = self._task, earlier.moved
        has_failed = bool(task.error) or task.is_handled
        rows = sorted(earlier.calls.values(), key=_began) if has_failed else earlier.standing()
        paused = {id: notes for id, notes in earlier.numbers.items() if id not in earlier.calls}
        for stored in rows:
            row = stored.row
            if row.kind == "node" and not row.within:
                task.is_effect = True
            elif row.kind != "store" or row.name not in (TAKEN_BACK, LEFT):
                is_inside = row.parent in earlier.calls or (row.parent in paused and not task.has_returned)
                self._by_parent.setdefault(row.parent if is_inside else "", []).append(stored)
        task.calls = yield from self._all(self._by_parent.get("", ()))
        for id, notes in paused.items() if not task.has_returned else ():
            if any(str(extra_of(note.row)["numbers"][0]).startswith("graph") for note in notes):
                note = notes[-1].row
                call = Call("tool", note.lane[-1][0].rpartition(" ")[0], place_of(note.within, note.lane))
                call.is_entered, call.inside = True, (yield from self._all(self._by_parent.get(id, ())))
                task.calls.append(call)

    def _all(self, calls: Sequence[StoredCall]) -> Steps[list[Call]]:
        found = []
        for stored in calls:
            found.append((yield from self._one(stored)))
        return found

    def _one(self, stored: StoredCall) -> Steps[Call]:
        row, extra, parts = stored.row, extra_of(stored.row), stored.request()
        call = Call(cast(Any, row.kind), row.name, place_of(row.within, self._moved.get(row.id, row.lane)))
        call.key = row.key.hex() if row.kind in ("model", "task") else ""
        call.request = None if parts is None else Value((LIST if row.kind == "model" else DICT, parts))
        call.result = None if row.result is None else Value(row.result)
        if extra and (given := {name: item for name, item in extra.items() if name in _GIVEN_AGAIN}):
            call.extra = Value.of(given)
        if row.origin == "corrected":
            call.is_declined = "declined" in extra
            if not call.is_declined:
                original = returned(row, base) if (base := extra.get("base")) else None
                call.fix = _fix("", original, returned(row), (yield from self._authors.of_call(row)))
        elif row.kind in ("tool", "task"):
            inner = self._by_parent.get(row.id, [])
            if row.source and not inner:
                inner = yield from self._made_in_source(stored)
            is_opened = row.kind == "task" and (bool(inner) or "asked" in extra)
            call.is_entered = is_opened or "children" in extra or "runs_again" in extra
            if call.is_entered:
                call.inside = yield from self._all(inner)
            if call.is_entered and row.kind == "tool":  # A hand-off's result holds the whole state.
                call.result = call.extra = None
        if not call.is_entered:
            self.asked.update(extra.get("asked", ()))
            self.graphs.update(ns for ns in extra.get("children", ()) if not remembers(ns))
        return call

    def _made_in_source(self, reused: StoredCall) -> Steps[list[StoredCall]]:
        """Return the calls inside the one whose record a call took, if that was asked the same."""
        id = reused.row.source
        source = next((call for call in (yield from self._archive.all_calls()) if call.row.id == id), None)
        if source is None or source.row.key != reused.row.key:
            return []
        return (yield from self._archive.calls_by_parent()).get(id, [])


def _began(call: StoredCall) -> int:
    return call.row.at
