"""Pages of steps and calls, and what reading and correcting a long thread leave unread."""

import pytest

from redraft.checkpoint.log import packing
from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import InvalidEditError
from redraft.graph import END
from tests.review.shops import logging_tool
from tests.review.threads import THREAD, build, correct, go_on, researcher, started


def looping(turns, step=lambda state: {}, **options):
    count = ("count", lambda state: {"amount": state.get("amount", 0) + 1, **step(state)})
    builder = build(researcher, count)
    builder.add_conditional_edges("count", lambda state: "count" if state["amount"] < turns else END)
    return started(builder, **options)


@pytest.mark.parametrize("method", ["get_steps", "get_calls"])
def test_pages_from_the_end_add_up_to_the_whole(method, saver):
    look = logging_tool("look", [])
    inner = build(("peek", lambda state: {"note": look.invoke("inside")})).compile()
    graph = looping(
        5, lambda state: {"note": inner.invoke({})["note"] + look.invoke("outside")}, checkpointer=saver
    )
    read = getattr(graph, method)
    found = read(THREAD, limit=3)
    while page := read(THREAD, limit=3, before=found[0].id):
        assert len(page) <= 3
        found = page + found
    assert found == read(THREAD) and len(found) >= 10
    assert (read(THREAD, limit=0), read(THREAD, before=found[2])) == ([], found[:2])
    with pytest.raises(InvalidEditError, match="not on this branch"):
        read(THREAD, before="nothing")
    with pytest.raises(ValueError, match="whole number"):
        read(THREAD, limit=-1)


def test_the_checkpoints_of_a_growing_list_share_their_items_and_each_reads_as_it_was():
    graph = looping(40, lambda state: {"log": [str(state.get("amount", 0))]})
    history = list(graph.get_state_history(THREAD))
    assert [len(state.values["log"]) for state in history] == [*range(41, -1, -1), 0]
    graph.update_state(history[20].config, {"log": ["mine"]})
    assert go_on(graph)["log"][20:23] == ["19", "mine", "20"]
    assert [state.values for state in graph.get_state_history(THREAD)][-len(history) :] == [
        s.values for s in history
    ]


def test_a_correction_reads_no_branch_that_an_earlier_one_left(monkeypatch):
    graph, read = looping(10, checkpointer=(saver := InMemorySaver())), []
    backend = saver._log.backend
    for name in ("segment", "rows"):

        def counting(*args, original=getattr(backend, name)):  # noqa: B008
            rows = original(*args)
            read[-1] += sum(row[0] == "" for row in rows)
            return rows

        monkeypatch.setattr(backend, name, counting)
    for number in range(8):
        read.append(0)
        correct(graph, values={"research": str(number)})
    assert read[2] == read[-1]
    assert [step.origin for step in graph.get_steps(THREAD)] == ["corrected", *["reused"] * 10]


def test_reusing_a_step_does_not_encode_what_it_read_again(monkeypatch):
    items = [{"page": number} for number in range(50)]
    graph = looping(20, lambda state: {"note": str(len(state["items"]))}, input={"items": items})
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    sizes, encode_all = [], packing.encode_all
    monkeypatch.setattr(packing, "encode_all", lambda values: sizes.append(len(values)) or encode_all(values))
    go_on(graph)
    assert graph.get_steps(THREAD)[-1].origin == "reused" and sizes.count(50) <= 3
