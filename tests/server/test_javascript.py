"""The JavaScript SDK, which npm installs first. Run with REDRAFT_TEST_JS=1."""

import os
import shutil
import subprocess

import pytest

from tests.support.server import APP


@pytest.mark.skipif(not os.environ.get("REDRAFT_TEST_JS"), reason="Set REDRAFT_TEST_JS=1. It needs npm.")
def test_the_javascript_sdk_streams_rejoins_edits_and_answers(sqlite_server, tmp_path):
    packages = ["@langchain/langgraph-sdk@1.17.0", "@langchain/core@1"]
    subprocess.run(["npm", "install", "--prefix", tmp_path, "--no-audit", "--no-fund", *packages], check=True)
    script = shutil.copy(APP / "client.mjs", tmp_path)
    done = subprocess.run(["node", script, sqlite_server.url], capture_output=True, text=True, timeout=120)
    assert done.stdout == "ok\n", done.stderr
