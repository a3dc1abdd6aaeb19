"""One step of a run: running its tasks, keeping each as it ends, and folding their writes."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from time import monotonic

from redraft.engine import breakpoints, report, snapshot
from redraft.engine.effects import EMITTING, WAIT, Steps, TaskGroup, perform
from redraft.engine.execute import execute
from redraft.engine.model.addresses import is_sent
from redraft.engine.model.frontier import following, following_one
from redraft.engine.model.records import BREAKPOINT, DONE, FAILED, PAUSED, PENDING, WROTE, Checkpoint, Record
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.errors import (
    GraphBubbleUp,
    GraphDrained,
    GraphInterrupt,
    UnstorableValueError,
    is_invalid_resume,
)


def due_tasks(run: Run, head: Checkpoint, only: Container[str] | None = None) -> list[Task]:
    """Return the tasks of the next step, or `only` some, in the order in which their writes apply."""
    if (node := head.frontier.lone) is not None and run.resumed is None and not head.tasks:
        tasks = [Task(run, head, node, Record(node.name, node.name))]
    else:
        tasks = _new_tasks(run, head)
        if run.resumed is not None or head.tasks:
            _restore(run, head, tasks)
    if run.reuse is not None:
        decisions = run.reuse.decide(tasks, only)
        for task in tasks:
            if task.key in decisions:
                task.apply(decisions[task.key])
    return tasks if only is None else [task for task in tasks if task.key in only]


def _new_tasks(run: Run, head: Checkpoint) -> list[Task]:
    nodes, tasks = run.plan.nodes, []
    for name in sorted(head.frontier.due):
        tasks.append(task := Task(run, head, nodes[name], Record(name, name)))
        if name == run.plan.entry and head.source != "loop":
            task.arg = head.input
    for key, send in head.frontier.sent().items() if head.frontier.sends else ():
        tasks.append(task := Task(run, head, nodes[send.node], Record(key, send.node)))
        task.arg, task.timeout = send.arg, send.timeout
    return tasks


def _restore(run: Run, head: Checkpoint, tasks: list[Task]) -> None:
    """Give the tasks what their stored records hold."""
    was_killed = run.writer.journal is not None and run.writer.journal.status == "error"
    has_failed = any(record.error for record in head.node_records()) or (was_killed and len(tasks) > 1)
    for task in tasks:
        record = head.tasks.get(task.key)
        task.resumes = True
        task.was_waiting = not has_failed and (not was_killed if record is None else record.status == PAUSED)
        if record is not None:
            task.record = _restored(task, record)


def _restored(task: Task, record: Record) -> Record:
    if record.status == DONE:
        return record.copy(error=None, failure=())
    # A node that was changed runs again, since that may be because of what it returned.
    is_current = record.origin != "ran" or record.fingerprint.startswith(task.node.fingerprint)
    if (record.status == WROTE or record.held) and is_current:
        return record.copy(error=None, failure=(), routes=(), status=PENDING if record.held else WROTE)
    restarted = record.restarted()
    if BREAKPOINT in record.unseen:
        restarted.unseen = {id: edits for id, edits in record.unseen.items() if id != BREAKPOINT}
    return restarted


def settle_before_question(run: Run) -> bool:
    """Keep changes made in place so far, so that those of a node which pauses can be told from them."""
    if (recorder := run.writer.recorder) is not None:
        recorder.settle(run.head)
    return recorder is not None


def try_answers(run: Run) -> Steps[list[Task]]:
    """Run the tasks that must accept their answers before an update is stored. Return the step's tasks.

    They run one at a time, on the state as the update would leave it. Nothing else sees that state before it
    is stored, and none of them goes past its question until the last has accepted its answer.
    """
    answers, tried = run.answers, {}
    assert answers.held is not None
    yield from perform(run.writer.commit())
    for task in due_tasks(run, answers.held.head):
        asked = task.record.copy()
        if answers.held is None or not answers.waits_for(asked):
            continue
        report.started(task)
        (task,) = yield from _run_all(run, [task], {})
        if answers.held is not None and isinstance(error := task.record.error, BaseException):
            answers.drop_update()
            raise error
        if answers.held is not None and (task.record.status == DONE or answers.waits_for(asked)):
            answers.store_update()  # The node no longer asks, and has acted on the update.
        if run.writer.has_amended:
            _keep(run, task)
            if task.record.status != PAUSED or len(task.record.questions) == len(task.record.interrupts):
                report.ended(task)
                tried[task.key] = task
    answers.store_update()
    return [tried.get(task.key, task) for task in due_tasks(run, run.head)]


def finish_some(run: Run, keys: Container[str]) -> Steps[None]:
    """Run a part of a step, unless it waits at a breakpoint, and keep its tasks."""
    breakpoints.stop_before_step(run)
    tasks = [task for task in due_tasks(run, run.head, keys) if task.record.status != DONE]
    yield from perform(run.writer.commit())
    _, unkept = yield from run_tasks(run, tasks)
    _keep_and_report(run, unkept)


def run_tasks(run: Run, tasks: list[Task]) -> Steps[tuple[list[Task], list[Task]]]:
    """Finish all the tasks or raise. Return their last attempts, and those of them not yet kept."""
    todo = [task for task in tasks if task.record.status != DONE and not task.over]
    if run.listeners.modes:
        yield from _announce(run, [task for task in tasks if not task.over])
    may_ask = any(task.node.may_ask for task in todo)
    is_settled = may_ask and settle_before_question(run) and len(todo) == len(tasks)
    latest = {task.key: task for task in tasks}
    unkept = yield from _run_all(run, todo, latest)
    latest.update((task.key, task) for task in unkept)
    tasks = list(latest.values())
    if any(task.record.status != DONE for task in tasks):
        halt(run, tasks, unkept, is_settled)
    return tasks, unkept


def _announce(run: Run, tasks: list[Task]) -> Steps[None]:
    if report.wants_details(run, "tasks"):
        for task in sorted(tasks, key=lambda task: not is_sent(task.key)):
            report.started(task)
    for task in tasks:
        if task.record.status == DONE:
            task.cached, task.attempt = True, 0
            report.ended(task)
    if (stream := run.listeners.stream) is not None and stream.chunks:
        yield from perform(run.writer.commit())
        yield EMITTING


def _run_all(run: Run, todo: list[Task], latest: dict[str, Task]) -> Steps[list[Task]]:
    """Keep each task as it ends, but for the last ones, which are returned to go with the checkpoint."""
    timeout, stream = run.options.step_timeout, run.listeners.stream
    if len(todo) == 1 and not run.listeners.is_live and not timeout:
        return [(yield from execute(todo[0]))]
    group = run.services.driver.task_group(run.options.concurrency)
    deadline = monotonic() + timeout if timeout else None
    if stream is not None:
        stream.group = group
    try:
        group.start([execute(task) for task in todo])
        while group.busy:
            if deadline is not None and monotonic() >= deadline:
                raise TimeoutError(f"Step {run.head.step + 1} took longer than {timeout}s")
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
        waits = run.services.driver.is_async or not isinstance(error, TimeoutError)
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
        if _is_at_breakpoint(task.record):  # It waits for a person only once the whole step has paused.
            run.writer.keep(task.record.copy(status=PENDING))
        else:
            _keep(run, task)
        error = task.record.error
        if isinstance(error, BaseException) and not (
            is_invalid_resume(error) or isinstance(error, GraphDrained)
        ):
            group.cancel()
    if tasks and (io := run.writer.commit()):
        yield io
    if run.listeners.modes:
        for task in tasks:
            report.ended(task)


def _is_at_breakpoint(record: Record) -> bool:
    return record.status == PAUSED and not record.interrupts


def _keep(run: Run, task: Task) -> None:
    record = task.record
    if isinstance(record.error, GraphBubbleUp):
        return
    try:
        run.writer.keep(record)
    except UnstorableValueError as error:
        task.note_failure(error)
        record.status, record.error, record.writes = FAILED, error, []
        record.goto = record.routes = record.interrupts = record.tool_results = ()
        run.writer.keep(record)


def _keep_and_report(run: Run, tasks: list[Task]) -> None:
    for task in tasks:
        _keep(run, task)
        report.ended(task)


def halt(run: Run, tasks: list[Task], unkept: list[Task], is_settled: bool) -> None:
    """Keep what a step achieved, and raise what stopped it."""
    _keep_and_report(run, unkept)
    for task in tasks:
        if _is_at_breakpoint(task.record) and task not in unkept:
            _keep(run, task)
        for subgraph in task.unstored if task.record.status != DONE else ():
            subgraph.flush()  # Its node will start again, and must not run it twice.
    records = [task.record for task in tasks]
    errors = [record.error for record in records if isinstance(record.error, BaseException)]
    if any(record.status == PAUSED for record in records):
        # Whoever resumes a drained run would pass the pause unseen.
        errors = [error for error in errors if not isinstance(error, GraphDrained)]
    if errors:
        raise next((error for error in errors if not isinstance(error, GraphBubbleUp)), errors[0])
    if is_settled and all(record.status == PAUSED for record in records) and run.writer.recorder is not None:
        # These nodes will start again, and would make their changes twice.
        run.writer.recorder.settle(run.head, undo=True)
    raise GraphInterrupt(
        tuple(question for record in records if not record.error for question in record.questions)
    )


def advance(run: Run, tasks: list[Task], unkept: list[Task]) -> None:
    """End a step: fold its writes, and make the next checkpoint."""
    writer, plan, fields, first = run.writer, run.plan, run.plan.fields, tasks[0]
    head = writer.head
    try:
        if len(tasks) > 1 or head.tasks:
            records = [task.record for task in tasks]
            changes = fields.fold(head.values, snapshot.writes_of(plan, records))
            frontier = following(plan, head.frontier, records)
            ran, finished = list({record.name: None for record in records}), [task.record for task in unkept]
        else:
            record = first.record
            changes = fields.fold(head.values, record.writes) if first.folded is None else first.folded
            frontier = following_one(plan, head.frontier, record, first.node)
            ran, finished = [record.name], [record] if unkept else []
            records = [record]
        if head.step == -1 and fields.defaulted:
            changes = fields.defaults(changes) | changes
        after = Checkpoint(head.step + 1, "loop", fields.merge(head.values, changes), frontier, ran)
        if head.opaque:
            after.opaque = head.opaque_without({"", *changes})
        writer.move_to(after, changes, finished)
    except Exception as error:
        if len(tasks) == 1 and first.record.origin == "ran":
            first.note_failure(error)
            first.record = first.record.copy(status=FAILED, writes=[], error=error, goto=(), routes=())
            unkept = tasks
        _keep_and_report(run, unkept)
        raise
    run.resumed, run.finished = None, records
    if run.listeners.modes:
        run.listeners.show_questions()  # A node has caught the pause of its subgraph.
        for task in unkept:
            report.ended(task)
        report.values(run, after.values, {name for record in records for name, _ in record.writes})
