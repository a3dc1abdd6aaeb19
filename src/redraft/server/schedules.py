"""What callers send to the cron routes, and when a schedule is next due."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSimError
from pydantic import AfterValidator, Field

from redraft._time import microseconds, moment, now
from redraft.server import bodies
from redraft.server.cron_times import next_time
from redraft.server.refusals import Refusal
from redraft.server.storage.crons import Cron

Schedule = Annotated[str, Field(max_length=200, examples=["30 9 * * 1-5"])]
Zone = Annotated[str, Field(max_length=100, examples=["Europe/Paris"])]
Moment = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]


class CronCreate(bodies.RunCreate):
    schedule: Schedule
    timezone: Zone | None = None
    end_time: Moment | None = None
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] = "delete"


class CronPatch(bodies.Model, extra="allow"):
    """Any other key replaces that key of the run's body. A null `end_time` removes it."""

    schedule: Schedule | None = None
    timezone: Zone | None = None
    end_time: Moment | None = None
    enabled: bool | None = None
    on_run_completed: Literal["delete", "keep"] | None = None
    metadata: bodies.Json | None = None

    def changes(self) -> dict[str, Any]:
        """Return the keys that were given."""
        given = self.model_dump(exclude_unset=True)
        return {name: value for name, value in given.items() if value is not None or name == "end_time"}


class CronSearch(bodies.Paged):
    assistant_id: str | None = None
    thread_id: str | None = None
    enabled: bool | None = None
    metadata: bodies.Json = {}
    sort_by: Literal[
        "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
    ] = "created_at"
    sort_order: bodies.Order = "desc"


@cache
def _zones() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


def next_due(cron: Cron) -> int | None:
    """Return its first time from now on, in microseconds, or None if it is off or has ended."""
    zone = cron.timezone and _zones().get(cron.timezone.strip().casefold())
    if cron.timezone and not zone:
        raise Refusal(422, f"There is no time zone {cron.timezone!r}. Use a name such as Europe/Paris.")
    try:
        at = next_time(cron.schedule, ZoneInfo(zone) if zone else UTC, moment(now()))
    except CronSimError as error:
        raise Refusal(
            422,
            f"Invalid schedule {cron.schedule!r}: {error}. "
            "Give minute, hour, day of month, month and day of week, as in '30 9 * * 1-5', "
            "or a name such as '@daily'.",
        ) from None
    if at is None or not cron.enabled or (cron.end_time and at > datetime.fromisoformat(cron.end_time)):
        return None
    return microseconds(at)
