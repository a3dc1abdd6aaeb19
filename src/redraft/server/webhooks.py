"""Telling the operator's endpoints of runs, in the form of the Standard Webhooks specification."""

from __future__ import annotations

import asyncio
import hmac
import logging
import ssl
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from time import time
from typing import Final

import httpx

from redraft.server.refusals import Refusal
from redraft.server.storage import deliveries
from redraft.server.storage.database import ServerDatabase, Transaction
from redraft.server.storage.deliveries import Delivery
from redraft.server.telemetry import log, repeat

EVENTS: Final = ("needs_review", "finished")
RETRY_SECONDS: Final = (1, 5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
_TIMEOUT_SECONDS: Final = 10
_POLL_SECONDS: Final = 0.25
_AT_ONCE: Final = 16
_SECRET_BYTES: Final = 24
_FORGET_SECONDS: Final = 7 * 86_400
"""How long deliveries wait for an endpoint that has left the config."""


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)
    secret: str = field(repr=False)
    """Base64, with or without `whsec_` in front."""
    events: Sequence[str] = EVENTS
    """What it hears of every run. Of a run that names it, it hears all."""

    def __post_init__(self) -> None:
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ValueError("its url must be a whole http:// or https:// address")
        if any(event not in EVENTS for event in self.events):
            raise ValueError(f"its events must be among {', '.join(EVENTS)}")
        if len(self._signing_key()) < _SECRET_BYTES:
            raise ValueError(
                f"its secret must be at least {_SECRET_BYTES} bytes in base64. "
                "Make one with `openssl rand -base64 32`"
            )

    @property
    def key(self) -> str:
        """What stands for it in the database and the log, since a URL can be a secret too."""
        return f"{httpx.URL(self.url).host}#{sha256(self.url.encode()).hexdigest()[:16]}"

    def _signing_key(self) -> bytes:
        try:
            return b64decode("".join(self.secret.split()).removeprefix("whsec_"), validate=True)
        except ValueError:
            return b""

    def headers(self, delivery: Delivery) -> dict[str, str]:
        at = str(int(time()))
        digest = hmac.digest(
            self._signing_key(), f"{delivery.delivery_id}.{at}.{delivery.body}".encode(), "sha256"
        )
        return {
            "content-type": "application/json",
            "webhook-id": delivery.delivery_id,
            "webhook-timestamp": at,
            "webhook-signature": f"v1,{b64encode(digest).decode()}",
        }


def audience(webhooks: Sequence[Webhook], named: str | None) -> dict[str, Sequence[str]]:
    """Return the events of a run that each endpoint gets. A caller can only choose among the operator's."""
    if named and all(webhook.url != named for webhook in webhooks):
        raise Refusal(422, "`webhook` must be exactly a url under webhooks.endpoints in the server's config.")
    return {one.key: events for one in webhooks if (events := EVENTS if one.url == named else one.events)}


async def deliver(db: ServerDatabase, webhooks: Sequence[Webhook]) -> None:
    """Send until cancelled. Each endpoint has its own turn, so a slow one holds up no other."""
    await db.write(deliveries.forget_overdue, _FORGET_SECONDS)
    if not webhooks:
        return
    # It follows no redirect and takes no proxy from the environment, so it reaches only the config's URLs.
    async with httpx.AsyncClient(
        verify=ssl.create_default_context(), trust_env=False, timeout=None
    ) as client:
        senders = [_Sender(db, client, webhook) for webhook in webhooks]
        await asyncio.gather(*(repeat("webhooks", _POLL_SECONDS, one.send_due) for one in senders))


@dataclass
class _Sender:
    db: ServerDatabase
    client: httpx.AsyncClient
    webhook: Webhook

    async def send_due(self) -> None:
        while found := await self.db.read(deliveries.due, self.webhook.key, _AT_ONCE):
            await asyncio.gather(*map(self._send, await self.db.write(self._take, found)))

    def _take(self, tx: Transaction, found: list[Delivery]) -> list[Delivery]:
        """If this server dies while it sends, they are due again by themselves."""
        tx.lock(f"webhook:{self.webhook.key}")
        taken = [one for one in found if deliveries.postpone(tx, one, one.tries + 1, 2 * _TIMEOUT_SECONDS)]
        return [one._replace(tries=one.tries + 1) for one in taken]

    async def _send(self, delivery: Delivery) -> None:
        failure = await self._post(delivery)
        facts = {"endpoint": self.webhook.key, "id": delivery.delivery_id, "tries": delivery.tries}
        if failure is not None and delivery.tries <= len(RETRY_SECONDS):
            log("webhook postponed", logging.WARNING, None, **facts, cause=failure)
            await self.db.write(
                deliveries.postpone, delivery, delivery.tries, RETRY_SECONDS[delivery.tries - 1]
            )
            return
        if failure is not None:
            log("webhook given up", logging.ERROR, None, **facts, cause=failure)
        await self.db.write(deliveries.delete, delivery.delivery_id, sync=False)

    async def _post(self, delivery: Delivery) -> str | None:
        """Return why it failed, if it did. The reply's body is not read."""
        url, headers = self.webhook.url, self.webhook.headers(delivery)
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                self.client.stream("POST", url, content=delivery.body, headers=headers) as reply,
            ):
                return None if reply.is_success else f"status {reply.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__
