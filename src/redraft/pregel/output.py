"""The shapes in which results and chunks reach the caller."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from redraft.constants import INTERRUPT, ROOT
from redraft.engine.listeners import Chunk
from redraft.engine.model.addresses import parts_of
from redraft.engine.run import Run
from redraft.engine.scheduler import Outcome
from redraft.types import GraphOutput, StreamMode

if TYPE_CHECKING:
    from redraft.pregel.main import Pregel

SKIP: Any = object()


def check_version(version: str) -> None:
    if version not in ("v1", "v2"):
        raise ValueError(f"version must be 'v1' or 'v2', not {version!r}")


def result_of(graph: Pregel, run: Run, outcome: Outcome, version: str) -> Any:
    value, interrupts = outcome
    if interrupts and isinstance(run.options.output_keys, str) and run.options.output_keys != ROOT:
        value = None  # An entrypoint that paused has returned nothing.
    if version == "v2":
        return GraphOutput(_coerced(graph._output_view, value), tuple(interrupts))
    if not interrupts:
        return value
    return {**(value if isinstance(value, dict) else {}), INTERRUPT: list(interrupts)}


def _coerced(view: Any, value: Any) -> Any:
    return value if view is None else view.coerce(value)


def as_list(modes: StreamMode | Sequence[StreamMode] | None) -> list[StreamMode]:
    return [modes] if isinstance(modes, str) else list(modes or ())


class Format:
    """Turns a run's chunks into what one call to `stream` yields."""

    def __init__(self, graph: Pregel, run: Run, options: Mapping[str, Any]) -> None:
        asked = options.get("stream_mode")
        if asked is None:
            asked = "values" if run.parent is not None else graph.stream_mode
        self.graph, self.path = graph, parts_of(run.ns)
        self.modes, self.tagged = as_list(asked), not isinstance(asked, str)
        self.subgraphs, self.version = options.get("subgraphs", False), options.get("version", "v1")
        check_version(self.version)
        self.printed = as_list(options.get("print_mode"))
        if graph.debug if options.get("debug") is None else options["debug"]:
            self.printed += ["values", "updates"]

    def __call__(self, chunk: Chunk) -> Any:
        path, mode, data = chunk
        if mode in self.printed:
            where = f"[graph={path}]" if self.subgraphs and path else ""
            print(f"\033[1m[{mode}]\033[0m{where} {data!r}")
        if mode not in self.modes:
            return SKIP
        if self.version == "v2":
            return self._part(path, mode, data)
        if self.subgraphs:
            return (path, mode, data) if self.tagged else (path, data)
        return (mode, data) if self.tagged else data

    def _part(self, path: tuple[str, ...], mode: str, data: Any) -> dict[str, Any]:
        part = {"type": mode, "ns": path, "data": data}
        is_own = path == self.path
        if mode == "values":
            interrupts = ()
            if isinstance(data, dict) and INTERRUPT in data:
                data = dict(data)
                interrupts = data.pop(INTERRUPT)
            part |= {
                "data": _coerced(self.graph._output_view, data) if is_own else data,
                "interrupts": interrupts,
            }
        elif is_own and (mode == "checkpoints" or (mode == "debug" and data["type"] == "checkpoint")):
            payload = data if mode == "checkpoints" else data["payload"]
            if payload["metadata"]["step"] >= 0 and isinstance(payload["values"], dict):
                payload["values"] = _coerced(self.graph._state_view, payload["values"])
        return part
