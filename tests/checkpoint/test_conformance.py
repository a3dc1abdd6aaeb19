"""What every saver on the step log does alike. `new_saver()` has nothing cached, as in another process."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from redraft.checkpoint.check import check
from redraft.checkpoint.serde.encrypted import EncryptedSerializer
from redraft.errors import ConflictError, StorageError, ThreadBusyError
from redraft.graph import START, StateGraph
from redraft.types import Command, Send
from tests.support.stored_graphs import State, counter, nested, on, reviewed, step_of


@pytest.mark.parametrize("durability", ["async", "sync", "exit"])
def test_a_run_reads_back(new_saver, durability):
    result = counter(new_saver(), 3).invoke({}, on(), durability=durability)
    other = counter(new_saver(), 3)
    assert other.get_state(on()).values == result == {"n": 3, "log": [1, 2, 3]}
    steps = [state.metadata["step"] for state in other.get_state_history(on())]
    assert steps == ([3] if durability == "exit" else [3, 2, 1, 0, -1])


def test_a_long_history_reads_back_across_snapshots(new_saver):
    counter(new_saver(), 300).invoke({}, on())
    other = counter(new_saver(), 300)
    history = list(other.get_state_history(on()))
    assert [state.values["log"] for state in history[:300]] == [[*range(1, n + 1)] for n in range(300, 0, -1)]
    for state in history[::37]:
        assert other.get_state(state.config).values == state.values


def test_a_wide_step_keeps_its_order(new_saver):
    builder = StateGraph(State).add_node("one", lambda n: {"log": [n]})
    builder.add_conditional_edges(START, lambda state: [Send("one", n) for n in range(100)])
    builder.compile(checkpointer=new_saver()).invoke({}, on())
    assert builder.compile(checkpointer=new_saver()).get_state(on()).values == {"log": [*range(100)]}


def test_a_pause_is_listed_edited_answered_and_audited(new_saver):
    calls = []
    reviewed(new_saver(), calls).invoke({"topic": "Cats"}, on())
    [thread] = new_saver().list_threads("interrupted")
    assert (thread.thread_id, thread.next, thread.interrupts[0].value) == ("t", ("ask",), "Send?")
    reviewed(new_saver(), calls).edit_state(on(), {"draft": "Better"}, by="ann")
    result = reviewed(new_saver(), calls).invoke(Command(resume="yes"), on(), by="bob")
    assert result["log"] == ["aside", "yes", "sent Better"]
    assert calls == ["choose", "write", "aside", "send"]
    edit, answer = reviewed(new_saver(), calls).get_audit(on())
    assert (edit.by, edit.changes) == ("ann", {"draft": ("About cats", "Better")})
    assert (answer.by, answer.answers[0][1]) == ("bob", "yes")
    assert new_saver().get_thread("t").status == "idle"
    assert check(new_saver()).problems == []


async def test_async_calls_pause_and_resume(new_saver):
    graph = reviewed(new_saver(), [])
    await asyncio.gather(*(graph.ainvoke({"topic": name}, on(name)) for name in "abc"))
    other = reviewed(new_saver(), [])
    results = await asyncio.gather(*(other.ainvoke(Command(resume=1), on(name)) for name in "abc"))
    assert [result["log"][-1] for result in results] == ["sent About a", "sent About b", "sent About c"]


def test_a_paused_subgraph_continues(new_saver):
    calls = []
    nested(new_saver(), calls).invoke({}, on())
    state = nested(new_saver(), calls).get_state(on(), subgraphs=True)
    assert state.tasks[0].state.values == {"seen": ["work"]}
    assert nested(new_saver(), calls).invoke(Command(resume="x"), on())["log"] == ["first", "x after 1"]
    assert calls == ["work"]


def test_a_fork_leaves_the_old_branch_readable(new_saver):
    graph = counter(new_saver(), 3)
    graph.invoke({}, on())
    end, _, first, *_ = graph.get_state_history(on())
    fork = graph.update_state(first.config, {"log": ["fork"]})
    assert counter(new_saver(), 3).invoke(None, fork)["log"] == [1, "fork", 2, 3]
    assert counter(new_saver(), 3).get_state(end.config).values["log"] == [1, 2, 3]


def test_a_correction_runs_only_what_it_touches(new_saver):
    calls = []
    graph = reviewed(new_saver(), calls)
    graph.invoke({"topic": "Cats"}, on())
    reviewed(new_saver(), calls).correct_step(on(), step_of(graph, on(), "choose"), {"topic": "dogs"}, by="a")
    calls.clear()
    assert reviewed(new_saver(), calls).invoke(None, on())["draft"] == "About dogs"
    assert calls == ["write"]
    assert [entry.kind for entry in graph.get_audit(on())] == ["correction"]
    assert check(new_saver()).problems == []


def test_threads_are_listed_by_status_newest_first(saver):
    assert saver.list_threads() == []
    counter(saver, 1).invoke({}, on("done"))
    reviewed(saver, []).invoke({"topic": "x"}, on("waits"))
    with pytest.raises(ZeroDivisionError):
        counter(saver, 1, lambda n: 1 / 0).invoke({}, on("failed"))
    listed = [(thread.thread_id, thread.status) for thread in saver.list_threads()]
    assert listed == [("failed", "error"), ("waits", "interrupted"), ("done", "idle")]
    assert [thread.thread_id for thread in saver.list_threads(limit=1, offset=1)] == ["waits"]
    assert [thread.thread_id for thread in saver.list_threads("error")] == ["failed"]


def test_a_cipher_may_be_given_to_a_saver_that_has_threads(saver):
    counter(saver, 3).invoke({}, on())
    saver.serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    counter(saver, 6).invoke({}, on())
    assert [state.values.get("n") for state in counter(saver, 0).get_state_history(on())][::3] == [
        6,
        3,
        2,
        None,
    ]


def test_odd_ids_stay_apart(saver):
    ids = ["", " ", "a", "A", "a ", "é", "e\u0301", "%", "$1", "'; --", "\U0001f600", "x" * 1000]
    for n, id in enumerate(ids):
        counter(saver, 0).invoke({"n": n}, on(id))
    assert [counter(saver, 0).get_state(on(id)).values["log"] for id in ids] == [[n + 1] for n in range(12)]


def test_a_cipher_covers_every_record(new_saver):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    graph = reviewed(saver := new_saver(serde=serde), [])
    graph.invoke({"topic": "secret"}, on())
    graph.edit_state(on(), {"draft": "secret too"}, by="secret agent")
    backend = saver._log.backend
    stored = b"".join([backend.thread("t").summary, *(row[3] for row in backend.rows("t"))])
    assert b"secret" not in stored and b"Send?" not in stored
    assert reviewed(new_saver(serde=serde), []).get_audit(on())[0].by == "secret agent"
    with pytest.raises(StorageError, match="serde"):
        reviewed(new_saver(), []).get_state(on())


@pytest.fixture
def running(saver):
    """A run that waits in its second step, until the function given is called."""
    entered, go = threading.Event(), threading.Event()
    graph = counter(saver, 3, lambda n: n == 2 and (entered.set(), go.wait(30)))
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(graph.invoke, {}, on())
        assert entered.wait(30)
        yield lambda: go.set() or run.result()
        go.set()


def test_a_busy_thread_can_be_read_but_not_changed(new_saver, running):
    calls = []
    other = counter(new_saver(), 3, calls.append)
    assert other.get_state(on()).values["n"] == 1
    assert [thread.thread_id for thread in new_saver().list_threads("busy")] == ["t"]
    with pytest.raises(ThreadBusyError):
        other.invoke({}, on())
    with pytest.raises(ThreadBusyError):
        other.update_state(on(), {"n": 7})
    assert calls == []
    assert running()["log"] == [1, 2, 3]


def test_the_run_of_a_deleted_thread_stores_nothing(new_saver, running):
    new_saver().delete_thread("t")
    counter(new_saver(), 0).invoke({"n": 10}, on())
    with pytest.raises(ConflictError):
        running()
    assert counter(new_saver(), 0).get_state(on()).values == {"n": 11, "log": [11]}
    assert check(new_saver()).problems == []


@pytest.mark.parametrize("mode", ["updates", "values", ["updates", "custom"]])
def test_a_stream_loop_may_update_and_resume_on_seeing_the_interrupt(saver, mode):
    graph = reviewed(saver, calls := [])
    for chunk in graph.stream({"topic": "a"}, on(), stream_mode=mode):
        if "__interrupt__" in (chunk[1] if isinstance(mode, list) else chunk):
            graph.update_state(on(), {"draft": "B"})
            graph.invoke(Command(resume="yes"), on())
    assert graph.get_state(on()).values["log"] == ["aside", "yes", "sent B"]
    assert calls == ["choose", "write", "aside", "send"]


def test_a_stream_loop_may_resume_on_seeing_a_subgraphs_interrupt(saver):
    graph, answered = nested(saver, calls := []), False
    for _, chunk in graph.stream({}, on(), subgraphs=True):
        if "__interrupt__" in chunk and not answered:
            answered = graph.invoke(Command(resume="x"), on())
    assert graph.get_state(on()).values["log"] == ["first", "x after 1"]
    assert calls == ["work"]


@pytest.mark.parametrize("mode", ["updates", "values", "tasks"])
def test_a_stream_shows_a_question_only_once_it_can_be_answered(saver, mode):
    asked, read, calls = threading.Event(), threading.Event(), []

    def inner(state):
        try:
            return nested(None, calls).invoke({})
        finally:
            asked.set()

    def sibling(state, writer):
        asked.wait()
        writer("still at work")
        read.wait()
        calls.append("sibling")

    builder = StateGraph(State).add_node(inner).add_node(sibling)
    graph = builder.add_edge(START, "inner").add_edge(START, "sibling").compile(checkpointer=saver)
    answered = None
    for _, kind, chunk in graph.stream({}, on(), stream_mode=[mode, "custom"], subgraphs=True):
        if kind == "custom":
            read.set()
        elif (chunk.get("__interrupt__") or chunk.get("interrupts")) and not answered:
            read.set()
            assert saver.list_threads("interrupted")
            answered = graph.invoke(Command(resume="x"), on())
    assert answered["log"] == ["first", "x after 1"]
    assert calls == ["work", "sibling"]


async def test_an_async_stream_loop_may_update_and_resume(saver):
    graph = reviewed(saver, [])
    async for chunk in graph.astream({"topic": "a"}, on()):
        if "__interrupt__" in chunk:
            await graph.aupdate_state(on(), {"draft": "B"})
            await graph.ainvoke(Command(resume="yes"), on())
    assert (await graph.aget_state(on())).values["log"] == ["aside", "yes", "sent B"]


@pytest.mark.parametrize("how", ["dropped", "kept", "kept, on another thread"])
def test_an_abandoned_stream_gives_way(saver, how):
    graph = counter(saver, 3, (calls := []).append)
    stream = graph.stream({}, on())
    next(stream)
    if how == "dropped":
        del stream
    if "thread" in how:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(graph.invoke, None, on()).result()
    else:
        graph.invoke(None, on())
    if how != "dropped":
        with pytest.raises(ConflictError):
            list(stream)
    assert graph.get_state(on()).values["log"] == calls == [1, 2, 3]


def test_a_stream_that_is_closed_just_after_a_newcomer_has_looked_is_not_in_its_way(saver, monkeypatch):
    graph, backend = counter(saver, 3, (calls := []).append), saver._log.backend
    next(stream := graph.stream({}, on()))
    look = backend.thread

    def look_and_lag(thread_id):
        row = look(thread_id)
        monkeypatch.undo()
        stream.close()
        return row

    monkeypatch.setattr(backend, "thread", look_and_lag)
    assert graph.invoke(None, on())["log"] == calls == [1, 2, 3]


def test_a_newcomer_lets_the_last_write_of_a_displaced_stream_land(saver, monkeypatch):
    graph, backend = counter(saver, 3, (calls := []).append), saver._log.backend
    next(stream := graph.stream({}, on()))
    swap, closer = backend.swap, threading.Thread(target=stream.close)
    closing, overtaken = threading.Event(), threading.Event()

    def lagging(*arguments):
        if threading.current_thread() is closer:
            closing.set()
            overtaken.wait(0.1)
        else:
            overtaken.set()
            closer.join()
        return swap(*arguments)

    monkeypatch.setattr(backend, "swap", lagging)
    closer.start()
    closing.wait()
    assert graph.invoke(None, on())["log"] == calls == [1, 2, 3]


@pytest.mark.parametrize("in_a_task", [False, True])
async def test_an_abandoned_async_stream_gives_way(saver, in_a_task):
    graph = counter(saver, 3, (calls := []).append)

    async def peek():
        async for _ in graph.astream({}, on()):
            break

    await (asyncio.create_task(peek()) if in_a_task else peek())
    assert (await graph.ainvoke(None, on()))["log"] == calls == [1, 2, 3]
