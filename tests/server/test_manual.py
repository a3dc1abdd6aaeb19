"""The manual's example of review through the SDK, against a real server."""

import re
import subprocess
import sys

from tests.support.server import Server
from tests.test_docs import ROOT, examples_in


def test_the_manuals_factory_is_served(tmp_path):
    (tmp_path / "app.py").write_text(examples_in(ROOT / "docs" / "projects.md")[0])
    with Server(tmp_path, target="app.py:make_graph") as server:
        body = {"assistant_id": "make_graph", "input": {"messages": []}, "context": {"greeting": "Hei"}}
        assert server.http.post("/runs/wait", json=body).json()["messages"][0]["content"] == "Hei"


def test_the_sdk_edits_and_corrects_as_the_manual_shows(tmp_path):
    (tmp_path / "article.py").write_text(examples_in(ROOT / "docs" / "guides" / "correct-a-step.md")[0])
    blocks = re.findall(r"^```py\n(.*?)^```$", (ROOT / "docs" / "server.md").read_text(), re.M | re.S)
    [example] = [block for block in blocks if "client.http" in block]
    with Server(tmp_path, target="article.py:graph") as server:
        program = example.replace("http://127.0.0.1:2024", server.url)
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines() == re.findall(r"^print.*  # (.*)$", example, re.M) != [], done.stderr
