import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from examples.agency.graph import build
from redraft.checkpoint.memory import InMemorySaver
from tests.support.commands import ROOT, converse, finish

DEMO = ROOT / "examples" / "demo.py"
ENDING = [f"{field:<8}  180: 1  120: 0" for field in ("research", "draft", "final")]


@pytest.fixture
def server():
    """An OpenAI-compatible server whose model repeats what it is given, for 10 tokens."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            job, material = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            served.jobs.append(job["content"].split(".")[0].split()[-1])
            served.keys.add(self.headers["Authorization"])
            message = {"role": "assistant", "content": material["content"]}
            usage = {"prompt_tokens": 6, "completion_tokens": 4, "total_tokens": 10}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}], "usage": usage}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.jobs, served.keys, served.url = [], set(), f"http://127.0.0.1:{served.server_port}/v1"
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


def test_the_demo_runs_without_a_terminal(redraft):
    output = subprocess.check_output([sys.executable, DEMO, "agency"], text=True, stdin=subprocess.DEVNULL)
    assert "extractive: no model" in output
    assert "ran:    writer, editor\n  reused: headliner" in output
    assert all(line in output for line in ENDING)


def test_the_demo_lets_a_person_confirm_and_review(redraft):
    child = redraft.terminal(program=[str(DEMO), "agency"])
    for turns in ([], [], [("Apply this correction?", "y"), ("[l]eave", "a")], []):
        child.expect_exact("Press Enter")
        child.sendline()
        converse(child, *turns)
    output = finish(child)
    assert all(line in output for line in ENDING)


def test_with_a_model_only_the_writer_and_the_editor_are_called_again(redraft, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-server")
    options = [
        "--model",
        "local",
        "--base-url",
        server.url,
        "--thread",
        "t",
        "--db",
        redraft.folder / "redraft.db",
    ]
    subprocess.run([sys.executable, "-m", "examples.agency", *options], cwd=ROOT, check=True)
    assert sorted(server.jobs) == ["headliner", "planner", "researcher"]

    # A copy, as this process has imported the original with no model.
    (redraft.folder / "agency.py").write_text((ROOT / "examples/agency/graph.py").read_text())
    monkeypatch.setenv("AGENCY_MODEL", "local")
    monkeypatch.setenv("AGENCY_BASE_URL", server.url)
    assert "120" in redraft.json("resume", "t", "--graph", "agency.py:graph")["values"]["final"]
    server.jobs.clear()
    redraft("correct", "t", "researcher", "--replace", "120", "180", "--yes")
    result = redraft.json("resume", "t")

    assert server.jobs == ["writer", "editor"]
    assert (result["reuse"]["reused"], result["reuse"]["tokens_saved"]) == (["headliner"], 10)
    assert result["values"]["mode"] == "written by local"
    assert "180" in result["values"]["final"] and "120" not in json.dumps(result["values"])
    assert server.keys == {"Bearer unused"}


def test_the_researcher_reads_a_folder_of_ones_own(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "Bees.TXT").write_bytes(
        b"\xef\xbb\xbf# Bees\r\n\r\nBees make\r\nhoney. Cats nap.\r\n"
    )
    graph, config = build(None, tmp_path, InMemorySaver()), {"configurable": {"thread_id": "t"}}
    assert graph.invoke({"topic": "bees"}, config)["research"] == ["Bees make honey. [sub/Bees.TXT]"]
    graph.edit_state(config, {"research": ["Bees make wax."]}, by="ana")
    assert graph.invoke(None, config)["draft"] == ["Bees make wax."]
    with pytest.raises(ValueError, match="no text"):
        build(None, tmp_path / "empty").invoke({"topic": "bees"})
