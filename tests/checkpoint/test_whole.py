"""Graphs on savers that keep whole checkpoints. The log is the oracle."""

import asyncio
import operator
import pickle
import threading
from typing import Annotated, TypedDict

import pytest

from redraft.channels import UntrackedValue
from redraft.checkpoint.memory import InMemorySaver
from redraft.checkpoint.serde.encrypted import EncryptedSerializer
from redraft.checkpoint.serde.jsonplus import JsonPlusSerializer
from redraft.errors import ConflictError, UnsupportedError
from redraft.func import entrypoint, task
from redraft.graph import START, StateGraph
from redraft.types import Command, Send, interrupt
from tests.support.whole_savers import CountingSaver, DictSaver

CONFIG = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    note: str


def says(name):
    return lambda state: {"log": [name]}


def asks(state):
    return {"log": [interrupt("first"), interrupt("second")]}


def line(saver, *nodes, schema=State, **options):
    builder = StateGraph(schema).add_sequence([(f"n{at}", node) for at, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(saver, **options)


def answer_all(graph, result):
    while questions := result.get("__interrupt__"):
        result = graph.invoke(Command(resume={q.id: q.value.upper() for q in questions}), CONFIG)
        yield graph.get_state(CONFIG).next
    yield result


def wide(saver):
    builder = StateGraph(State).add_node("late", says("late"), defer=True).add_node("ask", asks)
    builder.add_node("sub", line(None, says("inner"), asks)).add_node("sent", lambda n: {"log": [n]})
    builder.add_node("jump", lambda state: Command(update={"log": ["jump"]}, goto=["end", Send("sent", 9)]))
    for name in ("a", "b", "c", "joined", "end"):
        builder.add_node(name, says(name))
    for edge in (START, "a"), ("a", "b"), ("a", "late"), (["a", "c"], "joined"):
        builder.add_edge(*edge)
    builder.add_conditional_edges("b", lambda state: ["c", "ask", "sub", "jump", Send("sent", 1)])
    graph = builder.compile(saver)
    return graph, list(answer_all(graph, graph.invoke({"log": ["in"]}, CONFIG)))


def edited(saver):
    builder = StateGraph(State).add_node("a", says("a")).add_node("ask", asks)
    graph = builder.add_edge(START, "a").add_edge(START, "ask").compile(saver)
    paused = graph.invoke({"note": "old"}, CONFIG)
    graph.edit_state(CONFIG, {"log": ["edited"]}, by="ann")
    graph.update_state(CONFIG, {"note": "new"})
    again = graph.invoke(Command(resume="one", update={"log": ["amended"]}), CONFIG)
    return graph, [len(paused["__interrupt__"]), *answer_all(graph, again)]


def forked(saver):
    graph = line(saver, says("a"), line(None, says("b"), says("c")), says("d"), interrupt_before=["n2"])
    results = [graph.invoke({"note": "x"}, CONFIG), graph.invoke(None, CONFIG)]
    past = next(state for state in graph.get_state_history(CONFIG) if state.next == ("n1",))
    results.append(graph.invoke(None, graph.update_state(past.config, {"note": "y"})))
    results += [graph.invoke(None, past.config), graph.get_state(past.config).values]
    results.append([s.next for s in graph.get_state_history(CONFIG, filter={"source": "update"}, limit=5)])
    results.append([s.next for s in graph.get_state_history(past.config)])
    return graph, results


def remembering(saver):
    inner = line(True, says("kept"), asks)
    graph = line(saver, lambda state: {"note": str(inner.invoke({"log": []})["log"])})
    return graph, [list(answer_all(graph, graph.invoke({"log": []}, CONFIG))) for _ in range(2)]


def failing(saver):
    calls = []

    def flaky(state):
        calls.append("router")
        if calls.count("router") == 1:
            raise ValueError("once")
        return "b"

    builder = StateGraph(State).add_node("a", lambda state: calls.append("a") or {"log": ["a"]})
    builder.add_node("b", says("b")).add_edge(START, "a").add_conditional_edges("a", flaky)
    graph = builder.compile(saver)
    with pytest.raises(ValueError, match="once"):
        graph.invoke({"log": []}, CONFIG)
    return graph, [graph.get_state(CONFIG).tasks[0].error, graph.invoke(None, CONFIG), calls]


def functional(saver):
    calls = []
    double = task(lambda n: calls.append(n) or 2 * n, name="double")

    @entrypoint(checkpointer=saver)
    def graph(n, previous=None):
        return [double(n).result(), interrupt("ok?"), double(n + 1).result(), previous]

    results = []
    for n in (1, 5):
        graph.invoke(n, CONFIG)
        results.append(graph.invoke(Command(resume="yes"), CONFIG))
    return graph, [results, calls]


def on_exit(saver):
    graph = line(saver, says("a"), says("b"), asks)
    graph.invoke({"log": []}, CONFIG, durability="exit")
    graph.invoke(Command(resume=1), CONFIG, durability="exit")
    return graph, graph.invoke(Command(resume=2), CONFIG, durability="exit")


def mutating(saver):
    graph = line(saver, says("a"), lambda state: state["log"].append("in place"))
    results = [graph.invoke({"log": []}, CONFIG), graph.get_state(CONFIG).values]
    graph.update_state(CONFIG, {"note": "after"})
    return graph, [*results, graph.get_state(CONFIG).values]


def shown(state):
    tasks = [(t.name, t.path, t.error, t.result, [q.value for q in t.interrupts]) for t in state.tasks]
    return state.values, state.next, state.metadata, tasks


@pytest.fixture(params=[DictSaver, CountingSaver])
def whole(request):
    return request.param()


@pytest.mark.parametrize("story", [wide, edited, forked, remembering, failing, functional, on_exit, mutating])
def test_a_whole_saver_gives_the_results_and_history_that_the_log_gives(whole, story):
    (graph, results), (oracle, expected) = story(whole), story(InMemorySaver())
    assert results == expected
    assert [*map(shown, graph.get_state_history(CONFIG))] == [*map(shown, oracle.get_state_history(CONFIG))]


@pytest.mark.anyio
async def test_parallel_subgraphs_pause_and_continue_in_an_async_run(whole):
    builder = StateGraph(State).add_node("sub", line(None, says("inner"), asks))
    graph = builder.add_conditional_edges(START, lambda s: [Send("sub", {}) for _ in range(3)]).compile(whole)
    result = await graph.ainvoke({"log": []}, CONFIG)
    for answer in "xy":
        result = await graph.ainvoke(Command(resume={q.id: answer for q in result["__interrupt__"]}), CONFIG)
    assert result == {"log": ["inner", "x", "y"] * 3}
    assert len([state async for state in graph.aget_state_history(CONFIG)]) == 3


@pytest.mark.anyio
async def test_a_slow_async_saver_gets_a_checkpoint_before_its_writes():
    class Slow(DictSaver):
        async def aput(self, *arguments):
            await asyncio.sleep(0.002)
            return self.put(*arguments)

    builder = StateGraph(State).add_node("sub", line(None, says("a"), says("b")))
    graph = builder.add_conditional_edges(START, lambda s: [Send("sub", {}) for _ in range(4)]).compile(
        Slow()
    )
    assert await graph.ainvoke({"log": []}, CONFIG) == {"log": ["a", "b"] * 4}


def test_a_plain_checkpoint_has_only_the_channels_that_langgraph_gives_it():
    saver = DictSaver()
    line(saver, says("a"), lambda state: None, asks).invoke({"note": "n"}, CONFIG)
    found = list(saver.list(CONFIG))[::-1]
    assert [saved.checkpoint["channel_values"] for saved in found] == [
        {"log": [], "__start__": {"note": "n"}},
        {"log": [], "note": "n", "branch:to:n0": None},
        {"log": ["a"], "note": "n", "branch:to:n1": None},
        {"log": ["a"], "note": "n", "branch:to:n2": None},
    ]
    assert [[write[1] for write in saved.pending_writes] for saved in found] == [
        ["note", "branch:to:n0"],
        ["log", "branch:to:n1"],
        ["branch:to:n2"],
        ["__interrupt__"],
    ]
    assert len([key for key in saver.values if key[2] == "note"]) == 1


def test_untracked_values_never_reach_the_saver(whole):
    class Secretive(State):
        key: Annotated[str, UntrackedValue]

    line(whole, lambda state: {"key": "hush"}, says("a"), schema=Secretive).invoke({"key": "hush"}, CONFIG)
    assert "hush" not in repr(list(whole.list(CONFIG)))


def test_a_field_that_the_graph_lacks_is_kept(whole):
    class Narrow(TypedDict):
        log: Annotated[list, operator.add]

    line(whole, says("a")).invoke({"note": "kept"}, CONFIG)
    line(whole, says("b"), schema=Narrow).invoke({"log": []}, CONFIG)
    assert line(whole, says("a")).get_state(CONFIG).values == {"log": ["a", "b"], "note": "kept"}


def test_a_second_run_on_a_busy_thread_is_refused(whole):
    inside, release = threading.Event(), threading.Event()
    graph = line(whole, lambda state: inside.set() or (release.wait(10) and None))
    first = threading.Thread(target=graph.invoke, args=({"log": ["first"]}, CONFIG))
    first.start()
    inside.wait(10)
    with pytest.raises(ConflictError, match="busy"):
        graph.invoke({"log": ["second"]}, CONFIG)
    release.set()
    first.join()
    assert graph.invoke({"log": ["third"]}, CONFIG) == {"log": ["first", "third"]}


def test_a_stream_that_was_left_gives_the_thread_up(whole):
    graph = line(whole, says("a"), says("b"))
    stream = graph.stream({"log": []}, CONFIG)
    next(stream)
    assert graph.invoke(None, CONFIG) == {"log": ["a", "b"]}


def test_a_saver_that_fails_stops_the_run_and_frees_the_thread():
    saver = InMemorySaver()
    graph = line(saver, says("a"))

    def full(*arguments):
        raise OSError("disk full")

    saver.put = full
    with pytest.raises(OSError, match="disk full"):
        graph.invoke({"log": []}, CONFIG)
    del saver.put
    assert graph.invoke({"log": []}, CONFIG) == {"log": ["a"]}


def test_features_that_need_the_log_say_so(whole):
    graph = line(whole, says("a"))
    graph.invoke({"log": []}, CONFIG)
    for feature in (graph.get_audit, graph.get_steps):
        with pytest.raises(UnsupportedError, match="step log"):
            feature(CONFIG)


def test_a_subclass_that_overrides_no_saver_method_keeps_the_log():
    class Named(InMemorySaver):
        name = "mine"

    graph = line(Named(serde=JsonPlusSerializer()), says("a"))
    graph.invoke({"log": []}, CONFIG)
    assert [step.node for step in graph.get_steps(CONFIG)] == ["n0"]


def test_a_thread_moves_between_the_log_and_whole_checkpoints(new_saver):
    plain, wrapped = new_saver(), new_saver()
    wrapped.put = lambda *arguments: type(wrapped).put(wrapped, *arguments)
    on_log, on_whole = (line(saver, says("a"), line(None, asks), asks) for saver in (plain, wrapped))
    for order in ([on_log, on_whole], [on_whole, on_log]):
        order[1].invoke({"log": []}, CONFIG)
        for graph, answer in zip(order * 2, "wxyz", strict=True):
            assert plain.get_thread("t").status == "interrupted"
            result = graph.invoke(Command(resume=answer), CONFIG)
        assert result["log"][-4:] == list("wxyz")
        assert on_log.get_state(CONFIG).values == on_whole.get_state(CONFIG).values == result
    assert [*map(shown, on_log.get_state_history(CONFIG))] == [
        *map(shown, on_whole.get_state_history(CONFIG))
    ]
    on_log.invoke({"log": []}, CONFIG)
    assert on_log.get_steps(CONFIG)[-1].node == "n0"


class Handle:
    __slots__ = ("_hidden",)

    def __reduce__(self):
        return complex, (1, 2)


class Pickling:
    def dumps_typed(self, value):
        return "mine", pickle.dumps(value)

    def loads_typed(self, data):
        return pickle.loads(data[1])


class Reversing:
    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]

    def decrypt(self, name, ciphertext):
        return ciphertext[::-1]


@pytest.mark.parametrize("serde", [Pickling(), EncryptedSerializer(Reversing(), Pickling())])
def test_a_serde_of_ones_own_stores_the_types_that_it_knows(new_saver, serde):
    line(new_saver(serde=serde), lambda state: {"note": Handle()}, asks).invoke({"log": []}, CONFIG)
    graph = line(new_saver(serde=serde), says("unused"), asks)
    graph.invoke(Command(resume=1), CONFIG)
    assert graph.invoke(Command(resume=2), CONFIG) == {"log": [1, 2], "note": 1 + 2j}


def test_a_cipher_that_is_set_later_covers_the_log():
    saver = InMemorySaver()
    saver.serde = EncryptedSerializer(Reversing())
    graph = line(saver, says("secret"))
    graph.invoke({"log": []}, CONFIG)
    assert graph.get_audit(CONFIG) == []
    assert not any(b"secret" in row[3] for row in saver._log.backend.rows("t"))


def test_sends_that_an_edit_replaced_keep_their_tasks_after_put():
    builder = StateGraph(State).add_node("work", lambda arg: {"log": [interrupt(arg)]})
    builder.add_conditional_edges(START, lambda state: [Send("work", state["note"])])
    source, target = InMemorySaver(), InMemorySaver()
    edited = builder.compile(source, interrupt_before=["work"])
    edited.invoke({"note": "old"}, CONFIG)
    edited.edit_state(CONFIG, {"note": "new"}, by="ann")
    saved = source.get_tuple(CONFIG)
    target.put(saved.parent_config, saved.checkpoint, saved.metadata, {})

    graph = builder.compile(target)
    graph.invoke(None, CONFIG)
    assert [question.value for question in graph.get_state(CONFIG).interrupts] == ["new"]
    assert graph.invoke(Command(resume="yes"), CONFIG)["log"] == ["yes"]
