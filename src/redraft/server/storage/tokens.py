"""Access tokens. Only a digest is kept; 256 random bits need neither salt nor stretching."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from redraft._time import now
from redraft.server.identity import ADMIN, REVIEWER, Identity
from redraft.server.refusals import Refusal
from redraft.server.storage import crons
from redraft.server.storage.database import Transaction, dump

PREFIX = "rdt_"


class Token(NamedTuple):
    name: str
    roles: list[str]
    created_at: int


@dataclass(frozen=True)
class Bearer(Identity):
    """A caller who showed a token."""

    digest: str = field(default="", repr=False)


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def create(tx: Transaction, name: str, roles: Iterable[str]) -> str:
    """Return the secret, which cannot be shown again."""
    roles = sorted(set(roles))
    if not name.strip() or not name.isprintable():
        raise Refusal(422, "A token needs a printable name, which the audit will show.")
    if ADMIN not in roles and REVIEWER not in roles:
        raise Refusal(422, f"A token needs the role {ADMIN} or {REVIEWER}, beside any roles of your own.")
    secret = PREFIX + secrets.token_urlsafe(32)
    row = (name, _digest(secret), dump(roles), now())
    if not tx.change("INSERT INTO redraft_tokens VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", *row):
        raise Refusal(409, f"There is a token named {name!r} already. Revoke it, or choose another name.")
    return secret


def listed(tx: Transaction) -> list[Token]:
    rows = tx.rows("SELECT name, roles, created_at FROM redraft_tokens ORDER BY name")
    return [Token(name, json.loads(roles), at) for name, roles, at in rows]


def revoke(tx: Transaction, name: str) -> list[str]:
    """Delete a token, and stop the crons that it set. Return their ids."""
    tx.lock("crons")
    if not tx.change("DELETE FROM redraft_tokens WHERE name = ?", name):
        raise Refusal(404, f"There is no token named {name!r}. See `redraft token list`.")
    return crons.stop_those_of(tx, name)


def identify(tx: Transaction, secret: str) -> Identity | None:
    rows = tx.rows("SELECT name, roles, digest FROM redraft_tokens WHERE digest = ?", _digest(secret))
    return next((Bearer(name, tuple(json.loads(roles)), digest=digest) for name, roles, digest in rows), None)


def require_unrevoked(tx: Transaction, who: Identity) -> None:
    """Refuse a caller whose token was revoked while their request was under way."""
    if isinstance(who, Bearer) and not tx.rows("SELECT 1 FROM redraft_tokens WHERE digest = ?", who.digest):
        raise Refusal(401, "The token is unknown or was revoked.", headers={"WWW-Authenticate": "Bearer"})
