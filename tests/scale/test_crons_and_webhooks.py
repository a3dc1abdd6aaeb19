"""Crons and webhooks in the one-process default, and crons on two servers."""

import asyncio
import json
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
import standardwebhooks

from redraft.server import Config, ConfigError, Service, load_config
from redraft.server.dispatching import dispatch_for
from redraft.server.identity import LOCAL
from redraft.server.schedules import CronCreate
from redraft.server.site import Site
from redraft.server.storage import crons, runs
from tests.scale.fleet import GRAPHS, SECRET, Endpoint, Fleet
from tests.scale.graphs import plain
from tests.support.server import until

NEW = {"input": {"log": []}, "if_not_exists": "create"}


@pytest.fixture(scope="module")
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def server(tmp_path_factory, endpoint):
    folder = tmp_path_factory.mktemp("alone")
    endpoints = [endpoint.config("/reviews", events=["needs_review"]), endpoint.config("/asked", events=[])]
    with Fleet(folder, folder / "redraft.db", webhooks={"endpoints": endpoints}) as fleet:
        yield fleet.add_server()


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


def test_a_pause_is_posted_signed_until_it_is_accepted_and_never_redirected(client, endpoint):
    endpoint.statuses.append(307)
    run = client.runs.create("pause", "reviewed", **NEW)["run_id"]
    until(lambda: len(endpoint.about(run)) == 2)
    first, again = endpoint.about(run)
    assert (first.path, again.path) == ("/reviews", "/reviews")
    assert first.headers["webhook-id"] == again.headers["webhook-id"]
    event = standardwebhooks.Webhook(SECRET).verify(again.body, again.headers)
    assert (event["type"], event["data"]["thread_id"]) == ("run.needs_review", "pause")


def test_a_run_names_an_endpoint_and_its_cancellation_is_posted_there(client, endpoint):
    run = client.runs.create("asks", "plain", webhook=f"{endpoint.url}/asked", after_seconds=600, **NEW)
    client.runs.cancel("asks", run["run_id"])
    [post] = until(lambda: endpoint.about(run["run_id"]))
    event = json.loads(post.body)
    assert (post.path, event["type"], event["data"]["status"]) == ("/asked", "run.finished", "interrupted")


@pytest.mark.parametrize("path", ["/runs", "/runs/crons"])
def test_a_url_outside_the_config_is_refused(server, endpoint, path):
    body = {"assistant_id": "plain", "schedule": "* * * * *", "webhook": f"{endpoint.url}/asked/x", **NEW}
    reply = server.http.post(path, json=body)
    assert reply.status_code == 422 and "webhooks.endpoints" in reply.text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"url": "/done"}, "whole http"),
        ({"secret_env": "UNSET_SECRET"}, "secret_env must name"),
        ({"secret_env": "SHORT_SECRET"}, "at least 24 bytes"),
        ({"events": ["paused"]}, "needs_review, finished"),
    ],
)
def test_a_bad_endpoint_stops_the_start(tmp_path, monkeypatch, endpoint, change, cause):
    # The real loader would make `import langgraph` give Redraft for the rest of the tests.
    monkeypatch.setattr("redraft.compat.project.source_of", lambda *where: plain)
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    monkeypatch.setenv("SHORT_SECRET", "c2VjcmV0")
    with pytest.raises(ConfigError, match=cause):
        load_config(Fleet(tmp_path, None, webhooks={"endpoints": [endpoint.config() | change]}).config)


def test_a_cron_starts_runs_until_it_is_disabled_and_goes_with_its_thread(client):
    thread = client.threads.create()["thread_id"]
    cron = client.crons.create_for_thread(thread, "plain", schedule="* * * * * *", input={"log": ["tick"]})
    ended = until(lambda: (found := client.runs.list(thread, status="success"))[1:] and found)
    assert ended[0]["metadata"]["cron_id"] == cron["cron_id"]
    assert client.crons.update(cron["cron_id"], enabled=False)["next_run_date"] is None
    assert client.crons.search(thread_id=thread, enabled=False, select=["cron_id"]) == [
        {"cron_id": cron["cron_id"]}
    ]
    client.threads.delete(thread)
    assert client.crons.count(thread_id=thread) == 0


def test_a_cron_keeps_its_zone_and_its_end(client):
    id = client.crons.create(
        "plain",
        schedule="30 9 29 feb *",
        timezone="asia/tokyo",
        input={"log": []},
        end_time=datetime.now(UTC),
    )["cron_id"]
    assert client.crons.search(assistant_id="plain")[0]["next_run_date"] is None
    cron = client.crons.update(id, end_time=None, input={"log": ["new"]})
    due = datetime.fromisoformat(cron["next_run_date"]).astimezone(ZoneInfo("Asia/Tokyo"))
    assert (f"{due:%d %b %H:%M}", cron["payload"]["input"]) == ("29 Feb 09:30", {"log": ["new"]})
    client.crons.delete(id)
    assert client.crons.count() == 0


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"schedule": "61 * * * *"}, 422, "Bad minute"),
        ({"schedule": "daily"}, 422, "day of week"),
        ({"timezone": "Paris"}, 422, "no time zone"),
        ({"assistant_id": "missing"}, 404, "no assistant"),
    ],
)
def test_a_bad_cron_is_refused_at_once(server, change, status, cause):
    body = {"assistant_id": "plain", "schedule": "* * * * *", **NEW} | change
    reply = server.http.post("/runs/crons", json=body)
    assert reply.status_code == status and cause in reply.text


async def test_two_servers_start_one_run_for_all_the_times_that_were_missed(postgres_url):
    config = Config({"plain": plain})
    with closing(Site(config, postgres_url)) as one, closing(Site(config, postgres_url)) as other:
        services = [Service(site, dispatch_for(site, 0)) for site in (one, other)]
        await services[0].assistants.register_graphs()
        await services[0].crons.create(LOCAL, CronCreate(assistant_id="plain", schedule="0 0 29 2 *", **NEW))
        [cron] = await one.db.read(crons.every)
        cron.next_at = 1
        await one.db.write(crons.save, cron)
        await asyncio.gather(*(service.crons.start_due() for service in services * 2))
        assert await one.db.read(runs.count_unfinished) == 1


def test_a_cron_run_that_fails_before_its_first_step_is_listed_as_failed(tmp_path, postgres_url):
    with Fleet(tmp_path, postgres_url) as fleet:
        server = fleet.add_server("--workers", "0")
        fleet.config.write_text(json.dumps({"graphs": {"loop": f"{GRAPHS}:loop"}}))
        fleet.add_worker()
        with server.client() as client:
            id = client.crons.create("plain", schedule="* * * * * *", input={"log": []})["cron_id"]
            thread = until(lambda: client.threads.search(metadata={"cron_id": id}, status="error"))[0]
        page = server.http.get(f"/inbox/{thread['thread_id']}").text
        assert "There is no graph" in page and "nothing to retry" in page


@pytest.mark.parametrize(("completed", "is_kept"), [("delete", False), ("keep", True)])
async def test_the_sweep_removes_a_finished_cron_runs_thread_unless_it_is_kept(
    postgres_url, tmp_path, monkeypatch, completed, is_kept
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("redraft.server.service.threads._TEMPORARY_MICROSECONDS", 0)
    with closing(Site(Config({"plain": plain}), postgres_url)) as site:
        service = Service(site, dispatch_for(site, 0))
        await service.assistants.register_graphs()
        body = CronCreate(assistant_id="plain", schedule="0 0 29 2 *", on_run_completed=completed, **NEW)
        await service.crons.create(LOCAL, body)
        [cron] = await site.db.read(crons.every)
        await site.db.write(crons.save, replace(cron, next_at=1))
        await service.crons.start_due()
        [thread] = await site.db.read(runs.waiting_threads)
        assert await service.dispatch._executor.execute((await site.db.read(runs.next_up, thread)).run_id)
        await service.threads.sweep()
        assert (await service.threads.find_thread(thread) is not None) == is_kept
        site.events.stop()
