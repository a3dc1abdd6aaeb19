"""Which of a request's headers reach a run's `configurable`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

from redraft._secrets import is_credential
from redraft.server.storage.tokens import PREFIX

_ONLY_BY_NAME: Final = ("authorization", "proxy-authorization", "cookie", "x-api-key", "x-service-key")
"""They say who calls this server, so no pattern passes them on."""
_OF_TRANSPORT: Final = (
    *("x-forwarded-*", "x-real-ip", "x-request-*", "x-correlation-id", "x-auth-scheme", "x-tenant-id"),
    *("x-amzn-*", "x-b3-*", "x-cloud-trace-context", "x-datadog-*", "x-envoy-*", "x-vercel-*"),
)
"""Proxies add these. Most differ with each request, and a correction reuses no step whose config differs."""


@lru_cache(maxsize=16)
def _pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(name.strip().lower()).replace(r"\*", ".*") for name in names))


def _is_among(header: str, names: Iterable[str]) -> bool:
    return _pattern(tuple(names)).fullmatch(header) is not None


@dataclass(frozen=True)
class HeaderRule:
    """Names of headers, in which `*` stands for any characters. Without `includes`, those with `x-` pass."""

    includes: Sequence[str] | None = None
    excludes: Sequence[str] = ()

    def _passes(self, name: str) -> bool:
        if self.includes is None:
            is_wanted = name.startswith("x-") and not _is_among(name, (*_ONLY_BY_NAME, *_OF_TRANSPORT))
        else:
            patterns = [one for one in self.includes if "*" not in one or name not in _ONLY_BY_NAME]
            is_wanted = _is_among(name, patterns)
        return is_wanted and not _is_among(name, self.excludes)

    def settings(self, headers: Mapping[str, str]) -> dict[str, dict[str, Any]]:
        """Return the headers that pass, as settings. Any that the config does not list may be a secret."""
        found: dict[str, dict[str, Any]] = {}
        for name, value in headers.items():
            if self._passes(name) and PREFIX not in value:
                is_secret = self.includes is None or is_credential(name)
                found.setdefault("secret_headers" if is_secret else "headers", {})[name] = value
        return found
