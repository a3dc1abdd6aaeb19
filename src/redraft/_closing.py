"""`with` and `async with` for the savers, stores and caches."""

from __future__ import annotations

from typing import Self


class Closing:
    """Gives a class that has `close()` both `with` and `async with`."""

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        import asyncio

        await asyncio.to_thread(self.close)
