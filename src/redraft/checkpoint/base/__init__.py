"""The interface of a saver."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

V = TypeVar("V")


class BaseCheckpointSaver(Generic[V]):
    def __init__(self, *, serde: Any = None) -> None:
        self.serde = serde

    def get_tuple(self, config: Any) -> Any:
        raise NotImplementedError
