"""`redraft replay`, `export` and `corrections`."""

import json
import os
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.sql import released
from tests.support.commands import converse, finish
from tests.support.providers import TOKENS, Provider

APP = """
from typing import TypedDict

from redraft.graph import START, StateGraph
from tests.support.providers import openai_at

model = openai_at(*{address!r})

class State(TypedDict):
    ship: str
    answer: str

def write(state):
    print("Writing")
    return {{"answer": model.invoke([("system", {prompt!r}), ("human", state["ship"])]).text}}

graph = StateGraph(State).add_node(write).add_edge(START, "write").compile()

def judge(original, corrected, today):
    return "180" not in today

def redact(text):
    return text.replace("Aurora", "SHIP")
"""


class App:
    """Two threads, in one of which a person has corrected the answer."""

    def __init__(self, redraft):
        self.provider = Provider(lambda request: "About 180" if "notice" in request.text else "120")
        self.write("app", "Be brief.\nUse the brochure.")
        for thread in ("one", "two"):
            redraft("run", "app.py:graph", "--thread", thread, "--input", '{"ship": "Aurora"}')
        redraft("correct", "two", "write", "answer=180", "--reason", "It was refitted", "--yes")
        self.provider.requests.clear()

    def write(self, name, prompt, more=""):
        Path(f"{name}.py").write_text(APP.format(address=self.provider.address, prompt=prompt) + more)
        return "--graph", f"{name}.py:graph"


@pytest.fixture
def app(redraft):
    return App(redraft)


def test_threads_replay_with_the_graph_that_they_were_run_with(redraft, app):
    stored = Path("redraft.db").read_bytes()

    assert redraft("replay", "one", "two").splitlines() == [
        "[1/2] one: same",
        "[2/2] two: same",
        "",
        "2 threads: 2 same, 0 different.",
        "Corrections still needed: 1 of 1.",
    ]
    assert (app.provider.requests, Path("redraft.db").read_bytes() == stored) == ([], True)
    assert redraft.attempt("replay", "one", "two", "--fixed").exit_code == 1


def test_threads_are_chosen_by_age_status_and_corrections(redraft, app):
    def chosen(*options):
        return [thread["thread_id"] for thread in redraft.json("replay", *options)["threads"]]

    assert (
        chosen("--since", "1h")
        == chosen("--status", "idle")
        == chosen("--since", "2001-01-01")
        == ["one", "two"]
    )
    assert chosen("--corrected") == chosen("one", "two", "--corrected") == ["two"]
    assert chosen("--status", "error") == chosen("--since", "2999-01-01") == []
    assert (chosen("--of", f"{redraft.folder.name}/app.py:graph"), chosen("--of", "other")) == (
        ["one", "two"],
        [],
    )
    assert "Name threads" in redraft.refused("replay")
    assert "such as 12h" in redraft.refused("replay", "--since", "lately")
    assert "no regular expression" in redraft.refused("replay", "one", "--ignore", "(")


def test_a_changed_prompt_fails_with_its_line_in_the_terminal_json_and_junit(redraft, app):
    changed = app.write("new", "Be brief.\nUse the \x1b[2J<notice>\ufffe.")

    result = redraft.attempt("replay", "one", "absent", *changed, "--junit", "out/replay.xml")

    assert result.exit_code == 1
    assert result.stdout.splitlines()[:7] == [
        "[1/2] one: different",
        f"    write sends the model {app.provider.name} other messages",
        "      * system:",
        "          Be brief.",
        "    -     Use the brochure.",
        "    +     Use the \\x1b[2J<notice>\ufffe.",
        "      * human: Aurora",
    ]
    assert "2 threads: 0 same, 1 different, 1 could not be replayed." in result.stdout
    suite = ElementTree.parse("out/replay.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["2", "1", "1"]
    assert "<notice>" in suite.find("*/failure").text and "no thread 'absent'" in suite.find("*/error").text
    [difference] = json.loads(redraft.attempt("replay", "one", *changed, "--json").stdout)["threads"][0][
        "differences"
    ]
    assert (difference["kind"], difference["node"], difference["path"]) == ("request", "write", [])
    assert "one: same" in redraft("replay", "one", *changed, "--ignore", "Use the .*")


def test_live_models_say_what_they_may_cost_and_what_is_still_needed(redraft, app):
    changed = app.write("new", "Use the notice.")

    result = redraft.attempt("replay", "two", *changed, "--live-models", "--judge", "new.py:judge", "--fixed")

    assert result.exit_code == 0
    assert "1 of 1 thread will send requests that have no record.\nAt most 100 requests" in result.stderr
    assert result.stdout.splitlines()[-2:] == [
        f"Sent 1 request, for {TOKENS} tokens.",
        "Corrections still needed: 0 of 1.",
    ]
    limited = redraft.attempt("replay", "one", "two", *changed, "--live-models", "--max-calls", "1")
    assert (limited.stdout.count("the limit of 1 is reached"), len(app.provider.requests)) == (1, 2)
    refusal = redraft.refused("replay", "one", *changed, "--live-models", "--junit", "app.py/replay.xml")
    assert "Cannot write app.py/replay.xml" in refusal and len(app.provider.requests) == 2


def test_a_terminal_is_asked_before_any_request_is_sent(redraft, app, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    child = redraft.terminal("replay", "one", *app.write("new", "Use the notice."), "--live-models")

    converse(child, ("Send them?", "n"))

    finish(child, 1)
    assert app.provider.requests == []


def test_exported_cases_replay_without_the_database(redraft, app):
    result = redraft.attempt("export", "one", "absent", "two", "--to", "cases", "--redact", "app.py:redact")

    assert (result.exit_code, result.stdout) == (1, "Wrote cases/one.case.json\nWrote cases/two.case.json\n")
    assert "hold their threads' data" in result.stderr and "no thread 'absent'" in result.stderr
    text = Path("cases/two.case.json").read_text()
    assert "SHIP" in text and "Aurora" not in text and str(redraft.folder) not in text
    os.remove("redraft.db")
    assert "2 threads: 2 same" in redraft("replay", "cases", "--graph", "app.py:graph")
    assert "Name it: --graph" in redraft.refused("replay", "cases")
    assert not Path("redraft.db").exists()


def test_cases_replay_without_the_keys_that_the_import_demands(redraft, app, monkeypatch):
    source = """
import os
token, unused = os.environ["SHOP_TOKEN"], type(model)()
"""
    graph = app.write("keyed", "Be brief.\nUse the brochure.", source)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    redraft("export", "one", "--to", "cases")

    assert "1 same" in redraft("replay", "cases", *graph)
    assert not {"OPENAI_API_KEY", "SHOP_TOKEN"} & os.environ.keys()
    del sys.modules["keyed"]
    assert "KeyError: 'SHOP_TOKEN'" in redraft.refused("replay", "cases", *graph, "--live-models")


def test_a_factory_gets_each_threads_own_config_under_the_one_that_is_given(redraft, app):
    source = """
def make(config):
    voice = config["configurable"]["voice"]
    speak = lambda state: {"answer": model.invoke(f"Be {voice}.").text}
    return StateGraph(State).add_node("speak", speak).add_edge(START, "speak")
"""
    app.write("voiced", "", source)
    for voice in ("kind", "terse"):
        settings = json.dumps({"voice": voice})
        redraft("run", "voiced.py:make", "--thread", voice, "--input", "{}", "--config", settings)
    redraft("export", "kind", "terse", "--to", "cases")

    assert "2 same" in redraft("replay", "kind", "terse")
    assert "2 same" in redraft("replay", "cases", "--graph", "voiced.py:make")
    shown = redraft.attempt(
        "replay", "kind", "terse", "--config", '{"voice": "kind"}', "--graph", "voiced.py:make"
    ).stdout
    assert "kind: same" in shown and "+ * human: Be kind." in shown
    shown = redraft.attempt("replay", "one", "kind", "--graph", "voiced.py:make").stdout
    assert "KeyError: 'voice'" in shown and "kind: same" in shown


def test_threads_replay_at_the_same_time(redraft, app):
    source = """
import threading
both = threading.Barrier(2)
def meet(state):
    both.wait(30)
    return write(state)
graph = StateGraph(State).add_node("write", meet).add_edge(START, "write")
"""
    assert "2 same" in redraft(
        "replay", "one", "two", *app.write("new", "Be brief.\nUse the brochure.", source)
    )


def test_corrections_are_counted_and_given_as_examples(redraft, app):
    redraft("edit", "one", "answer=175")
    redraft("edit", "one", "ship=Borealis")

    rows = [line.split() for line in redraft("corrections").splitlines()]
    [example] = map(json.loads, redraft("corrections", "two", "--jsonl").splitlines())

    graph = f"{redraft.folder.name}/app.py:graph"
    assert rows[1:] == [["2", graph, "write", "-", "answer"], ["1", graph, "__start__", "-", "ship"]]
    assert redraft.json("corrections")[0] == {
        "count": 2,
        "graph": graph,
        "node": "write",
        "tool": "",
        "field": "answer",
    }
    assert [message["content"] for message in example["request"]] == [
        "Be brief.\nUse the brochure.",
        "Aurora",
    ]
    assert (example["original"], example["corrected"], example["reason"]) == ("120", "180", "It was refitted")


def test_a_released_thread_says_that_it_is_too_old_and_still_has_its_corrections_listed(redraft):
    released.restore("redraft.db")
    target = f"{released.FOLDER / 'graphs.py'}:asking"
    redraft("run", target, "--thread", "new", "--input", '{"topic": "Cats"}')

    lines = redraft.attempt("replay", "question", "new", "--graph", target).stdout.splitlines()

    assert "from before calls were recorded" in lines[1] and lines[2] == "[2/2] new: same"
    assert "from before calls" in redraft.attempt("export", "question", "--to", "cases").stderr
    assert [(row["node"], row["field"]) for row in redraft.json("corrections", "question")] == [
        ("write", "draft")
    ]


def test_a_graphs_import_may_not_connect_unless_that_is_allowed(redraft, app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        graph = app.write(
            "eager", "", f"import socket\nsocket.create_connection({listener.getsockname()}).close()"
        )

        assert "--unguarded-import" in redraft.refused("replay", "one", *graph)
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert "one: different" in redraft.attempt("replay", "one", *graph, "--unguarded-import").stdout


def test_a_database_that_the_import_opens_cannot_be_written_and_a_node_can_be_left_out(redraft, app):
    source = """
import sqlite3
shop = sqlite3.connect("shop.db", check_same_thread=False, isolation_level=None)
shop.execute("CREATE TABLE IF NOT EXISTS mail (text)")
graph = StateGraph(State).add_node("write", lambda s: shop.execute("INSERT INTO mail VALUES (1)"))
graph.add_edge(START, "write")
"""
    graph = app.write("mailing", "", source)

    assert "readonly database" in redraft.attempt("replay", "one", *graph).stdout
    assert "one: same" in redraft("replay", "one", *graph, "--ask", "write")
    with closing(sqlite3.connect("shop.db")) as shop:
        assert shop.execute("SELECT * FROM mail").fetchall() == []
