"""One step of a run: running its tasks, keeping each as it ends, and folding their writes."""

from __future__ import annotations

from contextlib import suppress
from time import monotonic

from redraft.engine import report, snapshot
from redraft.engine.effects import EMIT, WAIT, Steps, TaskGroup, perform
from redraft.engine.execute import execute
from redraft.engine.model.frontier import following, following_one
from redraft.engine.model.records import DONE, FAILED, PAUSED, PENDING, WROTE, Checkpoint, Record
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    UnstorableValueError,
    is_invalid_resume,
)
from redraft.types import Interrupt

EMITTING = (EMIT,)


def due_tasks(run: Run) -> list[Task]:
    """Return the tasks of the next step, in the order in which their writes apply."""
    head = run.head
    frontier = head.frontier
    if (node := frontier.lone) is not None and run.resumed is None and not head.tasks:
        return [Task(run, node.name, node)]
    nodes, due, tasks = run.plan.nodes, frontier.due, []
    for name in due if len(due) < 2 else sorted(due):
        tasks.append(task := Task(run, name, nodes[name]))
        if name == run.plan.entry and head.source != "loop":
            task.arg = head.input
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
        task.assume(record)
        task.error, task.status = None, PENDING if record.held else record.status
        if record.status != DONE:
            task.routes = ()
    else:
        task.interrupts, task.answers, task.source = record.interrupts, record.answers, record.source
        task.caught = record.caught


def check_before_question(run: Run) -> bool:
    """Keep changes made in place so far, so that those of a node which pauses can be told from them."""
    if run.recorder is None:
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
    may_ask = run.recorder is not None and any(task.node.may_ask for task in todo)
    checked = may_ask and check_before_question(run) and len(todo) == len(tasks)
    latest = {task.key: task for task in tasks}
    if len(todo) == 1 and not run.live and not run.step_timeout:
        unkept = [(yield from execute(todo[0]))]
    else:
        unkept = yield from _run_together(run, todo, latest)
    latest.update((task.key, task) for task in unkept)
    tasks = list(latest.values())
    if any(task.status != DONE for task in tasks):
        halt(run, tasks, unkept, checked)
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
        yield EMITTING


def _run_together(run: Run, todo: list[Task], latest: dict[str, Task]) -> Steps[list[Task]]:
    """Keep each task as it ends, but for the last ones, which are returned to go with the checkpoint."""
    group, stream = run.driver.task_group(run.concurrency), run.stream
    deadline = monotonic() + run.step_timeout if run.step_timeout else None
    if stream is not None:
        stream.group = group
    try:
        group.start([execute(task) for task in todo])
        while group.busy:
            if deadline is not None and monotonic() >= deadline:
                raise TimeoutError(f"Step {run.head.step + 1} took longer than {run.step_timeout}s")
            ended = yield (WAIT, group, deadline and deadline - monotonic())
            if not group.busy:
                return [task for task in ended if task is not None]
            yield from _keep_ended(run, group, ended, latest)
            if stream is not None and stream.chunks:
                yield EMITTING
        return []
    except GeneratorExit:
        group.cancel()
        raise
    except BaseException as error:
        group.cancel()
        waits = run.driver.is_async or not isinstance(error, TimeoutError)
        with suppress(Exception):
            while group.busy and waits:
                yield from _keep_ended(run, group, (yield (WAIT, group, None)), latest)
        for task in todo:
            task.over = True
        raise
    finally:
        if stream is not None:
            stream.group = None


def _keep_ended(run: Run, group: TaskGroup, ended: list[Task | None], latest: dict[str, Task]) -> Steps[None]:
    tasks = [task for task in ended if task is not None]
    for task in tasks:
        latest[task.key] = task
        _keep(run, task)
        if task.error is not None and not is_invalid_resume(task.error):  # type: ignore[arg-type]
            group.cancel()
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


def halt(run: Run, tasks: list[Task], unkept: list[Task], checked: bool) -> None:
    """Keep what a step achieved, and raise what stopped it."""
    for task in unkept:
        _keep(run, task)
        report.ended(task)
    records, errors, all_paused = dict(run.head.tasks), [], True
    questions: list[Interrupt] = []
    for task in tasks:
        if task.status != PENDING:
            records[task.key] = task
        if isinstance(task.error, BaseException):
            errors.append(task.error)
        all_paused &= task.status == PAUSED
        questions += task.questions
    run.head.tasks = records
    for task in tasks:
        for child in task.unstored if task.status != DONE else ():
            assert child.recorder is not None
            child.recorder.flush(child.head)  # Its node will start again, and must not run it twice.
    if errors:
        raise next((error for error in errors if not isinstance(error, GraphBubbleUp)), errors[0])
    if checked and all_paused and run.recorder is not None:
        # These nodes will start again, and would make their changes twice.
        run.recorder.settle(run.head, undo=True)
    raise GraphInterrupt(tuple(questions))


def advance(run: Run, tasks: list[Task], unkept: list[Task]) -> None:
    """End a step: fold its writes, and make the next checkpoint."""
    head, plan = run.head, run.plan
    fields, first = plan.fields, tasks[0]
    try:
        if len(tasks) > 1 or head.tasks:
            changes = fields.fold(head.values, snapshot.writes_of(plan, tasks))
            frontier, ran = following(plan, head.frontier, tasks), list({task.name: None for task in tasks})
        else:
            changes = fields.fold(head.values, first.writes) if first.folded is None else first.folded
            frontier, ran = following_one(plan, head.frontier, first, first.node), [first.name]
        if head.step == -1 and fields.defaulted:
            changes = fields.defaults(changes) | changes
        following_head = Checkpoint(head.step + 1, "loop", fields.merge(head.values, changes), frontier, ran)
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
