"""Stopping an async run and sending something else, without awaiting the run first."""

import asyncio

import pytest

from redraft.checkpoint.log import claims
from redraft.errors import ThreadBusyError
from tests.support.building import THREAD, chain
from tests.support.whole_savers import DictSaver


class Slow:
    """Waits for ever on the input "slow", and ignores so many cancellations."""

    def __init__(self, ignores=0):
        self.entered, self.ignores = asyncio.Event(), ignores

    async def __call__(self, state):
        while state["trail"][-1] == "slow":
            self.entered.set()
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                if (ignores := self.ignores) == 0:
                    raise
                self.ignores = ignores - 1
        return {"trail": ["reply"]}


async def drain(graph, input, config):
    return [chunk async for chunk in graph.astream(input, config)]


async def stop_and_send_again(saver, streams):
    graph = chain(reply=(slow := Slow())).compile(saver)
    arguments = {"trail": ["slow"]}, THREAD
    run = asyncio.create_task(drain(graph, *arguments) if streams else graph.ainvoke(*arguments))
    await slow.entered.wait()
    with pytest.raises(ThreadBusyError):
        await graph.ainvoke({"trail": ["too early"]}, THREAD)

    run.cancel()

    assert await graph.ainvoke({"trail": ["again"]}, THREAD) == {"trail": ["slow", "again", "reply"]}
    await asyncio.wait([run])
    assert run.cancelled()


@pytest.mark.parametrize("streams", [False, True])
async def test_a_new_call_waits_for_a_cancelled_one(saver, streams):
    await stop_and_send_again(saver, streams)


async def test_a_new_call_waits_for_a_cancelled_one_on_any_saver():
    await stop_and_send_again(DictSaver(), False)


@pytest.mark.parametrize("turns", range(5))
async def test_a_call_may_be_cancelled_before_it_has_claimed_its_thread(saver, turns):
    graph = chain(reply=Slow()).compile(saver)
    run = asyncio.create_task(graph.ainvoke({"trail": ["slow"]}, THREAD))
    for _ in range(turns):
        await asyncio.sleep(0)

    run.cancel()

    assert (await graph.ainvoke({"trail": ["again"]}, THREAD))["trail"][-2:] == ["again", "reply"]
    await asyncio.wait([run])


async def test_a_run_that_ignores_its_cancellation_keeps_its_thread(saver, monkeypatch):
    monkeypatch.setattr(claims, "_CANCEL_SECONDS", 0.02)
    graph = chain(reply=(slow := Slow(ignores=1))).compile(saver)
    run = asyncio.create_task(graph.ainvoke({"trail": ["slow"]}, THREAD))
    await slow.entered.wait()

    run.cancel()

    with pytest.raises(ThreadBusyError):
        await graph.ainvoke({"trail": ["again"]}, THREAD)
    run.cancel()
    await asyncio.wait([run])
