"""`RedisCache` can be imported, so that a program which only mentions it still runs."""

from redraft._unsupported import Unsupported

__all__ = ["RedisCache"]


class RedisCache(Unsupported):
    _advice = "Use SqliteCache or InMemoryCache, or subclass BaseCache."
