"""Fields that hold a conversation. langchain-core is loaded by the first message, not by this import."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, overload

from redraft._context import current_task
from redraft.channels.base import MISSING
from redraft.channels.binop import replacement

if TYPE_CHECKING:
    from uuid import UUID

    from langchain_core.messages import AnyMessage, BaseMessage, MessageLikeRepresentation
    from typing_extensions import TypedDict

    from redraft.graph._message_graph import MessageGraph

    Messages: TypeAlias = list[MessageLikeRepresentation] | MessageLikeRepresentation

    class MessagesState(TypedDict):
        messages: Annotated[list[AnyMessage], add_messages]


__all__ = [
    "REMOVE_ALL_MESSAGES",
    "MessageGraph",
    "Messages",
    "MessagesState",
    "add_messages",
    "input_message_id",
    "push_message",
]

REMOVE_ALL_MESSAGES = "__remove_all__"
"""`RemoveMessage(id=REMOVE_ALL_MESSAGES)` drops every message before it."""

_type_of = attrgetter("type")
_id_of = attrgetter("id")
_ROLES = ("user", "human", "assistant", "ai", "system", "developer", "tool", "function")

Format: TypeAlias = Literal["langchain-openai"] | None


@overload
def add_messages(*, format: Format = None) -> Callable[[Any, Any], list[AnyMessage]]: ...
@overload
def add_messages(left: Any, right: Any, *, format: Format = None) -> list[AnyMessage]: ...
def add_messages(left: Any = None, right: Any = None, *, format: Format = None) -> Any:
    """The reducer for a conversation: append messages, or replace or delete them by id.

    Args:
        left: The messages so far.
        right: A message or a list of them. Strings, `(role, content)` pairs and dicts become messages. One
            with a known id replaces that message, and a `RemoveMessage` deletes it.
        format: `"langchain-openai"` rewrites content into OpenAI's blocks.

    Returns:
        A new list, in which every message has an id. Given only `format`, the reducer that uses it.

    Raises:
        ValueError: A `RemoveMessage` has an unknown id, just one side is None, or `format` is unknown.
    """
    if format not in (None, "langchain-openai"):
        raise ValueError(f"Unrecognized {format=}. Use 'langchain-openai' or None.")
    if left is None and right is None:
        return _reducer(partial(add_messages, format=format))
    if left is None or right is None:
        raise ValueError(
            f"add_messages needs non-null arguments for both 'left' and 'right', but "
            f"'{'left' if left is None else 'right'}' is None. To add no message, write an empty list."
        )
    left, right = _listed(left), _listed(right)
    if format is not None:
        left = [part for entry in left for part in _in_openai_format(_kept(entry))]
        right = [part for entry in right for part in _in_openai_format(_message(entry))]
    return _merge(left, right, strict=True)


def _in_openai_format(message: Any) -> list[Any]:
    """Return a message with OpenAI's content, under its id.

    Tool results among its blocks become messages of their own, with ids made from that one.
    """
    from langchain_core.messages import convert_to_messages, convert_to_openai_messages

    if message.type == "remove":
        return [message]
    parts = convert_to_messages(convert_to_openai_messages([message]))
    for position, part in enumerate(parts):
        part.id = f"{message.id}-{position}" if position else message.id
    return parts


def _messages_delta_reducer(state: Any, writes: Sequence[Any]) -> list[AnyMessage]:
    """`add_messages` for a `DeltaChannel`: folds all of a step's writes, and ignores a needless removal."""
    entries = [entry for write in writes for entry in _listed(write)]
    return _merge([] if state is None else _listed(state), entries, strict=False)


def _prepare(write: Any) -> Any:
    """Turn a write's entries into messages with ids, so that it folds alike every time."""
    if isinstance(write, list):
        return list(map(_message, write))
    if write is None or replacement(write) is not MISSING:
        return write
    return _message(write)


def give_message_ids(write: Any) -> Any:
    """Give ids to the messages in a write to any `DeltaChannel`, and leave its other entries as they are.

    Batch reducers of libraries count on this, since LangGraph folds their writes again on every read.
    """
    if isinstance(write, list):
        return [_message(entry) if _lacks_id(entry) else entry for entry in write]
    if not _lacks_id(write):
        return write
    message = _message(write)
    return {**write, "id": message.id} if isinstance(write, dict) else message


def _lacks_id(entry: Any) -> bool:
    if isinstance(entry, dict):
        return (
            "content" in entry and entry.get("id") is None and entry.get("role", entry.get("type")) in _ROLES
        )
    messages = sys.modules.get("langchain_core.messages.base")
    return messages is not None and isinstance(entry, messages.BaseMessage) and entry.id is None


def _reducer(function: Any) -> Any:
    function.pure = function.merges_by_id = True
    function.prepare = _prepare
    return function


_reducer(add_messages)
_reducer(_messages_delta_reducer)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@lru_cache(maxsize=256)
def _is_whole(kind: type) -> bool:
    from langchain_core.messages import BaseMessage, BaseMessageChunk

    return issubclass(kind, BaseMessage) and not issubclass(kind, BaseMessageChunk)


def _message(entry: Any) -> Any:
    """Return an entry as a whole message. An id is set in place, so that its writer can refer to it."""
    kind: type = type(entry)
    if not _is_whole(kind):
        from langchain_core.messages import convert_to_messages, message_chunk_to_message

        entry = message_chunk_to_message(convert_to_messages([entry])[0])
    if entry.id is None:
        entry.id = _random_id()
    return entry


def _random_id() -> str:
    """Return a version 4 UUID, in a fifth of the time that the `uuid` module takes."""
    text = os.urandom(16).hex()
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-{'89ab'[int(text[16], 16) & 3]}{text[17:20]}-{text[20:]}"


def _kept(entry: Any) -> Any:
    """Like `_message`, for an entry that must stay as it is."""
    return _message(entry.model_copy() if getattr(entry, "id", "") is None else entry)


def _merge(left: list[Any], right: list[Any], *, strict: bool) -> list[Any]:
    new = list(map(_message, right))
    if _only_appends(left, new):
        return left + new
    if wipes := [at for at, one in enumerate(new) if one.type == "remove" and one.id == REMOVE_ALL_MESSAGES]:
        rest = new[wipes[-1] + 1 :]
        kept = [message for message in rest if message.type != "remove"]
        return _edit(kept, [message for message in rest if message.type == "remove"], strict=False)
    return _edit(list(map(_kept, left)), new, strict=strict)


def _only_appends(left: list[Any], new: list[Any]) -> bool:
    """Say whether all are whole messages with ids, and each new one has an id of its own and removes none."""
    if "remove" in map(_type_of, new) or not all(map(_is_whole, set(map(type, left)))):
        return False
    new_ids = set(map(_id_of, new))
    return len(new_ids) == len(new) and {None, *new_ids}.isdisjoint(map(_id_of, left))


def _edit(messages: list[Any], changes: list[Any], *, strict: bool) -> list[Any]:
    places = {message.id: at for at, message in enumerate(messages)}
    removed = set()
    for change in changes:
        if change.type == "remove":
            if strict and change.id not in places:
                raise ValueError(
                    f"Attempting to delete a message with an ID that doesn't exist ('{change.id}'). "
                    "Take the id from a message in the current state."
                )
            removed.add(change.id)
        elif change.id in places:
            removed.discard(change.id)
            messages[places[change.id]] = change
        else:
            removed.discard(change.id)
            places[change.id] = len(messages)
            messages.append(change)
    return [message for message in messages if message.id not in removed] if removed else messages


def push_message(message: MessageLikeRepresentation, *, state_key: str | None = "messages") -> BaseMessage:
    """From inside a node, stream a message at once and, unless `state_key` is None, add it to that field."""
    task = current_task()
    if task is None:
        raise RuntimeError("push_message() was called outside a running graph. Call it in a node or tool.")
    from langchain_core.messages import convert_to_messages

    pushed = convert_to_messages([message])[0]
    if pushed.id is None:
        raise ValueError("Message ID is required: give the message that you push an id.")
    if task.wants("messages"):
        task.emit("messages", (pushed, dict(task.config["metadata"])))
    if state_key:
        task.write([(state_key, pushed)])
    return pushed


def input_message_id(run_id: UUID | str, key: str, index: int) -> str:
    """Return the id that a run gives the message at `index` of its input field `key`, if that has none."""
    from uuid import UUID, uuid5

    return str(uuid5(UUID(str(run_id)), f"input:{key}:{index}"))


@cache
def _typed_names() -> dict[str, Any]:
    from langchain_core.messages import AnyMessage, MessageLikeRepresentation
    from typing_extensions import TypedDict  # Before Python 3.12, pydantic accepts no other.

    state = TypedDict("MessagesState", {"messages": Annotated[list[AnyMessage], add_messages]})  # type: ignore[name-match] # noqa: UP013
    state.__doc__ = "A state with one field, `messages`, that `add_messages` reduces."
    return {"MessagesState": state, "Messages": list[MessageLikeRepresentation] | MessageLikeRepresentation}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "MessageGraph":
            from redraft.graph._message_graph import MessageGraph

            return MessageGraph
        if name in ("MessagesState", "Messages"):
            return _typed_names()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
