"""Agents of `create_agent`, deepagents and langgraph-supervisor, with a real client on loopback."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.support.commands import ROOT

CLERK = {"agent": [], "deep": ["tools"], "supervisor": ["clerk"]}
"""The nodes that each agent's clerk runs inside of."""


@cache
def outcomes():
    command = [sys.executable, "-m", "redraft", "exec", Path(__file__).parent / "programs" / "agents.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("library", CLERK)
def test_an_agents_threads_and_cases_replay_and_each_change_is_found_in_its_place(library):
    found, clerk = outcomes()[library], CLERK[library]

    assert found["failures"] == dict.fromkeys(["approved", "edited", "rejected", "corrected", "waiting"])
    assert (found["async"], found["cases"], found["sent"], found["acted"]) == ([None] * 5, 5, 0, [])
    assert found["corrections"] == [
        ["arguments", "pay", "amount", "is still needed"],
        ["call", "price", "", "is still needed"],
    ]
    assert {
        name: (found[name]["kind"], found[name]["at"]) for name in ("prompt", "schema", "router", "reducer")
    } == {
        "prompt": ("request", [*clerk, "model"]),
        "schema": ("request", [*clerk, "model"]),
        "router": ("write", [*clerk, "check.after_model"]),
        "reducer": ("state", ["supervisor", "agent"] if library == "supervisor" else ["model"]),
    }
    assert found["prompt"]["changed"] == ["-     Pay what it costs.", "+     Never pay twice."]
    assert "other settings, tools or output schema" in found["schema"]["summary"]
    assert found["mended"] == [None, 3, ["is no longer needed"]]
