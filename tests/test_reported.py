"""Behaviour that users of LangGraph have reported as broken."""

import asyncio
import dataclasses
import operator
from datetime import datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from redraft.channels.delta import DeltaChannel
from redraft.checkpoint.memory import InMemorySaver
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode
from redraft.types import Command, interrupt

THREAD = {"configurable": {"thread_id": "case"}}


class State(TypedDict, total=False):
    trail: Annotated[list, operator.add]
    value: Any


@pytest.fixture(params=["memory", "sqlite"])
def saver(request):
    if request.param == "memory":
        yield InMemorySaver()
    else:
        with SqliteSaver.from_conn_string(":memory:") as db:
            yield db


def chain(schema=State, **nodes):
    """Return a builder that runs the given nodes one after another."""
    builder = StateGraph(schema)
    previous = START
    for name, node in nodes.items():
        builder.add_node(name, node)
        builder.add_edge(previous, name)
        previous = name
    return builder


def mark(label):
    """Return a node that appends the label to the trail."""
    return lambda state: {"trail": [label]}


def stored(value, saver):
    """Return the value as read back from a checkpoint."""
    graph = chain(write=lambda state: {"value": value}).compile(checkpointer=saver)
    graph.invoke({"trail": []}, THREAD)
    return graph.get_state(THREAD).values["value"]


def questions(result):
    """Return the payloads of the interrupts in a run's result."""
    return [pause.value for pause in result.get("__interrupt__", ())]


# Editing state


def test_edit_keeps_the_destination_chosen_by_goto(saver):
    """Editing a value while paused leaves the node chosen by Command(goto) due."""
    builder = chain(triage=lambda state: Command(goto="refund"))
    builder.add_node("refund", lambda state: {"trail": [state["value"]]})
    graph = builder.compile(checkpointer=saver, interrupt_before=["refund"])
    graph.invoke({"value": 900}, THREAD)

    graph.update_state(THREAD, {"value": 90})

    assert graph.get_state(THREAD).next == ("refund",)
    assert graph.invoke(None, THREAD)["trail"] == [90]


def test_async_edit_of_a_seeded_thread_needs_no_node_name():
    """aupdate_state, like update_state, can edit a thread that was only seeded."""
    graph = chain(one=mark("one"), two=mark("two")).compile(InMemorySaver())

    async def scenario():
        await graph.aupdate_state(THREAD, {"trail": ["import"]}, as_node=START)
        await graph.aupdate_state(THREAD, {"trail": ["fix"]})
        return await graph.ainvoke(None, THREAD)

    assert asyncio.run(scenario())["trail"] == ["import", "fix", "one", "two"]


# Interrupt and resume


def test_continuing_without_an_answer_does_not_reuse_the_last_one(saver):
    """invoke(None) leaves a node's second question open and its first answer used."""

    def form(state):
        return {"value": [interrupt("book?"), interrupt("pay?")]}

    graph = chain(form=form).compile(checkpointer=saver)
    graph.invoke({"trail": []}, THREAD)
    graph.invoke(Command(resume="yes"), THREAD)

    assert questions(graph.invoke(None, THREAD)) == ["pay?"]
    assert graph.invoke(Command(resume="no"), THREAD)["value"] == ["yes", "no"]


def test_answer_may_be_a_dict_with_integer_keys(saver):
    """A dict whose keys cannot be interrupt ids reaches the node as the answer."""
    builder = chain(grade=lambda state: {"value": interrupt("grade each row")})
    graph = builder.compile(checkpointer=saver)
    graph.invoke({"trail": []}, THREAD)

    result = graph.invoke(Command(resume={7: "keep", 8: "drop"}), THREAD)

    assert result["value"] == {7: "keep", 8: "drop"}


def test_each_parallel_tool_gets_the_answer_to_its_own_question():
    """An answer sent to an interrupt id reaches the tool call that raised it."""
    delays = {"north": 0.0, "south": 0.05}

    @tool
    async def open_gate(gate: str) -> str:
        """Open a gate once a person has agreed."""
        await asyncio.sleep(delays[gate])
        return interrupt(gate)

    calls = [{"name": "open_gate", "args": {"gate": g}, "id": g} for g in delays]
    tools = ToolNode([open_gate])
    graph = chain(MessagesState, tools=tools).compile(InMemorySaver())

    async def scenario():
        request = {"messages": [AIMessage("", tool_calls=calls)]}
        result = await graph.ainvoke(request, THREAD)
        delays.update(north=0.05, south=0.0)
        for _ in calls:
            if pauses := result.get("__interrupt__"):
                answers = {pause.id: f"for {pause.value}" for pause in pauses}
                result = await graph.ainvoke(Command(resume=answers), THREAD)
        return {reply.tool_call_id: reply.content for reply in result["messages"][1:]}

    assert asyncio.run(scenario()) == {"north": "for north", "south": "for south"}


# Time travel


def test_past_question_can_be_answered_differently(saver):
    """Resuming an already answered checkpoint with a new answer uses the new one."""
    builder = chain(choose=lambda state: {"trail": [interrupt("which carrier?")]})
    graph = builder.compile(checkpointer=saver)
    graph.invoke({"trail": []}, THREAD)
    paused = graph.get_state(THREAD).config

    assert graph.invoke(Command(resume="rail"), paused)["trail"] == ["rail"]
    assert graph.invoke(Command(resume="air"), paused)["trail"] == ["air"]


def test_editing_a_past_checkpoint_leaves_the_original_branch_alone(saver):
    """An edit that forks the thread shows only in the fork, even with delta storage."""

    def extend(current, batches):
        return [*current, *(item for batch in batches for item in batch)]

    class Journal(TypedDict):
        trail: Annotated[list, DeltaChannel(extend)]

    graph = chain(Journal, cut=mark("cut"), sew=mark("sew")).compile(saver)
    graph.invoke({"trail": []}, THREAD)
    original = graph.get_state(THREAD).config
    middle = next(s for s in graph.get_state_history(THREAD) if s.next == ("sew",))

    fork = graph.update_state(middle.config, {"trail": ["dye"]})

    assert graph.get_state(fork).values["trail"] == ["cut", "dye"]
    assert graph.get_state(original).values["trail"] == ["cut", "sew"]


# Stored values


def test_set_of_tuples_survives_storage(saver):
    """A set of tuples is read back as an equal set."""
    seats = {("A", 4), ("C", 11)}

    assert stored(seats, saver) == seats


def test_datetime_keeps_its_time_zone_rules(saver):
    """A stored datetime still follows its zone's daylight saving changes."""
    saturday = datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Berlin"))

    restored = stored(saturday, saver)

    assert restored == saturday
    assert (restored + timedelta(days=1)).utcoffset() == timedelta(hours=2)


@dataclasses.dataclass
class Parcel:
    weight: int
    scans: int = dataclasses.field(init=False, default=0)


def test_dataclass_with_a_non_init_field_survives_storage(saver):
    """A dataclass is read back whole, including fields its constructor omits."""
    parcel = Parcel(weight=12)
    parcel.scans = 3

    assert stored(parcel, saver) == parcel


# Schemas


def test_history_stays_readable_after_a_node_writes_an_invalid_value(saver):
    """A write that fails validation does not make the thread's history unreadable."""

    class Order(BaseModel):
        quantity: int

    builder = chain(Order, parse=lambda s: {"quantity": "many"}, ship=lambda s: None)
    graph = builder.compile(checkpointer=saver)
    with pytest.raises(ValidationError):
        graph.invoke({"quantity": 2}, THREAD)

    history = [snapshot.values for snapshot in graph.get_state_history(THREAD)]

    assert {"quantity": 2} in history


def test_unwritten_reducer_field_shows_its_declared_default():
    """A node sees the declared default of a reducer field that nothing has written."""

    @dataclasses.dataclass
    class Job:
        name: str
        attempts_left: Annotated[int, lambda old, new: new] = 3

    seen = []
    graph = chain(Job, look=lambda job: seen.append(job.attempts_left)).compile()

    graph.invoke({"name": "backup"})

    assert seen == [3]


# Failure and cancellation


def test_retry_after_a_router_failure_reaches_the_next_node(saver):
    """Continuing after a conditional edge raised routes again and finishes the run."""
    outages = [ConnectionError("lookup unavailable")]

    def route(state):
        if outages:
            raise outages.pop()
        return "deliver"

    builder = chain(pack=mark("pack"))
    builder.add_node("deliver", mark("deliver"))
    builder.add_conditional_edges("pack", route, ["deliver"])
    graph = builder.compile(checkpointer=saver)
    with pytest.raises(ConnectionError):
        graph.invoke({"trail": []}, THREAD)

    assert graph.invoke(None, THREAD)["trail"] == ["pack", "deliver"]


def test_cancelled_run_keeps_the_work_of_finished_branches():
    """After a cancellation, continuing runs only the branch that had not finished."""
    started = []

    async def scenario():
        release = asyncio.Event()

        async def quick(state):
            started.append("quick")
            return {"trail": ["quick"]}

        async def slow(state):
            started.append("slow")
            await release.wait()
            return {"trail": ["slow"]}

        builder = chain(quick=quick)
        builder.add_node("slow", slow)
        builder.add_edge(START, "slow")
        graph = builder.compile(checkpointer=InMemorySaver())
        first_update = asyncio.Event()

        async def watch():
            async for _ in graph.astream({"trail": []}, THREAD, stream_mode="updates"):
                first_update.set()

        run = asyncio.create_task(watch())
        await first_update.wait()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        release.set()
        return await graph.ainvoke(None, THREAD)

    result = asyncio.run(asyncio.wait_for(scenario(), timeout=10))

    assert sorted(result["trail"]) == ["quick", "slow"]
    assert started.count("quick") == 1
