"""What one replay has found so far. Its tasks add to it from any thread."""

from __future__ import annotations

from collections.abc import Container, Iterable
from inspect import isawaitable
from sys import maxsize
from typing import Any, NamedTuple, NoReturn

from redraft.engine.effects import IO, Steps
from redraft.replay.case import Case, Fix
from redraft.replay.comparing import Comparer
from redraft.replay.corrections import corrections_in, narrowed
from redraft.replay.report import Difference, DifferenceKind, Judge, Report


class Stopped(BaseException):
    """Ends a replay that cannot go on. It is no `Exception`, so that nothing tries the call again."""


class Where(NamedTuple):
    """A task of the replay."""

    nodes: tuple[str, ...]
    """Its node, after those that it runs inside of."""
    order: tuple[int, ...]
    """Sorts tasks as the thread has them, whichever of several parallel ones comes first."""


class Findings:
    """The differences, and what today's code gave where people had corrected it."""

    def __init__(self, case: Case, comparer: Comparer) -> None:
        self.comparer, self.report = comparer, Report(case.thread)
        self.has_stopped = False
        self.tokens: list[int] = []
        """For each request that went to a provider."""
        self._corrections = corrections_in(case)
        self._differences: dict[Difference, tuple[int, ...]] = {}
        self._explained: dict[Fix, list[Difference]] = {}

    @property
    def is_clean(self) -> bool:
        return not self._differences

    def differ(
        self,
        where: Where,
        kind: DifferenceKind,
        summary: str,
        expected: Any = None,
        got: Any = None,
        *,
        name: str = "",
        known: Container[str] = (),
    ) -> Difference:
        """Note a difference."""
        diff = "" if kind in ("error", "refused") else self.comparer.diff(expected, got, known)
        difference = Difference(kind, where.nodes[-1], where.nodes[:-1], name, expected, got, summary, diff)
        self._differences[difference] = (*where.order, maxsize)  # After those of the graphs that it called.
        return difference

    def stop(self, problem: str | None = None) -> NoReturn:
        """End the replay, even if the code around the caller catches everything."""
        self.has_stopped, self.report.problem = True, self.report.problem or problem
        raise Stopped

    def reach(self, fix: Fix, today: Any, explained: Iterable[Difference] = ()) -> None:
        """Note today's value where a person made a fix. If that is good now, some differences are none."""
        correction = self._corrections[fix]
        correction.today, correction.was_reached = narrowed(fix, today), True
        self._explained[fix] = list(explained)

    def explain(self, fix: Fix, differences: Iterable[Difference]) -> None:
        """Add to the differences that are none if today's code needs a fix no longer."""
        self._explained[fix] += differences

    def conclude(self, judge: Judge | None) -> Steps[Report]:
        """Decide which corrections are still needed, and return the report."""
        report, same = self.report, self.comparer.same
        for correction in self._corrections.values():
            if not correction.was_reached:
                continue
            values = correction.original, correction.corrected, correction.today
            if judge is None:
                correction.still_needed = not same(correction.corrected, correction.today)
            else:
                correction.still_needed = yield from self._ask(judge, values)
        explained: dict[bool, set[Difference]] = {True: set(), False: set()}
        for fix, differences in self._explained.items():
            explained[self._corrections[fix].still_needed].update(differences)
        withdrawn = explained[False] - explained[True]
        left = (difference for difference in self._differences if difference not in withdrawn)
        report.corrections = list(self._corrections.values())
        report.differences = sorted(left, key=self._differences.__getitem__)
        report.live_calls, report.tokens = len(self.tokens), sum(self.tokens)
        return report

    def _ask(self, judge: Judge, values: tuple[Any, Any, Any]) -> Steps[bool]:
        """Return a judge's verdict. If it fails, the report, which may have been paid for, says so."""
        try:
            verdict = yield (IO, _judged, _ajudged, (judge, *values))
            if verdict is not None:
                return bool(verdict)
            problem = "returned None, in place of whether the correction is still needed."
        except Exception as error:
            problem = f"raised {type(error).__name__}: {error}"
        self.report.problem = self.report.problem or f"The judge {problem}"
        return True


def _judged(judge: Judge, *values: Any) -> Any:
    verdict: Any = judge(*values)
    if isawaitable(verdict):
        import asyncio

        return asyncio.run(verdict)  # type: ignore[arg-type]
    return verdict


async def _ajudged(judge: Judge, *values: Any) -> Any:
    import asyncio

    verdict = await asyncio.to_thread(judge, *values)
    return await verdict if isawaitable(verdict) else verdict
