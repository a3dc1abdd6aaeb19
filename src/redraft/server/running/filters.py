"""Which of a run's events a client asks for. An event's name is its mode, then its graph's path."""

from __future__ import annotations

from collections.abc import Collection
from typing import Final, NamedTuple

from msgspec.json import decode, encode

from redraft.server.running.events import Event

_HARMLESS: Final = ("on_chat_model_stream", "on_llm_stream", "on_custom_event")
_ABOUT_THE_RUN: Final = ("metadata", "command")
_SUBAGENT: Final = "tools:"
"""A graph that a tool calls is a conversation of its own."""


class EventFilter(NamedTuple):
    """Stream modes and namespaces. Either lets all through while it is empty."""

    modes: Collection[str] = ()
    namespaces: Collection[str] = ()
    """Each stands for a graph with its subgraphs, without the subagents that it starts. "" is the root."""
    is_admin: bool = False
    """Only admins see what was sent to a model, which the `events` mode holds in many forms."""

    def apply(self, events: list[Event]) -> list[Event]:
        """Return the events that are wanted, as this client may see them."""
        wanted = [event for event in events if self._passes(event.name)]
        return wanted if self.is_admin else [_without_prompts(event) for event in wanted]

    def _passes(self, event: str) -> bool:
        name, *path = event.split("|")
        if name in _ABOUT_THE_RUN:
            return True
        mode = "messages-tuple" if name == "messages" else name.partition("/")[0]
        if self.modes and mode not in self.modes:
            return False
        return not self.namespaces or any(_shows(ns, mode, path) for ns in self.namespaces)


ALL: Final = EventFilter()


def _without_prompts(event: Event) -> Event:
    """Empty the `data` of a callback's event, but for tokens and what the outermost graph streams."""
    if event.name != "events":
        return event
    whole = decode(event.data)
    is_harmless = whole["event"] in _HARMLESS or not whole["parent_ids"]
    return event if is_harmless else event._replace(data=encode({**whole, "data": {}}))


def _shows(namespace: str, mode: str, path: list[str]) -> bool:
    above = namespace.split("|") if namespace else []
    if path[: len(above)] != above:
        return False
    below = path[len(above) :]
    return bool(below) if mode == "lifecycle" else not any(part.startswith(_SUBAGENT) for part in below)
