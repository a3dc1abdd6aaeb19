"""The saver interface of our own savers."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from redraft.checkpoint import base
from redraft.checkpoint.base.id import uuid6
from redraft.checkpoint.check import check
from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import StorageError, ThreadBusyError, UnstorableValueError, UnsupportedError
from redraft.types import Command
from tests.checkpoint.test_whole import CONFIG, asks, line, says


def test_the_conformance_suite_passes(saver_location):
    program = Path(__file__).parent / "programs" / "conformance.py"
    done = subprocess.run([sys.executable, program, saver_location or ""], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert {name: failures for name, (_, failures) in results.items() if failures} == {}
    assert len(results) == 8 and all(passed for passed, _ in results.values())


def test_importing_the_interface_loads_nothing_heavy():
    light = "assert not {'asyncio', 'pydantic', 'langchain_core'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", f"import sys, redraft.checkpoint.base; {light}"], check=True)


def test_ids_sort_by_time():
    ids = [uuid6(clock_seq=-step) for step in range(100)]
    assert sorted(map(str, ids)) == list(map(str, ids))
    assert {id.version for id in ids} == {6} and ids[0].time < ids[-1].time


def test_metadata_gains_the_plain_values_of_a_config():
    config = {
        "configurable": {"thread_id": "t", "user": "a\0b", "__own": 1, "step": 9},
        "metadata": {"x": []},
    }
    assert base.get_checkpoint_metadata(config, {"step": 1}) == {"step": 1, "user": "ab"}


def test_a_run_shows_in_the_shape_of_langgraph(saver):
    graph = line(saver, says("a"), asks)
    (question,) = graph.invoke({"note": "n"}, CONFIG)["__interrupt__"]
    state, saved = graph.get_state(CONFIG), saver.get_tuple(CONFIG)
    assert saved.checkpoint["channel_values"] == {"log": ["a"], "note": "n", "branch:to:n1": None}
    assert saved.pending_writes == [(state.tasks[0].id, "__interrupt__", [question])]
    assert (saved.config, saved.metadata) == (state.config, state.metadata)
    assert (saved.parent_config, saved.checkpoint["ts"]) == (state.parent_config, state.created_at)
    history = saver.get_delta_channel_history(config=CONFIG, channels=["log"])["log"]
    assert (history["seed"], [write[2] for write in history["writes"]]) == ([], [["a"]])


def copy_by_interface(source, target):
    for saved in reversed(list(source.list(None))):
        place = {"configurable": {**saved.config["configurable"], "checkpoint_id": None}}
        checkpoint = saved.checkpoint
        target.put(saved.parent_config or place, checkpoint, saved.metadata, checkpoint["channel_versions"])
        for task_id in {write[0] for write in saved.pending_writes}:
            target.put_writes(saved.config, [w[1:] for w in saved.pending_writes if w[0] == task_id], task_id)


def test_a_thread_that_was_copied_through_the_interface_continues(saver):
    source = InMemorySaver()
    graph = line(source, says("a"), line(None, asks))
    graph.invoke({"log": []}, CONFIG)
    graph.invoke(Command(resume="x"), CONFIG)
    copy_by_interface(source, saver)
    assert [question.value for question in saver.get_thread("t").interrupts] == ["second"]
    graph = line(saver, says("a"), line(None, asks))
    assert graph.invoke(Command(resume="y"), CONFIG) == {"log": ["a", "a", "x", "y"]}
    assert check(saver).ok


def test_putting_the_head_again_replaces_its_values_and_keeps_its_question(saver):
    graph = line(saver, says("a"), asks)
    graph.invoke({"log": []}, CONFIG)
    saved = saver.get_tuple(CONFIG)
    saved.checkpoint["channel_values"]["log"] = ["replaced"]
    saver.put(saved.config, saved.checkpoint, saved.metadata, {})
    assert saver.get_tuple(CONFIG) == saved
    graph.invoke(Command(resume=1), CONFIG)
    assert graph.invoke(Command(resume=2), CONFIG) == {"log": ["replaced", 1, 2]}
    assert len(list(graph.get_state_history(CONFIG))) == 4


def test_a_checkpoint_that_later_steps_build_on_cannot_be_replaced(saver):
    line(saver, says("a")).invoke({"log": []}, CONFIG)
    before = list(saver.list(CONFIG))
    with pytest.raises(StorageError, match="new id"):
        saver.put(before[1].parent_config, before[1].checkpoint, {}, {})
    assert list(saver.list(CONFIG)) == before


def test_put_is_refused_while_a_run_holds_the_thread(saver):
    graph = line(saver, lambda state: saver.put(CONFIG, base.empty_checkpoint(), {}, {}))
    with pytest.raises(ThreadBusyError):
        graph.invoke({"log": []}, CONFIG)


def test_put_names_the_field_that_cannot_be_stored(saver):
    checkpoint = base.empty_checkpoint() | {"channel_values": {"guard": threading.Lock()}}
    with pytest.raises(UnstorableValueError, match="'guard'"):
        saver.put(CONFIG, checkpoint, {}, {})
    assert saver.get_tuple(CONFIG) is None


@pytest.mark.anyio
@pytest.mark.parametrize("saver_kind", ["sqlite"])
async def test_async_methods_leave_the_loop_free(saver):
    threads = []
    saver.get_tuple = lambda config: threads.append(threading.current_thread())
    await saver.aget(CONFIG)
    assert threads != [threading.current_thread()] and len(threads) == 1


def test_a_memory_saver_that_is_asked_to_keep_a_file_points_to_sqlite():
    with pytest.raises(UnsupportedError, match="SqliteSaver"):
        InMemorySaver(factory=dict)
