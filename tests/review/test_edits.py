import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from redraft.checkpoint.memory import InMemorySaver
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.errors import ConflictError, InvalidEditError, ThreadBusyError
from redraft.types import Command, Send, interrupt
from tests.review.threads import CALLS, THREAD, artist, build, go_on, head, newsroom, started, writer


def approve(state):
    return {"note": f"{interrupt('First?')} {interrupt('Second?')} {state['log']}"}


def test_an_edit_replaces_a_value_without_its_reducer():
    graph = started(newsroom(), interrupt_before=["editor"])
    config = graph.edit_state(THREAD, {"draft": "Mine"}, by="ana")
    state = graph.get_state(THREAD)
    assert (state.config, state.values["draft"], state.next) == (config, "Mine", ("editor",))
    assert go_on(graph)["final"] == "Mine."
    assert CALLS == ["editor"]


def test_an_edit_always_validates():
    graph = started(newsroom())
    for values in ({"amount": "many"}, {}, ["draft"]):
        with pytest.raises(InvalidEditError):
            graph.edit_state(THREAD, values, by="ana")


def test_an_edit_keeps_questions_answers_and_finished_siblings():
    graph = started(build(approve, beside=[artist]))
    (question,) = go_on(graph, "yes")["__interrupt__"]
    graph.edit_state(THREAD, {"log": ["mine"]}, by="ana")
    state = graph.get_state(THREAD)
    assert (state.interrupts, state.values["log"]) == ((question,), ["mine"])
    result = go_on(graph, {question.id: "again"})
    assert (result["note"], result["log"]) == ("yes again ['mine']", ["mine"])
    assert result["picture"] == "A picture of tides"
    assert "artist" not in CALLS


def test_an_edit_keeps_sends_goto_targets_and_partial_joins():
    def plan(state):
        return Command(goto=["slow", Send("worker", {"topic": "sent"})])

    builder = build(plan, beside=[artist])
    for name in ("slow", "worker", "joined"):
        builder.add_node(name, lambda state, name=name: {"log": [f"{name} {state['topic']}"]})
    graph = started(builder.add_edge(["artist", "slow"], "joined"), interrupt_before=["slow"])
    graph.edit_state(THREAD, {"topic": "new"}, by="ana")
    assert go_on(graph)["log"] == ["drew", "slow new", "worker sent", "joined new"]


def test_an_edit_leaves_a_paused_subgraph_where_it_is():
    graph = started(build(("child", build(artist, approve).compile())))
    go_on(graph, "yes")
    graph.edit_state(THREAD, {"amount": 3}, by="ana")
    result = go_on(graph, "again")
    assert (result["note"], result["amount"]) == ("yes again ['drew']", 3)
    assert "artist" not in CALLS


def test_an_edit_does_not_route_again_but_an_update_as_a_node_does():
    builder = build(artist).add_node(writer).add_node(approve)
    builder.add_conditional_edges("artist", lambda state: "approve" if state.get("amount") else "writer")
    graph = started(builder, interrupt_before=["writer"])
    graph.edit_state(THREAD, {"amount": 1}, by="ana")
    assert graph.get_state(THREAD).next == ("writer",)
    graph.update_state(THREAD, {"amount": 1}, as_node="artist")
    assert graph.get_state(THREAD).next == ("approve",)


def test_simultaneous_edits_of_different_fields_all_survive(tmp_path):
    names = ["topic", "final", "picture", "note"]
    together = threading.Barrier(len(names))

    def edit(name):
        with SqliteSaver(tmp_path / "log.db") as saver:
            own = newsroom().compile(saver)
            together.wait()
            own.edit_state(THREAD, {name: "mine"}, by=name)

    with SqliteSaver(tmp_path / "log.db") as saver, ThreadPoolExecutor(len(names)) as pool:
        graph = started(newsroom(), checkpointer=saver)
        list(pool.map(edit, names))
        assert [graph.get_state(THREAD).values[name] for name in names] == ["mine"] * len(names)
        assert sorted(entry.by for entry in graph.get_audit(THREAD)) == sorted(names)


def test_an_edit_applies_to_the_latest_head_unless_it_expects_another():
    graph = started(newsroom())
    seen, seen_id = graph.get_state(THREAD).config, head(graph)
    graph.edit_state(seen, {"note": "first"}, by="ana")
    graph.edit_state(seen, {"amount": 2}, by="bo")
    assert graph.get_state(THREAD).values.items() >= {"note": "first", "amount": 2}.items()
    with pytest.raises(ConflictError):
        graph.edit_state(seen, {"amount": 3}, by="cy", expect=seen_id)


def test_a_thread_that_is_running_is_busy():
    entered, release = threading.Event(), threading.Event()

    def slow(state):
        entered.set()
        release.wait(30)

    graph = build(artist, slow).compile(InMemorySaver())
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(graph.invoke, {"topic": "tides"}, THREAD)
        entered.wait(30)
        try:
            assert [thread.status for thread in graph.checkpointer.list_threads()] == ["busy"]
            with pytest.raises(ThreadBusyError):
                graph.edit_state(THREAD, {"note": "x"}, by="ana")
            with pytest.raises(ThreadBusyError):
                graph.correct_step(THREAD, "artist", {"picture": "x"}, by="ana")
        finally:
            release.set()
    assert "note" not in running.result()


def test_the_audit_lists_every_action_on_all_branches_oldest_first():
    began, graph = datetime.now(UTC), started(build(artist, approve))
    edited = graph.edit_state(THREAD, {"topic": "waves"}, by="ana", reason="narrower")
    graph.update_state(THREAD, {"log": ["mine"]})
    go_on(graph, "yes", by="bo")
    corrected = graph.correct_step(THREAD, "artist", {"picture": "None"}, by="cy")
    go_on(graph)
    audit = graph.get_audit(THREAD)
    assert [(entry.kind, entry.by, entry.reason, entry.changes) for entry in audit] == [
        ("edit", "ana", "narrower", {"topic": ("tides", "waves")}),
        ("update", None, None, {"log": (["drew"], ["drew", "mine"])}),
        ("answer", "bo", None, {}),
        ("correction", "cy", None, {"picture": ("A picture of tides", "None")}),
    ]
    assert [(question.value, answer) for question, answer in audit[2].answers] == [("First?", "yes")]
    ids = [config["configurable"]["checkpoint_id"] for config in (edited, corrected)]
    assert [audit[0].checkpoint_id, audit[3].checkpoint_id] == ids
    times = [began, *(entry.at for entry in audit), datetime.now(UTC)]
    assert times == sorted(times)


@pytest.mark.parametrize("make", [InMemorySaver, lambda: SqliteSaver(":memory:")])
def test_threads_are_listed_by_their_last_update(make):
    def act(state):
        return {"note": interrupt("Well?") if state["topic"] == "ask" else str(1 / len(state["topic"]))}

    with make() as saver:
        graph = build(act).compile(saver)
        for topic in ("done", "ask"):
            graph.invoke({"topic": topic}, {"configurable": {"thread_id": topic}})
        with pytest.raises(ZeroDivisionError):
            graph.invoke({"topic": ""}, {"configurable": {"thread_id": "fail"}})
        graph.edit_state({"configurable": {"thread_id": "done"}}, {"note": "x"}, by="ana")
        listed = saver.list_threads()
        assert [(t.thread_id, t.status, t.next, [q.value for q in t.interrupts]) for t in listed] == [
            ("done", "idle", (), []),
            ("fail", "error", ("act",), []),
            ("ask", "interrupted", ("act",), ["Well?"]),
        ]
        assert listed[0].updated_at > listed[1].updated_at
        assert saver.list_threads(status="interrupted") == listed[2:]
        assert saver.list_threads(limit=1, offset=1) == listed[1:2]
