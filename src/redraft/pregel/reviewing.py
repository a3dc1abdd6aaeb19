"""A compiled graph's methods for reviewers."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack

from redraft.constants import CONF
from redraft.drivers.blocking import DRIVER, serve
from redraft.engine.effects import Driver, Steps
from redraft.engine.run import Run
from redraft.errors import ThreadNotFoundError
from redraft.pregel import configs, threads
from redraft.review.policy import Editable, Policy

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from redraft.review import AuditEntry, Preview, Step

T = TypeVar("T")


class Why(TypedDict, total=False):
    reason: str | None
    roles: Collection[str]
    expect: str | None
    """The checkpoint id that the caller saw last. If the thread has moved on, nothing is done.

    "" expects a thread that has no checkpoint yet.
    """


class Who(Why, total=False):
    by: str | None


class How(Why, total=False):
    goto: Any
    """Replaces the route that the step chose with `Command(goto=...)`."""
    later_runs: Literal["replay", "drop"] | None


class Foreseen(How, Who, total=False):
    context: Any
    """The context that the run will continue with. Left out, it is taken to be unchanged."""


def loop_driver() -> Driver:
    from redraft.drivers.aio import LoopDriver

    return LoopDriver()


async def aserve(steps: Steps[T]) -> T:
    from redraft.drivers.aio import serve

    return await serve(steps)


def _only(options: Mapping[str, Any], allowed: Any) -> None:
    """A mistyped `expect` or `roles` must not pass for none."""
    for name in options.keys() - allowed.__optional_keys__:
        raise TypeError(
            f"Unexpected keyword argument {name!r}. Choose from: {sorted(allowed.__optional_keys__)}"
        )


def _outermost(config: Mapping[str, Any]) -> dict[str, Any]:
    """Steps are named across all subgraphs, so a subgraph's config stands for its thread."""
    config = configs.merge(config)
    configurable = config[CONF]
    if configurable.pop("checkpoint_ns", None):
        configurable["checkpoint_id"] = None
    return config


class Reviewable:
    editable: Mapping[str, Editable] | None = None

    def _change(
        self, driver: Driver, config: Any, options: Mapping[str, Any], how: threads.Change, *, creates: bool
    ) -> Steps[RunnableConfig]:
        _only(options, Who if creates else Foreseen)
        return threads.change(self, driver, config, options, how, creates=creates)  # type: ignore[arg-type]

    def _edit(
        self, driver: Driver, config: Any, values: Mapping[str, Any], who: Mapping[str, Any]
    ) -> Steps[RunnableConfig]:
        from redraft.review.audit import edit

        def how(run: Run, at_head: bool) -> Steps[None]:
            edit(run, Policy(threads.locate(self, config).graphs), values)  # type: ignore[arg-type]
            yield from ()

        _only(who, Who)
        # An edit never forks: `expect` is the way to say which checkpoint it was meant for.
        latest = configs.merge(config, {CONF: {"checkpoint_id": None}})
        return self._change(driver, latest, who, how, creates=False)

    def edit_state(
        self, config: RunnableConfig, values: Mapping[str, Any], *, by: str, **why: Unpack[Why]
    ) -> RunnableConfig:
        """Replace the values of fields, without reducers, and change nothing else. Return the new head."""
        return serve(self._edit(DRIVER, config, values, {**why, "by": by}))

    async def aedit_state(
        self, config: RunnableConfig, values: Mapping[str, Any], *, by: str, **why: Unpack[Why]
    ) -> RunnableConfig:
        return await aserve(self._edit(loop_driver(), config, values, {**why, "by": by}))

    def _audit(self, config: Any) -> Steps[list[AuditEntry]]:
        from redraft.review.audit import read_audit

        return read_audit(threads.locate(self, _outermost(config)).journal)  # type: ignore[arg-type]

    def get_audit(self, config: RunnableConfig) -> list[AuditEntry]:
        """Return all that people did to the thread, on all branches, oldest first."""
        return serve(self._audit(config))

    async def aget_audit(self, config: RunnableConfig) -> list[AuditEntry]:
        return await aserve(self._audit(config))

    def _reading(self, driver: Driver, config: Any, options: Mapping[str, Any], feature: str) -> Steps[Run]:
        from redraft.review.audit import require_log

        place = threads.locate(self, _outermost(config))  # type: ignore[arg-type]
        require_log(place.journal, feature)
        run, wanted = threads.idle_run(place, driver, options), place.config[CONF].get("checkpoint_id")
        run.head = yield from place.journal.load("", wanted)
        if run.head is None:
            where = f" with a checkpoint {wanted!r}" if wanted else ""
            raise ThreadNotFoundError(f"There is no thread {run.thread_id!r}{where}")
        return run

    def _steps(self, driver: Driver, config: Any) -> Steps[list[Step]]:
        from redraft.review.steps import list_steps

        return (yield from list_steps((yield from self._reading(driver, config, {}, "get_steps"))))

    def get_steps(self, config: RunnableConfig) -> list[Step]:
        """Return the finished steps of this branch, those in subgraphs included, oldest first."""
        return serve(self._steps(DRIVER, config))

    async def aget_steps(self, config: RunnableConfig) -> list[Step]:
        return await aserve(self._steps(loop_driver(), config))

    def _preview(
        self, driver: Driver, config: Any, step: str | Step, values: Any, how: Mapping[str, Any]
    ) -> Steps[Preview]:
        from redraft.review import correction
        from redraft.review.fingerprints import context_print
        from redraft.review.forecast import forecast

        _only(how, Foreseen)
        run = yield from self._reading(driver, config, how, "Correction")
        checked = yield from correction.check(run, step, values, how.get("goto"), how.get("later_runs"))
        context = context_print(run.context, configs.settings(run.config)) if "context" in how else None
        return (yield from forecast(checked, context))

    def preview_correction(
        self, config: RunnableConfig, step: str | Step, values: Mapping[str, Any], **how: Unpack[Foreseen]
    ) -> Preview:
        """Check a correction, and forecast what it would run again. No node is called and nothing stored."""
        return serve(self._preview(DRIVER, config, step, values, how))

    async def apreview_correction(
        self, config: RunnableConfig, step: str | Step, values: Mapping[str, Any], **how: Unpack[Foreseen]
    ) -> Preview:
        return await aserve(self._preview(loop_driver(), config, step, values, how))

    def _correct(
        self, driver: Driver, config: Any, step: str | Step, values: Any, how: Mapping[str, Any]
    ) -> Steps[RunnableConfig]:
        from redraft.review import correction
        from redraft.review.audit import require_values

        def change(run: Run, at_head: bool) -> Steps[None]:
            checked = yield from correction.check(run, step, values, how.get("goto"), how.get("later_runs"))
            correction.apply(run, checked)

        require_values(values, how["by"])
        return self._change(driver, _outermost(config), how, change, creates=False)

    def correct_step(
        self,
        config: RunnableConfig,
        step: str | Step,
        values: Mapping[str, Any],
        *,
        by: str,
        **how: Unpack[How],
    ) -> RunnableConfig:
        """Replace keys in what a step wrote, and fork there. `invoke(None, config)` then recomputes."""
        return serve(self._correct(DRIVER, config, step, values, {**how, "by": by}))

    async def acorrect_step(
        self,
        config: RunnableConfig,
        step: str | Step,
        values: Mapping[str, Any],
        *,
        by: str,
        **how: Unpack[How],
    ) -> RunnableConfig:
        return await aserve(self._correct(loop_driver(), config, step, values, {**how, "by": by}))
