"""Instructions for a front end: which components to show, and with what properties."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from uuid import uuid4

from typing_extensions import TypedDict

from redraft._context import current_task
from redraft.config import get_config, get_stream_writer

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

__all__ = [
    "AnyUIMessage",
    "RemoveUIMessage",
    "UIMessage",
    "delete_ui_message",
    "push_ui_message",
    "ui_message_reducer",
]


class UIMessage(TypedDict):
    """A component for a client to show, by name and with its properties."""

    type: Literal["ui"]
    id: str
    name: str
    props: dict[str, Any]
    metadata: dict[str, Any]


class RemoveUIMessage(TypedDict):
    """Takes the `UIMessage` with this id out of the state."""

    type: Literal["remove-ui"]
    id: str


AnyUIMessage: TypeAlias = UIMessage | RemoveUIMessage


def push_ui_message(
    name: str,
    props: dict[str, Any],
    *,
    id: str | None = None,
    metadata: dict[str, Any] | None = None,
    message: BaseMessage | dict[str, Any] | None = None,
    state_key: str | None = "ui",
    merge: bool = False,
) -> UIMessage:
    """Show component `name`: send it to the `custom` stream and, unless `state_key` is None, to that field.

    With `merge`, `props` are added to those of the component that has this `id`.
    """
    config = get_config()
    about = {
        "merge": merge,
        "run_id": config.get("run_id"),
        "tags": config.get("tags") or None,
        "name": config.get("run_name"),
        **(metadata or {}),
    }
    if message_id := message.get("id") if isinstance(message, dict) else getattr(message, "id", None):
        about["message_id"] = message_id
    event = UIMessage(type="ui", id=id or str(uuid4()), name=name, props=props, metadata=about)
    _publish(event, state_key)
    return event


def delete_ui_message(id: str, *, state_key: str | None = "ui") -> RemoveUIMessage:
    """Take the component with this id away."""
    event = RemoveUIMessage(type="remove-ui", id=id)
    _publish(event, state_key)
    return event


def _publish(event: AnyUIMessage, state_key: str | None) -> None:
    get_stream_writer()(event)
    if state_key and (task := current_task()):
        task.write([(state_key, event)])


def ui_message_reducer(
    left: list[AnyUIMessage] | AnyUIMessage, right: list[AnyUIMessage] | AnyUIMessage
) -> list[AnyUIMessage]:
    """Add, replace, merge and remove components by id."""
    shown: dict[str, Any] = {event["id"]: event for event in (left if isinstance(left, list) else [left])}
    for event in right if isinstance(right, list) else [right]:
        earlier = shown.get(event["id"])
        if event["type"] == "remove-ui":
            if earlier is None:
                raise ValueError(f"Cannot delete the UI message {event['id']!r}: the state has no such id.")
        elif earlier and event.get("metadata", {}).get("merge"):
            event = {**event, "props": {**earlier.get("props", {}), **event["props"]}}
        shown[event["id"]] = event
    return [event for event in shown.values() if event["type"] != "remove-ui"]


ui_message_reducer.pure = True  # type: ignore[attr-defined]
