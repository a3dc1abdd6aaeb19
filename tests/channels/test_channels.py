import operator
import threading
from typing import Annotated

import pytest
from typing_extensions import TypedDict

from redraft.channels import (
    AnyValue,
    BaseChannel,
    DeltaChannel,
    EphemeralValue,
    LastValue,
    LastValueAfterFinish,
    NamedBarrierValue,
    NamedBarrierValueAfterFinish,
    Topic,
    UntrackedValue,
)
from redraft.errors import EmptyChannelError, InvalidUpdateError
from redraft.graph import START, StateGraph
from redraft.managed import IsLastStep, RemainingSteps
from redraft.types import Overwrite
from tests.support.building import THREAD, chain, saved

ABSENT = "absent"


def after_each_step(annotation, *steps):
    """Make each step's writes in parallel, and return what the field holds after each."""
    builder, previous = StateGraph(TypedDict("One", {"x": annotation})), START
    for step, writes in enumerate(steps):
        names = [f"n{step}{index}" for index in range(max(1, len(writes)))]
        for name, update in zip(names, [{"x": write} for write in writes] or [None], strict=True):
            builder.add_node(name, lambda state, update=update: update).add_edge(previous, name)
        previous = names[0]
    graph = saved(builder)
    graph.invoke({}, THREAD)
    return [state.values.get("x", ABSENT) for state in graph.get_state_history(THREAD)][::-1][2:]


class Longest(BaseChannel):
    """A channel of a user's own, which stores something other than it shows."""

    ValueType = UpdateType = str
    words = ()

    def from_checkpoint(self, checkpoint):
        channel = Longest(self.typ)
        channel.words = checkpoint if isinstance(checkpoint, tuple) else ()
        return channel

    def checkpoint(self):
        return self.words

    def update(self, values):
        self.words += tuple(values)
        return bool(values)

    def get(self):
        if not self.words:
            raise EmptyChannelError
        return max(self.words, key=len)


@pytest.mark.parametrize(
    ("annotation", "steps", "expected"),
    [
        (int, [[1], [], [2]], [1, 1, 2]),
        (Annotated[int, operator.add], [[1, 2], [], [4]], [3, 3, 7]),
        (Annotated[int | None, min], [[5], [7, 3]], [5, 3]),
        (Annotated[list, operator.add], [[[1]], [[2], Overwrite([9]), [3]], [[4]]], [[1], [9], [9, 4]]),
        (Annotated[list, operator.add], [[[1]], [{"__overwrite__": []}]], [[1], []]),
        (Annotated[int, EphemeralValue], [[1], [], [2]], [1, ABSENT, 2]),
        (Annotated[int, EphemeralValue(int, guard=False)], [[1, 2]], [2]),
        (Annotated[int, AnyValue], [[1, 1], []], [1, ABSENT]),
        (Annotated[list, Topic(int)], [[1, [2, 3]], [4], []], [[1, 2, 3], [4], ABSENT]),
        (Annotated[list, Topic(int, accumulate=True)], [[1], [], [2]], [[1], [1], [1, 2]]),
        (
            Annotated[list, DeltaChannel(lambda old, new: [*old, new])],
            [[1, 2], [3]],
            [[[1, 2]], [[1, 2], [3]]],
        ),
        (Annotated[str, Longest], [[], ["a", "ccc"], ["bb"]], [ABSENT, "ccc", "ccc"]),
    ],
)
def test_each_channel_folds_a_steps_writes_in_its_own_way(annotation, steps, expected):
    assert after_each_step(annotation, *steps) == expected


@pytest.mark.parametrize(
    ("annotation", "writes"),
    [
        (int, [1, 1]),
        (Annotated[int, EphemeralValue], [1, 2]),
        (Annotated[int, UntrackedValue], [1, 2]),
        (Annotated[int, operator.add], [Overwrite(1), Overwrite(2)]),
    ],
)
def test_writes_that_clash_in_one_step_are_refused(annotation, writes):
    with pytest.raises(InvalidUpdateError, match="'x'"):
        after_each_step(annotation, writes)


def test_an_untracked_value_reaches_later_nodes_and_is_never_stored():
    class Held(TypedDict):
        lock: Annotated[object, UntrackedValue]
        free: bool

    opening, using = (lambda s: {"lock": threading.Lock()}), (lambda s: {"free": not s["lock"].locked()})
    graph = saved(chain(schema=Held, open=opening, use=using))

    assert graph.invoke({}, THREAD)["free"]
    assert graph.get_state(THREAD).values == {"free": True}


def test_a_barrier_has_a_value_once_every_name_is_written():
    barrier = NamedBarrierValue(str, {"a", "b"})
    barrier.update(["a"])
    restored = barrier.from_checkpoint(barrier.checkpoint())
    restored.update(["b"])

    assert (barrier.is_available(), restored.is_available()) == (False, True)
    assert restored.consume() and not restored.is_available()
    with pytest.raises(InvalidUpdateError):
        barrier.update(["c"])


def test_a_channel_has_no_value_until_it_is_written_or_finished():
    held = LastValueAfterFinish(int)
    held.update([1])
    for channel in (LastValue(int), held):
        with pytest.raises(EmptyChannelError):
            channel.get()

    assert held.finish() and held.get() == 1


def test_managed_values_count_down_to_the_recursion_limit_and_are_not_stored():
    class Counting(TypedDict):
        seen: Annotated[list, operator.add]
        left: RemainingSteps
        is_last: IsLastStep

    builder = chain(schema=Counting, look=lambda s: {"seen": [(s["left"], s["is_last"])]})
    builder.add_conditional_edges("look", lambda s: "__end__" if s["is_last"] else "look")
    graph, expected = saved(builder), {"seen": [(3, False), (2, False), (1, True)]}

    assert graph.invoke({}, {**THREAD, "recursion_limit": 4}) == expected
    assert graph.get_state(THREAD).values == expected


@pytest.mark.parametrize(
    ("channel", "value"),
    [(LastValueAfterFinish(str), "b"), (NamedBarrierValueAfterFinish(str, {"a", "b"}), None)],
)
def test_a_value_that_waits_for_finish_survives_a_copy_and_is_consumed_once(channel, value):
    assert not channel.finish()
    channel.update(["a", "b"])
    assert not channel.is_available() and not channel.consume()
    assert channel.finish()
    copy = channel.copy()
    assert copy.get() == value
    assert copy.consume() and not copy.consume() and not copy.is_available()
    assert channel.is_available()
