"""Database connections, shared by the savers, stores and caches."""

from __future__ import annotations

from typing import Self

from redraft.errors import StorageError


def unstorable_text(error: UnicodeEncodeError) -> StorageError:
    return StorageError(
        f"Cannot store or look up {error.object[:80]!r}: it holds a lone surrogate, which is not valid "
        "Unicode. Use another id or name."
    )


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
