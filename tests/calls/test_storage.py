"""Calls as rows of the log: what is shared, what is too much, and what maintenance does to them."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool

from redraft.checkpoint.check import check
from redraft.checkpoint.codec._format import MAX_BYTES
from redraft.checkpoint.log.rows import CALL
from redraft.checkpoint.serde.encrypted import EncryptedSerializer
from redraft.errors import DamagedRecordError
from redraft.func import task
from redraft.graph import MessagesState
from redraft.types import Command, interrupt
from tests.calls.nodes import answer, approved, drafting, driven, noting, question_of, stored_bytes
from tests.support.building import PATIENCE, THREAD, both_drivers, chain, checkpoint_before
from tests.support.providers import Provider

COPY = {"configurable": {"thread_id": "copy"}}
on_sqlite = pytest.mark.parametrize("saver_kind", ["sqlite"])


def chatting(model):
    """Each turn sends the history after a long system prompt, and asks before it replies if told to."""
    rules = "Be brief and kind. " * 50

    def reply(state):
        draft = model.invoke([("system", rules), *state["messages"]])
        if state["messages"][-1].text.startswith("Ask"):
            interrupt(draft.text)
        return {"messages": [draft]}

    return chain(reply=reply, schema=MessagesState)


def talk(graph, *texts):
    return [graph.invoke({"messages": [HumanMessage(text)]}, THREAD) for text in texts][-1]


def listing(graph, config=THREAD):
    return [(call.id, call.request, call.result) for call in graph.get_calls(config)]


@on_sqlite
def test_each_message_is_stored_once_between_snapshots(saver, saver_location):
    model = Provider(lambda request: os.urandom(100).hex()).openai()
    graph = chatting(model).compile(saver)
    messages = talk(graph, *(os.urandom(100).hex() for _ in range(5)))["messages"]

    stored = stored_bytes(saver_location)
    assert [stored.count(message.text.encode()) for message in messages] == [1] * 10
    assert stored.count(b"Be brief") == 50
    assert [call.request[1:] for call in graph.get_calls(THREAD)] == [messages[:n] for n in range(1, 10, 2)]


def test_calls_read_the_same_across_snapshots_and_from_another_saver(new_saver):
    provider = Provider(lambda request: os.urandom(500).hex())
    builder = chatting(provider.openai())
    messages = talk(graph := builder.compile(new_saver()), *(f"Turn {n}" for n in range(25)))["messages"]

    assert listing(builder.compile(new_saver())) == listing(graph)
    assert [[*call.request[1:], call.result] for call in graph.get_calls(THREAD)] == [
        messages[:n] for n in range(2, 51, 2)
    ]
    assert check(new_saver()).ok


@pytest.mark.parametrize("change", ["copy", "prune", "edit and prune", "roll back", "delete a run"])
def test_a_waiting_thread_keeps_its_draft_through_maintenance(change, provider, new_saver):
    builder, saver = chatting(provider.openai()), new_saver()
    graph, config = builder.compile(saver), COPY if change == "copy" else THREAD
    graph.invoke({"messages": ["First"]}, THREAD | {"metadata": {"run_id": "first"}})
    shown, last = question_of(talk(graph, "Second", "Ask")), listing(graph)[-1]
    if change == "copy":
        saver.copy_thread("t", "copy")
        saver.delete_thread("t")
    elif change == "roll back":
        fork = graph.update_state(THREAD, {"messages": ["Never mind"]})
        saver.roll_back("t", fork["configurable"]["checkpoint_id"])
    elif change == "delete a run":
        saver.delete_for_runs(["first"])
    else:
        if change == "edit and prune":
            graph.edit_state(THREAD, {"messages": graph.get_state(THREAD).values["messages"][::1]}, by="ana")
        saver.prune(["t"])
    graph = builder.compile(new_saver())

    assert listing(graph, config)[-1] == last
    assert graph.invoke(Command(resume=True), config)["messages"][-1].text == shown
    assert len(provider.requests) == 3 and check(new_saver()).ok


@on_sqlite
@pytest.mark.parametrize("how", ["prune", "roll back", "delete"])
def test_what_is_taken_out_of_a_thread_takes_its_calls_along(how, saver, saver_location):
    search = noting("search", [])
    graph = chain(
        first=lambda s: search.invoke("a private matter of some length") and None, last=lambda s: None
    )
    (graph := graph.compile(saver)).invoke({}, THREAD)
    assert b"private" in stored_bytes(saver_location)

    if how == "roll back":
        saver.roll_back("t", checkpoint_before(graph, "first")["configurable"]["checkpoint_id"])
    else:
        saver.prune(["t"], strategy="delete" if how == "delete" else "keep_latest")

    assert b"private" not in stored_bytes(saver_location) and check(saver).ok


def test_the_cipher_covers_calls(provider, new_saver, saver_kind, saver_location):
    serde, model = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16), provider.openai()

    assert (
        approved(lambda: model.invoke("Private").text, lambda: new_saver(serde=serde)) == "Reply 0 to Private"
    )
    assert saver_kind != "sqlite" or b"Private" not in stored_bytes(saver_location)
    assert check(new_saver(serde=serde)).ok


@pytest.mark.parametrize("saver_kind", ["sqlite", "postgres"])
@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("which", ["min", "max"])
@pytest.mark.parametrize(
    "damage", ["UPDATE redraft_log SET body = substr(body, 2)", "DELETE FROM redraft_log"]
)
def test_a_damaged_or_missing_record_is_an_error(damage, which, inside, provider, new_saver, saver_location):
    model = provider.openai()
    node = drafting(lambda: [model.invoke(prompt).text for prompt in "ab"])
    node = chain(inner=node).compile() if inside else node
    driven(node, new_saver()).invoke({}, THREAD)
    connect = pytest.importorskip("psycopg").connect if "://" in saver_location else sqlite3.connect
    with closing(connect(saver_location)) as db:
        db.execute(f"{damage} WHERE seq = (SELECT {which}(seq) FROM redraft_log WHERE kind = {CALL})")
        db.commit()

    with pytest.raises(DamagedRecordError):
        answer(driven(node, new_saver()))
    assert len(provider.requests) == 2
    assert [problem.thread_id for problem in check(new_saver()).problems] == ["t"]


RESULTS = {"too large": lambda: b"x" * (MAX_BYTES + 1), "unstorable": threading.Lock}


@both_drivers
@pytest.mark.parametrize("kind", RESULTS)
@pytest.mark.parametrize("only_reads", [False, True])
def test_a_result_that_cannot_be_stored_is_noted_as_made(only_reads, kind, via):
    made = []
    fetch = tool("fetch", description="Fetch")(lambda: made.append(1) or RESULTS[kind]())
    graph = via(driven(drafting(lambda: bool(fetch.invoke({}))), read_only=["fetch"] * only_reads))
    graph.invoke({}, THREAD)

    assert [(call.name, call.result, call.error) for call in graph.get_calls(THREAD)] == [
        ("fetch", None, None)
    ]
    result = answer(graph)
    if not only_reads:
        assert (question_of(result)["kind"], made) == ("effect", [1])
        result = answer(graph, "rerun")
    assert (result["value"], made) == (True, [1, 1])


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("decision", ["rerun", "keep"])
def test_a_task_function_whose_result_cannot_be_stored_is_not_repeated_unasked(decision, durability):
    made = []

    @task
    def connect(name):
        made.append(name)
        return threading.Lock() if name == "odd" else name

    def node(state):
        kinds = [type(connect(name).result()).__name__ for name in ("plain", "odd")]
        interrupt("Go on?")
        return {"value": [*kinds, connect("later").result()]}

    graph = driven(node)
    assert question_of(graph.invoke({}, THREAD, durability=durability)) == "Go on?"
    asked = question_of(answer(graph))
    assert (asked["tool"], asked["args"], made) == ("connect", {"name": "odd"}, ["plain", "odd"])

    kinds = answer(graph, decision)["value"]
    again = ["odd"] if decision == "rerun" else []
    assert (kinds[1], made) == ("lock" if again else "str", ["plain", "odd", *again, "later"])


@pytest.mark.parametrize("odd", [threading.Lock(), "\ud800", 2**70], ids=["lock", "surrogate", "large"])
def test_a_request_that_cannot_be_stored_or_keyed_does_not_fail_the_run(odd, provider):
    model, use = provider.openai(), tool("use", description="Use")(lambda it: "used")
    message = HumanMessage("Hi", additional_kwargs={"odd": odd})

    def make():
        return [model.invoke([message]).text, model.invoke([message]).text, use.invoke({"it": odd})]

    graph = driven(drafting(make), read_only=["use"])

    shown, result = question_of(graph.invoke({}, THREAD)), answer(graph)
    if "value" not in result:  # The model ran again, so its new draft is shown first.
        shown, result = question_of(result), answer(graph)
    assert result["value"] == shown


def test_a_record_is_committed_before_the_node_goes_on(provider, new_saver):
    model, search = provider.openai(), noting("search", [])
    reader = driven(lambda state: None, new_saver())

    def node(state):
        calls = [lambda: model.invoke("a"), lambda: list(model.stream("b")), lambda: search.invoke("c")]
        return {"value": [call() and len(reader.get_calls(THREAD)) for call in calls]}

    assert driven(node, new_saver()).invoke({}, THREAD)["value"] == [1, 2, 3]


def test_a_call_that_outlives_its_cancelled_run_leaves_the_thread_whole(new_saver):
    has_begun, may_end, has_ended = (threading.Event() for _ in range(3))
    provider = Provider(lambda request: has_begun.set() or (may_end.wait(PATIENCE) and "A long reply. " * 9))
    model = provider.openai()

    def node(state):
        try:
            return {"value": "".join(chunk.text for chunk in model.stream("Write at some length"))}
        finally:
            has_ended.set()

    async def cancel():
        running = asyncio.ensure_future(graph.ainvoke({}, THREAD))
        await asyncio.to_thread(has_begun.wait, PATIENCE)
        running.cancel()
        await asyncio.wait([running])

    graph = driven(node, new_saver())
    asyncio.run(cancel())
    may_end.set()
    assert has_ended.wait(PATIENCE)

    assert graph.invoke(None, THREAD) == driven(node, new_saver()).get_state(THREAD).values
    assert check(new_saver()).ok
