"""Servers that execute nothing, and workers that serve nothing."""

import signal
import subprocess
from contextlib import closing, suppress

import pytest

from redraft.errors import ConflictError
from redraft.server import Config, Service, bodies
from redraft.server.dispatching import dispatch_for
from redraft.server.identity import LOCAL
from redraft.server.running.events import START, Event
from redraft.server.site import Site
from redraft.server.storage import runs
from tests.scale.fleet import GRAPHS, Fleet
from tests.scale.graphs import plain
from tests.support.desk import Desk
from tests.support.server import REDRAFT, until

NEW = {"input": {"log": []}, "if_not_exists": "create"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres_cluster):
    folder, db = tmp_path_factory.mktemp("fleet"), postgres_cluster.create_database()
    with Fleet(folder, db, limits={"lease_seconds": 2}) as fleet:
        fleet.start(2, 2, "--workers", "2")
        with fleet.servers[0].client() as fleet.one, fleet.servers[1].client() as fleet.other:
            yield fleet


def held_run(fleet, thread):
    hold = fleet.hold(thread, "b")
    run = fleet.one.runs.create(thread, "plain", **NEW)["run_id"]
    return run, hold, fleet.worker_of(until(lambda: fleet.calls(thread, "b"))[0])


def test_a_stream_of_large_events_is_rejoined_on_another_server(fleet):
    hold, given = fleet.hold("stream", "b"), NEW | {"input": {"size": 20_000}}
    stream = fleet.one.runs.stream("stream", "plain", stream_mode="custom", **given)
    run, seen = next(stream).data["run_id"], next(stream)
    stream.close()
    hold.unlink()
    rest = list(fleet.other.runs.join_stream("stream", run, last_event_id=seen.id))
    assert [part.data for part in (seen, *rest[:-1])] == [name.ljust(20_000, ".") for name in "abc"]
    assert rest[-1].data["status"] == "success"


def test_another_server_cancels_a_run(fleet):
    run, _, _ = held_run(fleet, "cancel")
    fleet.other.runs.cancel("cancel", run, wait=True)
    assert fleet.one.runs.get("cancel", run)["status"] == "interrupted"
    assert fleet.one.threads.get_state("cancel")["values"]["log"] == ["a"]


def test_a_worker_runs_what_was_approved_and_then_the_input_that_a_correction_held(fleet):
    ana = Desk(fleet.servers[1], "held", "ana", "reviewer")
    fleet.one.runs.wait("held", "reviewed", **NEW)
    ana.post("correct", step="write", values={"draft": "second"}).raise_for_status()
    held = fleet.one.runs.create("held", "reviewed", **NEW)["run_id"]
    [question] = ana.answer()["__interrupt__"]
    assert (question["value"], fleet.one.runs.get("held", held)["status"]) == ("second", "pending")

    assert ana.answer(resume={question["id"]: "yes"})["log"][-1] == "sent second"
    assert fleet.one.runs.join("held", held)["__interrupt__"][0]["value"] == "first"
    fleet.one.runs.wait("held", "reviewed", command={"resume": {question["id"]: "yes"}})
    ana.post("reject", reason="enough").raise_for_status()
    assert (len(fleet.calls("held", "send")), fleet.one.threads.get("held")["status"]) == (1, "idle")


def test_paused_threads_hold_no_worker_and_keep_their_keys(fleet):
    for number in range(5):  # One more than the workers take at once.
        assert "__interrupt__" in fleet.one.runs.wait(f"paused{number}", "reviewed", **NEW)
    assert fleet.other.runs.wait("paused0", "reviewed", command={"resume": "yes"})["log"][-1] == "sent first"
    first, again = fleet.calls("paused0", "approve")
    assert first.key == again.key


def test_a_frozen_worker_is_replaced_and_commits_nothing_when_it_wakes(fleet):
    run, hold, worker = held_run(fleet, "frozen")
    worker.send_signal(signal.SIGSTOP)
    try:
        hold.unlink()
        assert fleet.other.runs.join("frozen", run)["log"] == ["a", "b", "c"]
        stored = fleet.sql("SELECT count(*) FROM redraft_log WHERE thread_id = 'frozen'")
    finally:
        worker.send_signal(signal.SIGCONT)
    first, again = fleet.calls("frozen", "b")
    assert first.key == again.key and first.pid != again.pid

    # Four runs at once need both workers' places, so the late attempt is over by then.
    holds = [held_run(fleet, f"after{number}")[1] for number in range(4)]
    for hold in holds:
        hold.unlink()
    assert fleet.sql("SELECT count(*) FROM redraft_log WHERE thread_id = 'frozen'") == stored
    assert [len(fleet.calls("frozen", node)) for node in "abc"] == [1, 2, 1]


def test_sigterm_hands_a_run_over_after_its_step(fleet):
    run, hold, worker = held_run(fleet, "drained")
    worker.terminate()
    until(lambda: "draining" in (fleet.folder / "worker.log").read_text())
    hold.unlink()
    assert worker.wait(30) == 0
    assert fleet.other.runs.join("drained", run)["log"] == ["a", "b", "c"]
    assert [call.pid == worker.pid for call in fleet.calls("drained")] == [True, True, False]


@pytest.mark.parametrize("command", [["worker"], ["serve", "--workers", "0", "--port", "0"]])
def test_sqlite_is_refused_with_the_reason(tmp_path, command):
    line = [*REDRAFT, *command, f"{GRAPHS}:plain", "--db", str(tmp_path / "a.db")]
    result = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "needs --db postgresql://" in result.stderr


@pytest.fixture
async def service(postgres_url):
    with closing(Site(Config({"plain": plain}), postgres_url)) as site:
        service = Service(site, dispatch_for(site, 0))
        await service.assistants.register_graphs()
        yield service


async def accept(service):
    return await service.runs.accept(LOCAL, "t", bodies.RunCreate(assistant_id="plain", **NEW))


async def test_a_job_is_stored_with_its_run_or_not_at_all(service):
    run, db = await accept(service), service.site.db
    with pytest.raises(ZeroDivisionError):
        await db.write(lambda tx: (service.dispatch.enqueue(tx, run), 1 / 0))
    assert await db.read(lambda tx: tx.rows("SELECT lock FROM procrastinate_jobs")) == [("redraft:t",)]


async def test_an_attempt_that_is_replaced_before_it_claims_the_thread_stores_nothing(
    service, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    run, site, executor = await accept(service), service.site, service.dispatch._executor
    call_graph = executor._call_graph

    async def late(*arguments):
        await site.db.write(lambda tx: tx.change("UPDATE redraft_runs SET attempt = attempt + 1"))
        await call_graph(*arguments)

    monkeypatch.setattr(executor, "_call_graph", late)
    with suppress(ConflictError):
        assert not await executor.execute(run.run_id)
    assert site.saver.get_thread("t") is None and not (tmp_path / "calls").exists()


async def test_old_events_are_pruned_once_their_run_has_ended(service):
    run, db, events = await accept(service), service.site.db, service.site.events
    events.append(run.run_id, event := Event((0, 1), "custom", b"1"))
    events.flush()
    await db.write(lambda tx: tx.change("UPDATE redraft_events SET at = at - interval '1 hour'"))
    events.prune()
    assert await events.read(run.run_id, START, 0) == [event]
    await db.write(lambda tx: tx.change("UPDATE redraft_runs SET status = 'success', updated_at = 0"))
    events.prune()
    assert await events.read(run.run_id, START, 0) == [] and await db.read(runs.get, run.run_id)
    events.stop()
