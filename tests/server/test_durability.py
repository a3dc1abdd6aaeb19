"""Accepted runs outlast the process."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import Server, until

ALL = ["input", "first", "second", "third"]


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else tmp_path / "redraft.db"


def test_after_a_kill_each_run_goes_on_from_its_last_step(tmp_path, db, gate):
    with Server(tmp_path, db) as server, server.client() as client:
        going, answered, updated = (client.threads.create()["thread_id"] for _ in range(3))
        for name in ("second", "between"):
            gate.shut(name)
        client.runs.wait(answered, "twice", input=gate.input)
        client.runs.wait(updated, "gated", input=gate.input, interrupt_before=["second"])
        stream = client.runs.stream(going, "gated", input=gate.input, stream_mode="updates")
        run, seen = next(stream).data["run_id"], next(stream)
        queued = client.runs.create(going, "gated", input={"gate": "", "log": ["queued"]})
        answer = client.runs.create(answered, "twice", command={"resume": "a"})
        update = client.runs.create(updated, "gated", command={"update": {"log": ["note"]}})
        gate.reached("second", times=2)
        gate.reached("between")

        server.kill()
        stream.close()
        for name in ("second", "between"):
            gate.open(name)
        server.start()

        rest = list(client.runs.join_stream(going, run, last_event_id=seen.id))
        assert [part.event for part in rest] == ["gap", "metadata", "updates", "updates", "end"]
        assert client.runs.join(going, queued["run_id"])["log"] == [*ALL, "queued", *ALL[1:]]
        assert client.runs.join(answered, answer["run_id"])["__interrupt__"][0]["value"] == "two?"
        assert client.runs.join(updated, update["run_id"])["log"] == ["input", "first", "note", *ALL[2:]]
        assert [gate.calls.count(name) for name in ALL[1:]] == [2, 4, 2]
        audits = [server.http.get(f"/threads/{id}/audit").json() for id in (answered, updated)]
        assert [[entry["kind"] for entry in audit] for audit in audits] == [["answer"], ["update", "answer"]]


def test_an_answer_in_advance_outlasts_a_kill_before_its_question(tmp_path, gate):
    with Server(tmp_path) as server, server.client() as client:
        thread = client.threads.create()["thread_id"]
        client.runs.wait(thread, "late", input=gate.input, interrupt_before=["ask_late"])
        gate.shut("before")
        run = client.runs.create(thread, "late", command={"resume": "yes"})
        gate.reached("before")

        server.kill()
        gate.open("before")
        server.start()

        assert client.runs.join(thread, run["run_id"])["log"] == ["input", "yes"]


def test_a_second_sigterm_ends_the_server_quietly_and_the_next_start_finishes_the_run(tmp_path, gate):
    with Server(tmp_path) as server, server.client() as client:
        thread = client.threads.create()["thread_id"]
        gate.shut("second")
        run = client.runs.create(thread, "gated", input=gate.input)
        gate.reached("second")

        server.process.terminate()
        until(lambda: server.http.get("/ok").status_code == 503)
        server.process.terminate()
        server.process.wait(30)

        assert "Traceback" not in server.log.read_text()
        gate.open("second")
        server.start()
        assert client.runs.join(thread, run["run_id"])["log"] == ALL


def test_sigterm_finishes_the_step_and_the_next_start_the_run(tmp_path, gate):
    with Server(tmp_path) as server, server.client() as client, ThreadPoolExecutor() as pool:
        thread = client.threads.create()["thread_id"]
        gate.shut("second")
        body = {
            "assistant_id": "gated",
            "input": gate.input,
            "stream_mode": "updates",
            "on_disconnect": "cancel",
        }
        streaming = pool.submit(
            server.http.post, f"/threads/{thread}/runs/stream", json=body | {"interrupt_after": ["third"]}
        )
        gate.reached("second")

        server.process.terminate()
        until(lambda: server.http.get("/ok").status_code == 503)
        assert server.http.post("/runs", json=body).status_code == 503
        gate.open("second")
        assert server.process.wait(30) == 0
        assert gate.calls == ["first", "second"]
        assert '{"second":' in streaming.result().text and "event: end" not in streaming.result().text

        server.start()
        [run] = client.runs.list(thread)
        assert client.runs.join(thread, run["run_id"])["log"] == ALL
        assert gate.calls == ALL[1:]


@pytest.mark.parametrize(("db", "how"), [("sqlite", "drain"), ("postgres", "kill")], indirect=["db"])
def test_a_run_that_is_cut_off_does_not_pass_the_next_breakpoint(tmp_path, db, gate, how):
    """A subgraph is let past one breakpoint, and reaches the next while its sibling still runs."""
    with Server(tmp_path, db, "--drain-seconds", "0") as server, server.client() as client:
        thread = client.threads.create()["thread_id"]
        [question] = client.runs.wait(thread, "beside", input=gate.input)["__interrupt__"]
        gate.shut("between")
        run = client.runs.create(thread, "beside", command={"resume": {question["id"]: "yes"}})

        def inner_next():
            tasks = client.threads.get_state(thread, subgraphs=True)["tasks"]
            return [task["state"]["next"] for task in tasks if task["name"] == "inner"]

        until(lambda: "between" in gate.calls and inner_next() == [["nor_this"]])
        server.kill() if how == "kill" else server.process.terminate()
        server.process.wait(30)
        gate.open("between")
        server.start()

        client.runs.join(thread, run["run_id"])
        assert (gate.calls.count("second"), "third" in gate.calls) == (1, False)
        client.runs.wait(thread, "beside")
        assert gate.calls.count("third") == 1
