"""Executing a stored run again, after a crash at each of its commits."""

import asyncio
import operator
from contextlib import closing, suppress
from itertools import count
from typing import Annotated, TypedDict

import pytest

from redraft.errors import ConflictError, StorageError, ThreadBusyError
from redraft.graph import START, StateGraph
from redraft.server import Config, Service, bodies
from redraft.server.identity import LOCAL
from redraft.server.running.executor import Executor
from redraft.server.site import Site
from redraft.sql.sqlite import SqliteDatabase
from redraft.types import interrupt


class State(TypedDict):
    log: Annotated[list, operator.add]


class ByHand:
    """A dispatch that leaves it to the test to execute each run."""

    def enqueue(self, tx, run): ...
    async def notify(self, run): ...


async def serving(site):
    service = Service(site, ByHand())
    await service.assistants.register_graphs()
    return service


async def start(service, **given):
    body = bodies.RunCreate(assistant_id="graph", if_not_exists="create", **given)
    return await service.runs.accept(LOCAL, "thread", body)


def one_node(node):
    return Config({"graph": StateGraph(State).add_node("a", node).add_edge(START, "a").compile()})


async def test_an_attempt_that_wakes_after_another_finished_changes_nothing(tmp_path):
    frozen, thawed = asyncio.Event(), asyncio.Event()

    class Frozen(Executor):
        async def _call_graph(self, *arguments):
            frozen.set()
            await thawed.wait()
            await super()._call_graph(*arguments)

    with closing(Site(one_node(lambda state: {"log": ["a"]}), str(tmp_path / "db"))) as site:
        service = await serving(site)
        await Executor(site).execute((await start(service, input={"log": [1]})).run_id)
        run = await start(service, input={"log": [2]})
        late = asyncio.create_task(Frozen(site).execute(run.run_id))
        await frozen.wait()
        assert await Executor(site).execute(run.run_id)
        thawed.set()
        with pytest.raises(ConflictError):
            await late
        assert (await service.threads.get(LOCAL, "thread"))["values"] == {"log": [1, "a", 2, "a"]}


@pytest.mark.parametrize("error", [StorageError("its own"), ThreadBusyError("another"), SystemExit(3)])
async def test_whatever_a_node_raises_fails_just_its_run(tmp_path, error):
    def node(state):
        raise error

    with closing(Site(one_node(node), str(tmp_path / "db"))) as site:
        service = await serving(site)
        run = await start(service, input={}, stream_mode=[])
        assert await Executor(site).execute(run.run_id)
        assert (await service.following.result(run))["__error__"]["error"] == type(error).__name__


async def test_a_retry_leaves_alone_a_thread_that_someone_took_further(tmp_path):
    entered = asyncio.Event()

    async def a(state):
        if not entered.is_set():
            entered.set()
            await asyncio.Event().wait()
        return {"log": ["a"]}

    builder = StateGraph(State).add_sequence([("a", a), ("b", lambda state: {"log": ["b"]})])
    config = Config({"graph": builder.add_edge(START, "a").compile(interrupt_before=["a", "b"])})
    with closing(Site(config, str(tmp_path / "db"))) as site:
        service, executor = await serving(site), Executor(site)
        await executor.execute((await start(service, input={"log": []})).run_id)
        run = await start(service, command={"update": {"log": ["note"]}})
        attempt = asyncio.create_task(executor.execute(run.run_id))
        await entered.wait()
        executor.stop(run.run_id)
        assert not await attempt

        graph = config.graphs["graph"].copy({"checkpointer": site.saver})
        await graph.ainvoke(None, {"configurable": {"thread_id": "thread"}}, by="ana")
        assert await executor.execute(run.run_id)
        assert (await service.threads.get(LOCAL, "thread"))["values"] == {"log": ["note", "a"]}


async def test_a_crash_at_any_commit_applies_input_and_answers_once(tmp_path, monkeypatch):
    """Storage fails from the nth write on, as it does for a process that died there."""

    builder = StateGraph(State).add_edge(START, "a")
    builder.add_sequence(
        [
            ("a", lambda state: {"log": ["a"]}),
            ("ask", lambda state: {"log": [interrupt("one?"), interrupt("two?", response_schema=int)]}),
            ("b", lambda state: {"log": ["b"]}),
            ("c", lambda state: {"log": ["c"]}),
        ]
    )
    config = Config({"graph": builder.compile(interrupt_before=["b", "c"])})
    script = [
        ({"input": {"log": ["input"]}}, ["ask"]),
        ({"command": {"resume": "x", "update": {"log": ["note"]}}}, ["ask"]),
        ({"command": {"resume": 2}}, ["b"]),
        ({}, ["c"]),
        ({}, []),
    ]
    left, real_transaction, real_write = [float("inf")], SqliteDatabase.transaction, SqliteDatabase.write

    def spend(commits):
        left[0] -= commits
        if left[0] < 0:
            raise StorageError("the process died")

    def transaction(self, *, write, sync=True):
        spend(write)
        return real_transaction(self, write=write, sync=False)

    def write(self, statement, parameters, sync, then=()):
        spend(1)
        return real_write(self, statement, parameters, False, then)

    monkeypatch.setattr(SqliteDatabase, "transaction", transaction)
    monkeypatch.setattr(SqliteDatabase, "write", write)

    path = str(tmp_path / "redraft.db")
    with closing(Site(config, path)) as doomed, closing(Site(config, path)) as site:
        service = await serving(site)
        for writes in count():
            thread, crashed = f"thread {writes}", False
            for given, due in script:
                body = bodies.RunCreate(assistant_id="graph", if_not_exists="create", **given)
                run = await service.runs.accept(LOCAL, thread, body)
                left[0] = writes
                with suppress(StorageError):
                    await Executor(doomed).execute(run.run_id)
                crashed, left[0] = crashed or left[0] < 0, float("inf")
                assert await Executor(site).execute(run.run_id)
                assert (await service.runs.get(LOCAL, thread, run.run_id))["status"] == "success"
                state = await service.states.latest(LOCAL, thread, bodies.StateQuery())
                assert state["next"] == due, (writes, given)
            assert state["values"]["log"] == ["input", "a", "note", "x", 2, "b", "c"], writes
            audit = await service.review.audit(LOCAL, thread, bodies.Listing())
            assert [entry["kind"] for entry in audit] == ["update", *["answer"] * 4], writes
            if not crashed:
                break
        assert writes >= 4
