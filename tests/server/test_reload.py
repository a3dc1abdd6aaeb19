"""`redraft serve --reload`."""

import json

import psutil

from tests.support.server import Server, until

APP = """
import os
from redraft.func import entrypoint

@entrypoint()
def graph(number):
    return {}
"""


def test_a_change_restarts_the_server_even_after_one_that_broke_it(tmp_path):
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"g": "./app.py:graph"}, "env": "keys"}))
    (tmp_path / "keys").write_text("WORD=one")
    (tmp_path / "app.py").write_text(APP.format("number"))
    server = Server(tmp_path, None, "--reload", target=tmp_path).start(keeps_output=True)

    def result():
        return server.http.post("/runs/wait", json={"assistant_id": "g", "input": 1}).json()

    try:
        children = psutil.Process(server.process.pid).children()
        assert result() == 1
        (tmp_path / "app.py").write_text(APP.format("os.environ["))
        until(lambda: "Waiting for a change" in server.log.read_text())
        (tmp_path / "app.py").write_text(APP.format("os.environ['WORD']"))
        assert result() == "one"  # The request has waited for the new process.
        assert server.log.read_text().count("Restarting") == 2  # Writing the database is no change.
        children += psutil.Process(server.process.pid).children()
    finally:
        server.process.terminate()
        server.http.close()
        server.process.communicate(timeout=60)
    assert server.process.returncode == 0
    assert not psutil.wait_procs(children, timeout=30)[1]
