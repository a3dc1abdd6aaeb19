"""Processes that are killed inside a node. REDRAFT_KILLS sets how many, and `-s` shows the figures."""

import json
import os
import time
from collections import Counter
from random import Random

import pytest

from redraft.checkpoint.check import check
from tests.calls import killing
from tests.scale.fleet import Fleet
from tests.support.runners import started
from tests.support.server import until

KILLS = int(os.environ.get("REDRAFT_KILLS", 2))
STAGES = [[f"{n}-{name}" for name in stage] for n in range(killing.ROUNDS) for stage in killing.STAGES]
LABELS = [label for stage in STAGES for label in stage]


def begun(path):
    return [line.split() for line in path.read_text().splitlines()]


def under_way(calls):
    """Return the calls that may have been under way at a kill: those of the last stage that had begun."""
    labels = {label for label, _ in calls}
    return [
        label for stage in STAGES if calls and calls[-1][0] in stage for label in stage if label in labels
    ]


@pytest.mark.parametrize("saver_kind", ["sqlite", "postgres"])
def test_a_kill_repeats_only_a_call_that_was_under_way(saver, saver_location, tmp_path):
    chance, repeats, made = Random(17), 0, 0
    for thread in range(max(KILLS // 4, 2)):
        (path := tmp_path / f"calls{thread}").touch()
        allowed, is_async = Counter(), bool(thread % 2)
        for _ in range(min(4, KILLS // 2)):
            before = len(begun(path))
            wanted = before + chance.randint(1, 8)
            with started(killing.run_until_killed, saver_location, str(path), is_async) as (process, _):
                while len(begun(path)) < wanted and LABELS[-1] not in path.read_text():
                    assert process.is_alive()
                    time.sleep(0.0005)
                time.sleep(chance.uniform(0, 0.003))
            allowed.update(under_way(begun(path)[before:]))

        results = killing.run(saver, str(path), is_async)["trail"]

        assert results == [dict(begun(path))[label] for label in LABELS]
        again = Counter(label for label, _ in begun(path)) - Counter(LABELS)
        assert again <= allowed
        repeats, made = repeats + again.total(), made + len(LABELS)
    assert check(saver).ok
    print(f"\n{KILLS} kills in {made} calls repeated {repeats}")


def test_a_worker_that_takes_a_run_over_repeats_no_finished_call(postgres_url, tmp_path):
    (path := tmp_path / "made").touch()
    (hold := tmp_path / "made.hold").touch()
    with Fleet(tmp_path, postgres_url) as fleet:
        graphs = {"graphs": {"many": f"{killing.__file__}:served"}, "dependencies": [os.getcwd()]}
        fleet.config.write_text(json.dumps(graphs | {"limits": {"lease_seconds": 2}}))
        http = fleet.start(1, 2).servers[0].http
        body = {"assistant_id": "many", "input": {"value": str(path)}, "if_not_exists": "create"}
        run = http.post("/threads/t/runs", json=body).json()
        held = tmp_path / "made.held"
        first = int(until(lambda: held.exists() and held.read_text().split())[0])
        next(worker for worker in fleet.workers if worker.pid == first).kill()
        hold.unlink()

        results = http.get(f"/threads/t/runs/{run['run_id']}/join", timeout=60).json()["trail"]

    assert sorted(label for label, _ in begun(path)) == sorted(LABELS)
    assert results == [dict(begun(path))[label] for label in LABELS]
