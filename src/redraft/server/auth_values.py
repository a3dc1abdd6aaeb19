"""The requests that an `Auth` handler is asked about, where a body alone does not say it all.

Each adds the ids of the path to a body, so that a handler's `value` holds the whole request.
"""

from __future__ import annotations

from typing import ClassVar

from redraft.server import bodies
from redraft.server.schedules import CronCreate, CronPatch


class ThreadAction(bodies.Body):
    """Reading, changing or deleting a thread, or one of its runs."""

    thread_id: str
    run_id: str | None = None
    action: bodies.CancelAction | None = None
    metadata: bodies.Json = {}
    ttl: bodies.Ttl | None = None


class AssistantAction(bodies.AssistantPatch):
    """Reading, changing or deleting an assistant."""

    assistant_id: str
    version: int | None = None

    def auth_value(self) -> bodies.Json:
        return {name: value for name, value in super().auth_value().items() if value is not None}


class NewRun(bodies.RunCreate):
    """Starting a run."""

    thread_id: bodies.Id | None = None
    run_id: bodies.Id

    rest_key: ClassVar = "kwargs"
    top_keys: ClassVar = (
        *("thread_id", "run_id", "assistant_id", "metadata"),
        *("multitask_strategy", "if_not_exists", "after_seconds"),
    )


class NewCron(CronCreate):
    """Scheduling runs."""

    thread_id: bodies.Id | None = None
    cron_id: bodies.Id

    rest_key: ClassVar = "payload"
    top_keys: ClassVar = ("cron_id", "thread_id", "schedule", "end_time", "metadata")


class CronAction(CronPatch):
    """Changing or deleting a cron."""

    cron_id: str

    rest_key: ClassVar = "payload"
    top_keys: ClassVar = ("cron_id", "schedule", "metadata")

    def auth_value(self) -> bodies.Json:
        return {"schedule": None, "metadata": {}, **self.changes()}
