import asyncio
import threading

import pytest

from redraft.cache.memory import InMemoryCache
from redraft.errors import NodeError, NodeTimeoutError
from redraft.types import CachePolicy, Command, RetryPolicy, Send, TimeoutPolicy, interrupt
from tests.support.building import PATIENCE, THREAD, Awaited, Counted, asked, both_drivers, chain, mark, saved


def retry(**options):
    return RetryPolicy(**{"initial_interval": 0, "jitter": False} | options)


def report(state, error: NodeError):
    return {"trail": [f"{error.node}: {type(error.error).__name__}"]}


@both_drivers
def test_a_node_is_retried_until_it_succeeds_or_runs_out_of_attempts(via):
    node = Counted("a", *[ConnectionError()] * 5)
    graph = via(chain(a=(node, {"retry_policy": retry()})).compile())

    with pytest.raises(ConnectionError):
        graph.invoke({})
    assert node.calls == 3
    assert graph.invoke({}) == {"trail": ["a"]}


@pytest.mark.parametrize(
    ("policy", "calls"),
    [
        (retry(), 1),
        (retry(retry_on=ValueError), 3),
        (retry(retry_on=[KeyError, ValueError]), 3),
        (retry(retry_on=lambda error: "other" in str(error)), 1),
        (
            [retry(retry_on=KeyError), retry(retry_on=ValueError, max_attempts=2), retry(retry_on=Exception)],
            2,
        ),
    ],
)
def test_the_first_policy_that_matches_the_error_decides(policy, calls):
    node = Counted("a", *[ValueError()] * 9)

    with pytest.raises(ValueError):
        chain(a=(node, {"retry_policy": policy})).compile().invoke({})
    assert node.calls == calls


def test_the_wait_between_attempts_grows_to_its_limit(monkeypatch):
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    policy = retry(initial_interval=1, backoff_factor=3, max_interval=5, max_attempts=4)

    chain(a=(Counted("a", *[ConnectionError()] * 3), {"retry_policy": policy})).compile().invoke({})

    assert waits == [1, 3, 5]


def test_a_question_is_neither_retried_nor_handled():
    start = Counted("a")
    options = {"retry_policy": retry(retry_on=Exception), "error_handler": report}

    assert asked(saved(chain(a=(lambda s: start(s) and interrupt("?"), options))).invoke({}, THREAD)) == ["?"]
    assert start.calls == 1


@pytest.mark.parametrize("kind", ["run", "idle"])
def test_an_async_node_that_runs_out_of_time_is_cancelled(kind):
    cleaned = []

    async def stuck(state):
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append(True)

    graph = chain(stuck=(stuck, {"timeout": TimeoutPolicy(**{f"{kind}_timeout": 0.02})})).compile()

    with pytest.raises(NodeTimeoutError) as caught:
        Awaited(graph).invoke({})
    assert (caught.value.node, caught.value.kind, cleaned) == ("stuck", kind, [True])


def test_heartbeats_put_off_the_idle_limit_but_not_the_run_limit():
    async def busy(state, runtime):
        while True:
            runtime.heartbeat()
            await asyncio.sleep(0)

    graph = chain(busy=(busy, {"timeout": TimeoutPolicy(run_timeout=0.6, idle_timeout=0.4)})).compile()

    with pytest.raises(NodeTimeoutError, match="run timeout"):
        Awaited(graph).invoke({})


@both_drivers
def test_a_sync_attempt_that_timed_out_can_no_longer_write(via):
    release, ended = threading.Event(), threading.Event()

    def slow(state, writer):
        release.wait(PATIENCE)
        writer("late")
        ended.set()
        return {"trail": ["late"]}

    def recover(state):
        release.set()
        ended.wait(PATIENCE)
        return {"trail": ["recovered"]}

    graph = via(chain(slow=(slow, {"timeout": 0.2, "error_handler": recover})).compile())

    chunks = list(graph.stream({}, stream_mode=["custom", "values"]))
    assert chunks == [("values", {"trail": ["recovered"]})]


def test_a_send_may_set_its_own_timeout():
    async def stuck(argument):
        await asyncio.Event().wait()

    builder = chain(a=lambda state: Command(goto=Send("stuck", {}, timeout=0.02))).add_node(stuck)

    with pytest.raises(NodeTimeoutError):
        Awaited(builder.compile()).invoke({})


@both_drivers
def test_a_handler_runs_after_the_last_attempt_and_chooses_where_to_go(via):
    node = Counted("pay", *[ConnectionError()] * 3)

    def handler(state, error: NodeError):
        return Command(update=report(state, error), goto="refund")

    builder = chain(pay=(node, {"retry_policy": retry(), "error_handler": handler}), ship=mark("ship"))
    graph = via(builder.add_node("refund", mark("refund")).compile())

    assert graph.invoke({})["trail"] == ["pay: ConnectionError", "refund"]
    assert node.calls == 3


@both_drivers
def test_a_handler_that_fails_or_asks_goes_on_without_running_the_node_again(via):
    node, outage = Counted("pay", KeyError()), Counted("", OSError())

    def handler(state, error: NodeError):
        return outage(state) and {"trail": [interrupt(error.node)]}

    graph = via(saved(chain(pay=(node, {"error_handler": handler}))))
    with pytest.raises(OSError):
        graph.invoke({}, THREAD)

    assert asked(graph.invoke(None, THREAD)) == ["pay"]
    assert graph.invoke(Command(resume="skip"), THREAD) == {"trail": ["skip"]}
    assert node.calls == 1


def test_defaults_apply_to_the_nodes_that_have_no_policy_of_their_own():
    a, b = Counted("a", ConnectionError()), Counted("b", ConnectionError())
    builder = chain(a=a, b=(b, {"retry_policy": retry(max_attempts=1)}))

    graph = builder.set_node_defaults(retry_policy=retry(), error_handler=report).compile()

    assert graph.invoke({})["trail"] == ["a", "b: ConnectionError"]


@both_drivers
def test_a_cached_node_runs_once_for_each_input_until_the_cache_is_cleared(via):
    node = Counted("a")
    graph = via(chain(a=(node, {"cache_policy": CachePolicy()})).compile(cache=InMemoryCache()))

    graph.invoke({"value": 1})
    assert list(graph.stream({"value": 1})) == [{"a": {"trail": ["a"]}, "__metadata__": {"cached": True}}]
    graph.invoke({"value": 2})
    assert node.calls == 2
    graph.clear_cache()
    graph.invoke({"value": 1})
    assert node.calls == 3


def test_a_cached_result_keeps_its_goto_and_a_failure_is_not_cached():
    node = Counted("a", KeyError())
    options = {"cache_policy": CachePolicy(key_func=lambda state: "same")}
    builder = chain(a=(lambda state: Command(update=node(state), goto="b"), options)).add_node("b", mark("b"))
    graph = builder.compile(cache=InMemoryCache())
    with pytest.raises(KeyError):
        graph.invoke({})

    assert graph.invoke({"value": 1})["trail"] == graph.invoke({"value": 2})["trail"] == ["a", "b"]
    assert node.calls == 2
