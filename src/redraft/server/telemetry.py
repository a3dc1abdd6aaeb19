"""Logs, one JSON object a line, and Prometheus metrics. Neither ever holds a header, a query or a body."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

logger = logging.getLogger("redraft.server")


def log(event: str, level: int = logging.INFO, error: BaseException | None = None, **facts: Any) -> None:
    logger.log(level, event, exc_info=error, extra={"facts": facts})


async def repeat(name: str, seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    """Do a chore until cancelled, with a pause between turns. A failure is logged, and ends only its turn."""
    task = asyncio.current_task()
    while task is not None and not task.cancelling():  # A failing clean-up can hide the cancellation.
        try:
            await chore()
        except Exception as error:
            log(f"{name} failed", logging.ERROR, error)
            await asyncio.sleep(1)
        await asyncio.sleep(seconds)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        common: dict[str, Any] = {"namespace": "redraft", "registry": registry}
        self.requests = Histogram(
            "request_seconds", "Time until a reply begins", ["method", "route", "status"], **common
        )
        self.runs = Counter("runs", "Runs that ended", ["graph", "status"], **common)
        self.run_seconds = Histogram(
            "run_seconds", "Time spent executing", ["graph"], buckets=(0.1, 1, 5, 15, 60, 300, 1800), **common
        )
        self.executing = Gauge("runs_executing", "Runs executing in this process", **common)
        self.unfinished = Gauge("runs_unfinished", "Runs pending or running in the database", **common)
        self.due = Gauge("runs_due", "Unfinished runs, without those that are delayed until later", **common)
        self.workers = Gauge("workers_alive", "Processes that execute runs", **common)
