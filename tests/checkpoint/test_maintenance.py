import json
import os
import uuid
from dataclasses import replace
from datetime import timedelta

import pytest
from click.testing import CliRunner

from redraft.checkpoint.check import check
from redraft.checkpoint.maintenance import prune_database
from redraft.cli import main
from redraft.errors import ConflictError, ThreadBusyError
from redraft.types import Command
from tests.support.stored_graphs import counter, nested, on, reviewed, step_of

on_files = pytest.mark.parametrize("saver_kind", ["sqlite"])


def history(graph, thread_id="t"):
    return [(s.values, s.next, s.metadata, s.created_at) for s in graph.get_state_history(on(thread_id))]


def age(saver, thread_id, days):
    backend = saver._log.backend
    row = backend.thread(thread_id)
    assert backend.swap(
        row.version, row._replace(updated_at=row.updated_at - days * 86_400_000_000), (), False
    )


def test_a_copy_goes_on_by_itself(saver):
    graph = nested(saver, calls := [])
    graph.invoke({}, on())
    graph.edit_state(on(), {"topic": "x"}, by="ann")
    saver.copy_thread("t", "copy")
    assert history(graph, "copy") == history(graph)
    assert graph.get_audit(on("copy")) == graph.get_audit(on())
    assert graph.invoke(Command(resume="a"), on("copy"))["draft"] == "a after 1"
    assert graph.invoke(Command(resume="b"), on())["draft"] == "b after 1"
    assert calls == ["work"]
    with pytest.raises(ConflictError, match="exists"):
        saver.copy_thread("t", "copy")
    saver.copy_thread("absent", "other")
    assert saver.get_thread("other") is None


def test_pruning_keeps_the_pause_the_finished_sibling_and_the_audit(saver, new_saver):
    graph = reviewed(saver, calls := [])
    graph.invoke({"topic": "a"}, on())
    graph.edit_state(on(), {"draft": "B"}, by="ann")
    before = graph.get_state(on()), graph.get_audit(on()), saver.get_thread("t")
    saver.prune(["t", "absent"])
    assert (graph.get_state(on()), graph.get_audit(on()), saver.get_thread("t")) == before
    assert len(history(graph)) == 2  # The finished sibling ran before the edit.
    assert reviewed(new_saver(), calls).invoke(Command(resume=1), on())["log"] == ["aside", 1, "sent B"]
    assert calls.count("aside") == 1
    assert check(saver).problems == []


@pytest.mark.parametrize("remembers", [False, True])
def test_pruning_keeps_what_subgraphs_need(saver, remembers):
    graph = nested(saver, calls := [], remembers)
    for turn in (1, 2, 3):
        graph.invoke({}, on())
        graph.edit_state(on(), {"topic": "x"}, by="ann")
        saver.prune(["t"])
        assert graph.invoke(Command(resume="a"), on())["draft"] == f"a after {turn if remembers else 1}"
        saver.prune(["t"])
        assert check(saver).checkpoints == 1 + remembers
    assert calls == ["work"] * 3
    assert check(saver).problems == []


def test_an_unfinished_correction_keeps_its_history(saver):
    graph = reviewed(saver, calls := [])
    graph.invoke({"topic": "a"}, on())
    graph.correct_step(on(), step_of(graph, on(), "choose"), {"topic": "b"}, by="ann")
    assert prune_database(saver, keep_last=1, include_waiting=True).spared == {"t": "correcting"}
    calls.clear()
    graph.invoke(None, on())
    assert graph.invoke(Command(resume=1), on())["log"][-1] == "sent About b"
    assert calls == ["write", "send"]
    assert prune_database(saver, keep_last=1).shortened == ["t"]
    assert graph.invoke(None, on())["draft"] == "About b"


def test_a_step_that_was_kept_can_be_corrected(saver):
    graph = reviewed(saver, calls := [])
    graph.invoke({"topic": "a"}, on())
    prune_database(saver, keep_last=2, include_waiting=True)
    assert [step.node for step in graph.get_steps(on())] == ["write", "aside"]
    graph.correct_step(on(), step_of(graph, on(), "write"), {"draft": "B"}, by="ann")
    graph.invoke(None, on())
    assert graph.invoke(Command(resume=1), on())["log"] == ["aside", 1, "sent B"]
    assert calls == ["choose", "write", "aside", "send"]


def test_deleting_a_run_leaves_the_others_as_they_were(saver):
    graph, runs = counter(saver, 0), [str(uuid.uuid4()) for _ in range(4)]
    for run in runs:
        graph.invoke({}, {**on(), "metadata": {"run_id": run}})
    graph.invoke({}, {**on("only"), "metadata": {"run_id": runs[1]}})
    before = history(graph)
    saver.delete_for_runs([runs[1], runs[3]])
    assert history(graph) == [state for state in before if state[2]["run_id"] in (runs[0], runs[2])]
    assert [thread.thread_id for thread in saver.list_threads()] == ["t"]
    assert graph.invoke({}, on())["log"] == [1, 2, 3, 4]
    assert check(saver).problems == []


def test_deleting_the_run_that_resumed_keeps_the_tasks_of_the_one_before(saver):
    graph = reviewed(saver, calls := [])
    graph.invoke({"topic": "a"}, on())
    graph.invoke(Command(resume=1), {**on(), "metadata": {"run_id": "second"}})
    saver.delete_for_runs(["second"])
    assert (saver.get_thread("t").status, saver.get_thread("t").interrupts) == ("interrupted", ())
    assert [task.result for task in graph.get_state(on()).tasks if task.name == "ask"] == [{"log": [1]}]
    assert graph.invoke(None, on())["log"] == ["aside", 1, "sent About a"]
    assert calls.count("aside") == 1


def test_rolling_back_restores_the_thread_as_an_earlier_run_left_it(saver):
    graph = nested(saver, [])
    graph.invoke({}, on())
    graph.edit_state(on(), {"topic": "x"}, by="ann")
    before, head, listed = history(graph), saver.head_id("t"), saver.get_thread("t")
    assert head == graph.get_state(on()).config["configurable"]["checkpoint_id"]
    graph.invoke({"topic": "new"}, on())
    later = [state.config["configurable"]["checkpoint_id"] for state in graph.get_state_history(on())]
    for _ in range(2):
        saver.roll_back("t", min(id for id in later if id > head))
        assert (history(graph), saver.head_id("t")) == (before, head)
        assert replace(saver.get_thread("t"), updated_at=listed.updated_at) == listed
    assert [entry.by for entry in graph.get_audit(on())] == ["ann"]
    assert check(saver).problems == []
    assert graph.invoke(Command(resume="a"), on())["draft"] == "a after 1"


def test_rolling_back_the_only_run_deletes_the_thread(saver):
    graph = counter(saver, 0)
    graph.invoke({}, on())
    *_, first = graph.get_state_history(on())
    saver.roll_back("t", first.config["configurable"]["checkpoint_id"])
    assert (saver.get_thread("t"), saver.head_id("t")) == (None, None)


def test_a_subgraph_that_a_correction_reused_outlives_pruning(saver):
    graph = nested(saver, [])
    graph.invoke({}, on())
    graph.invoke(Command(resume="x"), on())
    graph.correct_step(on(), step_of(graph, on(), "first"), {"log": ["other"]}, by="ann")
    assert graph.invoke(None, on())["log"] == ["other", "x after 1"]
    steps = [(step.id, step.node) for step in graph.get_steps(on())]
    assert prune_database(saver, keep_last=3).shortened == ["t"]
    assert [(step.id, step.node) for step in graph.get_steps(on())] == steps[1:]


@pytest.mark.parametrize("saver_kind", ["memory"])
@pytest.mark.parametrize("keep", [1, 2, 3, 4, 5, 6])
def test_a_thread_of_both_put_and_logged_checkpoints_is_shortened(saver, keep):
    graph = counter(saver, 2)
    graph.invoke({}, on())
    saved = saver.get_tuple(on())
    saver.put(saved.config, saved.checkpoint, saved.metadata, {})
    graph.invoke({}, on())
    saved = saver.get_tuple(on())
    saver.put(saved.config, {**saved.checkpoint, "id": "f" * 8}, saved.metadata, {})
    before = history(graph)
    prune_database(saver, keep_last=keep)
    assert history(graph) == before[:keep]
    assert list(graph.get_state_history(on()))[-1].parent_config is None
    assert check(saver).problems == []


def test_a_busy_thread_is_refused(saver):
    counter(saver, 1).invoke({}, on("other"))
    stream = counter(saver, 3).stream({}, {**on(), "metadata": {"run_id": "r"}})
    next(stream)
    for refused in (
        lambda: saver.prune(["other", "t"], strategy="delete"),
        lambda: saver.copy_thread("t", "copy"),
        lambda: saver.delete_for_runs(["r"]),
    ):
        with pytest.raises(ThreadBusyError):
            refused()
    report = prune_database(saver, older_than=timedelta())
    assert (report.deleted, report.spared) == (["other"], {"t": "busy"})
    assert len(list(stream)) == 2


def test_old_threads_go_and_waiting_ones_stay(saver):
    for name in ("new", "old"):
        counter(saver, 5).invoke({}, on(name))
    reviewed(saver, []).invoke({"topic": "a"}, on("waits"))
    age(saver, "old", 31)
    age(saver, "waits", 40)
    rules = {"older_than": timedelta(days=30), "keep_last": 2}
    foreseen = prune_database(saver, **rules, dry_run=True)
    assert [thread.thread_id for thread in saver.list_threads()] == ["new", "old", "waits"]
    report = prune_database(saver, **rules)
    assert report == foreseen
    assert (report.deleted, report.shortened, report.checkpoints) == (["old"], ["new"], 5)
    assert report.spared == {"waits": "waiting"}
    assert prune_database(saver, **rules, include_waiting=True).deleted == ["waits"]


@pytest.mark.parametrize("saver_kind", ["memory"])
def test_mistaken_arguments_are_refused(saver):
    with pytest.raises(TypeError, match="list of ids"):
        saver.prune("abc")
    with pytest.raises(ValueError, match="keep_latest"):
        saver.prune([], strategy="latest")
    for rules in ({}, {"keep_last": 0}, {"older_than": timedelta(days=-1)}):
        with pytest.raises(ValueError, match=r"keep_last|older_than"):
            prune_database(saver, **rules)


@on_files
@pytest.mark.parametrize("made_by_others", [False, True])
def test_the_file_shrinks(new_saver, saver_location, made_by_others):
    if made_by_others:
        import sqlite3

        sqlite3.connect(saver_location).execute("CREATE TABLE theirs (x)").connection.close()
    graph = counter(saver := new_saver(), 0)
    for _ in range(20):
        graph.invoke({"draft": os.urandom(50_000).hex()}, on())
    assert prune_database(saver, keep_last=1).bytes > 1_800_000
    assert os.path.getsize(saver_location) + os.path.getsize(f"{saver_location}-wal") < 300_000


@on_files
def test_the_commands(saver, saver_location):
    def redraft(*words):
        return CliRunner().invoke(main, [*words, "--db", saver_location])

    counter(saver, 5).invoke({}, on())
    reviewed(saver, []).invoke({"topic": "a"}, on("waits"))
    output = redraft("prune", "--keep-last", "1", "--dry-run").output
    assert "Would delete 0 threads, and 6 checkpoints of 1 other" in output and "--include-waiting" in output
    for mistake in ([], ["--older-than", "30"], ["--older-than", "6M"], ["--older-than", "1 month"]):
        assert redraft("prune", *mistake).exit_code == 2
    assert json.loads(redraft("prune", "--older-than", " 30 Days", "--json").output)["deleted"] == []
    assert json.loads(redraft("prune", "--older-than", "0s", "--json").output)["deleted"] == ["t"]
    assert redraft("check").output.endswith("no problems.\n")
    saver.conn.execute("DELETE FROM redraft_log WHERE seq = (SELECT max(seq) FROM redraft_log)")
    result = redraft("check")
    assert result.exit_code == 1 and result.output.startswith("waits: ") and "missing" in result.output
