import asyncio

from redraft.server.running.events import START, Event, MemoryEventLog


def event(number):
    return Event((1, number), "custom", b"x" * 800)


async def test_a_reader_is_woken_from_another_thread():
    log = MemoryEventLog()
    reading = asyncio.create_task(log.read("run", START, 60))
    await asyncio.to_thread(log.append, "run", event(1))
    assert await reading == [event(1)]
    reading = asyncio.create_task(log.read("run", (1, 1), 60))
    await log.close("run")
    assert await reading == []


async def test_memory_is_bounded_by_dropping_the_oldest():
    log = MemoryEventLog(run_bytes=10_000, closed_bytes=15_000)
    for run in ("old", "new"):
        for number in range(1, 101):
            log.append(run, event(number))
        await log.close(run)
    kept = await log.read("new", START, 0)
    assert 8 <= len(kept) <= 10 and kept == [event(number) for number in range(101 - len(kept), 101)]
    assert await log.read("old", START, 0) == []
