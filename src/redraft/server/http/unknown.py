"""Telling callers of the parameters that no route reads.

They are not refused, since a newer client may send one that changes nothing here.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, Final, get_args

from pydantic import AliasChoices

from redraft.server.http.routes import Endpoint
from redraft.server.telemetry import log

HEADER: Final = "X-Ignored-Parameters"
_LANGSMITHS: Final = frozenset(("feedback_keys", "langsmith_tracer"))
_MOST: Final = 10


@cache
def _names(model: Any) -> frozenset[str]:
    model = next(iter(get_args(model)), model)  # That of a batch is a list.
    names = set(_LANGSMITHS)
    for name, field in getattr(model, "model_fields", {}).items():
        alias = field.validation_alias
        names.update(map(str, alias.choices) if isinstance(alias, AliasChoices) else [name])
    return frozenset(names)


def ignored(endpoint: Endpoint, body: Any, query: Iterable[str]) -> str:
    """Return the names that a request sent in vain, fit for a header, and log each the first time."""
    unknown = set(query) - _names(endpoint.query)
    for one in body if isinstance(body, list) else [body or {}]:
        unknown |= one.keys() - _names(endpoint.body) - _names(endpoint.passes_on)
    names = [re.sub(r"[^\w.-]", "?", name[:40], flags=re.ASCII) for name in sorted(unknown)[:_MOST]]
    for name in names:
        _warn_once(endpoint.method, endpoint.path, name)
    return ", ".join(names)


@lru_cache(maxsize=256)
def _warn_once(method: str, route: str, name: str) -> None:
    log("unknown parameter ignored", logging.WARNING, None, method=method, route=route, name=name)
