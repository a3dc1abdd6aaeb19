"""Running one task: its node, its routers, and the policies around them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from time import monotonic, perf_counter, time
from typing import Any

from redraft.engine.effects import CALL, IO, SLEEP, WAIT, Steps, TaskGroup, perform
from redraft.engine.model.addresses import path_of
from redraft.engine.model.fields import Values
from redraft.engine.model.plan import Action, Node, Router
from redraft.engine.model.records import DONE, FAILED, PAUSED, WROTE, Record
from redraft.engine.ports import Revision
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.engine.writes import read_route
from redraft.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    NodeTimeoutError,
    ParentCommand,
    ThreadAccessError,
    is_invalid_resume,
)
from redraft.types import Interrupt, RetryPolicy, Send


def execute(task: Task) -> Steps[Task]:
    """Return the last attempt, whose record tells how it went. Only cancellation is raised."""
    run, node = task.run, task.node
    if node.guarded or task.timeout or task.revision or run.listeners.observers:
        task = yield from _guarded(task)
    else:
        try:
            if task.record.status != WROTE:
                yield from _call_node(task, task.input())
            if node.routers:
                yield from _route(task)
            task.record.status = DONE
        except Exception as error:
            _fail(task, error)
        finally:
            task.over = True
    record = task.record
    if run.writer.journal is not None and not record.fingerprint and task.caller is None:
        record.fingerprint = fingerprint_of(task, calls_graphs=bool(record.children))
    if record.tool_results and record.status == DONE:
        record.tool_results = ()
    task.let_go()
    if run.parent is not None or task.caller is not None:
        _tell_outer_tasks(task)
    return task


def fingerprint_of(task: Task, *, calls_graphs: bool) -> bytes:
    """Return the digests of a task's code, context and settings. Only the last is of odd length."""
    node, run = task.run.plan.nodes.get(task.name, task.node), task.run
    if (settings := node.settings_prints.get(calls_graphs)) is None:
        settings = run.services.host.settings_print(node, calls_graphs=calls_graphs)
    return node.code_print(calls_graphs=calls_graphs) + run.options.context_print + settings


def _tell_outer_tasks(task: Task) -> None:
    """Pass on what a correction must know before it reuses a task that this one is part of."""
    record, rerun = task.record, task.node.rerun
    if not (record.asked or record.read_store or record.wrote_store or rerun != "auto"):
        return
    around = [outer.record for outer in task.lineage()[1:]]
    if task.caller is not None or task.run.writer.journal is None:
        # This one will not be looked at by itself.
        around[0].read_store |= record.read_store
        around[0].wrote_store |= record.wrote_store or rerun == "ask"
        around[0].asked = [*around[0].asked, *record.asked]
        if rerun != "always":
            return
    for outer in around:
        outer.must_enter = True


def _attempt(task: Task, argument: Any) -> Steps[Any]:
    result = None
    if task.record.status != WROTE:
        if task.revision is None or task.record.handled:
            result = yield from _call_node(task, argument)
        else:
            result = yield from _revise(task, task.revision, argument)
    yield from _route(task)
    task.record.status = DONE
    return result


def _revise(task: Task, revision: Revision, argument: Any) -> Steps[Any]:
    """Call a node during a correction, unless a person keeps its earlier run."""
    result = None
    if not task.record.held:
        if (kept := (yield from revision.keep(task))) is not None:
            task.apply(kept)
            return None
        try:
            result = yield from _call_node(task, argument)
        finally:
            revision.note_effects(task)
    task.record.held = yield from revision.can_hold(task)
    task.apply((yield from revision.settle(task)))
    task.record.held = False
    return result


def _route(task: Task) -> Steps[None]:
    record = task.record
    record.status = WROTE
    for router in task.node.routers:
        state = task.state_for(router.view)
        if observers := task.run.listeners.observers:
            body = perform((CALL, task, router.action, state))
            for observer in observers:
                body = observer.router(task, router, state, body)
            choice = yield from body
        else:
            choice = yield (CALL, task, router.action, state)
        if task.ledger is not None:
            task.ledger.require_no_question(None)
        record.routes = [*record.routes, *read_route(router, choice)]


class RunRouting:
    """Calls routers for an edit, with a run's config and context."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def choose(self, node: Node, router: Router, values: Values) -> Steps[list[str | Send]]:
        head, limit = self._run.head, self._run.options.limit
        task = Task(self._run, head, node, Record(node.name, node.name))
        task.is_aside = True
        state = router.view(values, head.step + 1, self._run.stop or head.step + limit)
        try:
            return read_route(router, (yield (CALL, task, router.action, state)))
        except Exception as error:
            error.add_note(
                f"The router {router.name!r} failed on the changed state, so nothing was changed. "
                "If it reads the run's context or config, pass those with the change."
            )
            raise

    def may_read(self, router: Router, names: Collection[str]) -> bool:
        read = self._run.services.host.fields_read_by(router)
        return bool(names) if read is None else any(name in read for name in names)


def _call_node(task: Task, argument: Any) -> Steps[Any]:
    action, result = task.node.action, argument
    if action is not None:
        started = perf_counter()
        if task.resumes:
            task.run.services.host.reopen_calls(task)
        try:
            result = yield (CALL, task, action, argument)
            if type(result) is not dict and task.node.view and hasattr(type(result), "ainvoke"):
                task.record.read_all = True
                result = yield (CALL, task, Action(result), argument)
        except ParentCommand as rising:
            command = rising.args[0]
            if command.graph not in (task.ns, task.run.ns, task.name) or task.caller:
                raise
            result, task.was_handed = replace(command, graph=None), True
        except BaseException as error:
            if task.group is not None and not isinstance(error, GeneratorExit):
                yield from _end_calls(task.group, error)
            if task.ledger is not None:
                task.ledger.require_no_question(error)
            if (
                isinstance(error, Exception)
                and not isinstance(error, GraphBubbleUp)
                and not is_invalid_resume(error)
            ):
                _note_run(task, perf_counter() - started, error)
            raise
        finally:
            task.record.seconds += perf_counter() - started
    if task.group is not None:
        yield from _await_calls(task.group)
    if task.ledger is not None:
        task.ledger.require_no_question(None)
        task.ledger.finish()
    task.take(result)
    if task.node.rerun == "ask":
        _note_run(task, task.record.seconds, None)
    return result


def _note_run(task: Task, seconds: float, error: Exception | None) -> None:
    if task.node.rerun == "ask" and task.run.is_recorded:
        task.run.services.host.note_node_run(task, seconds, error)


def _end_calls(group: TaskGroup, error: BaseException) -> Steps[None]:
    """Let the task functions of a node that paused go on, and stop those of one that failed."""
    if isinstance(error, GraphInterrupt):
        yield from _await_calls(group, error.args[0])
    group.cancel()
    while group.busy:
        yield (WAIT, group, None)


def _await_calls(group: TaskGroup, asked: Sequence[Interrupt] = ()) -> Steps[None]:
    """Wait for the task functions that a node started, and pause if any of them did."""
    paused: list[Record] = []
    while group.busy:
        ended = yield (WAIT, group, None)
        paused += [task.record for task in ended if task and task.record.status == PAUSED]
    if paused:
        paused.sort(key=lambda record: path_of(record.key)[2])
        questions = [*(question for record in paused for question in record.interrupts), *asked]
        raise GraphInterrupt(tuple({question.id: question for question in questions}.values()))


def _fail(task: Task, error: Exception) -> None:
    """Note on a task's record the pause or the error that ended it."""
    record = task.record
    if isinstance(error, GraphInterrupt):
        record.status, record.interrupts, record.error = PAUSED, error.args[0], None
    else:
        task.note_failure(error)
        if not isinstance(error, GraphBubbleUp):
            error.add_note(f"During task with name '{task.node.name}' and id '{task.id}'")
        if isinstance(error, ThreadAccessError):
            error.node = task.node.name
        record.failure = type(error).__name__, str(error)
        record.status, record.error = WROTE if record.status == WROTE else FAILED, error
    if record.status != WROTE and not record.held:
        record.writes = []
    record.routes, task.folded = (), None


def _guarded(task: Task) -> Steps[Task]:
    """Run a task under its cache, retries and error handler."""
    node, cache = task.node, task.run.services.cache
    if task.record.caught is not None and node.handler is not None:
        return (yield from _handle(task, node.handler))
    task.first_attempt_at = time()
    key = None
    skips_cache = task.record.status == WROTE or (task.revision is not None and task.revision.skips_cache)
    if node.cache is not None and cache is not None and not skips_cache:
        try:
            key = yield from _consult_cache(task)
        except Exception as error:
            _fail(task, error)
            return task
    while True:
        try:
            yield from _bounded(task)
            if key is not None and not task.cached and node.cache is not None:
                entry = {key: ([task.record.writes, list(task.record.goto)], node.cache.ttl)}
                yield (IO, cache.set, cache.aset, (entry,))
            return task
        except Exception as error:
            final = isinstance(error, GraphBubbleUp) or is_invalid_resume(error)
            delay = None if final else _retry_delay(node.retry, error, task.attempt)
            if isinstance(error, GraphInterrupt) and task.ledger and task.ledger.has_asked_in_vain():
                delay = 0.0
            if delay is None:
                _fail(task, error)
                if final or node.handler is None:
                    return task
                task.record.caught = error
                yield from _keep_failure(task)
                return (yield from _handle(task, node.handler))
            task.note_failure(error, is_retried=True)
        finally:
            task.over = True
        yield (SLEEP, delay)
        task = task.again()


def _consult_cache(task: Task) -> Steps[Any]:
    """Give a task its cached result, if there is one. Return its key."""
    cache, record = task.run.services.cache, task.record
    key = task.run.services.host.cache_key(task, task.input())
    found = yield (IO, cache.get, cache.aget, ([key],))
    if key in found:
        writes, record.goto = found[key]
        record.writes, record.status, task.cached = [tuple(write) for write in writes], WROTE, True
    return key


def _keep_failure(task: Task) -> Steps[None]:
    """Store a node's error, so that a crash in its handler does not run the node again."""
    with suppress(Exception):  # The scheduler's next commit reports a storage fault.
        task.run.writer.keep(task.record.copy(status=FAILED, writes=[], goto=()))
        yield from perform(task.run.writer.commit())


def _handle(failed: Task, handler: Node) -> Steps[Task]:
    """Run a node's error handler in its place."""
    task = failed.again(handler)
    task.attempt, task.timeout, task.record.source, task.record.handled = 1, None, None, True
    if not isinstance(task.record.caught, BaseException):
        task.record.caught = RuntimeError(repr(task.record.caught))
    task = yield from _guarded(task)
    if task.record.status == DONE:
        task.record.caught = None
    return task


def _retry_delay(policies: Sequence[RetryPolicy], error: Exception, attempt: int) -> float | None:
    policy = next((policy for policy in policies if _applies(policy.retry_on, error)), None)
    if policy is None or attempt >= policy.max_attempts:
        return None
    import random

    delay = min(policy.max_interval, policy.initial_interval * policy.backoff_factor ** (attempt - 1))
    return delay + random.uniform(0, 1) if policy.jitter else delay


def _applies(rule: Any, error: Exception) -> bool:
    if isinstance(rule, type):
        return isinstance(error, rule)
    return isinstance(error, tuple(rule)) if isinstance(rule, Sequence) else bool(rule(error))


def _observed(task: Task) -> Steps[Any]:
    has_result = task.record.status == WROTE
    if has_result and task.record.origin == "ran":
        return (yield from _attempt(task, None))
    argument = None if has_result else task.input()  # Observers also see a reused or corrected step.
    body = _attempt(task, argument)
    for observer in task.run.listeners.observers:
        body = observer.node(task, argument, body)
    return (yield from body)


def _caught(body: Steps[Any]) -> Steps[Exception | None]:
    try:
        yield from body
    except Exception as error:
        return error
    return None


def _bounded(task: Task) -> Steps[None]:
    """Make one attempt, within its time limits."""
    policy = task.timeout = task.timeout or task.node.timeout
    if policy is None:
        yield from _observed(task)
        return
    limits: dict[Any, Any] = {"run": policy.run_timeout, "idle": policy.idle_timeout}
    started = task.alive_at = monotonic()
    group = task.run.services.driver.task_group(None)
    group.start([_caught(_observed(task))])
    try:
        while True:
            since = {"run": started, "idle": task.alive_at}
            left, kind = min((since[k] + limit - monotonic(), k) for k, limit in limits.items() if limit)
            if left <= 0:
                elapsed, run, idle = monotonic() - started, limits["run"], limits["idle"]
                raise NodeTimeoutError(task.name, elapsed, kind=kind, run_timeout=run, idle_timeout=idle)
            for outcome in (yield (WAIT, group, left)):
                if outcome is not None:
                    raise outcome
                return
    except GeneratorExit:
        raise
    except BaseException:
        task.over = True
        group.cancel()
        # A thread cannot be stopped, so it is left behind. A coroutine is given the time to clean up.
        while group.busy and task.run.services.driver.is_async:
            yield (WAIT, group, None)
        raise
