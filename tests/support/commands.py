"""Ways to call the `redraft` command: in this process, in a new one, and through a terminal."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest
from click.testing import CliRunner

from redraft.cli import main

ROOT = Path(__file__).parents[2]
GRAPHS = ROOT / "tests" / "cli" / "graphs.py"


class Commands:
    def __init__(self, folder):
        self.folder = folder
        self.children = []

    def attempt(self, *arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    def __call__(self, *arguments):
        result = self.attempt(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def refused(self, *arguments):
        result = self.attempt(*arguments)
        assert result.exit_code != 0, result.output
        assert result.stderr.count("Error: ") >= 1 and "Traceback" not in result.output
        return result.stderr

    def start(self, graph, *arguments):
        return self.json("run", f"{GRAPHS}:{graph}", "--thread", "t", *arguments)

    def values(self, thread="t"):
        return self.json("show", thread)["values"]

    def printed(self, output):
        """Return the arguments of the first command that the output offers."""
        return shlex.split(next(line for line in output.splitlines() if line.startswith("  redraft ")))[1:]

    def calls(self):
        return (self.folder / "calls.txt").read_text().split()

    def process(self, *arguments, **options):
        command = [sys.executable, "-m", "redraft", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)

    def terminal(self, *arguments, program=("-m", "redraft")):
        child = pexpect.spawn(sys.executable, [*program, *map(str, arguments)], encoding="utf-8", timeout=60)
        child.delaybeforesend = None
        self.children.append(child)
        return child


@pytest.fixture
def redraft(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("REDRAFT_USER", "ana")
    for name in ("REDRAFT_DB", "REDRAFT_TRACEBACK", "VISUAL", "AGENCY_MODEL", "AGENCY_DOCUMENTS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    # Other tests in this process need the real LangGraph. New processes do install the alias.
    monkeypatch.setattr("redraft.compat.loading.install", lambda: None)
    commands = Commands(tmp_path)
    yield commands
    for child in commands.children:
        child.close(force=True)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def converse(child, *turns):
    """Wait for each text in turn and type its reply. Return all that the terminal showed."""
    shown = ""
    for expected, reply in turns:
        child.expect_exact(expected)
        shown += child.before + child.after
        child.sendline(reply)
    return shown


def finish(child, status=0):
    child.expect(pexpect.EOF)
    assert child.wait() == status, child.before
    return child.before
