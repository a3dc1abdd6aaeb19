"""What people changed in a case."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Final

from redraft.constants import START
from redraft.replay.case import Call, Case, Change, Fix, Script, Step, Task, with_inner
from redraft.replay.report import Correction, CorrectionKind
from redraft.review.correction.messages import is_message

_Path = tuple[str, ...]
_NOBODY: Final = Task(START)


def corrections_in(case: Case) -> dict[Fix, Correction]:
    """Return the corrections of a case, in the order of the thread."""
    return dict(_in_script(case.script, ()))


def _in_script(script: Script, path: _Path) -> Iterator[tuple[Fix, Correction]]:
    earlier: list[Task] = []
    for move in script.moves:
        if isinstance(move, Step):
            for task in move.tasks:
                yield from _in_task(task, path, earlier)
            earlier += move.tasks
        for fix in move.fixes if isinstance(move, Change) else ():
            writers = (
                task for task in reversed(earlier) if any(fix.field == name for name, _ in task.writes)
            )
            writer = next(writers, _NOBODY)
            yield fix, _correction(fix, "edit", writer, path, _last_request([writer]))


def _in_task(task: Task, path: _Path, earlier: list[Task]) -> Iterator[tuple[Fix, Correction]]:
    for call in with_inner(task.calls):
        if call.fix is not None:
            yield call.fix, _correction(call.fix, "call", task, path, call, tool=call.name)
    for script in task.graphs:
        yield from _in_script(script, (*path, task.node))
    for fix in (fix for question in task.questions for fix in question.fixes):
        correction = _correction(
            fix, "arguments", task, path, _last_request([*earlier, task]), tool=fix.field
        )
        correction.field = ", ".join(_changed_keys(correction.original, correction.corrected))
        yield fix, correction
    for fix in task.fixes:
        yield fix, _correction(fix, "step", task, path, _last_request([task]))


def _correction(
    fix: Fix, kind: CorrectionKind, task: Task, path: _Path, call: Call | None, tool: str = ""
) -> Correction:
    request = call.request.get() if call is not None and call.request is not None else None
    original, corrected = narrowed(fix, fix.original.get()), narrowed(fix, fix.corrected.get())
    return Correction(
        kind, task.node, path, tool, fix.field, request, original, corrected, fix.by, fix.reason
    )


def _last_request(tasks: list[Task]) -> Call | None:
    calls = (call for task in reversed(tasks) for call in reversed([*with_inner(task.calls)]))
    return next((call for call in calls if call.kind == "model"), None)


def _changed_keys(old: Any, new: Any) -> list[str]:
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return []
    return [str(key) for key in {**old, **new} if old.get(key) != new.get(key)]


def narrowed(fix: Fix, value: Any) -> Any:
    """Return the part of a value that a fix concerns: one message, where it changed one of a conversation."""
    old, new = fix.original.items, fix.corrected.items
    if old is None or new is None or len(old) != len(new):
        return value
    changed = [at - len(old) for at, part in enumerate(old) if part != new[at]]
    if len(changed) != 1 or type(value) is not list or len(value) < -changed[0]:
        return value
    return value[changed[0]] if is_message(value[changed[0]]) else value
