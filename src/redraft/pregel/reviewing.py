"""A compiled graph's methods for reviewers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from redraft.constants import CONF
from redraft.drivers.blocking import DRIVER, serve
from redraft.engine import start
from redraft.engine.effects import Driver, Steps
from redraft.engine.interrupts import Verdict
from redraft.engine.writer import Writer
from redraft.errors import ThreadNotFoundError
from redraft.pregel import changes, configs, launch, threads
from redraft.pregel.changes import Scene
from redraft.pregel.keywords import (
    CorrectionOptions,
    EditOptions,
    PreviewOptions,
    ReplayOptions,
    RunOptions,
    Why,
    require_only,
)
from redraft.pregel.threads import Place
from redraft.review.policy import Editable

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from redraft.pregel.main import Pregel
    from redraft.replay.report import Report
    from redraft.review import AuditEntry, Call, Preview, Step
    from redraft.review.branch import Archive, Branch
    from redraft.review.correction.checking import Request

T = TypeVar("T")


def loop_driver() -> Driver:
    from redraft.drivers.aio import LoopDriver

    return LoopDriver()


async def aserve(steps: Steps[T]) -> T:
    from redraft.drivers.aio import serve

    return await serve(steps)


def _outermost(config: Mapping[str, Any]) -> dict[str, Any]:
    """Steps are named across all subgraphs, so a subgraph's config stands for its thread."""
    config = configs.merge(config)
    configurable = config[CONF]
    if configurable.pop("checkpoint_ns", None):
        configurable["checkpoint_id"] = None
    return config


def _at_head(config: Mapping[str, Any]) -> dict[str, Any]:
    """An edit or a rejection never forks: `expect` is the way to say which checkpoint it was meant for."""
    return configs.merge(config, {CONF: {"checkpoint_id": None}})


def _edit(
    graph: Pregel, driver: Driver, config: Any, values: Any, keywords: Mapping[str, Any]
) -> Steps[RunnableConfig]:
    from redraft.review.editing import edit

    def how(scene: Scene) -> Steps[set[str]]:
        routing_for = partial(changes.routing_for, scene.place.config, driver, keywords)
        return edit(scene.place.graphs, scene.writer, values, routing_for, scene.gaps)

    require_only(keywords, EditOptions)
    return changes.change(graph, _at_head(config), keywords, how)


def _reject(graph: Pregel, config: Any, keywords: Mapping[str, Any]) -> Steps[RunnableConfig]:
    from redraft.review.rejection import reject

    require_only(keywords, Why)
    return changes.change(graph, _at_head(_outermost(config)), keywords, lambda scene: reject(scene.writer))


def _check_input(
    graph: Pregel, driver: Driver, input: Any, config: Any, keywords: Mapping[str, Any]
) -> Steps[Verdict]:
    run = launch.new_run(graph, driver, config, keywords)
    if run.writer.journal is None or run.parent is not None:
        raise ValueError("check_input needs the outermost graph of a thread, compiled with a checkpointer")
    try:
        return (yield from start.check(run, input))
    finally:
        run.writer.journal.drop()


def _audit(graph: Pregel, config: Any) -> Steps[list[AuditEntry]]:
    from redraft.review.audit import read_audit

    return read_audit(threads.locate(graph, _outermost(config)).journal)


def _read(place: Place, keywords: Mapping[str, Any], feature: str) -> Steps[Writer]:
    """Return a writer at the checkpoint that a config names, for a call that stores nothing."""
    from redraft.review.audit import require_log

    require_log(place.journal, feature)
    writer, wanted = changes.writer_at(place, keywords), place.config[CONF].get("checkpoint_id")
    if (head := (yield from place.journal.load("", wanted))) is None:
        where = f" with a checkpoint {wanted!r}" if wanted else ""
        raise ThreadNotFoundError(f"There is no thread {writer.thread_id!r}{where}")
    writer.adopt((yield from place.journal.load("")) if head.is_correction_fork else head)
    return writer


def _recorded(graph: Pregel, config: Any, feature: str) -> Steps[tuple[Archive, Branch]]:
    """Return the branch that a config names. None of its values is decoded."""
    from redraft.review.audit import require_log
    from redraft.review.branch import Archive

    place = threads.locate(graph, _outermost(config))
    require_log(place.journal, feature)
    archive, wanted = (yield from Archive.open(place.journal)), place.config[CONF].get("checkpoint_id")
    named = (yield from archive.checkpoint("", wanted)) if wanted else (yield from archive.latest())
    if named is None:
        where = f" with a checkpoint {wanted!r}" if wanted else ""
        raise ThreadNotFoundError(f"There is no thread {place.journal.thread_id!r}{where}")
    head = (yield from archive.latest()) if wanted and named.is_correction_fork else None
    branch = yield from archive.branch("", (head or named).id)
    assert branch is not None
    return archive, branch


def _steps(graph: Pregel, config: Any, limit: int | None, before: Any) -> Steps[list[Step]]:
    from redraft.review.pages import Page
    from redraft.review.steps import list_steps

    page = Page(limit, before)
    return (yield from list_steps(*(yield from _recorded(graph, config, "get_steps")), page))


def _calls(graph: Pregel, config: Any, limit: int | None, before: Any) -> Steps[list[Call]]:
    from redraft.review.calls import list_calls
    from redraft.review.pages import Page

    page = Page(limit, before)
    return (yield from list_calls(*(yield from _recorded(graph, config, "get_calls")), page))


def _effects(graph: Pregel, config: Any) -> Steps[list[Call]]:
    from redraft.review.calls import effects_of

    return (yield from effects_of(*(yield from _recorded(graph, config, "get_effects")), graph.read_only))


def _origin(graph: Pregel, config: Any, text: str) -> Steps[Call | Step | None]:
    from redraft.review.origins import find_origin

    return (yield from find_origin(*(yield from _recorded(graph, config, "find_origin")), text))


def _request(target: Any, value: Any, keywords: Mapping[str, Any], is_call: bool | None) -> Request:
    from redraft.review.correction.checking import Request

    require_only(keywords, PreviewOptions)
    return Request(
        target, value, keywords.get("goto"), keywords.get("later_runs"), keywords.get("allow", ()), is_call
    )


def _preview(
    graph: Pregel, config: Any, target: Any, value: Any, keywords: Mapping[str, Any]
) -> Steps[Preview]:
    from redraft.review.correction import checking, preview

    request = _request(target, value, keywords, None)
    place = threads.locate(graph, _outermost(config))
    writer = yield from _read(place, keywords, "Correction")
    checked = yield from checking.check(graph, writer, request)
    context_print = None
    if "context" in keywords:
        context_print = configs.context_print(launch.context_of(graph, keywords["context"]), place.config)
    return (yield from preview.forecast(checked, context_print))


def _correct(
    graph: Pregel, config: Any, target: Any, value: Any, keywords: Mapping[str, Any], *, is_call: bool = False
) -> Steps[RunnableConfig]:
    from redraft.review.audit import require_name
    from redraft.review.correction import checking, fork

    def how(scene: Scene) -> Steps[None]:
        fork.apply(scene.writer, (yield from checking.check(graph, scene.writer, request)))

    request = _request(target, value, keywords, is_call)
    require_name(keywords["by"])
    return changes.change(graph, _outermost(config), keywords, how)


def _replay(graph: Pregel, driver: Driver, config: Any, keywords: Mapping[str, Any]) -> Steps[Report]:
    from redraft.replay.capture import capture
    from redraft.replay.replayer import Options, replay

    require_only(keywords, ReplayOptions)
    options, place = Options(config=config, **keywords), threads.locate(graph, _outermost(config))
    case = yield from capture(place.journal, place.config[CONF].get("checkpoint_id"))
    return (yield from replay(graph, driver, case, options))


class Reviewable:
    """A compiled graph's methods for reviewers. Each has an async twin with the prefix `a`."""

    editable: Mapping[str, Editable] | None = None

    @property
    def _graph(self) -> Pregel:
        return cast("Pregel", self)

    def edit_state(
        self, config: RunnableConfig, values: Mapping[str, Any], *, by: str, **why: Unpack[EditOptions]
    ) -> RunnableConfig:
        """Replace the values of fields. No reducer or node runs, and what is due stays due.

        Whatever runs next sees the edit: pending Sends are made again by their router.

        Args:
            config: Names the thread. To edit a paused subgraph, pass the `state` of its task.
            values: The new value of each field.
            by: Who edits, for the audit.
            **why: `reason`, for the audit; the caller's `roles`; `expect`, the id of the checkpoint that
                they saw; and the run's `context`, for routers that read it.

        Returns:
            The config of the new head.

        Raises:
            EditDeniedError: A field is not editable, or not by these roles.
            InvalidEditError: A field is unknown, or its value has the wrong type or fails its check.
            ConflictError: The head is not `expect`, or a run is executing.
            ThreadNotFoundError: There is no such thread.
        """
        return serve(_edit(self._graph, DRIVER, config, values, {**why, "by": by}))

    async def aedit_state(
        self, config: RunnableConfig, values: Mapping[str, Any], *, by: str, **why: Unpack[EditOptions]
    ) -> RunnableConfig:
        """The async form of `edit_state`."""
        return await aserve(_edit(self._graph, loop_driver(), config, values, {**why, "by": by}))

    def reject(self, config: RunnableConfig, *, by: str, **why: Unpack[Why]) -> RunnableConfig:
        """End a paused or failed run without running what is due.

        Open questions close, and tool calls that will never be made get an error message with the reason.

        Args:
            config: Names the thread.
            by: Who rejects, for the audit.
            **why: `reason`, `roles` and `expect`, as for `edit_state`.

        Returns:
            The config of the new head.

        Raises:
            ConflictError: No run is paused or failed, or the head is not `expect`.
            ThreadNotFoundError: There is no such thread.
        """
        return serve(_reject(self._graph, config, {**why, "by": by}))

    async def areject(self, config: RunnableConfig, *, by: str, **why: Unpack[Why]) -> RunnableConfig:
        """The async form of `reject`."""
        return await aserve(_reject(self._graph, config, {**why, "by": by}))

    def check_input(self, input: Any, config: RunnableConfig, **options: Unpack[RunOptions]) -> Verdict:
        """Try an input without storing or running anything, as before queueing a run.

        A reviewer's answers are also checked against their questions' JSON Schemas.

        Args:
            input: As for `invoke`.
            config: As for `invoke`.
            **options: As for `invoke`.

        Returns:
            What the input's answers would do.

        Raises:
            ValueError: The graph has no saver, or is running as a subgraph.
            Exception: Whatever `invoke` would raise before its first node.
        """
        return serve(_check_input(self._graph, DRIVER, input, config, options))

    async def acheck_input(
        self, input: Any, config: RunnableConfig, **options: Unpack[RunOptions]
    ) -> Verdict:
        """The async form of `check_input`."""
        return await aserve(_check_input(self._graph, loop_driver(), input, config, options))

    def get_audit(self, config: RunnableConfig) -> list[AuditEntry]:
        """List all that people did to a thread.

        Args:
            config: Names the thread.

        Returns:
            The entries of all branches, oldest first.

        Raises:
            UnsupportedError: The saver keeps whole checkpoints, and no log of steps.
        """
        return serve(_audit(self._graph, config))

    async def aget_audit(self, config: RunnableConfig) -> list[AuditEntry]:
        """The async form of `get_audit`."""
        return await aserve(_audit(self._graph, config))

    def get_steps(
        self, config: RunnableConfig, *, limit: int | None = None, before: str | Step | None = None
    ) -> list[Step]:
        """List the finished steps of a branch, those in subgraphs included.

        Args:
            config: Names the thread. A `checkpoint_id` names the branch that ends there.
            limit: Return only the last so many.
            before: A step or its id. Only earlier ones are returned.

        Returns:
            The steps, oldest first. A node comes after the steps of its subgraph.

        Raises:
            ThreadNotFoundError: There is no such thread or checkpoint.
            UnsupportedError: The saver keeps whole checkpoints, and no log of steps.
        """
        return serve(_steps(self._graph, config, limit, before))

    async def aget_steps(
        self, config: RunnableConfig, *, limit: int | None = None, before: str | Step | None = None
    ) -> list[Step]:
        """The async form of `get_steps`."""
        return await aserve(_steps(self._graph, config, limit, before))

    def get_calls(
        self, config: RunnableConfig, *, limit: int | None = None, before: str | Call | None = None
    ) -> list[Call]:
        """List the model, tool and task calls of a branch, those of unfinished steps included.

        Args:
            config: Names the thread. A `checkpoint_id` names the branch that ends there.
            limit: Return only the last so many.
            before: A call or its id. Only earlier ones are returned.

        Returns:
            The calls, in order.

        Raises:
            ThreadNotFoundError: There is no such thread or checkpoint.
            UnsupportedError: The saver keeps whole checkpoints, and no log of steps.
        """
        return serve(_calls(self._graph, config, limit, before))

    async def aget_calls(
        self, config: RunnableConfig, *, limit: int | None = None, before: str | Call | None = None
    ) -> list[Call]:
        """The async form of `get_calls`."""
        return await aserve(_calls(self._graph, config, limit, before))

    def get_effects(self, config: RunnableConfig) -> list[Call]:
        """List what a thread has really done to the world, on any branch.

        That is the calls of tools that may write, the runs of nodes with `rerun="ask"`, and the writes to the
        store.

        Args:
            config: Names the thread. A `checkpoint_id` names the branch that ends there.

        Returns:
            The effects, oldest first. One is `superseded` if this branch has no use for it, so that someone
            may have to undo it.

        Raises:
            ThreadNotFoundError: There is no such thread or checkpoint.
            UnsupportedError: The saver keeps whole checkpoints, and no log of steps.
        """
        return serve(_effects(self._graph, config))

    async def aget_effects(self, config: RunnableConfig) -> list[Call]:
        """The async form of `get_effects`."""
        return await aserve(_effects(self._graph, config))

    def find_origin(self, config: RunnableConfig, text: str) -> Call | Step | None:
        """Find where a value came from, so that it can be corrected there.

        Args:
            config: Names the thread. A `checkpoint_id` names the branch that ends there.
            text: The value, or a part of it.

        Returns:
            The earliest, innermost call whose result holds the text; else such a step; else None.

        Raises:
            ThreadNotFoundError: There is no such thread or checkpoint.
            UnsupportedError: The saver keeps whole checkpoints, and no log of steps.
        """
        return serve(_origin(self._graph, config, text))

    async def afind_origin(self, config: RunnableConfig, text: str) -> Call | Step | None:
        """The async form of `find_origin`."""
        return await aserve(_origin(self._graph, config, text))

    def replay(self, config: RunnableConfig, **how: Unpack[ReplayOptions]) -> Report:
        """Run this branch's inputs through today's code, and report what differs. Nothing is changed.

        Calls get their records, and people's answers, edits and corrections are given again.

        Args:
            config: The thread, and any `configurable` values that were not stored.
            **how: `models="live"` sends up to `max_calls` requests that have no record. `judge` decides
                whether a correction is still needed. `ignore` lists regular expressions whose matches do not
                count. `context` is the runs' context.

        Returns:
            A report of the differences, and of the corrections that are still needed.

        Raises:
            ReplayError: The thread lacks its calls or steps, or ran a node that this graph does not have.
        """
        return serve(_replay(self._graph, DRIVER, config, how))

    async def areplay(self, config: RunnableConfig, **how: Unpack[ReplayOptions]) -> Report:
        """The async form of `replay`."""
        return await aserve(_replay(self._graph, loop_driver(), config, how))

    def preview_correction(
        self,
        config: RunnableConfig,
        step: str | Step | Call,
        values: Any,
        **how: Unpack[PreviewOptions],
    ) -> Preview:
        """Check a correction, and forecast what it would run again. No node is called and nothing stored.

        Args:
            config: Names the thread.
            step: A step, as for `correct_step`, or a call, as for `correct_call`.
            values: The step's new writes, or the call's new result.
            **how: As for those methods, and the `context` that the run will continue with, if it is another.

        Returns:
            A forecast for each later step, with the `changes`, and the `tools` that may act again.

        Raises:
            Exception: Whatever the correction would raise.
        """
        return serve(_preview(self._graph, config, step, values, how))

    async def apreview_correction(
        self,
        config: RunnableConfig,
        step: str | Step | Call,
        values: Any,
        **how: Unpack[PreviewOptions],
    ) -> Preview:
        """The async form of `preview_correction`."""
        return await aserve(_preview(self._graph, config, step, values, how))

    def correct_step(
        self,
        config: RunnableConfig,
        step: str | Step,
        values: Mapping[str, Any],
        *,
        by: str,
        **how: Unpack[CorrectionOptions],
    ) -> RunnableConfig:
        """Replace what a past step wrote, and fork the thread there. `invoke(None, config)` then recomputes.

        Args:
            config: Names the thread.
            step: A step, its id or the first eight characters of that. The name or the path of a node will
                do, if it ran once in the latest run.
            values: The writes to replace, before any reducer. The step's other writes stay.
            by: Who corrects, for the audit.
            **how: `reason`, `roles` and `expect`, as for `edit_state`. `allow` names the tools that may be
                called again without a question. `later_runs` is `"replay"` or `"drop"`, and is required where
                the thread has had more runs since. `goto` replaces the route that the step's command chose.

        Returns:
            A config that always stands for the corrected thread, however far that has got.

        Raises:
            EditDeniedError: A field is not editable, or not by these roles.
            InvalidEditError: The step is unknown or ambiguous, or a value is refused.
            ConflictError: The head is not `expect`, or a run is executing.
            UnsupportedError: The saver keeps whole checkpoints, and no log of steps.
        """
        return serve(_correct(self._graph, config, step, values, {**how, "by": by}))

    async def acorrect_step(
        self,
        config: RunnableConfig,
        step: str | Step,
        values: Mapping[str, Any],
        *,
        by: str,
        **how: Unpack[CorrectionOptions],
    ) -> RunnableConfig:
        """The async form of `correct_step`."""
        return await aserve(_correct(self._graph, config, step, values, {**how, "by": by}))

    def correct_call(
        self,
        config: RunnableConfig,
        call: str | Call,
        result: Any,
        *,
        by: str,
        **how: Unpack[CorrectionOptions],
    ) -> RunnableConfig:
        """Replace the result of one call, and fork the thread there. `invoke(None, config)` then recomputes.

        The call's step runs again, with its other calls replayed.

        Args:
            config: Names the thread.
            call: A call, its id or the first eight characters of that.
            result: What it should have returned. For a model, text replaces the content, and a message the
                whole.
            by: Who corrects, for the audit.
            **how: `reason`, `roles` and `expect`, as for `edit_state`. `allow` names the tools that may be
                called again without a question. `later_runs` is `"replay"` or `"drop"`, and is required where
                the thread has had more runs since.

        Returns:
            A config that always stands for the corrected thread, however far that has got.

        Raises:
            EditDeniedError: The step wrote a field that these roles may not edit, or one that has a `check`.
            InvalidEditError: The branch has no such call, or the result does not fit it.
            ConflictError: The head is not `expect`, or a run is executing.
            UnsupportedError: The saver keeps whole checkpoints, and no log of steps.
        """
        return serve(_correct(self._graph, config, call, result, {**how, "by": by}, is_call=True))

    async def acorrect_call(
        self,
        config: RunnableConfig,
        call: str | Call,
        result: Any,
        *,
        by: str,
        **how: Unpack[CorrectionOptions],
    ) -> RunnableConfig:
        """The async form of `correct_call`."""
        return await aserve(_correct(self._graph, config, call, result, {**how, "by": by}, is_call=True))
