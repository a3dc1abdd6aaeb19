"""Where in a task's code a call is made.

Code that runs side by side gets a lane each, so that a call has the same position in every attempt, whichever
comes first. A batch numbers its lanes by index, and a thread pool in the order of its jobs. Any other thread
or asyncio task gets one when it is first seen, and since that may be a race, such a lane is not *sure*.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from redraft._context import runner
from redraft._threads import carry
from redraft.checkpoint.log.calls import Turn

if TYPE_CHECKING:
    from redraft.calls.ledger import Ledger
    from redraft.calls.open_call import OpenCall

Path: TypeAlias = tuple[Turn, ...]
ROUTER: Final[Turn] = ("router", 0)
_UNSURE: Final = "~"
_LOCK: Final = Lock()

LANE: ContextVar[tuple[Lane, Any] | None] = ContextVar("redraft_lane", default=None)
"""The lane of this code and who runs it. With None for that, whoever comes next does."""
carry(LANE)


class Lane:
    """A stretch of one task's code whose calls follow each other."""

    __slots__ = ("ledger", "path", "call", "_counts", "_group", "_running", "_jobs")

    def __init__(self, ledger: Ledger, path: Path, call: OpenCall | None) -> None:
        self.ledger, self.path = ledger, path
        self.call = call
        """The innermost call that it is part of, which may be one of a task around its own."""
        self._counts: Counter[str] = Counter()
        self._group = 0
        self._running: list[Callable[[], bool]] = []
        """For the lanes of the last group: says whether one has ended."""
        self._jobs: dict[str, tuple[int, set[int]]] = {}
        """By the name of a plain thread's work: the last group, and the numbers in it that have not ended."""

    @property
    def trail(self) -> Path:
        """Its path from the outermost graph on."""
        return self.ledger.trail + self.path

    def count(self, name: str) -> int:
        with _LOCK:
            self._counts[name] += 1
            return self._counts[name] - 1

    def fan_out(self, names: Sequence[str] | int) -> list[Lane]:
        """Return lanes that run side by side, with these names or so many."""
        if isinstance(names, int):
            names = [str(self.count("")) for _ in range(names)]
        with _LOCK:
            self._group, self._running = self._group + 1, []
            return [Lane(self.ledger, (*self.path, (name, self._group)), self.call) for name in names]

    def split(self, has_ended: Callable[[], bool], *, is_sure: bool) -> Lane:
        """Return a lane beside those that were split off before and still run."""
        prefix = "" if is_sure else _UNSURE
        name = f"{prefix}{self.count(prefix)}"
        with _LOCK:
            while self._running and self._running[-1]():
                self._running.pop()
            self._group += not self._running
            self._running.append(has_ended)
            return Lane(self.ledger, (*self.path, (name, self._group)), self.call)

    def for_job(self, work: Callable[..., Any], name: str) -> Callable[..., Any]:
        """Return work that runs in a lane of its own, beside the jobs of its name that have not ended.

        Libraries start jobs too, and not in every attempt. So each name is counted apart, and the groups of
        jobs, which are negative, apart from the others.
        """
        number, new_group = self.count(f"job {name}"), -1 - self.count("job ")
        with _LOCK:
            if name not in self._jobs or not self._jobs[name][1]:
                self._jobs[name] = new_group, set()
            group, running = self._jobs[name]
            running.add(number)
        lane = Lane(self.ledger, (*self.path, (f"job {name} {number}", group)), self.call)

        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                with entered(lane):
                    return work(*args, **kwargs)
            finally:
                running.discard(number)

        return run


def job_of(path: Path) -> tuple[str, ...]:
    """Return the position of the innermost job that a path leads through, or nothing."""
    ends = [at + 1 for at, (_, group) in enumerate(path) if group < 0]
    return position(path[: max(ends, default=0)])


def current_lane(ledger: Ledger) -> Lane:
    """Return the lane of the code that calls this, in the ledger's task."""
    held, me = LANE.get(), runner()
    lane, owner = held if held is not None and held[0].ledger is ledger else ledger.first_lane()
    if owner != me:
        if owner is not None:
            # Of a thread, it cannot be told when it has ended.
            lane = lane.split(getattr(me, "done", lambda: True), is_sure=False)
            if _awaits(owner, me):
                ledger.awaited.add(lane.trail)
        LANE.set((lane, me))
    return lane


def _awaits(waiting: Any, task: Any) -> bool:
    """Say whether one asyncio task waits for just another, as LangChain does for each link of a chain.

    asyncio does not publish this. Without it, such a task counts as racing, which is the safe side.
    """
    while waiting is not None and waiting is not task:
        waiting = getattr(waiting, "_fut_waiter", None)
    return waiting is not None


@contextmanager
def entered(lane: Lane, *, hands_on: bool = False) -> Iterator[None]:
    """Run code in a lane. If it `hands_on`, it only waits for a thread or task that takes the lane over."""
    token = LANE.set((lane, None if hands_on else runner()))
    try:
        yield
    finally:
        LANE.reset(token)


def position(path: Path) -> tuple[str, ...]:
    """Return what is the same of a path in every attempt."""
    return tuple(name for name, _ in path)


def is_sure(path: Path) -> bool:
    return not any(name.startswith(_UNSURE) for name, _ in path)


def races(trail: Path, start: int, awaited: Container[Path]) -> bool:
    """Say whether unknown code may run beside a trail, from its turn at `start` on."""
    unsure = (at for at in range(start, len(trail)) if trail[at][0].startswith(_UNSURE))
    return any(trail[: at + 1] not in awaited for at in unsure)


def parting(one: Path, other: Path) -> tuple[Turn, Turn] | None:
    """Return the turns at which two paths part, or None if one begins with the other."""
    return next(((a, b) for a, b in zip(one, other, strict=False) if a[0] != b[0]), None)


def are_parallel(one: Path, other: Path) -> bool:
    """Say whether code on two paths ran side by side."""
    turns = parting(one, other)
    return turns is not None and turns[0][1] == turns[1][1] != 0
