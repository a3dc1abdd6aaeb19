"""A project's own saver and store, and the lifetime that its config gives threads."""

import asyncio
import operator
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

import httpx
import pytest
from langgraph_sdk.client import LangGraphClient

from redraft.checkpoint.base import BaseCheckpointSaver
from redraft.checkpoint.memory import InMemorySaver
from redraft.checkpoint.sqlite.aio import AsyncSqliteSaver
from redraft.graph import START, StateGraph
from redraft.server import Config, ConfigError, bodies, create_app
from redraft.store.memory import InMemoryStore
from redraft.types import interrupt


class State(TypedDict, total=False):
    draft: str
    log: Annotated[list, operator.add]


def write(state, runtime):
    runtime.store.put(("notes",), "last", {"by": "write"})
    return {"draft": "first"}


def send(state):
    return {"log": [interrupt("Send?"), state["draft"]]}


GRAPH = StateGraph(State).add_sequence([write, send]).add_edge(START, "write").compile()


class OnlyAsync(BaseCheckpointSaver):
    """Has the five methods that LangGraph's server asks for, which work only on the loop that made it."""

    def __init__(self):
        super().__init__()
        self._kept, self._loop = InMemorySaver(), asyncio.get_running_loop()

    @property
    def kept(self):
        assert asyncio.get_running_loop() is self._loop
        return self._kept

    async def aget_tuple(self, config):
        return self.kept.get_tuple(config)

    async def alist(self, config, **options):
        for saved in self.kept.list(config, **options):
            yield saved

    async def aput(self, config, checkpoint, metadata, new_versions):
        return self.kept.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(self, config, writes, task_id, task_path=""):
        self.kept.put_writes(config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id):
        self.kept.delete_thread(thread_id)


@asynccontextmanager
async def serving(tmp_path, **options):
    app = create_app(Config({"g": GRAPH}, **options), tmp_path / "db", trust_loopback=True)
    http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    async with app.lifespan(), http:
        yield LangGraphClient(http), http, app.service.site


async def test_a_saver_of_whole_checkpoints_serves_all_but_what_needs_the_log(tmp_path, caplog):
    events, store = [], InMemoryStore()

    @asynccontextmanager
    async def own_saver():
        events.append(saver := OnlyAsync())
        yield saver
        events.append("closed")

    async with serving(tmp_path, own_saver=own_saver, own_store=lambda: store) as (client, http, site):
        thread = (await client.threads.create())["thread_id"]
        path = f"/threads/{thread}"
        await client.runs.wait(thread, "g", input={})
        [found] = await client.threads.search(status="interrupted")
        assert found["values"]["draft"] == "first" and site.db.saver.get_thread(thread) is None
        assert (
            store.get(("notes",), "last").value == (await client.store.get_item(["notes"], "last"))["value"]
        )
        assert thread in (await http.get("/inbox")).text

        head = (await http.post(f"{path}/edit", json={"values": {"draft": "second"}})).json()["checkpoint_id"]
        [question] = (await http.get(f"{path}/questions")).json()["questions"]
        assert (question["outdated"], question["edits"], question["earlier_calls"]) == (True, [], [])
        run = (await http.post(f"{path}/answer", json={"resume": "yes", "expect": head})).json()
        assert (await client.runs.join(thread, run["run_id"]))["log"] == ["yes", "second"]
        assert (await client.threads.get(thread))["status"] == "idle"
        assert len(await client.threads.get_history(thread)) >= 4

        await client.runs.wait(thread, "g", input={})
        (await http.post(f"{path}/reject", json={})).raise_for_status()
        assert (await client.threads.get(thread))["status"] == "idle"

        rollback = {"assistant_id": "g", "input": {}, "multitask_strategy": "rollback"}
        refused = [await http.get(f"{path}/{part}") for part in ("steps", "audit", "calls")]
        refused += [await http.post(f"{path}/correct", json={"step": "write", "values": {"draft": "x"}})]
        refused += [await http.post(f"{path}/runs", json=rollback), await http.post(f"{path}/copy")]
        assert [(reply.status_code, "saver" in reply.text) for reply in refused] == [(422, True)] * 6
        await client.threads.delete(thread)
        assert await client.threads.count() == 0 and events[0].kept.get_thread(thread) is None
    assert events[1:] == ["closed"] and "no correction" in caplog.text


async def test_one_of_our_savers_in_another_file_keeps_every_review_feature(tmp_path):
    def own_saver():
        return AsyncSqliteSaver.from_conn_string(str(tmp_path / "own.db"))

    async with serving(tmp_path, own_saver=own_saver) as (client, http, site):
        thread = (await client.threads.create())["thread_id"]
        await client.runs.wait(thread, "g", input={})
        await client.runs.wait(thread, "g", command={"resume": "yes"})
        fix = {"step": "write", "values": {"draft": "x"}}
        (await http.post(f"/threads/{thread}/correct", json=fix)).raise_for_status()
        assert (await client.threads.get(thread))["status"] == "interrupted"
        assert (await client.threads.copy(thread))["values"]["draft"] == "x"
        assert site.db.saver.list_threads() == []


async def test_a_path_that_gives_no_saver_stops_the_start(tmp_path):
    with pytest.raises(ConfigError, match=r"checkpointer\.path gives a str"):
        async with serving(tmp_path, own_saver=lambda: "postgresql://"):
            pass


async def test_threads_expire_by_their_own_ttl_or_the_configs(tmp_path):
    soon = 0.004
    async with serving(tmp_path, thread_ttl=bodies.Ttl(ttl=60), expiry_seconds=0.02) as (client, _, site):
        lasting, gone, cut = [(await client.threads.create())["thread_id"] for _ in range(3)]
        for thread in (lasting, gone, cut):
            await client.runs.wait(thread, "g", input={})
        assert (await client.threads.get(lasting, include=["ttl"]))["ttl"]["ttl_minutes"] == 60
        await client.threads.update(cut, metadata={}, ttl={"ttl": soon, "strategy": "keep_latest"})
        await client.threads.update(gone, metadata={}, ttl={"ttl": soon})
        async with asyncio.timeout(30):
            while await client.threads.count() > 2:
                await asyncio.sleep(0.02)
        assert site.saver.get_thread(gone) is None
        assert [len(await client.threads.get_history(thread)) for thread in (lasting, cut)] == [3, 1]
        assert (await client.runs.wait(cut, "g", command={"resume": "yes"}))["log"] == ["yes", "first"]
