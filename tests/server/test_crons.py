"""Crons on a clock that the test sets, and crons whose token is revoked."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from redraft.server import Config, Refusal, Service
from redraft.server.dispatching import dispatch_for
from redraft.server.identity import LOCAL
from redraft.server.schedules import CronCreate, CronPatch, CronSearch
from redraft.server.site import Site
from redraft.server.storage import runs, tokens
from tests.support.building import chain
from tests.support.server import until


class Clock:
    def __init__(self):
        self.at = datetime.now(UTC)

    def time_ns(self):
        return int(self.at.timestamp()) * 10**9


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("redraft._time.time_ns", (clock := Clock()).time_ns)
    return clock


@pytest.fixture(params=["sqlite", "postgres"])
async def service(request, tmp_path):
    """A service that accepts runs, and executes none."""
    db = request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "db")
    with closing(Site(Config({"graph": chain("a").compile()}), db)) as site:
        service = Service(site, dispatch_for(site, 1))
        service.dispatch.notify = ignore
        await service.assistants.register_graphs()
        yield service


async def ignore(run): ...


async def started(service):
    await service.crons.start_due()
    return await service.site.db.read(runs.count_unfinished)


async def bearer(service, name):
    return await service.identify(await service.site.db.write(tokens.create, name, ["admin"]))


def cron(schedule="@hourly", **more):
    return CronCreate(assistant_id="graph", schedule=schedule, **more)


@pytest.mark.parametrize(
    ("schedule", "saved_at", "due_at"),
    [
        ("30 1 * * *", "2026-11-01T01:10-05:00", ["2026-11-02T01:30-05:00"]),
        ("30 1 * * *", "2026-11-01T01:10-04:00", ["2026-11-01T01:30-04:00", "2026-11-02T01:30-05:00"]),
        ("30 2 * * *", "2026-03-08T01:10-05:00", ["2026-03-08T03:00-04:00", "2026-03-09T02:30-04:00"]),
    ],
    ids=["in the repeated hour", "before it", "before the hour that is left out"],
)
async def test_a_daily_cron_starts_one_run_a_day_when_the_clock_changes(
    service, clock, schedule, saved_at, due_at
):
    clock.at = start = datetime.fromisoformat(saved_at)
    await service.crons.create(LOCAL, cron(schedule, timezone="America/New_York"))
    due = list(map(datetime.fromisoformat, due_at))

    for minutes in (*range(0, 130, 10), *range(24 * 60, 26 * 60, 20)):
        clock.at = start + timedelta(minutes=minutes)
        assert await started(service) == sum(at <= clock.at for at in due)


async def test_a_cron_stops_with_its_token_until_someone_else_enables_it(service, clock):
    ana, bo = await bearer(service, "ana"), await bearer(service, "bo")
    hers = (await service.crons.create(ana, cron(input={"value": "hers"})))["cron_id"]
    taken_over = (await service.crons.create(ana, cron()))["cron_id"]
    await service.crons.update(bo, taken_over, CronPatch(metadata={"kept": True}))

    assert await service.site.db.write(tokens.revoke, "ana") == [hers]
    await bearer(service, "ana")  # A new token of that name revives nothing.
    clock.at += timedelta(hours=1)
    assert await started(service) == 1
    [stopped] = await service.crons.search(bo, CronSearch(enabled=False))
    assert (stopped["cron_id"], stopped["next_run_date"]) == (hers, None)

    enabled = await service.crons.update(bo, hers, CronPatch(enabled=True))
    clock.at += timedelta(hours=1)
    assert (enabled["user_id"], enabled["payload"]["input"]) == ("bo", {"value": "hers"})
    assert await started(service) == 3


async def test_a_request_that_is_under_way_when_its_token_is_revoked_leaves_no_cron(service):
    ana = await bearer(service, "ana")
    id = (await service.crons.create(ana, cron()))["cron_id"]
    await service.site.db.write(tokens.revoke, "ana")

    for request in (
        service.crons.create(ana, cron()),
        service.crons.update(ana, id, CronPatch(enabled=True)),
    ):
        with pytest.raises(Refusal, match="revoked"):
            await request
    assert await service.crons.count(LOCAL, CronSearch(enabled=True)) == 0


async def test_checkpoint_during_sets_the_durability_of_a_crons_runs(service, clock):
    id = (await service.crons.create(LOCAL, cron(checkpoint_during=False)))["cron_id"]
    clock.at += timedelta(hours=1)
    await started(service)
    await service.crons.update(LOCAL, id, CronPatch(checkpoint_during=True))
    clock.at += timedelta(hours=1)
    await started(service)

    db = service.site.db
    made = [await db.read(runs.next_up, thread) for thread in await db.read(runs.waiting_threads)]
    made.sort(key=lambda run: run.created_at)
    assert [run.request["durability"] for run in made] == ["exit", None]


async def test_a_search_can_select_the_servers_time(service, clock):
    await service.crons.create(LOCAL, cron())

    [found] = await service.crons.search(LOCAL, CronSearch(select=["now", "schedule"]))

    assert found.keys() == {"now", "schedule"}
    assert datetime.fromisoformat(found["now"]) == clock.at.replace(microsecond=0)


def test_a_cron_without_input_starts_the_graph_each_time(client, thread):
    id = client.crons.create_for_thread(thread, "settings", schedule="* * * * * *")["cron_id"]
    until(lambda: client.runs.list(thread, status="success")[1:])
    client.crons.delete(id)

    history = client.threads.get_history(thread, limit=100)
    assert sum(state["metadata"]["source"] == "input" for state in history) >= 2
