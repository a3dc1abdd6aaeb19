"""Many runs on 2 servers and 3 workers, while workers are killed and frozen and PostgreSQL crashes.

REDRAFT_SCALE_RUNS sets the size. From 1,000 runs on, the lease is the default one. `-s` shows the figures.
"""

import json
import os
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from random import Random

import httpx

from tests.scale.fleet import Endpoint, Fleet
from tests.support.server import until

RUNS = int(os.environ.get("REDRAFT_SCALE_RUNS", "80"))
LEASE = 10 if RUNS >= 1000 else 2
PATIENCE = 120


class User:
    """Makes two runs on a thread, through either server, and repeats a request only if it had no effect."""

    def __init__(self, fleet, number):
        self.fleet, self.random, self.thread = fleet, Random(number), f"t{number}"
        self.is_reviewed, self.accepted, self.draft = number % 4 != 0, [], f"edit {number}"
        self.durability = "sync" if number % 3 == 0 else "async"

    def request(self, method, path, body=None):
        """Return None if the outcome is unknown."""
        try:
            reply = self.random.choice(self.fleet.servers).http.request(
                method, f"/threads/{self.thread}{path}", json=body
            )
        except httpx.TransportError:
            reply = None
        if reply is None or reply.status_code == 503:
            return time.sleep(0.5)
        assert reply.status_code in (200, 404), reply.text
        return reply

    def insist(self, *request):
        return until(lambda: self.request(*request), PATIENCE)

    def start(self, graph, **body):
        body |= {"assistant_id": graph, "if_not_exists": "create", "durability": self.durability}
        while (reply := self.request("POST", "/runs", body)) is None:
            listed = self.insist("GET", "/runs")
            if listed.status_code == 200 and len(listed.json()) > len(self.accepted):
                return self.accepted.append(listed.json()[0]["run_id"])
        self.accepted.append(reply.json()["run_id"])

    def join(self):
        return self.insist("GET", f"/runs/{self.accepted[-1]}/join").json()

    def act(self):
        if self.is_reviewed:
            self.start("reviewed", input={"log": ["input"], "seconds": 0.1})
            assert self.join()["__interrupt__"][0]["value"] == "first"
            until(self.edit, PATIENCE)
            self.start("reviewed", command={"resume": "yes"})
            assert self.join()["log"] == ["input", "write", "yes", f"sent {self.draft}"]
        else:
            self.start("plain", input={"log": ["one"], "seconds": 0.1})
            self.start("plain", input={"log": ["two"]})
            assert self.join()["log"] == ["one", "a", "b", "c", "two", "a", "b", "c"]

    def edit(self):
        """An edit that the crash cut off may keep its claim on the thread for a moment."""
        reply = self.random.choice(self.fleet.servers).http.post(
            f"/threads/{self.thread}/edit", json={"values": {"draft": self.draft}}
        )
        assert reply.status_code in (200, 409, 503), reply.text
        return reply.is_success or time.sleep(0.5)


def upset(fleet, cluster, users, acting):
    def at(share):
        """Return the worker that made the latest call, once that share of the runs is accepted."""
        until(lambda: sum(len(u.accepted) for u in users) >= share * RUNS or acting[-1].done(), 10 * PATIENCE)
        seen = len(fleet.calls())
        until(lambda: len(fleet.calls()) > seen or all(one.done() for one in acting), PATIENCE)
        return fleet.worker_of(fleet.calls()[-1])

    def kill(worker):
        worker.kill()
        fleet.add_worker()

    def freeze(worker):
        worker.send_signal(signal.SIGSTOP)
        time.sleep(1.5 * LEASE)
        worker.send_signal(signal.SIGCONT)

    faults = [freeze, kill] * (3 if RUNS >= 1000 else 1)
    faults.insert(len(faults) // 2, lambda worker: cluster.restart("immediate"))
    for number, fault in enumerate(faults):
        fault(at(0.05 + 0.8 * number / len(faults)))
    return len(faults)


def test_every_accepted_run_ends_once_with_the_right_state(tmp_path, postgres_cluster, postgres_url):
    with Endpoint() as endpoint:
        config = {"limits": {"lease_seconds": LEASE}, "webhooks": {"endpoints": [endpoint.config()]}}
        with Fleet(tmp_path, postgres_url, **config) as fleet, ThreadPoolExecutor(min(RUNS // 8, 80)) as pool:
            fleet.start(2, 3)
            began, users = time.monotonic(), [User(fleet, number) for number in range(RUNS // 2)]
            acting = [pool.submit(user.act) for user in users]
            faults = upset(fleet, postgres_cluster, users, acting)
            for one in acting:
                one.result(PATIENCE)
            seconds = time.monotonic() - began

            accepted = sorted(run_id for user in users for run_id in user.accepted)
            rows = fleet.sql("SELECT run_id, status, attempt FROM redraft_runs")
            assert sorted(row[:2] for row in rows) == [(run_id, "success") for run_id in accepted]
            assert len(accepted) == RUNS
            until(lambda: not fleet.sql("SELECT 1 FROM procrastinate_jobs"), PATIENCE)
            until(lambda: len({post.headers["webhook-id"] for post in endpoint.posts}) >= RUNS, PATIENCE)
            assert sum(worker.poll() is None for worker in fleet.workers) == 3

    # Each end of a run makes a webhook with a new id.
    ends = {post.headers["webhook-id"]: json.loads(post.body) for post in endpoint.posts}.values()
    assert sorted(end["data"]["run_id"] for end in ends) == accepted
    assert Counter(end["type"] for end in ends)["run.needs_review"] == sum(u.is_reviewed for u in users)
    keys = defaultdict(list)
    for call in fleet.calls():
        keys[call.thread, call.node].append(call.key)
    repeated = sum(len(found) - (1 if node in ("write", "send") else 2) for (_, node), found in keys.items())
    odd = [t for (t, node), found in keys.items() if len(set(found)) > (2 if node in ("a", "b", "c") else 1)]
    retried = sum(attempt > 1 for _, _, attempt in rows)
    print(
        f"\n{RUNS} runs in {seconds:.0f} s through {faults} faults: {retried} went on in a later attempt, "
        f"{repeated} node calls were repeated, and {len(odd)} nodes saw a second idempotency key."
    )
    assert retried
    # The crash may take back a checkpoint that was not synced, and with it the ids of its tasks.
    assert not [user.thread for user in users if user.durability == "sync" and user.thread in odd]
