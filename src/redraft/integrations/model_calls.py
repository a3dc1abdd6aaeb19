"""Recording and replaying the calls of LangChain's chat models. `hooks` puts these functions in place."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing
from typing import Any, Final

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult

from redraft.calls.keys import call_settings, digest, settings_of
from redraft.calls.ledger import lane_here
from redraft.calls.open_call import OpenCall, Replay
from redraft.channels.base import MISSING
from redraft.drivers import aio
from redraft.drivers.blocking import serve
from redraft.engine.effects import Steps
from redraft.errors import UnstorableValueError

_CONTINUES: Final = ("use_previous_response_id", "use_previous_interaction_id")
"""With one of these fields set, a model sends the id of its last response in place of the history."""


class _ModelCall(OpenCall):
    model: Any
    settings: bytes

    def finish_with(self, messages: Sequence[BaseMessage]) -> Steps[None]:
        """Record a model's messages. One that the call has changed, as a scripted one, is never replayed."""
        if digest(settings_of(self.model)) != self.settings:
            self.key = b""
        first, *others = map(_without_headers, messages) if messages else [MISSING]
        if others:
            self.extra["choices"] = others
        usage = getattr(first, "usage_metadata", None) or {}
        return self.finish(first, tokens=usage.get("total_tokens", 0))


def _begin(
    model: Any, messages: Sequence[Any], stop: Any, kwargs: Any, config: Any = None
) -> _ModelCall | None:
    lane = lane_here(config)
    if lane is None or not lane.ledger.task.run.options.records_calls:
        return None
    try:
        request = lane.ledger.recorder.encode_messages(messages)
    except UnstorableValueError:
        request = None
    settings, continued = digest(settings_of(model)), None
    if any(vars(model).get(name) for name in _CONTINUES):
        continued = [message.response_metadata.get("id") for message in messages if message.type == "ai"][-1:]
    key = settings and digest([settings, stop, call_settings(kwargs), continued])
    call = _ModelCall(lane, "model", _name_of(model), request, key)
    call.model, call.settings = model, settings
    return call


def _name_of(model: Any) -> str:
    names = (vars(model).get(name) for name in ("model_name", "model", "model_id", "deployment_name", "name"))
    return next((name for name in names if name and isinstance(name, str)), type(model).__name__)


def _without_headers(message: BaseMessage) -> BaseMessage:
    if "headers" not in message.response_metadata:
        return message
    metadata = {name: value for name, value in message.response_metadata.items() if name != "headers"}
    return message.model_copy(update={"response_metadata": metadata})


def _marked(message: Any) -> Any:
    """Return a replayed message as callbacks and streams get it: marked, and with no tokens to count."""
    metadata = {n: v for n, v in message.response_metadata.items() if n not in ("token_usage", "usage")}
    return message.model_copy(
        update={"response_metadata": metadata | {"reused": True}, "usage_metadata": None}
    )


def _as_chunk(message: Any) -> AIMessageChunk:
    if isinstance(message, AIMessageChunk):
        return message
    fields = {name: value for name, value in vars(message).items() if name in AIMessage.model_fields}
    fields.update(type="AIMessageChunk", chunk_position="last")
    return AIMessageChunk(**fields)


def _result(replay: Replay, manager: Any) -> ChatResult:
    """Return a record as a model's result, and have the callbacks' run end with its marked copy."""
    messages = [message_chunk_to_message(m) for m in (replay.value(), *replay.extra.get("choices", ()))]
    if manager is not None:
        end = manager.on_llm_end
        shown = LLMResult(generations=[[ChatGeneration(message=_marked(message)) for message in messages]])
        manager.on_llm_end = lambda response, **kwargs: end(shown, reused=True, **kwargs)
    return ChatResult(generations=[ChatGeneration(message=message) for message in messages])


def _token(result: ChatResult) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=_marked(_as_chunk(result.generations[0].message)))


def generate(
    original: Any, model: Any, /, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
) -> Any:
    if (call := _begin(model, messages, stop, kwargs)) is None:
        return original(model, messages, stop, run_manager, **kwargs)
    if (replay := serve(call.replay())) is not None:
        result = _result(replay, run_manager)
        if run_manager and model._should_stream(async_api=False, run_manager=run_manager, **kwargs):
            chunk = _token(result)
            run_manager.on_llm_new_token(chunk.text, chunk=chunk)
        return result
    with call.inside():
        result = original(model, messages, stop, run_manager, **kwargs)
    serve(call.finish_with([generation.message for generation in result.generations]))
    return result


async def agenerate(
    original: Any, model: Any, /, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
) -> Any:
    if (call := _begin(model, messages, stop, kwargs)) is None:
        return await original(model, messages, stop, run_manager, **kwargs)
    if (replay := await aio.serve(call.replay())) is not None:
        result = _result(replay, run_manager)
        if run_manager and model._should_stream(async_api=True, run_manager=run_manager, **kwargs):
            chunk = _token(result)
            await run_manager.on_llm_new_token(chunk.text, chunk=chunk)
        return result
    with call.inside():
        result = await original(model, messages, stop, run_manager, **kwargs)
    await aio.serve(call.finish_with([generation.message for generation in result.generations]))
    return result


def _begin_stream(model: Any, input: Any, config: Any, kwargs: dict[str, Any], *, is_async: bool) -> Any:
    """A model that does not stream is invoked, and recorded there."""
    others = {name: value for name, value in kwargs.items() if name != "stop"}
    if not model._should_stream(async_api=is_async, **others | {"stream": True}):
        return None
    return _begin(model, model._convert_input(input).to_messages(), kwargs.get("stop"), others, config)


def _replaying(model: Any, replay: Replay) -> Any:
    """Return a copy of a model that streams a record, so that callbacks see the call as ever."""

    def chunks(*args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        yield ChatGenerationChunk(message=_marked(_as_chunk(replay.value())))

    async def achunks(*args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in chunks():
            yield chunk

    copy = model.model_copy(update={"rate_limiter": None, "require_finish_signal": False})
    vars(copy).update(_stream=chunks, _astream=achunks)
    return copy


def _merged(chunks: list[AIMessageChunk]) -> list[BaseMessage]:
    return [chunks[0] + chunks[1:]]


def stream(original: Any, model: Any, /, input: Any, config: Any = None, **kwargs: Any) -> Iterator[Any]:
    """A stream that its reader abandons leaves no record."""
    if (call := _begin_stream(model, input, config, kwargs, is_async=False)) is None:
        yield from original(model, input, config, **kwargs)
    elif (replay := serve(call.replay())) is not None:
        list(original(_replaying(model, replay), input, config, **kwargs))
        yield _as_chunk(replay.result)
    else:
        chunks = []
        try:
            with closing(original(model, input, config, **kwargs)) as live:
                for chunk in live:
                    chunks.append(chunk)
                    yield chunk
        except Exception as error:
            call.fail(error)
            raise
        serve(call.finish_with(_merged(chunks)))


async def astream(
    original: Any, model: Any, /, input: Any, config: Any = None, **kwargs: Any
) -> AsyncIterator[Any]:
    call = _begin_stream(model, input, config, kwargs, is_async=True)
    if call is not None and (replay := await aio.serve(call.replay())) is not None:
        async for _ in original(_replaying(model, replay), input, config, **kwargs):
            pass
        yield _as_chunk(replay.result)
        return
    chunks = []
    try:
        async with aclosing(original(model, input, config, **kwargs)) as live:
            async for chunk in live:
                chunks.append(chunk)
                yield chunk
    except Exception as error:
        if call is not None:
            call.fail(error)
        raise
    if call is not None:
        await aio.serve(call.finish_with(_merged(chunks)))
