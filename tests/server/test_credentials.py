"""A credential in a run's settings reaches its nodes, is never shown, and is stored only while needed."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx
import pytest

from redraft.server import credentials
from tests.scale.fleet import SECRET, Endpoint
from tests.support.server import APP, Server, until

MODES = ["values", "updates", "messages", "messages-tuple", "tasks", "checkpoints", "debug", "events"]


@pytest.fixture(scope="module")
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, tmp_path_factory, endpoint):
    folder = tmp_path_factory.mktemp("keys")
    config = {
        "graphs": {name: f"{APP}/served_graphs.py:{name}" for name in ("keyed", "account")},
        "env": {"HOOK_SECRET": SECRET},
        "webhooks": {"endpoints": [endpoint.config()]},
    }
    (folder / "langgraph.json").write_text(json.dumps(config))
    db = (
        request.getfixturevalue("postgres_cluster").create_database() if request.param == "postgres" else None
    )
    with Server(folder, db, target=folder / "langgraph.json") as server:
        server.reviewer = {"x-api-key": server.token("ana", "reviewer")}
        yield server


@pytest.fixture
def key():
    return f"sk-{uuid4().hex}"


def with_key(key, **others):
    return {"configurable": {"api_key": key, **others}}


def is_stored(server, text):
    """Search the bytes of the SQLite file, or every row of every PostgreSQL table."""
    if server.db.startswith("postgres"):
        import psycopg

        with psycopg.connect(server.db) as conn:
            tables = conn.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
            rows = [conn.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables]
        return text in repr(rows)
    with closing(sqlite3.connect(server.db, timeout=30)) as conn:
        until(lambda: conn.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0)
    return any(text.encode() in file.read_bytes() for file in server.folder.glob("redraft.db*"))


def all_shown(server, thread):
    """Return all that an admin can read about a thread, and the server's log."""
    path = f"/threads/{thread}"
    reads = [path, f"{path}/state?subgraphs=true", f"{path}/steps", f"{path}/audit", f"{path}/runs", "/inbox"]
    for run in server.http.get(f"{path}/runs").json():
        reads += [f"{path}/runs/{run['run_id']}/{part}" for part in ("stream", "join")]
    replies = [server.http.get(one) for one in (*reads, f"/inbox/{thread}")]
    searches = (f"{path}/history", "/threads/search", "/assistants/search", "/runs/crons/search")
    replies += [server.http.post(one, json={"limit": 100}) for one in searches]
    return "".join(reply.raise_for_status().text for reply in replies) + server.log.read_text()


def review(server, thread, route, **body):
    head = server.http.get(f"/threads/{thread}/state").json()["checkpoint_id"]
    reply = server.http.post(
        f"/threads/{thread}/{route}", json={"expect": head, **body}, headers=server.reviewer
    )
    return reply.raise_for_status().json()


def test_a_paused_thread_keeps_its_key_for_the_reviewer_and_forgets_it_at_its_end(
    server, client, thread, key, endpoint
):
    options = {
        "config": with_key(key, tone="dry", max_tokens=5),
        "stream_mode": MODES,
        "stream_subgraphs": True,
    }
    streamed = list(client.runs.stream(thread, "keyed", input={"ask": True}, **options))
    assert key not in str(streamed) + all_shown(server, thread)
    assert is_stored(server, key)
    assert {"tone": "dry", "max_tokens": 5}.items() <= client.threads.get_state(thread)["metadata"].items()

    run = review(server, thread, "answer", resume="yes", stream_mode=MODES, stream_subgraphs=True)["run_id"]
    assert client.runs.join(thread, run) == {"ask": True, "model": "yes", "received": [len(key), 0]}
    [post] = until(lambda: endpoint.about(run))
    assert key not in post.body.decode() + all_shown(server, thread)
    assert not is_stored(server, key)


def test_every_other_ending_erases_the_key(server, client, key):
    assert client.runs.wait(None, "keyed", input={}, config=with_key(key))["received"] == [len(key), 0]
    for action in ("interrupt", "rollback"):
        thread = client.threads.create()["thread_id"]
        run = client.runs.create(thread, "keyed", input={}, config=with_key(key), after_seconds=600)
        assert is_stored(server, key)
        client.runs.cancel(thread, run["run_id"], action=action)
        assert not is_stored(server, key), action

    client.runs.wait(thread, "keyed", input={"ask": True}, config=with_key(key))
    client.runs.wait(thread, "keyed", input={"ask": False})
    assert not is_stored(server, key)

    client.runs.wait(thread, "keyed", input={"ask": True}, config=with_key(key))
    review(server, thread, "reject")
    assert not is_stored(server, key)


def test_a_context_without_a_schema_reaches_configurable_and_no_metadata(server, client, thread, key):
    customer, headers = f"customer-{uuid4().hex}", {"x-trace": key, "cookie": key}
    options = {"context": {"customer": customer}, "stream_mode": MODES, "stream_subgraphs": True}
    streamed = list(client.runs.stream(thread, "keyed", input={"ask": True}, headers=headers, **options))
    run = review(server, thread, "answer", resume="yes")["run_id"]
    assert client.runs.join(thread, run)["received"] == [0, len(customer)]
    assert customer not in str(streamed) + all_shown(server, thread)
    assert client.threads.get_history(thread, metadata={"customer": customer}) == []
    assert not is_stored(server, key)


def test_a_key_that_fills_a_context_is_not_kept_or_quoted(server, client, thread, key):
    with pytest.raises(httpx.HTTPStatusError, match="region: Field required") as refused:
        client.runs.wait(thread, "account", input={}, config=with_key(key))
    assert key[-8:] not in refused.value.response.text
    result = client.runs.wait(thread, "account", input={}, config=with_key(key, region="eu"))
    assert result["received"] == [len(key)]
    assert not is_stored(server, key)


def test_an_assistant_hides_its_key_and_keeps_it_until_it_is_removed(server, client, thread, key):
    made = client.assistants.create("keyed", with_key(key, tone="dry"), context={"token": key})
    id = made["assistant_id"]
    assert (made["config"], made["context"]) == ({"configurable": {"tone": "dry"}}, {})
    assert key not in str([client.assistants.update(id, config=made["config"]), client.assistants.get(id)])
    assert client.runs.wait(thread, id, input={})["received"] == [len(key), 0]

    review(server, thread, "correct", step="maybe_ask", values={"model": "corrected"})
    run = review(server, thread, "answer")["run_id"]
    assert client.runs.join(thread, run) == {"model": "corrected", "received": [len(key), 0]}
    assert key not in all_shown(server, thread)

    client.assistants.update(id, config=with_key(None), context={"token": None})
    assert client.runs.wait(thread, id, input={})["received"] == [0, 0]
    assert not is_stored(server, key)


def test_a_cron_hides_its_key_and_keeps_it_until_its_last_time(server, client, thread, key):
    given = {"schedule": "* * * * * *", "input": {}, "config": with_key(key), "enabled": False}
    cron = client.crons.create_for_thread(thread, "keyed", **given)
    soon = datetime.now(UTC) + timedelta(seconds=2)
    changed = client.crons.update(cron["cron_id"], config={"tags": ["a"]}, enabled=True, end_time=soon)
    assert key not in str([cron, changed, client.crons.search()])
    until(lambda: client.crons.search(thread_id=thread)[0]["next_run_date"] is None)
    assert client.runs.join(thread, client.runs.list(thread)[0]["run_id"])["received"] == [len(key), 0]
    assert not is_stored(server, key)


def test_nested_credentials_and_those_in_a_runs_metadata_are_hidden_and_erased(server, client, thread, key):
    llm = {
        "model": "big",
        "api_key": key,
        "filters": [{"key": "colour"}],
        "servers": [{"env": {"TOKEN": key}}],
    }
    config = {"configurable": {"llm": llm}, "metadata": {"trace_token": key}}
    run = client.runs.create(thread, "keyed", input={"ask": True}, config=config, metadata={"my_secret": key})
    client.runs.join(thread, run["run_id"])
    assert key not in str(run) + all_shown(server, thread) and is_stored(server, key)
    client.runs.wait(thread, "keyed", command={"resume": "yes"})
    assert not is_stored(server, key)
    rest = {"model": "big", "filters": [{"key": "colour"}], "servers": [{"env": {}}]}
    assert client.threads.get(thread)["config"]["configurable"] == {"llm": rest}

    shown = client.assistants.create("keyed", {"configurable": {"llm": llm}})
    assert shown["config"]["configurable"] == {"llm": rest}
    client.assistants.update(
        shown["assistant_id"], config={"configurable": {"llm": {**rest, "model": "small"}}}
    )
    assert is_stored(server, json.dumps({"api_key": key}, separators=(",", ":"))[1:-1])
    assert is_stored(server, json.dumps({"TOKEN": key}, separators=(",", ":")))
    removed = {"api_key": None, "servers": []}
    client.assistants.update(shown["assistant_id"], config={"configurable": {"llm": removed}})
    assert not is_stored(server, key)


def test_a_finished_thread_gets_its_assistants_nested_credentials_back():
    assistant = {"config": {"configurable": {"token": "t", "llm": {"api_key": "k"}, "db": {"password": "p"}}}}
    thread = credentials.without_configured(assistant)
    thread["config"]["configurable"]["db"] = {"host": "another"}
    completed = credentials.completed(thread, assistant)["config"]["configurable"]
    assert completed == {"token": "t", "llm": {"api_key": "k"}, "db": {"host": "another"}}


def test_the_password_of_a_url_is_hidden_and_erased(server, client, thread, key):
    def settings(password):
        url = f"postgresql://app:{password}@db/app"
        return {"db": url, "mcp": {"args": ["-y", url, f"host=db password={password}"]}}

    given = {"config": {"configurable": settings(key)}, "metadata": settings(key)}
    run = client.runs.create(thread, "keyed", input={"ask": True}, **given)
    client.runs.join(thread, run["run_id"])
    assert key not in str(run) + all_shown(server, thread) and is_stored(server, key)
    client.runs.wait(thread, "keyed", command={"resume": "yes"})
    assert client.threads.get(thread)["config"]["configurable"] == settings("***")
    assert not is_stored(server, key)


def test_an_assistant_keeps_the_password_of_a_url_that_is_written_back_as_it_was_shown():
    values = {"db": "redis://:p@ss@db", "args": ["-y", "host=db password='a b' user=app"]}
    assistant = {"config": {"configurable": values}}
    shown = credentials.without_configured(assistant)
    assert shown["config"]["configurable"] == {
        "db": "redis://:***@db",
        "args": ["-y", "host=db password=*** user=app"],
    }
    assert credentials.replaced(assistant, shown) == credentials.completed(shown, assistant) == assistant
