"""Turning the current branch of a stored thread into a case. It takes no graph."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Final

from redraft._secrets import without_credentials
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.chain import Fields, Stored
from redraft.checkpoint.log.packing import DICT, Packed
from redraft.constants import START, TASKS
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import is_call
from redraft.engine.model.notes import Gaps
from redraft.engine.model.records import DONE, RETURNED, AuditRecord, Checkpoint
from redraft.engine.ports import Journal
from redraft.errors import ReplayError, ThreadNotFoundError
from redraft.replay.capture_tasks import Authors, capture_task, has_begun
from redraft.replay.case import Case, Change, Fix, Input, Move, Script, Settings, Step, Task, Value
from redraft.review.audit import require_log
from redraft.review.branch import Archive, Entry, Path

_CHANGES: Final = ("edit", "update", "rejection")
_NOT_SETTINGS: Final = ("run_id", "redraft_graph", "redraft_folder", "redraft_given")


def capture(journal: Journal, checkpoint_id: str | None = None, *, to_replay: bool = True) -> Steps[Case]:
    """Return the case of a thread, up to its head or a checkpoint.

    Unless it is `to_replay`, it may lack steps and calls.

    Raises:
        ReplayError: The thread lacks something that a replay needs.
    """
    require_log(journal, "A replay")
    archive = yield from Archive.open(journal)
    line = yield from archive.line("")
    head = line.get(checkpoint_id or max(line, default=""))
    if head is None:
        where = f" with a checkpoint {checkpoint_id!r}" if checkpoint_id else ""
        raise ThreadNotFoundError(f"There is no thread {journal.thread_id!r}{where}")
    if head.is_correction_fork:  # It stands for the corrected thread, however far that has got.
        head = line[max(line)]
    thread = _Thread(archive, head.notes.get("gaps", ()))
    script = yield from _Capture(thread, "", ()).script(head.id)
    if to_replay and thread.flaw:
        raise ReplayError(f"Thread {journal.thread_id!r} {thread.flaw}, so it cannot be replayed.")
    return Case(journal.thread_id, graph_name(head), script, sorted(thread.mutated))


def graph_name(head: Checkpoint) -> str:
    """Return a thread's `graph_id`, or else the end of its target, which says nothing of the machine."""
    metadata = head.notes.get("metadata", {})
    return str(
        metadata.get("graph_id") or "/".join(str(metadata.get("redraft_graph", "")).split(os.sep)[-2:])
    )


class _Thread:
    """What the graphs of one thread share."""

    def __init__(self, archive: Archive, gaps: Gaps) -> None:
        self.archive, self.gaps, self.authors = archive, gaps, Authors(archive)
        self.mutated: set[str] = set()
        self.flaw = ""
        """Why it cannot be replayed."""


class _Capture:
    """Goes along the checkpoints of one graph, and lists its moves."""

    def __init__(self, thread: _Thread, ns: str, above: Path, edited_at: str = "") -> None:
        """`edited_at` is the id of the last edit of the steps that the graph ran inside of."""
        self._edited_at = edited_at
        self._thread, self._archive, self._ns, self._above = thread, thread.archive, ns, above
        self._moves: list[Move] = []
        self._notes = b""
        self._settings: Mapping[str, Any] = {}
        self._done: set[str] = set()
        """The tasks of this step that are listed, as they had finished before an edit."""
        self._edits: list[tuple[str, int]] = []
        """For each edit of this step: its id, and the place in the moves of the `Step` before it."""

    def script(self, head_id: str) -> Steps[Script]:
        line = yield from self._archive.line(self._ns)
        chain, checkpoint = [], line.get(head_id)
        while checkpoint is not None:
            chain.append(checkpoint)
            is_first = self._ns and checkpoint.source == "input"  # A subgraph may remember earlier calls.
            checkpoint = None if is_first else line.get(checkpoint.parent or "")
        chain.reverse()
        if not all(isinstance(checkpoint.stored, Stored) for checkpoint in chain):
            self._thread.flaw = "was imported, or stored as whole checkpoints, and has no record of its calls"
            chain = [checkpoint for checkpoint in chain if isinstance(checkpoint.stored, Stored)]
        elif any("skipped" in checkpoint.stored.row.extra for checkpoint in chain):
            self._thread.flaw = 'ran with durability="exit", which stores no steps'
        elif not self._ns and chain[0].step > (0 if chain[0].source == "update" else -1):
            self._thread.flaw = "was pruned and has lost its first steps"
        self._thread.mutated.update(name for checkpoint in line.values() for name in checkpoint.mutated)
        children = Counter(checkpoint.parent for checkpoint in line.values())
        if chain:
            self._begin(chain[0])
        for at, checkpoint in enumerate(chain):
            following = chain[at + 1] if at + 1 < len(chain) else None
            if not (yield from self._advance(checkpoint, following, children[checkpoint.id] > 1)):
                break
        return Script(self._moves)

    def _begin(self, first: Checkpoint) -> None:
        self._note_settings(first)
        self._moves.append(Input(_input_of(first.stored) if first.source == "input" else Value.of({})))
        for act in self._archive.acts_on(first) if first.source == "update" else ():
            if act.kind == "update" and not act.details.get("amends"):  # It made the thread.
                self._moves += Step(None, stops=True), _change(act, is_fix=False)

    def _advance(self, here: Checkpoint, following: Checkpoint | None, is_forked: bool) -> Steps[bool]:
        """List what happened at a checkpoint. Say whether the script goes on."""
        commands = self._amendments(here, following)
        for command in commands:
            yield from self._list_change(here, command, ())
        if following is None:
            yield from self._list_stop(here, (yield from self._begun(here)))
            return False
        if following.source == "loop":
            self._note_settings(following)
            yield from self._list_step(here, following)
        elif following.source == "input":
            yield from self._list_stop(here, () if is_forked else (yield from self._begun(here)))
            self._note_settings(following)
            self._moves.append(Input(_input_of(following.stored)))
        elif (act := self._act_between(here, following)) is not None:
            abandoned = [] if following.anchor or is_forked else (yield from self._begun(here))
            yield from self._list_change(here, act, abandoned)
        elif following.source == "update" and not following.anchor:  # A rejection has ended this memory.
            yield from self._list_stop(here, (yield from self._begun(here)))
            return False
        elif following.source == "fork" or self._ns:
            yield from self._list_silent_edit(here, following, commands)
        if not following.anchor and following.source != "fork":
            self._done, self._edits = set(), []
        return True

    def _amendments(self, here: Checkpoint, following: Checkpoint | None) -> list[AuditRecord]:
        """Return what `Command`s changed at a checkpoint. A correction may fork from before them."""
        acts = [act for act in self._archive.acts_on(here) if act.details.get("amends")]
        if acts and following is not None and following.source == "fork" and following.is_correction_fork:
            assert following.correction is not None
            return [act for act in acts if act.id in following.correction["layers"][0][3]]
        return acts

    def _act_between(self, here: Checkpoint, following: Checkpoint) -> AuditRecord | None:
        acts = self._archive.acts_on(following)
        return next((a for a in acts if a.kind in _CHANGES and a.details.get("base") == here.id), None)

    def _note_settings(self, checkpoint: Checkpoint) -> None:
        if self._ns or checkpoint.stored.notes == self._notes:
            return
        self._notes, notes = checkpoint.stored.notes, checkpoint.notes
        stored = without_credentials(notes.get("metadata", {}))
        settings = {name: value for name, value in stored.items() if name not in _NOT_SETTINGS}
        if settings != self._settings:
            self._settings, labels = settings, notes.get("labels", ())
            configurable = {name: value for name, value in settings.items() if name not in labels}
            metadata = {name: value for name, value in settings.items() if name in labels}
            self._moves.append(Settings(Value.of(configurable), Value.of(metadata)))

    # --- Steps ---

    def _list_step(self, here: Checkpoint, following: Checkpoint) -> Steps[None]:
        step = yield from self._step(here, None)
        written: dict[str, list[Packed]] = {}
        for name, packed in (here.stored.input or {}).items() if START in here.stored.row.due else ():
            written[name] = [packed]
        for task in here.stored.tasks.values():
            for name, packed in task.writes if task.row.key != START and not is_call(task.row.key) else ():
                written.setdefault(name, []).append(packed)
        fields = self._fields_on_arrival(following)
        for name, writes in written.items():
            if name in fields and name != TASKS and writes != [fields[name]]:
                step.state[name] = Value(fields[name])
        self._moves.append(step)

    def _fields_on_arrival(self, checkpoint: Checkpoint) -> Fields:
        """Return a checkpoint's fields before a `Command`, or a node in place, changed them."""
        fields: Fields = checkpoint.stored.fields
        for act in reversed(self._archive.acts_on(checkpoint)):
            if act.details.get("amends"):
                fields = fields | {name: Value.of(pair[0]).packed for name, pair in act.changes.items()}
        return fields | (checkpoint.stored.unmutated or {})

    def _list_stop(self, here: Checkpoint, keys: Collection[str]) -> Steps[None]:
        """List a step that did not end. A question that is older than an edit is asked before that."""
        step = yield from self._step(here, keys)
        step.stops, due = True, _due(here)
        for task in [task for task in step.tasks if not task.has_returned] if self._edits else ():
            unseen = here.tasks[due[task.index][0]].unseen.values()
            if count := min(max(map(len, unseen), default=0), len(self._edits)):
                earlier = self._moves[self._edits[-count][1]]
                assert isinstance(earlier, Step)
                step.tasks.remove(task)
                if (earlier.due or [])[task.index : task.index + 1] == [task.node]:
                    earlier.tasks.append(task)
        self._moves.append(step)

    def _step(self, here: Checkpoint, keys: Collection[str] | None) -> Steps[Step]:
        """Return a step with all the tasks that are not yet listed, or those of them with these keys."""
        due, stored = _due(here), here.stored
        step = Step(
            [name for _, name in due], Value(stored.fields[TASKS]) if TASKS in stored.fields else None
        )
        for index, (key, name) in enumerate(due):
            if key != START and key not in self._done and (keys is None or key in keys):
                step.tasks.append(task := (yield from self._task(self._entry(here, key, name))))
                task.index = index
        return step

    def _entry(self, here: Checkpoint, key: str, name: str) -> Entry:
        return Entry(key, here.stored.tasks.get(key), here, self._ns, 0, (name, 0, 0))

    def _begun(self, here: Checkpoint) -> Steps[list[str]]:
        """Return the tasks to run in a step that did not end. A subgraph may have ended with a command."""
        is_left = bool(self._above) and self._above[-1].is_finished
        keys = []
        for key, name in _due(here):
            if is_left or (yield from has_begun(self._archive, self._entry(here, key, name))):
                keys.append(key)
        return keys

    def _task(self, entry: Entry) -> Steps[Task]:
        thread, path = self._thread, (*self._above, entry)
        task, branches = yield from capture_task(self._archive, thread.authors, path, thread.gaps)
        edited_at = max(self._edited_at, self._edits[-1][0] if self._edits else "")
        task.is_edited = bool(self._edits)
        stored = entry.checkpoint.stored.tasks.get(entry.key)
        if stored is not None and stored.row.fingerprint and len(stored.row.fingerprint) % 2 == 0:
            thread.flaw = thread.flaw or "is from before calls were recorded"
        for branch in branches:
            script = yield from _Capture(thread, branch.ns, path, edited_at).script(branch.last.id)
            script.place = place_of(branch.ns)
            was_begun = bool(self._edits) or entry.id not in branch.ns  # The latter was reused.
            script.is_early = was_begun and branch.first.id < edited_at
            task.graphs.append(script)
        return task

    # --- Changes ---

    def _list_change(self, here: Checkpoint, act: AuditRecord, abandoned: Sequence[str]) -> Steps[None]:
        finished = act.details.get("finished", ())
        yield from self._list_stop(here, [*finished, *abandoned])
        step = self._moves[-1]
        assert isinstance(step, Step)
        if act.details.get("amends") and act.details.get("goto"):
            step.due = step.sends = None  # Only what the command made of them is stored.
        change = _change(act, is_fix=act.kind != "rejection")
        if change.kind == "update" and not change.as_node and here.stored.tasks:
            change.kind = "edit"  # Once a step has begun, an update does not route again.
        self._note_edit(here, act.id, finished, change)

    def _list_silent_edit(
        self, here: Checkpoint, following: Checkpoint, commands: Sequence[AuditRecord]
    ) -> Steps[None]:
        """List an edit that is audited elsewhere: in the graph around this one, or on an earlier branch."""
        old, new = self._fields_on_arrival(here), self._fields_on_arrival(following)
        old = old | {name: Value.of(pair[1]).packed for act in commands for name, pair in act.changes.items()}
        values = {
            name: Value(packed)
            for name, packed in new.items()
            if name != TASKS and name not in here.mutated and old.get(name) != packed
        }
        if values:
            keys = (key for key, _ in _due(here)) if following.source != "fork" else ()
            finished = [key for key in keys if _has_returned(here, key)]
            yield from self._list_stop(here, finished)
            self._note_edit(here, following.id, finished, Change("edit", values))

    def _note_edit(self, here: Checkpoint, id: str, finished: Collection[str], change: Change) -> None:
        tasks = here.stored.tasks
        self._done.update(key for key in finished if key in tasks and tasks[key].row.status == DONE)
        self._edits.append((id, len(self._moves) - 1))
        self._moves.append(change)


def place_of(ns: str) -> str:
    """Return what tells the graph at a namespace from the others that its task calls."""
    last = ns.rpartition("|")[2]
    return last if last.isdigit() else ""


def _due(checkpoint: Checkpoint) -> list[tuple[str, str]]:
    """Return the key and node of each task, in the order in which their writes apply."""
    due = [(name, name) for name in sorted(checkpoint.stored.row.due)]
    if TASKS not in checkpoint.stored.fields:
        return due
    return due + [(key, send.node) for key, send in checkpoint.frontier.sent().items()]


def _has_returned(checkpoint: Checkpoint, key: str) -> bool:
    task = checkpoint.stored.tasks.get(key)
    return task is not None and task.row.status in RETURNED


def _input_of(stored: Stored) -> Value:
    fields = stored.input or {}
    if stored.row.extra.get("bare"):
        return Value(fields[""])
    return Value((DICT, [part for name in fields for part in (encode(name), Value(fields[name]).whole())]))


def _change(act: AuditRecord, *, is_fix: bool) -> Change:
    kind: Any = "command" if act.details.get("amends") else act.kind
    goto = act.details.get("goto")
    change = Change(kind, {}, act.details.get("as_node", []), Value.of(list(goto)) if goto else None)
    change.by, change.reason = act.by, act.reason
    for name, (before, after) in act.changes.items():
        old, new = Value.of(before), Value.of(after)
        change.values[name] = new
        if is_fix and old.packed != new.packed:
            change.fixes.append(Fix(name, old, new, act.by, act.reason))
    return change
