"""The loop of a run: which tasks are due, when to save, when to pause, and how it ends."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

from redraft.constants import END, START
from redraft.engine import report, snapshot
from redraft.engine.effects import EMIT, WAIT, Abandoned, Crew, Steps, perform
from redraft.engine.execute import execute
from redraft.engine.fields import Values
from redraft.engine.frontier import Frontier, following
from redraft.engine.records import DONE, FAILED, PAUSED, PENDING, WROTE, Checkpoint, Record, ThreadStatus
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.errors import (
    ErrorCode,
    GraphBubbleUp,
    GraphDrained,
    GraphInterrupt,
    GraphRecursionError,
    ParentCommand,
    UnstorableValueError,
    create_error_message,
    is_invalid_resume,
)
from redraft.types import Command, Interrupt

_EMIT = (EMIT,)


class Outcome(NamedTuple):
    value: Any
    interrupts: Sequence[Interrupt] = ()


def conduct(run: Run, opening: Steps[None]) -> Steps[Outcome]:
    """Take a run from its input to its end or its next pause."""
    owns_thread = run.parent is None and run.journal is not None
    abandoned = False
    try:
        yield from opening
        try:
            yield from _schedule(run)
        except GraphInterrupt as pause:
            return (yield from _pause(run, pause))
        except GeneratorExit:
            raise
        except BaseException as error:
            abandoned = not isinstance(error, Exception)
            yield from _fail(run, error)
            raise
        yield from _close(run, "idle")
        if run.stream is not None:
            yield _EMIT
        output = run.plan.fields.select(run.head.values, run.output_keys)
        return Outcome(output if isinstance(run.output_keys, str) else output or None)
    finally:
        run.finished = ()  # They refer to the run, and a cycle would keep the state until a collection.
        if owns_thread and run.journal is not None:
            run.journal.drop(abandoned=abandoned)


def _schedule(run: Run) -> Steps[None]:
    recall, modes, parent, stores = run.recall, run.modes, run.parent, run.recorder is not None
    before, after = (run.before, run.after) if recall is None else ((), ())
    chunks = run.stream.chunks if run.stream is not None else ()
    is_watched = bool(modes or run.step_timeout)
    while True:
        if recall is not None:
            yield from recall.enter(run)
        head = run.head
        frontier = head.frontier
        if modes:
            report.checkpoint(run)
        if head.step >= run.stop:
            raise _out_of_steps(run)
        if not frontier.due and not frontier.sends:
            return
        if before and run.resumed is None and at_breakpoint(run):
            run.halt = "interrupt_before"
            raise GraphInterrupt()
        tasks = due_tasks(run)
        first = tasks[0]
        # Taking in the input and reusing a step call no node, so a crash would cost nothing.
        calls = first.node.action is not None or len(tasks) > 1
        if recall is not None:
            recall.prepare(run, tasks)
            calls = any(task.status not in (DONE, WROTE) for task in tasks)
        if stores and (calls or chunks) and (io := run.commit()):
            yield io
        if chunks:
            yield _EMIT
        if run.control is not None and run.control.drain_reason is not None and START not in frontier.due:
            raise GraphDrained(run.control.drain_reason)
        if parent is not None and parent.over:
            raise Abandoned
        if is_watched or len(tasks) > 1 or head.tasks or (stores and first.node.may_ask):
            tasks, unkept = yield from run_tasks(run, tasks)
        else:
            tasks[0] = first = yield from execute(first)
            unkept = tasks
            if first.status != DONE:
                _halt(run, tasks, unkept, checked=False)
        _advance(run, tasks, unkept)
        if after and any(name in after for name in run.head.ran):
            run.halt = "interrupt_after"
            report.checkpoint(run)
            raise GraphInterrupt()


def at_breakpoint(run: Run) -> bool:
    return any(name in run.before for _, name in run.head.frontier.entries())


def due_tasks(run: Run) -> list[Task]:
    """Return the tasks of the next step, in the order in which their writes apply."""
    head, nodes = run.head, run.plan.nodes
    frontier = head.frontier
    due, tasks = frontier.due, []
    for name in due if len(due) < 2 else sorted(due):
        tasks.append(Task(run, name, nodes[name]))
    if head.source != "loop" and run.plan.entry in due:
        next(task for task in tasks if task.name == run.plan.entry).arg = head.input
    for index, send in enumerate(frontier.sends) if frontier.sends else ():
        task = Task(run, f":{index}", nodes[send.node])
        task.arg = send.arg
        if send.timeout:
            task.timeout = send.timeout
        tasks.append(task)
    if run.resumed is not None or head.tasks:
        for task in tasks:
            task.resumes = True
            if (record := head.tasks.get(task.key)) is not None:
                _restore(task, record)
    return tasks


def _restore(task: Task, record: Record) -> None:
    has_returned = record.status == WROTE or record.held
    if has_returned and record.origin == "ran" and not record.fingerprint.startswith(task.node.fingerprint):
        has_returned = False  # The node was changed, perhaps because of what it returned.
    if record.status == DONE or has_returned:
        vars(task).update(
            vars(record.copy()), error=None, status=record.status if not record.held else PENDING
        )
        if record.status != DONE:
            task.routes = ()
    else:
        task.interrupts, task.answers, task.source = record.interrupts, record.answers, record.source
        task.caught = record.caught


def _check_before_question(run: Run, tasks: list[Task]) -> bool:
    """Keep changes made in place so far, so that those of a node which pauses can be told from them."""
    if run.recorder is None or not any(task.node.may_ask for task in tasks):
        return False
    run.recorder.settle(run.head)
    return True


def finish_some(run: Run, tasks: list[Task]) -> Steps[None]:
    """Run a part of a step, and keep its tasks."""
    yield from perform(run.commit())
    _, unkept = yield from run_tasks(run, tasks)
    for task in unkept:
        _keep(run, task)
        report.ended(task)


def run_tasks(run: Run, tasks: list[Task]) -> Steps[tuple[list[Task], list[Task]]]:
    """Finish all the tasks or raise. Return their last attempts, and those of them not yet kept."""
    todo = [task for task in tasks if task.status != DONE]
    if run.modes:
        yield from _announce(run, tasks)
    checked = _check_before_question(run, todo) and len(todo) == len(tasks)
    latest = {task.key: task for task in tasks}
    if len(todo) == 1 and not run.live and not run.step_timeout:
        unkept = [(yield from execute(todo[0]))]
    else:
        unkept = yield from _run_together(run, todo, latest)
    latest.update((task.key, task) for task in unkept)
    tasks = list(latest.values())
    if any(task.status != DONE for task in tasks):
        _halt(run, tasks, unkept, checked)
    return tasks, unkept


def _announce(run: Run, tasks: list[Task]) -> Steps[None]:
    if report.wants_details(run, "tasks"):
        for task in sorted(tasks, key=lambda task: not task.key.startswith(":")):
            report.started(task)
    for task in tasks:
        if task.status == DONE:
            task.cached, task.attempt = True, 0
            report.ended(task)
    if run.stream is not None and run.stream.chunks:
        yield from perform(run.commit())
        yield _EMIT


def _run_together(run: Run, todo: list[Task], latest: dict[str, Task]) -> Steps[list[Task]]:
    """Keep each task as it ends, but for the last ones, which are returned to go with the checkpoint."""
    crew, stream = run.driver.crew(run.concurrency), run.stream
    deadline = monotonic() + run.step_timeout if run.step_timeout else None
    if stream is not None:
        stream.crew = crew
    try:
        crew.start([execute(task) for task in todo])
        while crew.busy:
            if deadline is not None and monotonic() >= deadline:
                raise TimeoutError(f"Step {run.head.step + 1} took longer than {run.step_timeout}s")
            ended = yield (WAIT, crew, deadline and deadline - monotonic())
            if not crew.busy:
                return [task for task in ended if task is not None]
            yield from _keep_ended(run, crew, ended, latest)
            if stream is not None and stream.chunks:
                yield _EMIT
        return []
    except GeneratorExit:
        crew.cancel()
        raise
    except BaseException as error:
        crew.cancel()
        waits = run.driver.is_async or not isinstance(error, TimeoutError)
        with suppress(Exception):
            while crew.busy and waits:
                yield from _keep_ended(run, crew, (yield (WAIT, crew, None)), latest)
        for task in todo:
            task.over = True
        raise
    finally:
        if stream is not None:
            stream.crew = None


def _keep_ended(run: Run, crew: Crew, ended: list[Task | None], latest: dict[str, Task]) -> Steps[None]:
    tasks = [task for task in ended if task is not None]
    for task in tasks:
        latest[task.key] = task
        _keep(run, task)
        if task.error is not None and not is_invalid_resume(task.error):  # type: ignore[arg-type]
            crew.cancel()
    if tasks and (io := run.commit()):
        yield io
    if run.modes:
        for task in tasks:
            report.ended(task)


def _keep(run: Run, task: Task) -> None:
    if run.recorder is None or isinstance(task.error, GraphBubbleUp):
        return
    try:
        run.recorder.task(task)
    except UnstorableValueError as error:
        task.status, task.error = FAILED, error
        task.writes, task.goto, task.routes, task.interrupts = [], (), (), ()
        run.recorder.task(task)
    run.head.note(task)


def _halt(run: Run, tasks: list[Task], unkept: list[Task], checked: bool) -> None:
    """Keep what a step achieved, and raise what stopped it."""
    for task in unkept:
        _keep(run, task)
        report.ended(task)
    run.head.tasks = {**run.head.tasks, **{task.key: task for task in tasks if task.status != PENDING}}
    for child in (child for task in tasks if task.status != DONE for child in task.unstored):
        assert child.recorder is not None
        child.recorder.flush(child.head)  # Its node will start again, and must not run it twice.
    errors = [task.error for task in tasks if isinstance(task.error, BaseException)]
    if errors:
        raise next((error for error in errors if not isinstance(error, GraphBubbleUp)), errors[0])
    if checked and run.recorder is not None and all(task.status == PAUSED for task in tasks):
        # These nodes will start again, and would make their changes twice.
        run.recorder.settle(run.head, undo=True)
    raise GraphInterrupt(tuple(question for task in tasks for question in task.questions))


def _advance(run: Run, tasks: list[Task], unkept: list[Task]) -> None:
    """End a step: fold its writes, and make the next checkpoint."""
    head, plan = run.head, run.plan
    fields, first = plan.fields, tasks[0]
    try:
        if len(tasks) > 1 or head.tasks:
            changes = fields.fold(head.values, snapshot.writes_of(plan, tasks))
        else:
            changes = fields.fold(head.values, first.writes) if first.folded is None else first.folded
        if head.step == -1 and fields.defaulted:
            changes = fields.defaults(changes) | changes
        frontier = following(plan, head.frontier, tasks)
        following_head = Checkpoint(head.step + 1, "loop", fields.merge(head.values, changes), frontier)
        following_head.ran = [first.name] if len(tasks) == 1 else list({t.name: None for t in tasks})
        if head.opaque:
            following_head.opaque = {name: cls for name, cls in head.opaque.items() if name not in changes}
            following_head.opaque.pop("", None)
        run.move_to(following_head, changes, unkept)
    except Exception as error:
        if len(tasks) == 1 and first.origin == "ran":
            first.status, first.writes, first.error = FAILED, [], error
            first.goto = first.routes = ()
            unkept = tasks
        for task in unkept:
            _keep(run, task)
            report.ended(task)
        raise
    run.resumed, run.finished = None, tasks
    if run.modes:
        for task in unkept:
            report.ended(task)
        report.values(run, run.head.values, {name for task in tasks for name, _ in task.writes})


def _out_of_steps(run: Run) -> GraphRecursionError:
    message = (
        f"Recursion limit of {run.limit} reached without hitting a stop condition. "
        "If the graph needs more steps, raise `recursion_limit` in the config."
    )
    return GraphRecursionError(
        create_error_message(message=message, error_code=ErrorCode.GRAPH_RECURSION_LIMIT)
    )


def _pause(run: Run, pause: GraphInterrupt) -> Steps[Outcome]:
    interrupts = pause.args[0]
    if run.parent is None and run.actor.expect and run.head.id == run.actor.expect:
        # Otherwise a second approval of the last pause would pass for an approval of this one.
        carry(run, run.head.values, ())
    yield from _close(run, "interrupted")
    head = run.head
    if run.modes:
        asking = [r for key, r in head.tasks.items() if "|" not in key and r.questions and interrupts]
        for record in asking:
            report.paused(run, record.questions)
        if not asking and run.parent is None:
            report.paused(run, ())
        if run.parent is None and (written := snapshot.writes_of(run.plan, snapshot.finished(head))):
            report.values(run, snapshot.overlaid(run.plan, head), dict(written))
    if run.stream is not None:
        yield _EMIT
    if run.parent is not None:
        raise pause
    output = run.plan.fields.select(snapshot.overlaid(run.plan, head), run.output_keys)
    return Outcome(None if run.output_keys == END else output, interrupts)  # Not an entrypoint's last result.


def carry(run: Run, values: Values, changed: Collection[str], frontier: Frontier | None = None) -> None:
    """Make a checkpoint with other values, in which everything that is under way stays as it is."""
    head = run.head
    carried = Checkpoint(head.step + 1, "update", values, frontier or head.frontier)
    carried.anchor, carried.ran, carried.input = head.anchor or head.stamp(), head.ran, head.input
    carried.opaque = {name: cls for name, cls in head.opaque.items() if name not in changed}
    spent = list(changed)
    carried.tasks = {
        key: record.copy(spent=[*record.spent, *spent]) if record.status in (DONE, WROTE) else record.copy()
        for key, record in head.tasks.items()
    }
    run.move_to(carried, changed)


def _fail(run: Run, error: BaseException) -> Steps[None]:
    if isinstance(error, ParentCommand) and error.args[0].graph == Command.PARENT and run.parent is not None:
        error.args = (replace(error.args[0], graph=run.parent.ns),)
    can_go_on = (
        isinstance(error, GraphBubbleUp) or not isinstance(error, Exception) or is_invalid_resume(error)
    )
    try:
        yield from _close(run, "interrupted" if can_go_on else "error")
    except Exception as second:
        if type(second) is not type(error) and isinstance(error, Exception):
            error.add_note(
                f"The thread stays at its last commit, as the end of the run was not stored: {second}"
            )
    if run.stream is not None and isinstance(error, Exception):
        yield _EMIT


def _close(run: Run, status: ThreadStatus) -> Steps[None]:
    head, journal = run.head, run.journal
    if run.recorder is None or journal is None:
        return
    refused = None
    try:
        if run.parent is None or status != "idle" or run.caller is not None or run.durability != "exit":
            run.recorder.settle(head)
            run.recorder.flush(head)
        else:
            run.parent.owner.unstored = [*run.parent.owner.unstored, run]
    except UnstorableValueError as error:
        refused, status = error, "error"
    if run.parent is not None:
        yield from perform(run.commit())
    else:
        due, questions = snapshot.unfinished(run.plan, head), snapshot.open_questions(head)
        yield from journal.close(status if due or status == "error" else "idle", due, questions)
    if refused is not None:
        raise refused
