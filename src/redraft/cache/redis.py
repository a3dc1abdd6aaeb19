"""`RedisCache` can be imported, so that a program which only mentions it still runs."""

from __future__ import annotations

from typing import Any

from redraft.errors import UnsupportedError

__all__ = ["RedisCache"]


class RedisCache:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise UnsupportedError(
            "RedisCache is unsupported. Use SqliteCache or InMemoryCache, or subclass BaseCache."
        )
