"""A replayed call shows in streams and to callbacks, marked, and costs nothing."""

import pytest
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler

from redraft.types import Command
from tests.calls.nodes import RETRYING, answer, drafting, driven, noting
from tests.support.building import THREAD, both_drivers
from tests.support.providers import TOKENS, Provider

pytestmark = pytest.mark.filterwarnings("ignore:.*beta")


async def astreamed(model):
    return "".join([chunk.text async for chunk in model.astream("Hi")])


def node_for(way, model):
    async def amake():
        return (await model.ainvoke("Hi")).text if way == "ainvoke" else await astreamed(model)

    makers = {
        "invoke": lambda: model.invoke("Hi").text,
        "stream": lambda: "".join(chunk.text for chunk in model.stream("Hi")),
        "events": lambda: model.stream_events("Hi", version="v3").output.text,
    }
    return drafting(makers.get(way, amake))


WAYS = ["invoke", "stream", "ainvoke", "astream"]


@pytest.mark.parametrize("way", WAYS)
def test_the_messages_stream_shows_a_replayed_reply_once(way, client, provider):
    graph = driven(node_for(way, client(provider)))

    live, replayed = (
        [chunk for chunk, _ in graph.stream(given, THREAD, stream_mode="messages") if chunk.text]
        for given in ({}, Command(resume=True))
    )

    assert ["".join(chunk.text for chunk in chunks) for chunks in (live, replayed)] == ["Reply 0 to Hi"] * 2
    assert [chunk.response_metadata.get("reused") for chunk in (*live, *replayed)] == [None] * 4 + [True]
    assert replayed[0].id == live[0].id and replayed[0].usage_metadata is None


class Ends(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_llm_end(self, response, **kwargs):
        self.seen.append(response.generations[0][0].message.response_metadata.get("reused", False))

    def on_tool_end(self, output, **kwargs):
        self.seen.append(kwargs.get("reused", False))


@pytest.mark.parametrize("way", [*WAYS, "events"])
def test_callbacks_see_a_replayed_reply_that_adds_no_tokens(way, client, provider):
    graph, ends, usage = driven(node_for(way, client(provider))), Ends(), UsageMetadataCallbackHandler()

    for given in ({}, Command(resume=True)):
        graph.invoke(given, THREAD | {"callbacks": [ends, usage]})

    assert ends.seen == [False, True]
    assert sum(each["total_tokens"] for each in usage.usage_metadata.values()) == TOKENS
    assert [step.tokens for step in graph.get_steps(THREAD)] == [TOKENS]
    assert [(call.tokens, call.origin) for call in graph.get_calls(THREAD)] == [(TOKENS, "ran")]


def test_a_step_costs_each_request_once_however_often_it_starts():
    provider = Provider(lambda request: 429 if request.number == 1 else "Fine")
    model = provider.openai()
    graph = driven((drafting(lambda: [model.invoke(prompt).text for prompt in "ab"]), RETRYING))
    graph.invoke({}, THREAD)
    answer(graph)

    assert [step.tokens for step in graph.get_steps(THREAD)] == [2 * TOKENS]


@both_drivers
def test_the_tools_stream_and_callbacks_show_a_replayed_tool(via):
    search, ends = noting("search", []), Ends()
    graph = via(driven(drafting(lambda: search.invoke({"q": "a"}))))

    live, replayed = (
        list(graph.stream(given, THREAD | {"callbacks": [ends]}, stream_mode="tools"))
        for given in ({}, Command(resume=True))
    )

    assert [(event["event"], event.get("reused")) for event in live + replayed] == [
        (name, mark) for mark in (None, True) for name in ("tool-started", "tool-finished")
    ]
    assert (replayed[0]["input"], replayed[1]["output"]) == ({"q": "a"}, "search a #1")
    assert ends.seen == [False, True]
