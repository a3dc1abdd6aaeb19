"""One replay of one case: the run, and what all its graphs, calls and questions are referred to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from functools import cached_property
from threading import RLock
from typing import TYPE_CHECKING, Any, Final, Literal, NoReturn

from redraft._context import outside_tasks, recording_task
from redraft.calls.ledger import ledger_of
from redraft.calls.open_call import OpenCall
from redraft.checkpoint.log.calls import CallRow
from redraft.checkpoint.memory import InMemorySaver
from redraft.constants import CONF, CONFIG_KEY_CHECKPOINTER, START
from redraft.engine.effects import Driver, Steps
from redraft.engine.model.records import PENDING, Answered
from redraft.engine.run import Run
from redraft.engine.scheduler import run_to_pause
from redraft.engine.task import Task
from redraft.errors import ReplayError
from redraft.pregel import configs, launch
from redraft.replay.case import Call, Case, Input, Settings, with_inner
from redraft.replay.comparing import Comparer
from redraft.replay.findings import Findings, Stopped, Where
from redraft.replay.follower import Follower
from redraft.replay.guard import Guard, guarding
from redraft.replay.live import Budget
from redraft.replay.records import Records
from redraft.replay.report import Judge, Report
from redraft.replay.store import ScratchStore
from redraft.replay.tasks import Rerun
from redraft.types import Interrupt

if TYPE_CHECKING:
    from redraft.pregel.main import Pregel

_START: Final = Where((START,), ())
_NOT_PASSED_ON: Final = (
    "thread_id",
    "checkpoint_id",
    "checkpoint_ns",
    "checkpoint_map",
    CONFIG_KEY_CHECKPOINTER,
)
_TRACING: Final = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2")


class Options:
    """How to replay. The replays that share these share `max_calls` too.

    Args:
        models: With "live", a model's request that has no record goes to its provider.
        judge: Takes the original, the person's and today's value. Says if the correction is still needed.
        ignore: Regular expressions whose matches do not count, on either side.
        max_calls: The most requests to send.
        context: The runs' context, which is never stored.
        config: What the thread's config had besides its stored values, or has in their place.
    """

    def __init__(
        self,
        *,
        models: Literal["recorded", "live"] = "recorded",
        judge: Judge | None = None,
        ignore: Iterable[str | re.Pattern[str]] = (),
        max_calls: int | None = None,
        context: Any = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if models not in ("recorded", "live"):
            raise ValueError(f"models must be 'recorded' or 'live', not {models!r}")
        self.judge, self.context, self.comparer = judge, context, Comparer(ignore)
        self.budget = Budget(max_calls) if models == "live" else None
        self.config = configs.merge(config)
        for name in _NOT_PASSED_ON:
            self.config[CONF].pop(name, None)


def replay(graph: Pregel, driver: Driver, case: Case, options: Options) -> Steps[Report]:
    """Run a case through a graph, and report what differs.

    Raises:
        ReplayError: The graph lacks one of the case's nodes, or records no calls.
    """
    _require_fit(graph, case)
    replayer = Replayer(graph, case, options)
    yield from replayer.run(driver)
    return (yield from replayer.findings.conclude(options.judge))


def _require_fit(graph: Pregel, case: Case) -> None:
    if not graph.record_calls:
        raise ReplayError(
            "This graph is compiled with record_calls=False, so its threads cannot be replayed."
        )
    for task in case.script.tasks():
        if task.node not in graph.plan.nodes:
            raise ReplayError(
                f"Thread {case.thread!r} ran the node {task.node!r}, which this graph does not have. "
                "Replay it with the graph that it belongs to."
            )


class Replayer:
    """The engine's `Replayer`, and the `Recompute` of every ledger in the replay."""

    since = ""

    def __init__(self, graph: Pregel, case: Case, options: Options) -> None:
        self.saver, self.lock = InMemorySaver(), RLock()
        self._graph, self._case, self._options = graph.copy({"checkpointer": self.saver}), case, options
        graph.register_types()
        self.findings, self.budget = Findings(case, options.comparer), options.budget
        self.mutated = case.mutated
        self.under_way: set[Rerun] = set()
        self._root = Follower(self, case.script, Where((), ()), None)
        self._run: Run | None = None
        self._errors: list[BaseException] = []
        self._refused: set[tuple[Where, str]] = set()

    @cached_property
    def all_calls(self) -> list[Call]:
        tasks = (task for _, script in self._case.script.walk() for task in script.tasks())
        return [call for task in tasks for call in with_inner(task.calls)]

    @cached_property
    def store(self) -> ScratchStore:
        return ScratchStore(self)

    def run(self, driver: Driver) -> Steps[None]:
        moves, guard = self._case.script.moves, Guard(self._note_refusal)
        first = next(move for move in moves if isinstance(move, Input))
        config = self._config(self._case.first_settings)
        try:
            with _untraced(), outside_tasks(), guarding(guard, self):
                run = self._run = launch.new_run(
                    self._graph, driver, config, {"context": self._options.context}
                )
                run.options.config.pop("callbacks", None)
                has_store = run.services.store is not None or any(c.kind == "store" for c in self.all_calls)
                run.services = run.services._replace(store=self.store if has_store else None, cache=None)
                yield from run_to_pause(run, first.value.get())
        except Stopped:
            pass
        except (Exception, BaseExceptionGroup, SystemExit) as error:
            self.note_error(error, self._root.last_place)
        finally:
            guard.is_active = False

    def _config(self, settings: Settings | None) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        if settings is not None:
            stored = {CONF: settings.configurable.get(), "metadata": settings.metadata.get()}
            stored["recursion_limit"] = stored["metadata"].get("redraft_recursion_limit")
        return configs.merge(stored, self._options.config, {CONF: {"thread_id": self._case.thread}})

    def configure(self, run: Run, settings: Settings) -> None:
        """Go on with the config that the thread had from here on."""
        config = configs.merge(self._graph.config, self._config(settings))
        config["metadata"] = {"thread_id": self._case.thread} | config.get("metadata", {})
        run.options = run.options._replace(
            config=run.options.config | {n: config[n] for n in (CONF, "metadata")}
        )

    # --- What the engine asks ---

    def follow(self, run: Run) -> Follower:
        run.options = run.options._replace(before=(), after=(), records_calls=True)
        if run is self._run:
            return self._root
        with self.lock:
            around = _rerun_of(run.parent or recording_task())
            return self._root.inside(run, None, _START) if around is None else around.follower_for(run)

    def answer(self, task: Task, question: Interrupt) -> Answered | None:
        ledger = ledger_of(task)
        rerun = _rerun_of(task if ledger is None else ledger.home.task)
        return None if rerun is None else rerun.answer(task, question)

    def refuse(self, kind: str, name: str) -> NoReturn:
        summary = (
            f"calls the {kind} {name} outside its task, as on a daemon thread, where nothing is recorded"
        )
        self.findings.differ(self._here(), "request", summary, name=name)
        self.findings.stop()

    def records_for(self, call: OpenCall) -> Records:
        rerun = _rerun_of(call.ledger.home.task)
        assert rerun is not None
        return rerun.records

    def decide(self, call: OpenCall) -> Steps[CallRow | None]:
        return self.records_for(call).decide(call)

    def note_made(self, call: OpenCall, row: CallRow) -> None:
        pass

    # --- What goes wrong ---

    def _here(self) -> Where:
        """Return the task whose code calls this. A daemon thread does not know it."""
        rerun = _rerun_of(recording_task())
        if rerun is not None:
            return rerun.where
        places = [each.where for each in self.under_way.copy() if not each.task.over]
        return max(places, key=lambda where: (len(where.nodes), where.order), default=self._root.last_place)

    def _note_refusal(self, what: str) -> None:
        where = self._here()
        if (where, what) not in self._refused:
            self._refused.add((where, what))
            self.findings.differ(where, "refused", f"tries to {what}, which a replay refuses", None, what)
        self.findings.has_stopped = True

    def note_error(self, error: BaseException, otherwise: Where) -> None:
        """Note an error at the task that it came from, unless the thread had one of its class there."""
        if self.findings.has_stopped or error in self._errors:
            return
        self._errors.append(error)
        failed = [rerun for rerun in self.under_way.copy() if rerun.task.record.error is error]
        if isinstance(error, SystemExit):  # No record holds it.
            failed = [rerun for rerun in self.under_way.copy() if rerun.task.record.status == PENDING]
        rerun = max(failed, key=lambda each: len(each.where.nodes), default=None)
        expected = rerun.recorded.error if rerun is not None and rerun.recorded is not None else ""
        if expected.partition("(")[0] == repr(error).partition("(")[0]:
            return
        summary = f"fails with {type(error).__name__}: {error}"
        if self._graph.context_schema is not None and self._options.context is None:
            summary += " (a run's context is not stored, and this replay was given none)"
        self.findings.differ(
            rerun.where if rerun else otherwise, "error", summary, expected or None, repr(error)
        )


def _rerun_of(task: Any) -> Rerun | None:
    revision = task.owner.revision if isinstance(task, Task) else None
    return revision if isinstance(revision, Rerun) else None


def _untraced() -> Any:
    """Keep LangSmith's tracer, which installs itself, from reporting a run that never happened."""
    if not any(os.environ.get(name, "").lower() == "true" for name in _TRACING):
        return nullcontext()
    from langsmith import tracing_context

    return tracing_context(enabled=False)
