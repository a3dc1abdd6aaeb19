"""Libraries written for LangGraph, unmodified. Each expected value is what the program prints there."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RUNNER = "import sys; from redraft.compat.script import run_script; sys.exit(run_script(sys.argv[1]))"


@cache
def report(program):
    command = [sys.executable, "-c", RUNNER, str(HERE / "programs" / f"{program}.py")]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert printed.pop("engine").startswith("redraft.")
    return printed


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_create_agent_has_its_calls_reviewed_in_a_batch(method):
    assert report("reviewed_agent")[f"batched {method}"] == {
        "asked": [{"amount": 10}, {"amount": 99}],
        "next": ["HumanInTheLoopMiddleware.after_model"],
        "paid": [[5, "ann", "Pay up"]],
        "last": "All done",
    }


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_create_agent_has_its_calls_reviewed_one_by_one_and_survives_a_bad_answer(method):
    assert report("reviewed_agent")[f"per_call {method}"] == {
        "open": 2,
        "same_id": True,
        "paid": [[5, "ann", "Pay up"]],
        "last": "All done",
    }


def test_an_edit_of_a_tool_call_outranks_the_middlewares_earlier_edit_of_it():
    assert report("reviewed_agent")["edited twice"] == [5, 7]


def test_create_agent_streams_tokens():
    assert report("reviewed_agent")["tokens"] == ["One", " two"]


def test_a_supervisor_resumes_a_worker_that_asked():
    assert report("teams")["supervised"] == {
        "asked": "Book it?",
        "booked": ["Oslo: yes"],
        "said": [["travel", "Booked"], ["supervisor", "You are all set"]],
    }


def test_a_swarm_remembers_its_active_agent():
    assert report("teams")["swarm"] == {
        "active": "bob",
        "said": [["bob", "Bob here"], ["bob", "Still Bob"]],
        "edges": [["__start__", "ann"], ["__start__", "bob"], ["ann", "bob"], ["bob", "ann"]],
    }


def test_a_deep_agent_shares_files_with_a_reviewed_subagent():
    assert report("deep_agent") == {
        "asked": "edit_file",
        "file": "final plan",
        "read_back": True,
        "last": "Ready",
        "ids_are_stable": True,
    }
