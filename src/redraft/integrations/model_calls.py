"""Recording and replaying the calls of LangChain's chat models. `hooks` puts these functions in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult

from redraft.calls.hiding import hide_credentials_in
from redraft.calls.keys import call_settings, digest, settings_of
from redraft.calls.ledger import lane_here
from redraft.calls.open_call import OpenCall, Replay
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import register_types
from redraft.checkpoint.log.message_parts import without_headers
from redraft.drivers import aio
from redraft.drivers.blocking import serve
from redraft.engine.effects import Steps
from redraft.errors import UnstorableValueError

_CONTINUES: Final = ("use_previous_response_id", "use_previous_interaction_id")
"""With one of these fields set, a model sends the id of its last response in place of the history."""


class ModelCall(OpenCall):
    """A call of a chat model."""

    model: Any
    settings: bytes
    arguments: tuple[Sequence[Any], Any, Any]
    """Its messages, stop words and keywords, with which a replay can make it."""

    def fail(self, error: BaseException) -> None:
        hide_credentials_in(error, self.model)
        super().fail(error)

    def finish_with(self, messages: Sequence[BaseMessage]) -> Steps[None]:
        """Record a model's messages. One that the call has changed, as a scripted one, is never replayed."""
        if digest(settings_of(self.model)) != self.settings:
            self.key = b""
        first, *others = map(without_headers, messages) if messages else [MISSING]
        if others:
            self.extra["choices"] = others
        usage = getattr(first, "usage_metadata", None) or {}
        return self.finish(first, tokens=usage.get("total_tokens", 0))


def begin(
    model: Any, messages: Sequence[Any], stop: Any, kwargs: Any, config: Any = None
) -> ModelCall | None:
    """Begin a model's call, or return None where calls are not recorded."""
    lane = lane_here(config)
    if lane is None or not lane.ledger.task.run.options.records_calls:
        return None
    try:
        request = lane.ledger.recorder.encode_messages(messages)
    except UnstorableValueError:
        request = None
    if isinstance(schema := kwargs.get("response_format"), type):
        register_types(schema)  # A record holds an instance, and the class may be made anew for each call.
    settings, continued = digest(settings_of(model)), None
    if any(vars(model).get(name) for name in _CONTINUES):
        continued = [message.response_metadata.get("id") for message in messages if message.type == "ai"][-1:]
    key = settings and digest([settings, stop, call_settings(kwargs), continued])
    call = ModelCall(lane, "model", _name_of(model), request, key)
    call.model, call.settings, call.arguments = model, settings, (messages, stop, kwargs)
    return call


def _name_of(model: Any) -> str:
    names = (vars(model).get(name) for name in ("model_name", "model", "model_id", "deployment_name", "name"))
    return next((name for name in names if name and isinstance(name, str)), type(model).__name__)


def marked(message: Any) -> Any:
    """Return a replayed message as callbacks and streams get it: marked, and with no tokens to count."""
    metadata = {n: v for n, v in message.response_metadata.items() if n not in ("token_usage", "usage")}
    return message.model_copy(
        update={"response_metadata": metadata | {"reused": True}, "usage_metadata": None}
    )


def as_chunk(message: Any) -> AIMessageChunk:
    if isinstance(message, AIMessageChunk):
        return message
    fields = {name: value for name, value in vars(message).items() if name in AIMessage.model_fields}
    fields.update(type="AIMessageChunk", chunk_position="last")
    return AIMessageChunk(**fields)


def end_as_reused(manager: Any, messages: Sequence[BaseMessage]) -> None:
    """Have the callbacks' run end with marked copies of these messages."""
    end = manager.on_llm_end
    shown = LLMResult(generations=[[ChatGeneration(message=marked(message)) for message in messages]])
    manager.on_llm_end = lambda response, **kwargs: end(shown, reused=True, **kwargs)


def _result(replay: Replay, manager: Any) -> ChatResult:
    messages = [message_chunk_to_message(m) for m in (replay.value(), *replay.extra.get("choices", ()))]
    if manager is not None:
        end_as_reused(manager, messages)
    return ChatResult(generations=[ChatGeneration(message=message) for message in messages])


def _token(result: ChatResult) -> ChatGenerationChunk:
    return ChatGenerationChunk(message=marked(as_chunk(result.generations[0].message)))


def generate(
    original: Any, model: Any, /, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
) -> Any:
    if (call := begin(model, messages, stop, kwargs)) is None:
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
    if (call := begin(model, messages, stop, kwargs)) is None:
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
