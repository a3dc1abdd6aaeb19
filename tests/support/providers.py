"""A model provider on loopback, for the real `ChatOpenAI` and `ChatAnthropic` clients.

    provider = Provider(script([("search", {"q": "ferries"})], "There are two."))
    agent = create_agent(provider.openai(), [search])

A *brain* is a function of a `Request`. It returns a text, a list of `(tool, arguments)`, or an HTTP status.
Another process reaches a provider with `openai_at(*provider.address)`.
"""

import itertools
import json
import re
import threading
import uuid
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

API_KEY = "made-up-key-4f1d07"
TOKENS = 15
"""What each reply costs."""

_providers = {}
_numbers = itertools.count()


class Request(NamedTuple):
    body: dict
    headers: dict
    number: int
    """How many requests its provider had before it."""

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def last(self):
        """The text of the last message."""
        return _text(self.messages[-1])

    @property
    def text(self):
        """The text of all the messages, and of the system prompt."""
        return "\n".join(map(_text, [self.body.get("system", ""), *self.messages])).strip()

    @property
    def turn(self):
        """How often the model has spoken in this conversation."""
        return sum(message.get("role") == "assistant" for message in self.messages)

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]


def _text(content):
    if isinstance(content, dict):
        return _text(content.get("content") or content.get("text") or "")
    return content if isinstance(content, str) else " ".join(map(_text, content))


def never_the_same(request):
    return f"Reply {request.number} to {request.last}"


def script(*replies):
    """A brain that goes by the conversation's turn, so that it suits every thread and every attempt."""
    return lambda request: replies[request.turn]


class Provider:
    """One model, and the `requests` that it has had."""

    def __init__(self, brain=never_the_same):
        self.brain, self.requests, self.name = brain, [], f"model-{next(_numbers)}"
        self.address = f"http://127.0.0.1:{_server().server_port}", self.name
        self._lock = threading.Lock()
        _providers[self.name] = self

    @property
    def prompts(self):
        return [request.last for request in self.requests]

    def openai(self, **settings):
        return openai_at(*self.address, **settings)

    def anthropic(self, **settings):
        return anthropic_at(*self.address, **settings)

    def answer(self, body, headers):
        with self._lock:
            self.requests.append(request := Request(body, headers, len(self.requests)))
        return self.brain(request)


def openai_at(url, name, /, **settings):
    from langchain_openai import ChatOpenAI

    usual = {"api_key": API_KEY, "max_retries": 0, "use_responses_api": False, "stream_usage": True}
    return ChatOpenAI(**{"model": name, "base_url": f"{url}/v1"} | usual | settings)


def anthropic_at(url, name, /, **settings):
    from langchain_anthropic import ChatAnthropic

    usual = {"api_key": API_KEY, "max_retries": 0, "max_tokens": 2000}
    return ChatAnthropic(**{"model": name, "base_url": url} | usual | settings)


def _id(prefix):
    return prefix + uuid.uuid4().hex[:24]


def _words(text):
    return re.findall(r"\s*\S+", text)


def _halves(arguments):
    text = json.dumps(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


def _completion(body, text, calls):
    """Return OpenAI's chat completion, whole and as events."""
    head = {"id": _id("chatcmpl-"), "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": 10, "completion_tokens": TOKENS - 10, "total_tokens": TOKENS}
    message = {"role": "assistant", "content": text or None}
    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in _words(text))]
    for index, (name, arguments) in enumerate(calls):
        call, (start, end) = {"id": _id("call_"), "type": "function"}, _halves(arguments)
        whole = call | {"function": {"name": name, "arguments": start + end}}
        message.setdefault("tool_calls", []).append(whole)
        deltas.append(
            {"tool_calls": [call | {"index": index, "function": {"name": name, "arguments": start}}]}
        )
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": end}}]})
    reason = "tool_calls" if calls else "stop"
    parts = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    parts.append({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
    parts.append({"choices": [], "usage": usage})
    events = [f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | part)}" for part in parts]
    choices = [{"index": n, "message": message, "finish_reason": reason} for n in range(body.get("n") or 1)]
    return head | {"object": "chat.completion", "choices": choices, "usage": usage}, [*events, "data: [DONE]"]


def _named(events):
    return [f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}" for kind, data in events]


def _response(body, text, calls):
    """Return the answer of OpenAI's Responses API, whole and as events."""
    items, events = [], []
    if text:
        item = {"type": "message", "id": _id("msg_"), "role": "assistant", "status": "completed"}
        place = {"output_index": 0, "content_index": 0, "item_id": item["id"], "logprobs": []}
        items.append(item | {"content": [{"type": "output_text", "text": text, "annotations": []}]})
        events.append(("response.output_item.added", {"output_index": 0, "item": item | {"content": []}}))
        events += [("response.output_text.delta", place | {"delta": word}) for word in _words(text)]
    for index, (name, arguments) in enumerate(calls):
        item = {"type": "function_call", "id": _id("fc_"), "call_id": _id("call_"), "name": name}
        items.append(item | {"arguments": json.dumps(arguments)})
        events.append(
            ("response.output_item.added", {"output_index": index, "item": item | {"arguments": ""}})
        )
        for half in _halves(arguments):
            delta = {"output_index": index, "item_id": item["id"], "delta": half}
            events.append(("response.function_call_arguments.delta", delta))
    head = {"id": _id("resp_"), "object": "response", "created_at": 1, "model": body["model"], "output": []}
    usage = {"input_tokens": 10, "output_tokens": TOKENS - 10, "total_tokens": TOKENS}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    events = [("response.created", {"response": head}), *events, ("response.completed", {"response": whole})]
    return whole, _named(events)


def _message(body, text, calls):
    """Return Anthropic's message, whole and as events."""
    head = {"id": _id("msg_"), "type": "message", "role": "assistant", "model": body["model"], "content": []}
    usage = {"input_tokens": 10, "output_tokens": TOKENS - 10}
    blocks = [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": _id("toolu_"), "name": name, "input": args} for name, args in calls]
    events = [("message_start", {"message": head | {"usage": usage | {"output_tokens": 0}}})]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": word} for word in _words(text)]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(block["input"])]
        events.append(("content_block_start", {"index": index, "content_block": block | empty}))
        events += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
        events.append(("content_block_stop", {"index": index}))
    end = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    events += [("message_delta", {"delta": end, "usage": usage}), ("message_stop", {})]
    return head | end | {"content": blocks, "usage": usage}, _named(events)


_APIS = {"completions": _completion, "responses": _response, "messages": _message}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # The client was killed or cancelled.
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = _providers[body["model"].partition(":")[0]].answer(body, headers)
        if isinstance(reply, int):
            # Providers do quote a key that they refuse.
            key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
            error = {"type": "error", "message": f"Incorrect API key: {key}" if reply == 401 else "Refused"}
            return self._send(reply, "application/json", json.dumps({"type": "error", "error": error}))
        api = _APIS[self.path.partition("?")[0].rpartition("/")[2]]
        whole, events = api(body, *((reply, ()) if isinstance(reply, str) else ("", reply)))
        if body.get("stream"):
            return self._send(200, "text/event-stream", "".join(f"{event}\n\n" for event in events))
        return self._send(200, "application/json", json.dumps(whole))

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.send_header("set-cookie", "session=made-up-cookie-93be")
        self.end_headers()
        self.wfile.write(text.encode())


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@cache
def _server():
    server = _Server(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
