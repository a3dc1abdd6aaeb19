"""Task functions: the calls that a node makes to a function under `@task`."""

from __future__ import annotations

from typing import Any

from redraft.engine import report
from redraft.engine.effects import Steps, perform
from redraft.engine.execute import execute
from redraft.engine.model.plan import Node
from redraft.engine.model.records import DONE, FAILED, PAUSED, PENDING, Record
from redraft.engine.ports import FunctionCall
from redraft.engine.questions import LOCK
from redraft.engine.task import Task
from redraft.errors import GraphInterrupt


def call(caller: Task, node: Node, argument: Any) -> Any:
    """Start a task function from inside a node, and return the future of its result."""
    run = caller.run
    task = Task(run, caller.head, node, Record(f"{caller.key}|{caller.number('call')}", node.name))
    task.caller, task.arg, task.resumes = caller, argument, caller.resumes
    caller.progress()
    recorded = run.services.host.function_call(task) if run.is_recorded else None
    with LOCK:
        if caller.group is None:
            caller.group = run.services.driver.task_group(run.options.concurrency)
    return caller.group.spawn(_execute_call(task, caller, recorded), _result_of)


def _execute_call(task: Task, caller: Task, recorded: FunctionCall | None) -> Steps[Task]:
    """Run a task function and store its result, unless an earlier attempt of its caller has done so."""
    writer = task.run.writer
    earlier = writer.head.tasks.get(task.key)
    try:
        replayed = None if recorded is None or caller.over else (yield from recorded.replay())
    except GraphInterrupt as pause:
        task.record.status, task.record.interrupts = PAUSED, pause.args[0]
        return task
    except Exception as error:
        task.record.status, task.record.error = FAILED, error
        return task
    if earlier is not None and earlier.name == task.name:
        if earlier.status == DONE:
            task.record = earlier
            report.started(task)
            return task
        task.record.answers = earlier.answers
    if caller.over:
        return task
    report.started(task)
    if replayed is None:
        task = yield from execute(task)
    else:
        task.take(*replayed)
        task.record.status, task.record.origin = DONE, "reused"
    try:
        if not caller.over:
            if recorded is None or replayed is not None or recorded.keep(task.record):
                writer.keep(task.record)
            yield from perform(writer.commit())
            report.ended(task)
    except Exception as error:
        task.record.status, task.record.error = FAILED, error
    return task


def _result_of(task: Task) -> Any:
    record = task.record
    if record.status == DONE:
        return record.writes[0][1]
    if record.status == PAUSED:
        raise GraphInterrupt(record.interrupts)
    if record.status == PENDING:
        raise RuntimeError(f"The task {task.name!r} was called after the node that called it had ended")
    assert isinstance(record.error, BaseException)
    raise record.error
