"""A chat model that plays a script."""

import json
import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field


def call(name, id=None, /, **args):
    """A tool call. Its id is the tool's name unless one is given."""
    return {"name": name, "args": args, "id": id or name, "type": "tool_call"}


def calling(*calls):
    """A reply that only calls tools."""
    return AIMessage("", tool_calls=list(calls))


class ScriptedModel(BaseChatModel):
    """Gives its `replies` in order, each a text or an `AIMessage`, and streams them word by word.

    `prompts` holds the messages of each call. A call past the end of the script fails.
    """

    replies: list
    structured: object = None
    prompts: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def with_structured_output(self, schema, **kwargs):
        def answer(messages):
            self.prompts.append(messages)
            return self.structured

        return RunnableLambda(answer)

    def _next(self, messages):
        turn = len(self.prompts)
        assert turn < len(self.replies), f"the script has no reply {turn + 1}"
        self.prompts.append(messages)
        reply = self.replies[turn]
        return AIMessage(reply) if isinstance(reply, str) else reply.model_copy(deep=True)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        reply = self._next(messages)
        chunks = [AIMessageChunk(word) for word in re.findall(r"\s*\S+", reply.content)]
        for index, each in enumerate(reply.tool_calls):
            piece = {"name": each["name"], "args": json.dumps(each["args"]), "id": each["id"], "index": index}
            chunks.append(AIMessageChunk("", tool_call_chunks=[piece]))
        chunks = chunks or [AIMessageChunk("")]
        chunks[-1].chunk_position = "last"
        for chunk in chunks:
            yield ChatGenerationChunk(message=chunk)
