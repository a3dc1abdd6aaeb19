"""Kills and races among real processes. REDRAFT_KILLS and REDRAFT_RACES set how many."""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from redraft.checkpoint.check import check
from redraft.errors import ThreadBusyError
from tests.support import runners
from tests.support.runners import heard, started
from tests.support.stored_graphs import counter, on

KILLS = int(os.environ.get("REDRAFT_KILLS", 4))
RACES = int(os.environ.get("REDRAFT_RACES", 20))

pytestmark = pytest.mark.parametrize("saver_kind", ["sqlite", "postgres"])


def test_a_thread_is_busy_until_its_owner_is_killed(saver, saver_location):
    graph = counter(saver, 3, (calls := []).append)
    with started(runners.wait_in_second_step, saver_location, {}) as (process, pipe):
        assert heard(pipe) == "waiting"
        assert saver.get_thread("t").status == "busy"
        with pytest.raises(ThreadBusyError):
            graph.invoke(None, on())
        process.kill()
        process.join()
        assert graph.invoke(None, on())["log"] == [1, 2, 3]
    assert calls == [2, 3]


def test_a_run_that_a_living_process_gave_up_is_free(saver, saver_location):
    with started(runners.abandon_a_run, saver_location) as (_, pipe):
        assert heard(pipe) == "error"
        assert counter(saver, 3).invoke(None, on())["log"] == [1, 2, 3]


def was_running(done):
    """Return the effects that a kill after these may repeat: those of the last step that had begun."""
    if not done:
        return set()
    step = done[-1].partition("b")[0] + "b"
    return {label for label in done if label.startswith(step)} if "b" in done[-1] else {done[-1]}


def test_kills_repeat_only_what_was_running(saver, saver_location, tmp_path):
    chance, repeats, total = random.Random(5), 0, 0
    for first in range(0, KILLS, 4):
        thread_id, effects = f"t{first}", tmp_path / f"effects{first}"
        effects.touch()
        allowed = Counter()
        for kill in range(first, min(first + 4, KILLS)):
            with started(runners.run_until_killed, saver_location, thread_id, effects, kill % 2) as (_, pipe):
                assert heard(pipe) == "starting"
                size = effects.stat().st_size
                while kill % 4 and effects.stat().st_size == size:  # One kill in four may hit the start.
                    assert not pipe.poll(0.001), "The process ended by itself"
                time.sleep(chance.uniform(0, 0.06))
            allowed.update(was_running(effects.read_text().split()))
        graph = runners.rounds(saver, effects, True)
        state = graph.invoke(None if graph.get_state(on(thread_id)).next else {"n": 0}, on(thread_id))
        assert state["log"] == [f"{n}{x}" for n in range(state["n"]) for x in ("a", "b1", "b2", "b3", "e")]
        done = Counter(effects.read_text().split())
        assert len(done) == 6 * state["n"]
        again = done - Counter(done.keys())
        assert again <= allowed
        repeats, total = repeats + again.total(), total + len(done)
    assert check(saver).problems == []
    print(f"{KILLS} kills in {total} tasks: {repeats} running tasks ran again, and no finished one")


def test_races_lose_nothing_and_do_nothing_twice(saver, saver_location, tmp_path):
    effects, gate = tmp_path / "effects", runners.processes.Barrier(2)
    effects.touch()
    graph, expected, acknowledged = runners.approval(saver, effects), [], 0
    with ExitStack() as stack:
        pipes = [
            stack.enter_context(started(runners.contend, saver_location, effects, gate))[1] for _ in "ab"
        ]
        for race in range(RACES):
            mixes = ["run run", "update update", "edit edit", "approve approve", "edit approve"]
            kinds, thread_id, head = mixes[race % 5].split(), f"t{race}", None
            if "run" not in kinds:
                graph.invoke({}, on(thread_id))
            if "edit" in kinds:
                head = graph.get_state(on(thread_id)).config["configurable"]["checkpoint_id"]
            for pipe in pipes:
                pipe.send((kinds, thread_id, head))
            won = [name for pipe in pipes for name in heard(pipe)]
            acknowledged += len(won)
            values, audit = graph.get_state(on(thread_id)).values, graph.get_audit(on(thread_id))
            if "run" in kinds:
                assert sorted(entry for entry in values["log"] if isinstance(entry, str)) == sorted(won)
                assert values["n"] == len(won) >= 1
                expected += [f"{thread_id} {name}" for name in won]
            elif "update" in kinds:
                assert sorted(values["log"]) == sorted(won) and len(won) == len(audit) == 4
            else:
                # With no `expect`, an approval that comes after the end finds nothing to do.
                [winner] = [entry.by for entry in audit]
                assert winner in won and (head is None or won == [winner])
                assert winner == (values["draft"] if winner.startswith("edit") else values["log"][-1])
                expected += [f"{thread_id} {winner}"] * winner.startswith("approve")
    assert sorted(effects.read_text().splitlines()) == sorted(expected)
    assert check(saver).problems == []
    print(f"{RACES} races of 4 callers: {acknowledged} calls acknowledged, none lost, no effect twice")
