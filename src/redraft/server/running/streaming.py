"""Running a graph, and turning its chunks into the protocol's events."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import aclosing
from typing import Any

from langchain_core.messages import BaseMessage, BaseMessageChunk, message_chunk_to_message

from redraft.checkpoint.codec import to_jsonable
from redraft.constants import CONF
from redraft.errors import GraphBubbleUp, GraphDrained
from redraft.server import wire
from redraft.server.running.hiding import Hiding
from redraft.server.running.lifecycle import Lifecycle, Path

Emit = Callable[[str, Any], None]
_ENGINE_MODES = {"messages-tuple": "messages", "lifecycle": "tasks", "events": None}
_TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}
"""By the library's name for an event: the protocol's, and the key of its payload in each."""


async def stream(
    graph: Any, input: Any, config: Any, modes: Collection[str], emit: Emit, **options: Any
) -> None:
    """Run a graph, and emit the events of these modes. Without any, emit just the output."""
    if not modes:
        options["subgraphs"] = False
        return emit("values", wire.values(await graph.ainvoke(input, config, **options)))
    wanted = list(filter(None, dict.fromkeys(_ENGINE_MODES.get(mode, mode) for mode in modes)))
    translate, failure = _Translator(modes, emit, options["subgraphs"]), None
    hiding = Hiding(config["metadata"])
    options["subgraphs"] |= "lifecycle" in modes
    try:
        if "events" in modes:
            async with aclosing(graph.astream_events(input, config, stream_mode=wanted, **options)) as events:
                async for event in events:
                    has_chunk = event["event"] == "on_chain_stream" and not event["parent_ids"]
                    data = {"chunk": hiding.chunk(event["data"]["chunk"])} if has_chunk else event["data"]
                    emit("events", to_jsonable(hiding.holder({**event, "data": data})))
                    if has_chunk:
                        translate(data["chunk"])
        else:
            async with aclosing(graph.astream(input, config, stream_mode=wanted, **options)) as chunks:
                async for chunk in chunks:
                    translate(hiding.chunk(chunk))
    except Exception as error:
        failure = None if isinstance(error, GraphBubbleUp | GraphDrained) else error
        raise
    finally:
        translate.lifecycle.close(failure)


def _suffix(path: Path) -> str:
    """Node names are the user's text, and a line break would end the event's name."""
    return "".join(f"|{part}" for part in path).replace("\n", " ").replace("\r", " ")


class _Translator:
    def __init__(self, modes: Collection[str], emit: Emit, subgraphs: bool) -> None:
        self.modes, self.emit, self.subgraphs = modes, emit, subgraphs
        self.lifecycle = Lifecycle(lambda path, data: emit(f"lifecycle{_suffix(path)}", to_jsonable(data)))
        self.messages: dict[str, Any] = {}
        self.tool_names: dict[str, str] = {}
        self.withheld: dict[str, Any] = {}
        """By id: the metadata of messages from subgraphs, whose own events the client did not ask for."""

    def __call__(self, chunk: Any) -> None:
        path, (mode, data) = chunk[0] if len(chunk) == 3 else (), chunk[-2:]
        if "lifecycle" in self.modes:
            self.lifecycle.enter(path)
            if mode == "tasks":
                self.lifecycle.task(path, data)
        if path and not self.subgraphs:
            if mode == "messages":
                self.withheld[data[0].id] = data[1]
        elif mode == "messages":
            self._message(path, *data)
        elif mode == "tools":
            self.emit(f"tools{_suffix(path)}", self._tool_event(data))
        else:
            if mode == "tasks" and self.withheld:
                self._release(data.get("result") or {})
            if mode in self.modes:
                self.emit(mode + _suffix(path), _shown(mode, data))

    def _release(self, result: dict[str, Any]) -> None:
        """Send the withheld messages that a node returned, as a stream without subgraphs has them."""
        for value in result.values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, BaseMessage) and item.id in self.withheld:
                    self._message((), item, self.withheld.pop(item.id))

    def _message(self, path: Path, message: Any, metadata: Any) -> None:
        if "messages" in self.modes:
            self._accumulate(message, metadata)
        if "messages-tuple" in self.modes:
            self.emit(f"messages{_suffix(path)}", to_jsonable((message, metadata)))

    def _tool_event(self, data: dict[str, Any]) -> Any:
        """Only the start names the tool, and clients want its name in each event."""
        (event, own, key), call_id = _TOOL_EVENTS[data["event"]], data["tool_call_id"]
        name = self.tool_names.setdefault(call_id, data.get("tool_name", ""))
        return to_jsonable({"event": event, "toolCallId": call_id, "name": name, key: data.get(own)})

    def _accumulate(self, message: Any, metadata: Any) -> None:
        earlier, is_chunk = self.messages.get(message.id), isinstance(message, BaseMessageChunk)
        if earlier is None:
            self.emit("messages/metadata", to_jsonable({message.id: {"metadata": metadata}}))
        whole = earlier + message if is_chunk and isinstance(earlier, BaseMessageChunk) else message
        self.messages[message.id] = whole
        is_partial = is_chunk and getattr(message, "chunk_position", None) != "last"
        name = "messages/partial" if is_partial else "messages/complete"
        self.emit(name, [to_jsonable(message_chunk_to_message(whole))])


def _shown(mode: str, data: Any) -> Any:
    if mode in ("values", "updates"):
        return wire.values(data)
    if mode == "checkpoints":
        data = _checkpoint(data)
    elif mode == "debug" and data["type"] == "checkpoint":
        data = {**data, "payload": _checkpoint(data["payload"])}
    return to_jsonable(data)


def _checkpoint(payload: dict[str, Any]) -> dict[str, Any]:
    """A config may hold secrets, and reviewers read streams: keep only what says where it points."""
    own, parent = wire.checkpoint(payload["config"]), wire.checkpoint(payload["parent_config"])
    configs = {"config": {CONF: own}, "parent_config": parent and {CONF: parent}}
    return {**payload, **configs, "checkpoint": own, "parent_checkpoint": parent}
