"""Who is calling, and what their roles let them do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from redraft.server.refusals import Refusal

ADMIN, REVIEWER = "admin", "reviewer"


class User:
    """What an `Auth` handler returned, by attribute or by key. It may hold secrets, so it prints a name."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = {
            "display_name": fields["identity"],
            "is_authenticated": True,
            "permissions": [],
            **fields,
        }

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_fields"][name]
        except KeyError:
            raise AttributeError(f"The user has no {name!r}") from None

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def get(self, key: str, default: Any = None) -> Any:
        return self._fields.get(key, default)

    def keys(self) -> list[str]:
        return list(self._fields)

    def __str__(self) -> str:
        return str(self._fields["identity"])

    def __repr__(self) -> str:
        return f"User({str(self)!r})"


@dataclass(frozen=True)
class Identity:
    name: str
    roles: tuple[str, ...]
    user: User | None = None
    """Set if an `Auth` handler vouched for the caller. Its `@auth.on` handlers then apply."""

    @property
    def is_admin(self) -> bool:
        """An app that was written for LangGraph knows no roles, and leaves all to its own handlers."""
        return ADMIN in self.roles or (self.user is not None and REVIEWER not in self.roles)

    @property
    def is_reviewer(self) -> bool:
        """Whether the credential has the role. An answer that misses its question is then refused."""
        return REVIEWER in self.roles

    def require_reviewer(self) -> None:
        if not self.is_admin and not self.is_reviewer:
            raise Refusal(403, f"{self.name!r} has neither the role {REVIEWER!r} nor {ADMIN!r}.")

    def require_admin(self, to: str) -> None:
        if not self.is_admin:
            raise Refusal(403, f"Only an admin may {to}, and {self.name!r} is not one.")

    def stored(self) -> dict[str, Any]:
        return {"name": self.name, "roles": self.roles, "user": self.user and dict(self.user)}

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Identity:
        return cls(stored["name"], tuple(stored["roles"]), stored.get("user") and User(stored["user"]))


LOCAL = Identity("local", (ADMIN,))
"""Whoever calls a loopback server without a token."""
