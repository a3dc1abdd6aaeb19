"""How `create_react_agent` calls its model."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableSequence
from langchain_core.tools import BaseTool

from redraft.engine.signature import is_async
from redraft.errors import ErrorCode, create_error_message
from redraft.integrations.callable import RunnableCallable
from redraft.prebuilt._state import field_of
from redraft.runtime import Runtime

PROMPT_RUNNABLE_NAME = "Prompt"
Prompt: TypeAlias = SystemMessage | str | Callable[..., Any] | Runnable[Any, Any]


class ModelCaller:
    """The bodies of the nodes "agent" and "generate_structured_response"."""

    def __init__(
        self,
        model: Any,
        tools: Sequence[BaseTool],
        builtin_tools: Sequence[dict[str, Any]],
        prompt: Prompt | None,
        response_format: Any,
        name: str | None,
    ) -> None:
        if isinstance(model, str):
            model = _model_named(model)
        self.is_chosen_per_call = callable(model) and not isinstance(model, Runnable)
        if not self.is_chosen_per_call:
            unbound = should_bind_tools(model, tools, len(builtin_tools))
            if unbound and (tools or builtin_tools):
                model = model.bind_tools([*tools, *builtin_tools])
        self.model, self.name, self.prompt = model, name, _prompt_runnable(prompt)
        self.chain = None if self.is_chosen_per_call else self.prompt | model
        pair: Any = response_format if isinstance(response_format, tuple) else (None, response_format)
        self.format_prompt, self.format = pair
        self.prompt_text = _text_of(prompt)

    def node(self, func: Callable[..., Any], afunc: Callable[..., Any]) -> RunnableCallable:
        """Return a node whose fingerprint covers the user's code, so that a correction sees it change."""
        node = RunnableCallable(func, afunc)
        vars(node)["steps"] = (self.prompt, self.model)
        return node

    def call_model(self, state: Any, runtime: Runtime[Any], config: RunnableConfig) -> dict[str, Any]:
        chain = self.chain or self.prompt | self._choose(state, runtime)
        return self._update(state, chain.invoke(_model_input(state), config))

    async def acall_model(self, state: Any, runtime: Runtime[Any], config: RunnableConfig) -> dict[str, Any]:
        chain = self.chain or self.prompt | await self._achoose(state, runtime)
        return self._update(state, await chain.ainvoke(_model_input(state), config))

    def generate_structured_response(self, state: Any, runtime: Runtime[Any], config: RunnableConfig) -> Any:
        model = _chat_model(self._choose(state, runtime)).with_structured_output(self.format)
        return {"structured_response": model.invoke(self._format_input(state), config)}

    async def agenerate_structured_response(
        self, state: Any, runtime: Runtime[Any], config: RunnableConfig
    ) -> Any:
        model = _chat_model(await self._achoose(state, runtime)).with_structured_output(self.format)
        return {"structured_response": await model.ainvoke(self._format_input(state), config)}

    def _choose(self, state: Any, runtime: Runtime[Any]) -> Any:
        if not self.is_chosen_per_call:
            return self.model
        if is_async(self.model):
            raise RuntimeError("Async model callable provided: run this agent with ainvoke() or astream().")
        return self.model(state, runtime)

    async def _achoose(self, state: Any, runtime: Runtime[Any]) -> Any:
        model = self.model(state, runtime) if self.is_chosen_per_call else self.model
        return await model if inspect.isawaitable(model) else model

    def _format_input(self, state: Any) -> list[Any]:
        lead = [] if self.format_prompt is None else [SystemMessage(self.format_prompt)]
        return [*lead, *field_of(state, "messages")]

    def _update(self, state: Any, reply: Any) -> dict[str, Any]:
        reply.name = self.name
        remaining = field_of(state, "remaining_steps")
        if remaining is not None and remaining < 2 and getattr(reply, "tool_calls", None):
            reply = AIMessage("Sorry, need more steps to process this request.", id=reply.id)
        return {"messages": [reply]}


def _model_named(name: str) -> Any:
    try:
        models = import_module("langchain.chat_models")
    except ImportError as error:
        raise ImportError(f"To name a model as {name!r}, install langchain. Or pass a chat model.") from error
    return models.init_chat_model(name)


def _text_of(prompt: Prompt | None) -> Any:
    if isinstance(prompt, SystemMessage):
        return prompt.content
    if isinstance(prompt, ChatPromptTemplate):
        return [getattr(getattr(part, "prompt", None), "template", None) for part in prompt.messages]
    return prompt if isinstance(prompt, str) else None


def _prompt_runnable(prompt: Prompt | None) -> Runnable[Any, Any]:
    if isinstance(prompt, Runnable):
        return prompt
    if prompt is None or isinstance(prompt, str | SystemMessage):
        lead = [] if prompt is None else [SystemMessage(prompt) if isinstance(prompt, str) else prompt]
        return RunnableCallable(lambda s: [*lead, *field_of(s, "messages")], name=PROMPT_RUNNABLE_NAME)
    if not callable(prompt):
        raise ValueError(f"A prompt is a text, a SystemMessage, a function or a Runnable, not {prompt!r}.")
    functions = (None, prompt) if is_async(prompt) else (prompt, None)
    return RunnableCallable(*functions, name=PROMPT_RUNNABLE_NAME)


def _model_input(state: Any) -> Any:
    """Return the state as the prompt sees it: with a hook's `llm_input_messages` as its messages."""
    if chosen := field_of(state, "llm_input_messages"):
        state = copy.copy(state)
        if isinstance(state, dict):
            state["messages"] = chosen
        else:
            object.__setattr__(state, "messages", chosen)
    _check_calls_are_answered(field_of(state, "messages") or ())
    return state


def _check_calls_are_answered(messages: Sequence[Any]) -> None:
    answered = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
    calls = (call for message in messages if isinstance(message, AIMessage) for call in message.tool_calls)
    if unanswered := [call for call in calls if call["id"] not in answered]:
        message = (
            "Found AIMessages with tool_calls that do not have a corresponding ToolMessage, which models "
            f"refuse: {unanswered[:3]}. Add a ToolMessage for each call, or remove the call."
        )
        raise ValueError(create_error_message(message=message, error_code=ErrorCode.INVALID_CHAT_HISTORY))


def _model_step(model: Any) -> Any:
    steps = model.steps if isinstance(model, RunnableSequence) else ()
    return next((step for step in steps if isinstance(step, RunnableBinding | BaseChatModel)), model)


def _chat_model(model: Any) -> BaseChatModel:
    """Return the model without its bound tools, or the chain around it."""
    model = _model_step(model)
    while isinstance(model, RunnableBinding):
        model = model.bound
    if not hasattr(model, "with_structured_output"):
        raise TypeError(f"response_format needs a chat model, but the model is a {type(model).__name__}.")
    return model  # type: ignore[no-any-return]


def should_bind_tools(model: Any, tools: Sequence[BaseTool], num_builtin: int = 0) -> bool:
    """Say whether the model has no tools bound yet. Those that it has must be the agent's."""
    model = _model_step(model)
    if not isinstance(model, RunnableBinding) or "tools" not in model.kwargs:
        return True
    bound = model.kwargs["tools"]
    if len(bound) != len(tools) + num_builtin:
        raise ValueError(
            f"The model has {len(bound)} tools bound, but the agent was given {len(tools) + num_builtin}. "
            "Pass the same tools to both, or leave bind_tools() to the agent."
        )
    names = {spec.get("function", spec).get("name") for spec in bound}
    if missing := {tool.name for tool in tools} - names:
        raise ValueError(f"Missing tools {missing} in the model's bind_tools(). Bind them, or bind none.")
    return False
