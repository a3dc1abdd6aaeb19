"""Lets an application hear when `JsonPlusSerializer` meets a class that it cannot rebuild."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import NotRequired, TypeAlias, TypedDict

__all__ = ["SerdeEvent", "SerdeEventListener", "emit_serde_event", "register_serde_event_listener"]


class SerdeEvent(TypedDict):
    """What a listener is told about a class that a serializer met."""

    kind: str
    module: str
    name: str
    method: NotRequired[str]


SerdeEventListener: TypeAlias = Callable[[SerdeEvent], None]
_listeners: dict[object, SerdeEventListener] = {}


def register_serde_event_listener(listener: SerdeEventListener) -> Callable[[], None]:
    """Add a listener, and return a function that removes it."""
    key = object()
    _listeners[key] = listener

    def unregister() -> None:
        _listeners.pop(key, None)

    return unregister


def emit_serde_event(event: SerdeEvent) -> None:
    """Tell every listener. One that fails is logged, so that it cannot make a thread unreadable."""
    for listener in list(_listeners.values()):
        try:
            listener(event)
        except Exception:
            logging.getLogger(__name__).exception("A serde event listener failed")
