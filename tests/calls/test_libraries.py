"""Recording under agent libraries, without LangChain, with one that lacks a hook, and on released threads."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from redraft.checkpoint.urls import open_saver
from redraft.types import Command, interrupt
from tests.sql import released
from tests.sql.released import graphs

HERE = Path(__file__).parent


def printed(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=HERE.parents[1], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def report():
    runner = "import sys; from redraft.compat.script import run_script; sys.exit(run_script(sys.argv[1]))"
    return json.loads(printed("-c", runner, HERE / "programs" / "agents.py"))


@pytest.mark.parametrize("driver", ["sync", "async"])
def test_create_agent_makes_each_call_once_under_middleware(driver, report):
    assert report[f"middleware {driver}"] == {
        "shown": "Done 1",
        "sent": "Done 1",
        "tools": ["a", "b"],
        "requests": [2, 2],
    }


@pytest.mark.parametrize("driver", ["sync", "async"])
def test_a_deep_agent_keeps_its_file_and_its_subagents_work(driver, report):
    assert report[f"deep {driver}"] == {
        "file": "A plan",
        "tools": ["plan"],
        "requests": [3, 2],
        "effects": ["mail"],
        "inside": ["model", "tool", "model"],
    }


def test_an_mcp_servers_tools_are_called_once_and_judged_by_their_hints(report):
    assert report["mcp"] == {
        "is_as_shown": True,
        "status": "error",
        "made": ["book", "timetable", "refund"],
        "effects": ["book", "refund"],
    }


WITHOUT_LANGCHAIN = """
import sys
from redraft.checkpoint.memory import InMemorySaver
from redraft.func import entrypoint, task
from redraft.types import Command, interrupt

@task
def double(n):
    return 2 * n

@entrypoint(InMemorySaver())
def flow(n):
    return double(n).result() + interrupt("More?")

config = {"configurable": {"thread_id": "t"}}
flow.invoke(2, config)
print(flow.invoke(Command(resume=1), config), [call.result for call in flow.get_calls(config)])
print([name for name in sys.modules if name.startswith("langchain")])
"""


def test_a_graph_without_langchain_records_its_tasks_and_never_imports_it():
    assert printed("-c", WITHOUT_LANGCHAIN).splitlines() == ["5 [4]", "[]"]


LACKING_A_HOOK = """
from langchain_core.language_models.chat_models import BaseChatModel
del BaseChatModel._agenerate_with_cache

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import UnsupportedError
from redraft.graph import StateGraph

builder = StateGraph(dict).add_node("work", lambda state: print("ran")).add_edge("__start__", "work")
config = {"configurable": {"thread_id": "t"}}
try:
    builder.compile(InMemorySaver()).invoke({}, config)
except UnsupportedError as error:
    print(error)
builder.compile(InMemorySaver(), record_calls=False).invoke({}, config)
"""


def test_a_langchain_that_lacks_a_hook_is_refused_unless_recording_is_off():
    refusal, ran = printed("-c", LACKING_A_HOOK).splitlines()

    assert "BaseChatModel._agenerate_with_cache" in refusal and "record_calls=False" in refusal
    assert ran == "ran"


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_thread_of_the_release_has_no_calls_and_records_from_then_on(kind, provider, request, tmp_path):
    location = request.getfixturevalue("postgres_url") if kind == "postgres" else str(tmp_path / "old.db")
    model, config = provider.openai(), {"configurable": {"thread_id": "question"}}

    def ask(state):
        draft = model.invoke("Write").text
        return {"log": [interrupt("Send?"), interrupt(draft), draft]}

    with open_saver(released.restore(location)) as saver:
        graph = graphs.chain(graphs.choose, graphs.write, ask, graphs.send).compile(saver)
        assert graph.get_calls(config) == []
        (question,) = graph.invoke(Command(resume="yes"), config)["__interrupt__"]

        assert graph.invoke(Command(resume="fine"), config)["log"][:3] == ["yes", "fine", question.value]
        assert len(provider.requests) == len(graph.get_calls(config)) == 1
