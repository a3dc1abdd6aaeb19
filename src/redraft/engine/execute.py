"""Running one task: its node, its routers, and the policies around them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from time import monotonic, perf_counter, time
from typing import Any

from redraft.engine import report
from redraft.engine.effects import CALL, IO, SLEEP, WAIT, Steps, perform
from redraft.engine.model.plan import Action, Node
from redraft.engine.model.records import DONE, FAILED, PAUSED, PENDING, WROTE
from redraft.engine.questions import LOCK
from redraft.engine.task import Task
from redraft.engine.writes import read_route
from redraft.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    NodeTimeoutError,
    ParentCommand,
    is_invalid_resume,
)
from redraft.types import Interrupt, RetryPolicy


def execute(task: Task) -> Steps[Task]:
    """Return the last attempt, whose status tells how it went. Only cancellation is raised."""
    run, node = task.run, task.node
    if node.guarded or task.timeout or run.watchers or task.reviser:
        task = yield from _guarded(task)
    else:
        try:
            if task.status != WROTE:
                yield from call_node(task, task.input())
            if node.routers:
                yield from _route(task)
            task.status = DONE
        except Exception as error:
            _fail(task, error)
        finally:
            task.over = True
    if run.recorder is not None and not task.fingerprint and task.caller is None:
        own = node.fingerprint + node.inner_fingerprint if task.children else node.fingerprint
        task.fingerprint = own + run.context_print
    if task.has_config:
        task.let_go()
    if run.parent is not None or task.caller is not None:
        _tell_outer_tasks(task)
    return task


def _tell_outer_tasks(task: Task) -> None:
    """Pass on what a correction must know before it reuses a task that this one is part of."""
    rerun = task.node.rerun
    if not (task.asked or task.read_store or task.wrote_store or rerun != "auto"):
        return
    outer = task.outer
    if outer is not None and (task.caller is not None or task.run.recorder is None):
        # This one will not be looked at by itself.
        outer.read_store |= task.read_store
        outer.wrote_store |= task.wrote_store or rerun == "ask"
        outer.asked = [*outer.asked, *task.asked]
        if rerun != "always":
            return
    for outer in task.lineage()[1:]:
        outer.must_enter = True


def _attempt(task: Task, argument: Any = None) -> Steps[Any]:
    result = None
    if task.status != WROTE:
        call = call_node(task, task.input() if argument is None else argument)
        result = yield from (call if task.reviser is None else task.reviser(task, call))
    yield from _route(task)
    task.status = DONE
    return result


def _route(task: Task) -> Steps[None]:
    task.status = WROTE
    for router in task.node.routers:
        state = task.state_for(router.view)
        if task.run.watchers:
            body = perform((CALL, task, router.action, state))
            for watcher in task.run.watchers:
                body = watcher.router(task, router, state, body)
            choice = yield from body
        else:
            choice = yield (CALL, task, router.action, state)
        routes = read_route(router, choice)
        task.routes = [*task.routes, *routes] if task.routes else routes


def call_node(task: Task, argument: Any) -> Steps[Any]:
    action, result = task.node.action, argument
    if action is not None:
        started = perf_counter()
        try:
            result = yield (CALL, task, action, argument)
            if type(result) is not dict and task.node.view and hasattr(type(result), "ainvoke"):
                task.read_all = True
                result = yield (CALL, task, Action(result), argument)
        except ParentCommand as rising:
            command = rising.args[0]
            if command.graph not in (task.ns, task.run.ns, task.name) or task.caller:
                raise
            result, task.was_handed = replace(command, graph=None), True
        except BaseException as error:
            if task.group is not None and not isinstance(error, GeneratorExit):
                yield from _end_calls(task, error)
            raise
        finally:
            task.seconds += perf_counter() - started
    if task.group is not None:
        yield from _await_calls(task)
    task.take(result)
    return result


def _fail(task: Task, error: Exception) -> None:
    if isinstance(error, GraphInterrupt):
        task.status, task.writes, task.interrupts = PAUSED, task.writes if task.held else [], error.args[0]
        task.error = None
    else:
        if not isinstance(error, GraphBubbleUp):
            error.add_note(f"During task with name '{task.node.name}' and id '{task.id}'")
        task.error = error
        if task.status != WROTE:
            task.status, task.writes = FAILED, task.writes if task.held else []
    task.routes, task.folded = (), None


def _guarded(task: Task) -> Steps[Task]:
    node = task.node
    if task.caught is not None and node.handler is not None:
        return (yield from _handle(task, node.handler))
    task.first_attempt_at = time()
    key = None
    if (
        node.cache is not None
        and task.run.cache is not None
        and task.status != WROTE
        and not task.skips_cache
    ):
        try:
            key = yield from _consult_cache(task)
        except Exception as error:
            _fail(task, error)
            return task
    while True:
        try:
            yield from _bounded(task)
            if key is not None and not task.cached and node.cache is not None:
                cache, entry = task.run.cache, {key: ([task.writes, list(task.goto)], node.cache.ttl)}
                yield (IO, cache.set, cache.aset, (entry,))
            return task
        except Exception as error:
            final = isinstance(error, GraphBubbleUp) or is_invalid_resume(error)
            delay = None if final else _retry_delay(node.retry, error, task.attempt)
            if delay is None:
                _fail(task, error)
                if final or node.handler is None:
                    return task
                task.caught = error
                yield from _keep_failure(task)
                return (yield from _handle(task, node.handler))
        finally:
            task.over = True
        yield (SLEEP, delay)
        task = task.again()


def _consult_cache(task: Task) -> Steps[Any]:
    run = task.run
    assert run.cache_key is not None
    key = run.cache_key(task, task.input())
    found = yield (IO, run.cache.get, run.cache.aget, ([key],))
    if key in found:
        writes, task.goto = found[key]
        task.writes, task.status, task.cached = [tuple(write) for write in writes], WROTE, True
    return key


def _keep_failure(task: Task) -> Steps[None]:
    """So that a crash in the handler does not run the node again."""
    with suppress(Exception):  # The scheduler's next commit reports a storage fault.
        task.run.keep(task.copy(status=FAILED, writes=[], goto=()))
        yield from perform(task.run.commit())


def _handle(failed: Task, handler: Node) -> Steps[Task]:
    task = failed.again(handler)
    task.attempt, task.handled = 1, True
    task.timeout = task.reviser = task.source = None
    if not isinstance(task.caught, BaseException):
        task.caught = RuntimeError(repr(task.caught))
    task = yield from _guarded(task)
    if task.status == DONE:
        task.caught = None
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


def _watched(task: Task) -> Steps[Any]:
    if not task.run.watchers or task.status == WROTE:
        return (yield from _attempt(task))
    argument = task.input()
    body = _attempt(task, argument)
    for watcher in task.run.watchers:
        body = watcher.node(task, argument, body)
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
        yield from _watched(task)
        return
    limits: dict[Any, Any] = {"run": policy.run_timeout, "idle": policy.idle_timeout}
    started = task.alive_at = monotonic()
    group = task.run.driver.task_group(None)
    group.start([_caught(_watched(task))])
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
        while group.busy and task.run.driver.is_async:
            yield (WAIT, group, None)
        raise


def call(caller: Task, node: Node, argument: Any) -> Any:
    """Start a task function from inside a node, and return the future of its result."""
    run = caller.run
    task = Task(run, f"{caller.key}|{caller.number('call')}", node)
    task.caller, task.arg, task.head, task.resumes = caller, argument, caller.head, caller.resumes
    task.recalled = caller.recalled
    caller.progress()
    with LOCK:
        if caller.group is None:
            caller.group = run.driver.task_group(run.concurrency)
    return caller.group.spawn(_execute_call(task), _result_of)


def _execute_call(task: Task) -> Steps[Task]:
    run, head = task.run, task.head
    earlier = head.tasks.get(task.key)
    if earlier is not None and earlier.name == task.name:
        if earlier.status == DONE:
            task.status, task.writes = DONE, earlier.writes
            report.started(task)
            return task
        task.answers = earlier.answers
    if task.caller is not None and task.caller.over:
        return task
    report.started(task)
    task = yield from execute(task)
    try:
        if task.caller is not None and not task.caller.over:
            run.keep(task)
            head.note(task)
            yield from perform(run.commit())
            report.ended(task)
    except Exception as error:
        task.status, task.error = FAILED, error
    return task


def _result_of(task: Task) -> Any:
    if task.status == DONE:
        return task.writes[0][1]
    if task.status == PAUSED:
        raise GraphInterrupt(task.interrupts)
    if task.status == PENDING:
        raise RuntimeError(f"The task {task.name!r} was called after the node that called it had ended")
    assert isinstance(task.error, BaseException)
    raise task.error


def _end_calls(task: Task, error: BaseException) -> Steps[None]:
    """Let the task functions of a node that paused go on, and stop those of one that failed."""
    assert task.group is not None
    if isinstance(error, GraphInterrupt):
        yield from _await_calls(task, error.args[0])
    task.group.cancel()
    while task.group.busy:
        yield (WAIT, task.group, None)


def _await_calls(task: Task, asked: Sequence[Interrupt] = ()) -> Steps[None]:
    """Wait for the task functions that a node started, and pause if any of them did."""
    assert task.group is not None
    paused: list[Task] = []
    while task.group.busy:
        paused += [ended for ended in (yield (WAIT, task.group, None)) if ended and ended.status == PAUSED]
    if paused:
        paused.sort(key=lambda ended: int(ended.key.rpartition("|")[2]))
        questions = [*(question for ended in paused for question in ended.interrupts), *asked]
        raise GraphInterrupt(tuple({question.id: question for question in questions}.values()))
