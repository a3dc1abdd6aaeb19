"""What a thread holds when another saver opens its file, with the same code or with newer code."""

import collections
import dataclasses
import operator
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel
from typing_extensions import TypedDict

from redraft.checkpoint.sqlite import SqliteSaver
from redraft.errors import MissingNodeError
from redraft.graph import END
from redraft.types import Command, interrupt
from tests.support.building import THREAD, Counted, ask, both_drivers, chain, fan, mark, saved

DURABILITIES = ["sync", "async", "exit"]


@pytest.fixture
def opened(tmp_path):
    """Compile with a saver of its own, which shares nothing but the file with the others."""
    return lambda builder, **options: builder.compile(
        SqliteSaver.from_conn_string(str(tmp_path / "runs.db")), **options
    )


def test_a_thread_outlives_fields_that_are_added_and_removed(opened):
    class Newer(BaseModel):
        trail: Annotated[list, operator.add]
        notes: Annotated[list, operator.add]
        tone: str = "plain"

    opened(chain("a", "b"), interrupt_before=["b"]).invoke({"value": "dropped"}, THREAD)
    newer = opened(chain("a", schema=Newer, b=lambda state: {"notes": [state.tone]}))

    assert newer.invoke(None, THREAD) == {"trail": ["a"], "notes": ["plain"]}
    assert len(list(newer.get_state_history(THREAD))) == 4


def test_a_changed_reducer_does_not_rewrite_history(opened):
    opened(chain("a", "b")).invoke({}, THREAD)
    newer = opened(chain("a", "b", schema=TypedDict("Newer", {"trail": list})))

    assert newer.get_state(THREAD).values == {"trail": ["a", "b"]}


def test_a_due_node_that_was_renamed_is_an_error_that_leaves_the_thread_intact(opened):
    older = opened(chain("a", "b"), interrupt_before=["b"])
    older.invoke({}, THREAD)
    before, newer = older.get_state(THREAD), opened(chain("a", "renamed"))

    with pytest.raises(MissingNodeError, match="node 'b'"):
        newer.invoke(None, THREAD)

    assert older.get_state(THREAD) == before
    newer.update_state(THREAD, None, as_node="a")
    assert newer.invoke(None, THREAD) == {"trail": ["a", "renamed"]}


def test_state_questions_and_answers_come_back_with_their_types(opened):
    value = [(1, 2), {("a", 1)}, datetime(2027, 3, 1, tzinfo=ZoneInfo("Asia/Tokyo")), 2**80]
    value.append(collections.OrderedDict(b=1, a=2))
    builder = chain(a=lambda state: {"trail": [interrupt(value), interrupt("sure?")]})
    opened(builder).invoke({"value": value}, THREAD)

    assert repr(opened(builder).get_state(THREAD).interrupts[0].value) == repr(value)
    opened(builder).invoke(Command(resume=value), THREAD)
    assert repr(opened(builder).invoke(Command(resume=1), THREAD)) == repr(
        {"trail": [value, 1], "value": value}
    )


@dataclasses.dataclass
class Box:
    items: list


def append_and_return(state):
    state["value"]["items"].append("new")
    return {"value": state["value"]}


def change_an_old_entry(state):
    state["trail"][0].items.append("new")
    return {"trail": ["more"]}


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize(
    "mutate", [append_and_return, change_an_old_entry, lambda state: state["value"]["items"].append("new")]
)
def test_what_a_run_returned_is_what_is_read_back_after_a_change_in_place(opened, mutate, durability):
    builder = chain("first", mutate=mutate, last=mark("last"))

    result = opened(builder).invoke(
        {"trail": [Box([])], "value": {"items": []}}, THREAD, durability=durability
    )

    assert "new" in repr(result)
    assert opened(builder).get_state(THREAD).values == result
    earlier = [s.values for s in opened(builder).get_state_history(THREAD) if s.next == ("mutate",)]
    assert "new" not in repr(earlier)


def test_a_change_in_place_before_a_question_happens_once():
    def node(state):
        state["value"].append("once")
        return {"value": state["value"], "trail": [interrupt("?")]}

    graph = saved(chain(node=node))
    graph.invoke({"value": []}, THREAD)

    assert graph.invoke(Command(resume="yes"), THREAD)["value"] == ["once"]


def test_a_caller_who_changes_a_result_does_not_change_the_thread():
    graph, given = saved(chain("a")), {"value": {"items": []}}

    graph.invoke(given, THREAD)["trail"].append("caller")
    graph.get_state(THREAD).values["value"]["items"].append("caller")
    given["value"]["items"].append("caller")

    assert graph.invoke({}, THREAD) == {"trail": ["a", "a"], "value": {"items": []}}


@pytest.mark.parametrize("build", [chain, fan])
def test_a_reducer_that_works_in_place_is_applied_once_before_a_router(build):
    def extend(old, new):
        old.setdefault("items", []).extend(new["items"])
        return old

    class Nested(TypedDict):
        box: Annotated[dict, extend]

    builder = build(
        schema=Nested, a=lambda s: {"box": {"items": ["a"]}}, b=lambda s: {"box": {"items": ["b"]}}
    )
    builder.add_conditional_edges("a", lambda state: END).add_conditional_edges("b", lambda state: END)

    assert builder.compile().invoke({"box": {"items": [0]}}) == {"box": {"items": [0, "a", "b"]}}


@both_drivers
@pytest.mark.parametrize(
    ("durability", "midway", "checkpoints"), [("sync", ["a"], 4), ("async", ["a"], 4), ("exit", None, 1)]
)
def test_durability_decides_what_is_stored_while_a_run_goes_on(opened, via, durability, midway, checkpoints):
    reader = opened(chain("a", "b"))
    graph = via(opened(chain("a", b=lambda state: {"value": reader.get_state(THREAD).values.get("trail")})))

    assert graph.invoke({}, THREAD, durability=durability)["value"] == midway
    assert len(list(reader.get_state_history(THREAD))) == checkpoints


@pytest.mark.parametrize("durability", DURABILITIES)
def test_every_durability_keeps_finished_work_at_a_pause_and_at_a_failure(opened, durability):
    sibling, inner = Counted("a"), Counted("inner")
    child = chain(inner=inner, asks=ask("?"), fails=Counted("end", OSError())).compile()
    builder = fan(a=sibling, child=child)
    opened(builder).invoke({}, THREAD, durability=durability)
    with pytest.raises(OSError):
        opened(builder).invoke(Command(resume="yes"), THREAD, durability=durability)

    assert opened(builder).invoke(None, THREAD, durability=durability)["trail"] == [
        "a",
        "inner",
        "yes",
        "end",
    ]
    assert (sibling.calls, inner.calls) == (1, 1)
