"""Those who follow a run: streams, observers and callback handlers."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from redraft.engine.effects import TaskGroup
from redraft.engine.model.addresses import parts_of
from redraft.engine.ports import Observer

Chunk = tuple[tuple[str, ...], str, Any]
"""The path of the graph that it comes from, its stream mode and its data."""


class Stream:
    """The chunks that one caller waits for."""

    def __init__(self, modes: Iterable[str], subgraphs: bool) -> None:
        self.modes, self.subgraphs = frozenset(modes), subgraphs
        self.chunks: deque[Chunk] = deque()
        self.questions: list[Chunk] = []
        """The chunks that show a question. They wait for the pause, since the caller may answer at once."""
        self.observer: Observer | None = None
        self.group: TaskGroup | None = None
        """The tasks that the run is waiting for, if any."""

    def put(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)
        if (group := self.group) is not None:
            group.wake()


class Listeners:
    """Those who follow one run. A subgraph starts with those of the graph around it that listen inside."""

    stream: Stream | None = None
    """The run's own, if its caller iterates over it."""
    streams: Sequence[Stream] = ()
    modes: Collection[str] = ()
    is_live: bool = False
    """Whether chunks must flow while a task runs."""
    observers: Sequence[Observer] = ()
    handlers: Sequence[Any] = ()
    """Our own LangChain handlers, which need no callback run for the graph or its nodes."""

    def __init__(self, outer: Listeners | None = None) -> None:
        if outer is not None:
            self.handlers = outer.handlers
            for stream in outer.streams:
                if stream.subgraphs:
                    self._add(stream)

    def _add(self, stream: Stream) -> None:
        self.streams, self.modes = [*self.streams, stream], stream.modes.union(self.modes)
        if stream.observer is not None:
            self.observe(stream.observer)

    def listen(self, stream: Stream, *, is_live: bool) -> None:
        """Give the run a stream of its own."""
        self.stream, self.is_live = stream, is_live
        self._add(stream)

    def observe(self, observer: Observer) -> None:
        self.observers = [*self.observers, observer]

    def add_handler(self, handler: Any) -> None:
        if handler not in self.handlers:
            self.handlers = [*self.handlers, handler]

    def emit(self, ns: str, mode: str, data: Any, *, asks: bool = False) -> None:
        """Send a chunk to the streams of its mode. One that `asks` waits for `show_questions`."""
        for stream in self.streams:
            if mode in stream.modes:
                put = stream.questions.append if asks else stream.put
                put((parts_of(ns), mode, data))

    def show_questions(self) -> None:
        """Let the run's own stream have the chunks that waited for the end of its step."""
        if (stream := self.stream) is not None and stream.questions:
            stream.chunks.extend(stream.questions)
            stream.questions.clear()
