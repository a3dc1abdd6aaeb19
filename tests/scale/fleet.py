"""Real servers and workers on loopback, and an endpoint for their webhooks."""

import json
import os
import subprocess
import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.server import REDRAFT, Server

GRAPHS = Path(__file__).with_name("graphs.py")
SECRET = "whsec_" + "c2VjcmV0" * 5
Call = namedtuple("Call", "thread node key pid")
Post = namedtuple("Post", "path headers body")


class Fleet:
    def __init__(self, folder, db, **config):
        self.folder, self.db, self.servers, self.workers = Path(folder), db, [], []
        self.config = self.folder / "langgraph.json"
        graphs = {name: f"{GRAPHS}:{name}" for name in ("plain", "reviewed", "loop")}
        self.config.write_text(json.dumps({"graphs": graphs, "env": {"HOOK_SECRET": SECRET}, **config}))
        (self.folder / "calls").touch()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in filter(None, [*self.workers, *(server.process for server in self.servers)]):
            process.kill()
            process.wait()
        for server in self.servers:
            if server.http:
                server.http.close()

    def start(self, servers, workers, *options):
        """All start at once, so they also race to create the tables."""
        with ThreadPoolExecutor(servers + workers) as pool:
            started = [pool.submit(self.add_server, "--workers", "0") for _ in range(servers)]
            started += [pool.submit(self.add_worker, *options) for _ in range(workers)]
        for one in started:
            one.result()
        return self

    def add_server(self, *options):
        server = Server(self.folder, self.db, *options, target=self.config)
        self.servers.append(server)
        return server.start()

    def add_worker(self, *options):
        with (self.folder / "worker.log").open("a") as log:
            process = subprocess.Popen(
                [*REDRAFT, "worker", str(self.config), "--db", self.db, *options],
                cwd=self.folder,
                env={**os.environ, "LANGSMITH_TRACING": "false"},
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.workers.append(process)
        with process.stdout as output:
            assert output.readline().startswith("Executing"), (self.folder / "worker.log").read_text()
        return process

    def worker_of(self, call):
        return next(worker for worker in self.workers if worker.pid == call.pid)

    def hold(self, thread, node):
        """Keep a node from returning until the file that this returns is removed."""
        (path := self.folder / f"hold-{thread}-{node}").touch()
        return path

    def calls(self, thread=None, node=None):
        rows = (line.split() for line in (self.folder / "calls").read_text().split("\n")[:-1])
        return [
            Call(t, n, key, int(pid)) for t, n, key, pid in rows if thread in (None, t) and node in (None, n)
        ]

    def sql(self, statement, *values):
        import psycopg

        with psycopg.connect(self.db, autocommit=True) as conn:
            cursor = conn.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None


class Endpoint(ThreadingHTTPServer):
    """Keeps what is posted to it. It replies with each of `statuses` once, and then with 200."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.posts, self.statuses = f"http://127.0.0.1:{self.server_port}", [], []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def config(self, path="/all", **options):
        return {"url": self.url + path, "secret_env": "HOOK_SECRET", **options}

    def about(self, run_id):
        return [post for post in self.posts if json.loads(post.body)["data"]["run_id"] == run_id]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.server.posts.append(Post(self.path, dict(self.headers), body))
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *args):
        pass
