import json
import os
import sys

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from redraft.errors import StorageError
from redraft.graph import START, MessagesState, StateGraph
from redraft.server import Config, ConfigError, create_app, load_config
from redraft.server.storage.database import ServerDatabase

GRAPH = StateGraph(MessagesState).add_node("a", lambda state: {}).add_edge(START, "a").compile()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The real loader would make `import langgraph` give Redraft for the rest of the tests."""
    monkeypatch.setattr("redraft.compat.project.source_of", lambda *where: GRAPH)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(sys, "path", [*sys.path])

    def load(encoding="utf-8", **keys):
        text = json.dumps({"graphs": {"g": "./g.py:graph"}, **keys}, indent=1)
        (tmp_path / "langgraph.json").write_text(text, encoding, newline="\r\n")
        return load_config(tmp_path)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_as_editors_save_them(load, tmp_path, encoding):
    (tmp_path / ".env").write_text("KEY=é\n\nexport OTHER='a b'\n", encoding, newline="\r\n")
    config = load(encoding, env=".env", dependencies=[".", "a-package"], python_version="3.11")
    assert (list(config.graphs), config.warnings, sys.path[0]) == (["g"], [], str(tmp_path))
    assert (os.environ["KEY"], os.environ["OTHER"]) == ("é", "a b")


def test_each_ignored_key_is_warned_about(load):
    config = load(ui={"a": "b"}, checkpointer={"serde": {}}, http={"logging_headers": {}}, env=".absent")
    for name in ("ui", "checkpointer.serde", "http.logging_headers", ".absent"):
        assert sum(f" {name} " in warning for warning in config.warnings) == 1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"encryption": {"path": "x"}}, "would not be encrypted"),
        ({"http": {"middleware_order": "auth"}}, "auth_first"),
        ({"http": {"configurable_headers": {"exlcudes": []}}}, "configurable_headers.exlcudes"),
        (
            {"checkpointer": {"ttl": {"default_ttl": 5, "strategy": "archive"}}},
            "checkpointer.ttl.*keep_latest",
        ),
        ({"graphs": {"g": {"path": "x", "ask": ["b"]}}}, "not a node"),
        ({"Auth": {"path": "x"}}, "could leave access open"),
        ({"auth": {"paht": "x"}}, "auth.paht"),
        ({"editable": ["messages"]}, "its place"),
        ({"graphs": {"g": {"path": "x", "editible": []}}}, "graphs.g.editible"),
        ({"graphs": {"g": {"path": "x", "editable": {"messages": {"role": "a"}}}}}, "messages.role"),
        ({"graphs": {"g": {"path": "x", "editable": ["mesages"]}}}, "not a field"),
        ({"graphs": {}}, "no graph"),
        ({"graphs": ["g"]}, "graphs must be a dict"),
        ({"limits": {"page_size": 0}}, "at least 1"),
    ],
)
def test_what_is_wrong_or_unsafe_to_ignore_is_refused(load, keys, cause):
    with pytest.raises(ConfigError, match=cause):
        load(**keys)


def test_a_missing_or_broken_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"There is no .*langgraph\.json"):
        load_config(tmp_path)
    (tmp_path / "langgraph.json").write_text('{"graphs": {},}')
    with pytest.raises(ConfigError, match=r"not valid JSON.*line 1"):
        load_config(tmp_path)


async def test_the_app_can_be_mounted_and_then_asks_for_a_token(tmp_path):
    for trusts, status in ((False, 401), (True, 200)):
        app = create_app(Config({"g": GRAPH}, disabled={"store"}), tmp_path / "db", trust_loopback=trusts)
        outer = Starlette(routes=[Mount("/{team}/agents", app)])
        http = httpx.AsyncClient(transport=httpx.ASGITransport(outer), base_url="http://localhost/a/agents")
        async with app.lifespan(), http:
            reply = await http.post("/runs/wait", json={"assistant_id": "g", "input": {"messages": ["hi"]}})
            assert (reply.status_code, "hi" in reply.text) == (status, trusts)
            assert (await http.post("/store/namespaces")).status_code == 404


def test_a_newer_format_is_refused(tmp_path):
    db = ServerDatabase(str(tmp_path / "db"))
    with db.transaction(write=True) as tx:
        tx.change("UPDATE redraft_server_format SET version = 99")
    db.close()
    with pytest.raises(StorageError, match=r"format 99.*upgrade"):
        ServerDatabase(str(tmp_path / "db"))
