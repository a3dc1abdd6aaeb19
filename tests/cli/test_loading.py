import json

import pytest

from redraft.compat.loading import GraphLoadError, load_graph

APP = """
from typing import TypedDict
from redraft.graph import StateGraph

class State(TypedDict):
    text: str

builder = StateGraph(State).add_node("say", lambda state: {"text": WORD}).set_entry_point("say")
graph = builder.compile()

def make(): return builder
def configured(config): return graph
async def later(): return graph
def broken(): return 1 / 0
"""


@pytest.fixture
def save(redraft, tmp_path):
    def save(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return save


def said(target, *base):
    return load_graph(target, *base).invoke({"text": ""})["text"]


@pytest.mark.parametrize("name", ["graph", "builder", "make", "configured", "later"])
def test_a_graph_a_builder_or_a_factory(save, name):
    save("my app/app.v2.py", f"from wording import WORD{APP}")
    save("my app/wording.py", "WORD = 'hi'")
    assert said(f"my app/app.v2.py:{name}") == "hi"


def test_a_file_in_a_package_is_the_same_module_by_either_name(save):
    save("src/agent/__init__.py", "WORD = 'hi'")
    save("src/agent/flow.py", f"from . import WORD{APP}")
    assert said("src/agent/flow.py:graph") == "hi"
    assert load_graph("agent.flow:graph", "src") is load_graph("./agent/flow.py:graph", "src")


@pytest.mark.parametrize("name", ["flow.py", "json.py"])
def test_files_of_one_name_stay_apart(save, name):
    for folder in "ab":
        save(f"{folder}/{name}", f"WORD = {folder!r}{APP}")
    assert [said(f"{folder}/{name}:graph") for folder in "aba"] == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("\nimport missing_thing", "app.py:graph", r"No module named 'missing_thing' \(.*app.py, line 2\)"),
        ("def (", "app.py:graph", r"SyntaxError.*line 1"),
        ("raise SystemExit(0)", "app.py:graph", "SystemExit"),
        (APP, "app.py:broken", "Cannot build.*ZeroDivisionError"),
        ("", "no.such:graph", "No module named 'no'"),
    ],
)
def test_a_fault_in_the_file_is_located(save, text, target, message):
    save("app.py", text)
    with pytest.raises(GraphLoadError, match=message):
        load_graph(target)


def test_a_file_written_for_langgraph_runs(redraft, save):
    save("app.py", f"\ufeffWORD = 'hi'{APP}".replace("redraft", "langgraph").replace("\n", "\r\n"))
    assert json.loads(redraft.process("run", "app.py:graph", "--json").stdout)["values"] == {"text": "hi"}


FACTORY = """
import asyncio, os
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypedDict
from redraft.graph import StateGraph
from redraft.types import interrupt

class State(TypedDict):
    text: str

@asynccontextmanager
async def make(config):
    loop, word = asyncio.get_running_loop(), config["configurable"].get("word")

    async def say(state):
        assert asyncio.get_running_loop() is loop
        return {"text": f"{interrupt('Who?')} {word} {os.environ['PROJECT_PLACE']}"}

    yield StateGraph(State).add_node(f"say_{word}", say).set_entry_point(f"say_{word}")
    with Path("calls.txt").open("a") as calls:
        print("closed", file=calls)
"""


REMEMBERING = """
from contextlib import asynccontextmanager
from typing import TypedDict

from redraft.graph import StateGraph
from redraft.store.sqlite import AsyncSqliteStore

def embed(texts):
    return [[1.0, float("tea" in text)] for text in texts]

@asynccontextmanager
async def own():
    async with AsyncSqliteStore.from_conn_string("own.db", index={"dims": 2, "embed": embed}) as store:
        yield store

class State(TypedDict):
    text: str

def remember(state, runtime):
    runtime.store.put(("facts",), state["text"], state)
    return runtime.store.search(("facts",), query="tea")[0].value

graph = StateGraph(State).add_node(remember).set_entry_point("remember").compile()
"""


@pytest.mark.parametrize(
    "store", [{"index": {"dims": 2, "embed": "./app.py:embed"}}, {"path": "./app.py:own"}]
)
def test_commands_use_the_store_that_the_projects_server_would(redraft, save, tmp_path, store):
    save("langgraph.json", json.dumps({"graphs": {"memory": "./app.py:graph"}, "store": store}))
    save("app.py", REMEMBERING)
    runs = [redraft.json("run", "memory", "--input", json.dumps({"text": t})) for t in ("a", "b tea", "c")]
    found = [run["values"]["text"] for run in runs]
    assert found == ["a", "b tea", "b tea"]
    assert (tmp_path / "own.db").exists() == ("path" in store)


def test_commands_take_a_name_from_the_projects_config_with_its_env_and_policy(redraft, save, monkeypatch):
    monkeypatch.setenv("PROJECT_PLACE", "the shell")
    graphs = {"greeter": {"path": "./app.py:make", "editable": []}, "other": "./absent.py:graph"}
    save("langgraph.json", json.dumps({"graphs": graphs, "env": ".env"}))
    save(".env", "PROJECT_PLACE=Oslo\n")
    save("app.py", FACTORY)
    config = ("--config", '{"word": "hi"}')
    assert redraft.json("run", "greeter", "--thread", "t", *config)["next"] == ["say_hi"]
    assert redraft.json("show", "t")["next"] == ["say_hi"]
    assert "editable" in redraft.refused("edit", "t", "text=x")
    assert redraft.json("resume", "t", "--answer", "Ida", *config)["values"] == {"text": "Ida hi Oslo"}
    assert redraft.calls() == ["closed"] * 4
    assert "say_None" in redraft("draw", "greeter")
    assert "'greeter'" in redraft.refused("run", "greter")
