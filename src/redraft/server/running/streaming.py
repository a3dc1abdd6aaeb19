"""Running a graph, and turning its chunks into the protocol's events."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import aclosing
from typing import Any

from langchain_core.messages import BaseMessageChunk, message_chunk_to_message

from redraft.checkpoint.codec import to_jsonable
from redraft.constants import CONF
from redraft.server import wire

Emit = Callable[[str, Any], None]
_ENGINE_MODES = {"messages-tuple": "messages", "events": None}


def mode_of(event: str) -> str:
    """Return the `stream_mode` that asks for events of this name."""
    name = event.partition("|")[0]
    return "messages-tuple" if name == "messages" else name.partition("/")[0]


async def stream(
    graph: Any, input: Any, config: Any, modes: Collection[str], emit: Emit, **options: Any
) -> None:
    wanted = list(filter(None, dict.fromkeys(_ENGINE_MODES.get(mode, mode) for mode in modes)))
    translate = _Translator(modes, emit, options["subgraphs"])
    if "events" in modes:
        async with aclosing(graph.astream_events(input, config, stream_mode=wanted, **options)) as events:
            async for event in events:
                emit("events", to_jsonable(event))
                if event["event"] == "on_chain_stream" and not event["parent_ids"]:
                    translate(event["data"]["chunk"])
    elif wanted:
        async with aclosing(graph.astream(input, config, stream_mode=wanted, **options)) as chunks:
            async for chunk in chunks:
                translate(chunk)
    else:
        await graph.ainvoke(input, config, **options)


class _Translator:
    def __init__(self, modes: Collection[str], emit: Emit, subgraphs: bool) -> None:
        self.modes, self.emit, self.subgraphs = modes, emit, subgraphs
        self.messages: dict[str, Any] = {}

    def __call__(self, chunk: Any) -> None:
        path, (mode, data) = chunk[0] if self.subgraphs else (), chunk[-2:]
        # Node names are the user's text, and a line break would end the event's name.
        suffix = "".join(f"|{part}" for part in path).replace("\n", " ").replace("\r", " ")
        if mode == "messages" and "messages" in self.modes:
            self._accumulate(*data)
        if mode != "messages" or "messages-tuple" in self.modes:
            self.emit(mode + suffix, _shown(mode, data))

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
