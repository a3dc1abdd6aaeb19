"""Calls on plain threads, which lack the run's context, are recorded with the task that started them."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from redraft.checkpoint.memory import InMemorySaver
from redraft.store.memory import InMemoryStore
from redraft.types import interrupt
from tests.calls.nodes import answer, approved, driven, noting, question_of
from tests.support.building import PATIENCE, THREAD, chain, saved


def in_a_pool(work, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def in_a_thread(work, *arguments):
    results = []
    thread = threading.Thread(target=lambda: results.append(work(*arguments)))
    thread.start()
    thread.join()
    return results[0]


def in_both(work, *arguments):
    return in_a_pool(in_a_thread, work, *arguments)


def in_a_graph_in_a_pool(work, *arguments):
    inner = chain(work=lambda state: {"value": work(*arguments)}).compile()
    return in_a_pool(inner.invoke, {})["value"]


every_way = pytest.mark.parametrize("elsewhere", [in_a_pool, in_a_thread, in_both, in_a_graph_in_a_pool])


def pricing(act, **options):
    """Run a graph that acts on the price 120, and correct that to 180."""
    builder = chain(price=lambda state: {"value": 120}, act=lambda state: {"trail": [act(state["value"])]})
    graph = saved(builder, **options)
    graph.invoke({}, THREAD)
    graph.correct_step(THREAD, "price", {"value": 180}, by="ana")
    return graph


@every_way
def test_the_draft_that_was_approved_is_the_one_sent(elsewhere, provider):
    model = provider.openai()

    assert approved(lambda: elsewhere(model.invoke, "Write").text).startswith("Reply 0")
    assert provider.prompts == ["Write"]


def test_each_job_of_a_map_gets_its_own_record(provider):
    model, prompts = provider.openai(), [f"Topic {letter}" for letter in "abcdef"]

    def make():
        with ThreadPoolExecutor(3) as pool:
            return [reply.text for reply in pool.map(model.invoke, prompts)]

    assert all(prompt in reply for prompt, reply in zip(prompts, approved(make), strict=True))
    assert sorted(provider.prompts) == prompts


def test_graphs_in_jobs_keep_their_records_in_whichever_order_they_start():
    pay, order = noting("pay", paid := []), ["ann", "bob"]
    inner = chain(pay=lambda state: {"value": pay.invoke(state["value"])}).compile()

    def make():
        first_has_ended = threading.Event()

        def job(name):
            assert name == order[0] or first_has_ended.wait(PATIENCE)
            try:
                return inner.invoke({"value": name})["value"]
            finally:
                first_has_ended.set()

        with ThreadPoolExecutor(2) as pool:
            receipts = list(pool.map(job, ["ann", "bob"]))
        order.reverse()
        return receipts

    assert (approved(make), paid) == (["pay ann #1", "pay bob #2"], ["ann", "bob"])


def test_a_call_that_an_event_loop_gives_to_its_executor_is_made_once():
    pay = noting("pay", paid := [])

    async def make():
        return await asyncio.get_running_loop().run_in_executor(None, pay.invoke, "120")

    assert (approved(make), paid) == ("pay 120 #1", ["120"])


@every_way
@pytest.mark.filterwarnings("error")
def test_a_second_payment_waits_for_a_decision(elsewhere):
    pay = noting("pay", paid := [])
    graph = pricing(lambda price: elsewhere(pay.invoke, str(price)))

    assert (question_of(graph.invoke(None, THREAD))["args"], paid) == ({"q": "180"}, ["120"])
    assert (answer(graph, "rerun")["trail"], paid) == (["pay 180 #2"], ["120", "180"])


def test_a_job_that_is_still_queued_at_the_question_does_not_slip_past_it():
    pay, is_open = noting("pay", paid := []), threading.Event()

    def act(price):
        first = pool.submit(pay.invoke, str(price))
        pool.submit(is_open.wait, PATIENCE if price == 180 else 0)
        second = pool.submit(pay.invoke, f"{price} postage")
        return [first.result(), second.result()]

    with ThreadPoolExecutor(1) as pool:
        graph = pricing(act)
        assert question_of(graph.invoke(None, THREAD))["args"] == {"q": "180"}
        is_open.set()

    assert paid == ["120", "120 postage"]


def test_a_write_to_the_store_is_taken_back():
    store = InMemoryStore()
    graph = pricing(lambda price: in_a_pool(store.put, ("prices",), str(price), {}), store=store)

    assert question_of(graph.invoke(None, THREAD))["items"][0]["key"] == "120"
    answer(graph, "rerun")
    assert [item.key for item in store.search(("prices",))] == ["180"]


async def test_a_store_that_serves_async_calls_on_a_pool_has_each_write_listed_once():
    class Pooled(InMemoryStore):
        async def abatch(self, ops):
            return await asyncio.get_running_loop().run_in_executor(None, self.batch, ops)

    async def remember(state, runtime):
        await runtime.store.aput(("facts",), "tea", {})

    graph = saved(chain(remember=remember), store=Pooled())
    await graph.ainvoke({}, THREAD)

    assert [effect.name for effect in await graph.aget_effects(THREAD)] == ["put"]


def test_a_shared_pool_records_each_job_with_the_task_that_gave_it():
    pay, saver = noting("pay", []), InMemorySaver()
    other = {"configurable": {"thread_id": "other"}}

    def inner(state):
        shared.submit(pay.invoke, "theirs").result()

    def outer(state):
        shared.submit(pay.invoke, "ours").result()
        turn.set()
        theirs.result(PATIENCE)

    def elsewhere():
        turn.wait(PATIENCE)
        shared.submit(pay.invoke, "nobody's").result()
        driven(inner, saver).invoke({}, other)

    graph, turn = driven(outer, saver), threading.Event()
    with ThreadPoolExecutor(1) as shared, ThreadPoolExecutor(1) as stranger:
        theirs = stranger.submit(elsewhere)
        graph.invoke({}, THREAD)

    assert [call.request for call in graph.get_calls(THREAD)] == [{"q": "ours"}]
    assert [call.request for call in graph.get_calls(other)] == [{"q": "theirs"}]


def test_a_job_that_outlasts_its_node_goes_on_by_itself():
    mail, has_paused = noting("mail", sent := []), threading.Event()

    def work(state):
        pool.submit(lambda: has_paused.wait(PATIENCE) and mail.invoke("late"))
        interrupt("Go on?")

    graph = driven(work)
    with ThreadPoolExecutor(1) as pool:
        graph.invoke({}, THREAD)
        has_paused.set()

    assert (sent, graph.get_calls(THREAD)) == (["late"], [])


@pytest.mark.parametrize("pauses", [False, True])
def test_a_graph_that_outlasts_its_node_goes_on_by_itself(pauses, saver):
    mail, has_begun, has_ended, jobs = noting("mail", sent := []), threading.Event(), threading.Event(), []

    def wait(state):
        has_begun.set()
        has_ended.wait(PATIENCE)
        mail.invoke("late")

    inner = chain(wait=wait, last=lambda state: {"value": mail.invoke("later")}).compile()

    def work(state):
        jobs.append(pool.submit(inner.invoke, {}))
        has_begun.wait(PATIENCE)
        return {"value": pauses and interrupt("Go on?")}

    with ThreadPoolExecutor(1) as pool:
        driven(work, saver).invoke({}, THREAD)
        has_ended.set()

    assert (jobs[0].result()["value"], sent) == ("mail later #2", ["late", "later"])


def test_a_plain_thread_gets_neither_the_programs_variables_nor_the_right_to_pause():
    user = ContextVar("user", default="nobody")

    def work(state):
        user.set("ana")
        with pytest.raises(RuntimeError):
            in_a_pool(interrupt, "Go on?")
        return {"value": in_a_pool(user.get)}

    assert driven(work).invoke({}, THREAD)["value"] == "nobody"
