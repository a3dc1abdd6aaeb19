"""Every name that LangGraph exports resolves, and those of missing features say so when used."""

import json
import subprocess
import sys
import warnings
from importlib import import_module
from importlib.metadata import files
from pathlib import Path

import pytest

import redraft
from redraft.channels.transcript import TranscriptChannel
from redraft.compat.stream import StreamChannel, StreamTransformer
from redraft.errors import UnsupportedError
from redraft.prebuilt import ToolCallTransformer

DISTRIBUTIONS = ["langgraph", "langgraph-prebuilt", "langgraph-checkpoint", "langgraph-checkpoint-sqlite"]
FIND_MISSING = """
import importlib, json, sys, redraft.compat
redraft.compat.install()
for name, exported in json.load(sys.stdin).items():
    module = importlib.import_module(name)
    assert module.__name__.startswith("redraft"), name
    for each in exported:
        if not hasattr(module, each):
            print(f"{name}.{each}")
"""


def public_modules(paths):
    for path in paths:
        parts = [part for part in path.with_suffix("").parts if part != "__init__"]
        if path.suffix == ".py" and not any(part.startswith("_") for part in parts):
            yield ".".join(parts)


def test_whatever_langgraph_exports_can_be_imported_under_the_alias():
    theirs = public_modules(path for name in DISTRIBUTIONS for path in files(name))
    with warnings.catch_warnings(action="ignore"):
        exports = {name: getattr(import_module(name), "__all__", ()) for name in theirs}
    exports = {name: list(names) for name, names in exports.items() if names}
    assert "langgraph.graph" in exports
    command = [sys.executable, "-c", FIND_MISSING]
    done = subprocess.run(command, input=json.dumps(exports), capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == ([], "")


def test_whatever_we_export_exists():
    root = Path(redraft.__file__).parent
    for name in public_modules(path.relative_to(root.parent) for path in root.rglob("*.py")):
        module = import_module(name)
        assert [each for each in getattr(module, "__all__", ()) if not hasattr(module, each)] == [], name


class Subclassed(StreamTransformer):
    def __init__(self, scope=()):
        self.scope = scope


@pytest.mark.parametrize("kind", [TranscriptChannel, ToolCallTransformer, StreamChannel[int], Subclassed])
def test_a_class_that_is_out_of_scope_says_so_when_used(kind):
    with pytest.raises(UnsupportedError, match=f"{kind.__name__} is not supported"):
        kind("anything")
