"""Commands on a thread that a server has run."""

import asyncio
import json

import httpx
import pytest

from redraft.server import create_app

APP = """
from typing import TypedDict
from redraft.graph import START, StateGraph

class State(TypedDict, total=False):
    seen: list

def make(config):
    model = config["configurable"].get("model")

    def look(state, config, runtime):
        values = config["configurable"]
        return {"seen": [model, values.get("api_key"), values.get("x-team"), runtime.context["shop"]]}

    return StateGraph(State).add_node(look).add_edge(START, "look").compile(interrupt_before=["look"])
"""


async def pause_on_a_server(folder):
    app = create_app(folder / "langgraph.json", folder / "redraft.db", trust_loopback=True)
    http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    async with app.lifespan(), http:
        config = {"configurable": {"model": "big", "api_key": "k"}}
        assistant = (await http.post("/assistants", json={"graph_id": "shop", "config": config})).json()
        body = {"assistant_id": assistant["assistant_id"], "input": {}, "context": {"shop": "north"}}
        await http.post("/threads", json={"thread_id": "t"})
        (await http.post("/threads/t/runs/wait", json=body, headers={"x-team": "red"})).raise_for_status()


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ([], ["big", "k", "red", "north"]),
        (["--config", '{"x-team": "blue"}', "--context", '{"shop": "south"}'], ["big", "k", "blue", "south"]),
    ],
)
def test_a_command_goes_on_with_the_settings_of_the_servers_run(redraft, tmp_path, options, seen):
    (tmp_path / "shop.py").write_text(APP)
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"shop": "./shop.py:make"}}))
    asyncio.run(pause_on_a_server(tmp_path))
    assert "--graph shop" in redraft.refused("resume", "t")
    assert redraft.json("resume", "t", "--graph", "shop", *options)["values"]["seen"] == seen
