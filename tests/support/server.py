"""A real `redraft serve` process on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx

APP = Path(__file__).parents[1] / "server" / "app"
REDRAFT = [sys.executable, "-c", "from redraft.cli import main; main()"]


def until(condition, seconds=30):
    """Return the first true result of a function."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


class Server:
    """Serves `target` from `folder`, where the process keeps its log. A restart keeps the port."""

    def __init__(self, folder, db=None, *options, target=APP / "langgraph.json", command=REDRAFT):
        self.folder, self.db = Path(folder), str(db or Path(folder) / "redraft.db")
        self.command = [*command, "serve", str(target), "--db", self.db, *options]
        self.log = self.folder / "server.log"
        self.process, self.port, self.http = None, 0, None

    def start(self, *, keeps_output=False):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.command, "--port", str(self.port)],
                cwd=self.folder,
                env={**os.environ, "LANGSMITH_TRACING": "false"},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        line = self.process.stdout.readline()
        if not keeps_output:
            self.process.stdout.close()
        assert line.startswith("Serving"), self.log.read_text()
        self.url = line.split()[-1]
        self.port = httpx.URL(self.url).port
        self.http = self.http or httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        self.http.get("/ok").raise_for_status()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()
        self.http.close()

    def client(self, key=None):
        from langgraph_sdk import get_sync_client

        return get_sync_client(url=self.url, api_key=key)

    def async_client(self, key=None):
        from langgraph_sdk import get_client

        return get_client(url=self.url, api_key=key)

    def token(self, name, *roles):
        from redraft.server.storage import tokens
        from redraft.server.storage.database import ServerDatabase

        with closing(ServerDatabase(self.db)) as db, db.transaction(write=True) as tx:
            return tokens.create(tx, name, roles)

    def logged(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]
