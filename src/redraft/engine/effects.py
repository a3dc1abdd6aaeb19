"""What the engine asks of a driver.

An effect is a tuple whose first item is one of these codes. The driver sends the result back into the
generator that yielded it, or throws the error.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, Final, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Effect: TypeAlias = tuple[Any, ...]
Steps: TypeAlias = Generator[Effect, Any, T]

CALL: Final = 0
"""`(CALL, task, action, argument)`: run a user's code as part of a task."""
IO: Final = 1
"""`(IO, function, async_function, arguments)`: call the one that suits the driver, and see it through."""
SLEEP: Final = 2
"""`(SLEEP, seconds)`"""
WAIT: Final = 3
"""`(WAIT, group, seconds)`: return the results of the jobs that ended, at the first or on `wake()`."""
EMIT: Final = 4
"""`(EMIT,)`: hand the chunks that have gathered to whoever iterates over the run."""
EMITTING: Final = (EMIT,)


class Abandoned(BaseException):
    """Thrown into a run whose stream was closed before its end."""


class TaskGroup(Protocol):
    """Jobs that run at the same time. A job reports its outcome by returning it, and never raises."""

    @property
    def busy(self) -> bool:
        """Whether a job is running, or has a result that `WAIT` has not returned yet."""

    def start(self, jobs: list[Steps[Any]]) -> None: ...

    def spawn(self, job: Steps[Any], unwrap: Callable[[Any], Any]) -> Any:
        """Start a job from inside a node, on any thread. Return a future of `unwrap(result)`."""

    def wake(self) -> None:
        """End the current `WAIT`, from any thread."""

    def cancel(self) -> None:
        """Drop the jobs that have not begun, and stop the others where that is possible."""


class Driver(Protocol):
    @property
    def is_async(self) -> bool: ...

    def task_group(self, limit: int | None) -> TaskGroup: ...


def perform(effect: Effect | None) -> Steps[Any]:
    """Yield an effect, if there is one."""
    return None if effect is None else (yield effect)
