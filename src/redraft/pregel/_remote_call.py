"""One run of a remote graph: what to send, and what to make of each event. No I/O."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from redraft._context import current_task
from redraft.constants import CONF, INTERRUPT
from redraft.engine.model.addresses import parts_of
from redraft.engine.questions import answer_given
from redraft.engine.task import Task
from redraft.errors import GraphInterrupt, ParentCommand
from redraft.pregel import _remote_wire as wire
from redraft.pregel.output import as_list, check_version
from redraft.types import Command, StateSnapshot

_CALLER = "remote_caller"
"""In the remote run's metadata: the local task that started it."""
_OWN_OPTIONS = ("stream_mode", "subgraphs", "version", "print_mode", "debug", "output_keys", "control")


class RemoteException(Exception):
    """The run failed on the server. The argument is the server's account of it."""


class RemoteCall:
    def __init__(self, input: Any, config: dict[str, Any], options: Mapping[str, Any]) -> None:
        self.input, self.config, self.options = input, config, options
        task, thread_id = current_task(config), config[CONF].get("thread_id")
        self.task = task if isinstance(task, Task) else None
        self.thread_id = None if thread_id is None else str(thread_id)
        self.caller = self.task and f"{self.task.ns}#{self.task.number('remote')}"
        asked: Any = options.get("stream_mode") or "updates"
        self.modes, self.tagged = as_list(asked), not isinstance(asked, str)
        self.subgraphs, self.version = options.get("subgraphs", False), options.get("version", "v1")
        check_version(self.version)
        streams = self.task.run.listeners.streams if self.task else ()
        self.listeners = [stream for stream in streams if stream.subgraphs]
        self.questions: list[Any] | None = None

    @property
    def may_have_begun(self) -> bool:
        """The node that makes this call has run before, and must not send its input twice."""
        return self.task is not None and self.task.resumes and self.thread_id is not None

    def continue_from(self, state: StateSnapshot) -> None:
        """Pass on the answers that the local graph was given for the remote one's questions."""
        assert self.task is not None
        if (state.metadata or {}).get(_CALLER) != self.caller:
            return
        top = self.task.lineage()[-1]
        given = filter(None, (answer_given(top.run, top.record, question) for question in state.interrupts))
        answers = {question.id: answer for question, answer in given}
        if state.interrupts and not answers:
            raise GraphInterrupt(state.interrupts)
        self.input = Command(resume=answers) if answers else None

    def arguments(self) -> dict[str, Any]:
        modes = [*self.modes, "updates", *(mode for stream in self.listeners for mode in stream.modes)]
        is_command = isinstance(self.input, Command)
        return {
            "if_not_exists": "create",
            **{name: value for name, value in self.options.items() if name not in _OWN_OPTIONS},
            "input": None if is_command else self.input,
            "command": wire.command_json(self.input) if is_command else None,
            "config": wire.sendable(self.config),
            "metadata": {**self.options.get("metadata", {}), **({_CALLER: self.caller} if self.task else {})},
            "checkpoint": None if self.task else wire.checkpoint_of(self.config),
            "stream_mode": ["messages-tuple" if m == "messages" else m for m in dict.fromkeys(modes)],
            "stream_subgraphs": self.subgraphs or bool(self.listeners),
        }

    def chunks(self, event: str, data: Any) -> Iterator[Any]:
        mode, *inside = event.split("|")
        path = tuple(inside)
        if mode == "error":
            raise RemoteException(data)
        if mode == "command" and self.task is not None:
            raise ParentCommand(wire.parent_command(data, self.task.run.ns))
        data = tuple(data) if mode == "messages" else wire.with_interrupts(data)
        if mode == "updates" and not path and INTERRUPT in (data or ()):
            self.questions = [*(self.questions or ()), *data[INTERRUPT]]
        for stream in self.listeners:
            if self.task is not None and mode in stream.modes:
                stream.put(((*parts_of(self.task.ns), *path), mode, data))
        if mode in self.modes and (self.subgraphs or not path):
            yield self._shaped(path, mode, data)

    def _shaped(self, path: tuple[str, ...], mode: str, data: Any) -> Any:
        if self.version == "v2":
            part = {"type": mode, "ns": path, "data": data}
            if mode == "values":
                part["data"], part["interrupts"] = wire.split_interrupts(data)
            return part
        if self.subgraphs:
            return (path, mode, data) if self.tagged else (path, data)
        return (mode, data) if self.tagged else data

    def finish(self) -> None:
        if self.task is not None and self.questions is not None:
            raise GraphInterrupt(tuple(self.questions))
