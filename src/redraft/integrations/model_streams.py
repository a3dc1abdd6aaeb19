"""Recording and replaying what chat models stream: chunks, or the events of `stream_events(version="v3")`.

A stream that its reader abandons leaves no record.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from itertools import islice
from typing import Any

from langchain_core.language_models import chat_models
from langchain_core.messages import AIMessageChunk, message_chunk_to_message
from langchain_core.outputs import ChatGenerationChunk

from redraft.calls.lanes import entered
from redraft.calls.ledger import lane_here
from redraft.calls.open_call import Replay
from redraft.checkpoint.log.message_parts import without_headers
from redraft.drivers import aio
from redraft.drivers.blocking import serve
from redraft.integrations.model_calls import ModelCall, as_chunk, begin, end_as_reused, marked


def _begin_stream(model: Any, input: Any, config: Any, kwargs: dict[str, Any], *, is_async: bool) -> Any:
    """A model that does not stream is invoked, and recorded there."""
    others = {name: value for name, value in kwargs.items() if name != "stop"}
    if not model._should_stream(async_api=is_async, **others | {"stream": True}):
        return None
    return begin(model, model._convert_input(input).to_messages(), kwargs.get("stop"), others, config)


def _recorded(replay: Replay) -> Iterator[AIMessageChunk]:
    """Yield a record as one chunk. One that failed gives what it had streamed, and then its error."""
    if "partial" in replay.extra:
        yield replay.extra["partial"]
    yield as_chunk(replay.value())


def _replaying(model: Any, replay: Replay) -> Any:
    """Return a copy of a model that streams a record, so that callbacks see the call as ever."""

    def chunks(*args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        return (ChatGenerationChunk(message=marked(chunk)) for chunk in _recorded(replay))

    async def achunks(*args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in chunks():
            yield chunk

    copy = model.model_copy(update={"rate_limiter": None, "require_finish_signal": False})
    vars(copy).update(_stream=chunks, _astream=achunks)
    return copy


def _fail(call: ModelCall, error: Exception, chunks: list[AIMessageChunk]) -> None:
    if chunks:
        call.extra["partial"] = without_headers(chunks[0] + chunks[1:])
    call.fail(error)


def stream(original: Any, model: Any, /, input: Any, config: Any = None, **kwargs: Any) -> Iterator[Any]:
    if (call := _begin_stream(model, input, config, kwargs, is_async=False)) is None:
        yield from original(model, input, config, **kwargs)
    elif (replay := serve(call.replay())) is not None:
        recorded = _recorded(replay)
        with closing(original(_replaying(model, replay), input, config, **kwargs)) as shown:
            for _ in shown:
                yield from islice(recorded, 1)
    else:
        chunks: list[AIMessageChunk] = []
        with closing(original(model, input, config, **kwargs)) as live:
            while (chunk := _next(call, live, chunks)) is not None:
                chunks.append(chunk)
                yield chunk
        serve(call.finish_with([chunks[0] + chunks[1:]]))


async def astream(
    original: Any, model: Any, /, input: Any, config: Any = None, **kwargs: Any
) -> AsyncIterator[Any]:
    if (call := _begin_stream(model, input, config, kwargs, is_async=True)) is None:
        async with aclosing(original(model, input, config, **kwargs)) as live:
            async for chunk in live:
                yield chunk
    elif (replay := await aio.serve(call.replay())) is not None:
        recorded = _recorded(replay)
        async with aclosing(original(_replaying(model, replay), input, config, **kwargs)) as shown:
            async for _ in shown:
                for chunk in islice(recorded, 1):
                    yield chunk
    else:
        chunks: list[AIMessageChunk] = []
        async with aclosing(original(model, input, config, **kwargs)) as live:
            while (chunk := await _anext(call, live, chunks)) is not None:
                chunks.append(chunk)
                yield chunk
        await aio.serve(call.finish_with([chunks[0] + chunks[1:]]))


def _next(call: ModelCall, live: Iterator[Any], chunks: list[AIMessageChunk]) -> Any:
    """Return a stream's next item, or None. The model's code is inside the call, and the reader's is not."""
    try:
        with entered(call.lane):
            return next(live, None)
    except Exception as error:
        _fail(call, error, chunks)
        raise


async def _anext(call: ModelCall, live: AsyncIterator[Any], chunks: list[AIMessageChunk]) -> Any:
    try:
        with entered(call.lane):
            return await anext(live, None)
    except Exception as error:
        _fail(call, error, chunks)
        raise


def _begin_events(model: Any, messages: Any, kwargs: dict[str, Any]) -> ModelCall | None:
    """`invoke` uses events too if a handler asks for them, and then the call has begun already."""
    lane = lane_here()
    if lane is None or (isinstance(lane.call, ModelCall) and lane.call.model is model):
        return None
    others = {name: value for name, value in kwargs.items() if name not in ("stop", "run_manager")}
    return begin(model, messages, kwargs.get("stop"), others)


def _giving_events(model: Any, replay: Replay, manager: Any) -> Any:
    """Return a copy of a model whose events are those of a record."""
    message = message_chunk_to_message(replay.value())
    end_as_reused(manager, [message])

    def given(*args: Any, **kwargs: Any) -> Any:
        return chat_models.message_to_events(message, message_id=message.id)  # type: ignore[attr-defined]

    async def agiven(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for event in given():
            yield event

    copy = model.model_copy(update={"require_finish_signal": False})
    vars(copy).update(_stream_chat_model_events=given, _astream_chat_model_events=agiven)
    return copy


def _shadow(stream: Any) -> Any:
    """Return a stream that gathers the message first. The reader gets its end once that is recorded."""
    shadow = chat_models.ChatModelStream(message_id=stream.message_id)  # type: ignore[attr-defined]
    shadow._generation_info = stream._generation_info
    return shadow


def events(original: Any, model: Any, /, messages: Any, *, stream: Any, **kwargs: Any) -> Iterator[Any]:
    if (call := _begin_events(model, messages, kwargs)) is None:
        yield from original(model, messages, stream=stream, **kwargs)
    elif (replay := serve(call.replay())) is not None:
        copy = _giving_events(model, replay, kwargs["run_manager"])
        yield from original(copy, messages, stream=stream, **kwargs)
    else:
        shadow = _shadow(stream)
        with closing(original(model, messages, stream=shadow, **kwargs)) as live:
            while (event := _next(call, live, [])) is not None:
                if event["event"] == "message-finish":
                    serve(call.finish_with([shadow.output_message]))
                stream.dispatch(event)
                yield event


async def aevents(
    original: Any, model: Any, /, messages: Any, *, stream: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    call = _begin_events(model, messages, kwargs)
    if call is not None and (replay := await aio.serve(call.replay())) is not None:
        call, model = None, _giving_events(model, replay, kwargs["run_manager"])
    gathering = stream if call is None else _shadow(stream)
    async with aclosing(original(model, messages, stream=gathering, **kwargs)) as live:
        while (event := await (anext(live, None) if call is None else _anext(call, live, []))) is not None:
            if call is not None:
                if event["event"] == "message-finish":
                    await aio.serve(call.finish_with([gathering.output_message]))
                stream.dispatch(event)
            yield event
