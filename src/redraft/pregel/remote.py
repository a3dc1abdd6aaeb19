"""A graph on a server, used as if it were local."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from typing import Any, NoReturn, Self

from redraft.constants import CONF, INTERRUPT
from redraft.drivers.calls import ambient_config
from redraft.errors import UnsupportedError
from redraft.pregel import _remote_wire as wire
from redraft.pregel import configs
from redraft.pregel._remote_call import RemoteCall, RemoteException
from redraft.pregel.runnable import LikeRunnable
from redraft.types import GraphOutput, StateSnapshot

__all__ = ["RemoteException", "RemoteGraph"]

Config = Mapping[str, Any]
_PAGE = 100


def _sdk() -> Any:
    try:
        import langgraph_sdk.errors
    except ImportError as error:
        raise ImportError(
            "RemoteGraph needs langgraph-sdk. Install Redraft with its `remote` extra, "
            "or run: pip install langgraph-sdk"
        ) from error
    return langgraph_sdk


class RemoteGraph(LikeRunnable):
    """Calls an assistant on a Redraft or LangGraph server. It can be a node of a local graph.

    Keywords that a method does not name, such as `headers`, go to the SDK's call.
    """

    def __init__(
        self,
        assistant_id: str,
        /,
        *,
        url: str | None = None,
        api_key: str | None = None,
        headers: dict[str, str] | None = None,
        client: Any = None,
        sync_client: Any = None,
        config: Config | None = None,
        name: str | None = None,
        distributed_tracing: bool = False,
    ) -> None:
        if distributed_tracing:
            raise UnsupportedError("distributed_tracing is not supported. Trace on the server instead.")
        if url is None and client is None and sync_client is None:
            raise ValueError("RemoteGraph needs a `url`, a `client` or a `sync_client`")
        self.assistant_id, self.name, self.config = assistant_id, name or assistant_id, config
        how = {"url": url, "api_key": api_key, "headers": headers}
        how = {key: value for key, value in how.items() if value is not None}
        self.client = _sdk().get_client(**how) if client is None and url else client
        self.sync_client = _sdk().get_sync_client(**how) if sync_client is None and url else sync_client

    def _client(self, name: str) -> Any:
        if (client := getattr(self, name)) is None:
            raise ValueError(f"This call needs a RemoteGraph that was given a `url` or a `{name}`")
        return client

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        twin = copy.copy(self)
        vars(twin).update(update or {})
        return twin

    def with_config(self, config: Config | None = None, **kwargs: Any) -> Self:
        return self.copy({"config": configs.merge(self.config, config, kwargs)})

    def _call(self, input: Any, config: Config | None, options: Mapping[str, Any]) -> RemoteCall:
        return RemoteCall(input, configs.for_call(self.config, ambient_config(), config), options)

    def _run(self, call: RemoteCall) -> Iterator[Any]:
        client = self._client("sync_client")
        if call.may_have_begun:
            with suppress(_sdk().errors.NotFoundError):
                call.continue_from(wire.snapshot_of(client.threads.get_state(call.thread_id)))
        for part in client.runs.stream(call.thread_id, self.assistant_id, **call.arguments()):
            yield from call.chunks(part.event, part.data)
        call.finish()

    async def _arun(self, call: RemoteCall) -> AsyncIterator[Any]:
        client = self._client("client")
        if call.may_have_begun:
            with suppress(_sdk().errors.NotFoundError):
                call.continue_from(wire.snapshot_of(await client.threads.get_state(call.thread_id)))
        async for part in client.runs.stream(call.thread_id, self.assistant_id, **call.arguments()):
            for chunk in call.chunks(part.event, part.data):
                yield chunk
        call.finish()

    def stream(self, input: Any, config: Config | None = None, **options: Any) -> Iterator[Any]:
        return self._run(self._call(input, config, options))

    def astream(self, input: Any, config: Config | None = None, **options: Any) -> AsyncIterator[Any]:
        return self._arun(self._call(input, config, options))

    def invoke(self, input: Any, config: Config | None = None, **options: Any) -> Any:
        call, last = self._call(input, config, options | _VALUES), None
        for last in self._run(call):  # noqa: B007
            pass
        return _result(call, last, options)

    async def ainvoke(self, input: Any, config: Config | None = None, **options: Any) -> Any:
        call, last = self._call(input, config, options | _VALUES), None
        async for last in self._arun(call):  # noqa: B007
            pass
        return _result(call, last, options)

    def _place(self, config: Config) -> dict[str, Any]:
        merged = configs.merge(self.config, config)
        if merged[CONF].get("thread_id") is None:
            raise ValueError("Name the thread, with a config such as {'configurable': {'thread_id': '1'}}")
        return {"thread_id": str(merged[CONF]["thread_id"]), "checkpoint": wire.checkpoint_of(merged)}

    def get_state(self, config: Config, **options: Any) -> StateSnapshot:
        threads = self._client("sync_client").threads
        return wire.snapshot_of(threads.get_state(**self._place(config), **options))

    async def aget_state(self, config: Config, **options: Any) -> StateSnapshot:
        threads = self._client("client").threads
        return wire.snapshot_of(await threads.get_state(**self._place(config), **options))

    def get_state_history(self, config: Config, **options: Any) -> Iterator[StateSnapshot]:
        pages = _Pages(self._place(config), **options)
        while pages.left:
            yield from pages.take(self._client("sync_client").threads.get_history(**pages.next()))

    async def aget_state_history(self, config: Config, **options: Any) -> AsyncIterator[StateSnapshot]:
        pages = _Pages(self._place(config), **options)
        while pages.left:
            for state in pages.take(await self._client("client").threads.get_history(**pages.next())):
                yield state

    def update_state(self, config: Config, values: Any, as_node: str | None = None, **options: Any) -> Any:
        options |= {**self._place(config), "values": values, "as_node": as_node}
        return wire.config_of(self._client("sync_client").threads.update_state(**options)["checkpoint"])

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, **options: Any
    ) -> Any:
        options |= {**self._place(config), "values": values, "as_node": as_node}
        return wire.config_of((await self._client("client").threads.update_state(**options))["checkpoint"])

    def bulk_update_state(self, config: Config, updates: Any) -> NoReturn:
        raise UnsupportedError("The server takes one update at a time. Call update_state for each.")

    async def abulk_update_state(self, config: Config, updates: Any) -> NoReturn:
        self.bulk_update_state(config, updates)

    def get_graph(self, config: Any = None, **options: Any) -> Any:
        return wire.drawing_of(self._client("sync_client").assistants.get_graph(self.assistant_id, **options))

    async def aget_graph(self, config: Any = None, **options: Any) -> Any:
        return wire.drawing_of(
            await self._client("client").assistants.get_graph(self.assistant_id, **options)
        )


_VALUES = {"stream_mode": "values", "subgraphs": False, "version": "v1"}


def _result(call: RemoteCall, last: Any, options: Mapping[str, Any]) -> Any:
    values, questions = wire.split_interrupts(last)[0], call.questions or []
    if options.get("version") == "v2":
        return GraphOutput(values, tuple(questions))
    return {**(values if isinstance(values, dict) else {}), INTERRUPT: questions} if questions else values


class _Pages:
    def __init__(
        self,
        place: Config,
        *,
        filter: Any = None,
        before: Any = None,
        limit: int | None = None,
        **options: Any,
    ) -> None:
        self.arguments = {**place, **options, "metadata": filter}
        self.before, self.left = wire.checkpoint_of(before), (1 << 62) if limit is None else limit

    def next(self) -> dict[str, Any]:
        return {**self.arguments, "before": self.before, "limit": min(self.left, _PAGE)}

    def take(self, page: list[Any]) -> list[StateSnapshot]:
        self.left = self.left - _PAGE if len(page) == _PAGE else 0
        self.before = page[-1]["checkpoint"] if page else None
        return [wire.snapshot_of(state) for state in page]
