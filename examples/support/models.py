"""The desk's model: a script that needs no key, or the chat model that the environment names."""

import json
import os
import re
import uuid

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool


class ScriptedModel(BaseChatModel):
    """Plays the agent or the clerk, by the tools that it is given. It counts a word as a token.

    It holds no iterator or counter, and its answer follows from the messages alone, so its calls are
    recorded and reused like those of a real model.
    """

    model: str = "scripted"

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **kwargs):
        start = max(place for place, message in enumerate(messages) if message.type == "human")
        results = {message.name: message for message in messages[start:] if message.type == "tool"}
        is_clerk = any(tool["function"]["name"] == "find_order" for tool in tools)
        reply = (as_clerk if is_clerk else as_agent)(messages[start].text, results)
        read, written = sum(map(count_words, messages)), count_words(reply)
        reply.usage_metadata = {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
        }
        return ChatResult(generations=[ChatGeneration(message=reply)])


def count_words(message):
    return len(f"{message.text} {getattr(message, 'tool_calls', '') or ''}".split())


def calling(**calls):
    """Return a reply that calls each named tool with its arguments."""
    made = [{"name": name, "args": args, "id": uuid.uuid4().hex} for name, args in calls.items()]
    return AIMessage("", tool_calls=made)


def first(pattern, text):
    found = re.search(pattern, text)
    return found and found[0]


def as_clerk(question, results):
    if "find_order" not in results:
        return calling(find_order={"order": first(r"[A-Z]-\d+", question) or question})
    try:
        order = json.loads(results["find_order"].text)
    except ValueError:
        return AIMessage(results["find_order"].text)
    lookups = {"look_up_price": {"item": order["item"]}, "track_parcel": {"parcel": order["parcel"]}}
    lookups["read_policy"] = {}
    if "read_policy" not in results:
        return calling(**lookups)
    return AIMessage(" ".join([f"The customer is {order['customer']}.", *(results[n].text for n in lookups)]))


def as_agent(request, results):
    if not (order := first(r"\b[A-Z]-\d+", request)):
        return AIMessage("Which order is this about? Its number looks like A-17.")
    if "ask_clerk" not in results:
        return calling(ask_clerk={"order": order})
    facts = results["ask_clerk"].text
    price, customer = first(r"\d+(\.\d+)?(?= euros)", facts), first(r"\S+@\S+\w", facts)
    if not (price and customer and "damaged" in facts):
        return AIMessage(f"No refund is due for order {order}. {facts}")
    if "refund" not in results:
        return calling(refund={"order": order, "amount": json.loads(price)})
    if results["refund"].status == "error":
        return AIMessage(f"The refund of {price} euros was not made, so I sent no mail about it.")
    if "send_email" not in results:
        text = f"We are sorry about order {order}, and have refunded {price} euros."
        return calling(send_email={"to": customer, "text": text})
    told = "but no mail was sent" if results["send_email"].status == "error" else f"and {customer} was told"
    return AIMessage(f"Order {order} was refunded with {price} euros, {told}.")


def configured_model():
    """Return the model that `SUPPORT_MODEL` names, or else the script."""
    name, base_url = os.environ.get("SUPPORT_MODEL"), os.environ.get("SUPPORT_BASE_URL")
    if not name:
        return ScriptedModel()
    if ".py:" in name:
        from redraft.compat.loading import load_object

        return load_object(name)
    try:
        from langchain.chat_models import init_chat_model
    except ModuleNotFoundError as error:
        raise RuntimeError('--model needs LangChain. In the clone, run: pip install ".[demo]"') from error

    if not base_url:
        return init_chat_model(name)
    # Not OPENAI_API_KEY, which is meant for another server. A local one takes any key.
    key = os.environ.get("SUPPORT_API_KEY", "unused")
    return init_chat_model(
        name.removeprefix("openai:"), model_provider="openai", base_url=base_url, api_key=key
    )
