"""However a chat model is called, the draft that was approved is the one sent."""

import asyncio
import itertools
import time
import uuid
from multiprocessing.pool import ThreadPool

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnableParallel
from pydantic import BaseModel

from redraft.types import interrupt
from tests.calls.nodes import answer, approved, drafting, driven, gathered, noting, question_of
from tests.support.building import THREAD
from tests.support.providers import Provider, never_the_same

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|unexpected tool content)")
PROMPT = ChatPromptTemplate([("system", "Be brief"), ("user", "{it}")])


def whole(chunks):
    first, *others = chunks
    return first + others


def as_completed(pairs):
    return [reply.text for _, reply in sorted(pairs, key=lambda pair: pair[0])]


async def listed(items):
    return [item async for item in items]


async def by_events(model, prompt):
    events = await listed(model.astream_events(prompt, version="v2"))
    return "".join(event["data"]["chunk"].text for event in events if event["event"].endswith("stream"))


async def by_events_v3(model, prompt):
    return (await (await model.astream_events(prompt, version="v3"))).text


async def by_agenerate(model, prompt):
    result = await model.agenerate([[HumanMessage(prompt)]] * 2)
    return [choices[0].text for choices in result.generations]


async def then(awaitable, function):
    return function(await awaitable)


SYNC = {
    "invoke": (1, lambda m, p: m.invoke(p)),
    "stream": (1, lambda m, p: whole(m.stream(p)).text),
    "batch": (5, lambda m, p: m.batch([p] * 5)),
    "batch_as_completed": (5, lambda m, p: as_completed(m.batch_as_completed([p] * 5))),
    "generate": (2, lambda m, p: [c[0].text for c in m.generate([[HumanMessage(p)]] * 2).generations]),
    "chain": (1, lambda m, p: str((PROMPT | m | StrOutputParser()).invoke({"it": p}))),
    "chain_stream": (1, lambda m, p: "".join((PROMPT | m | StrOutputParser()).stream({"it": p}))),
    "chain_batch": (4, lambda m, p: [reply.text for reply in (PROMPT | m).batch([{"it": p}] * 4)]),
    "parallel": (3, lambda m, p: RunnableParallel(a=m, b=m, c=m).invoke(p)),
    "events_v3": (1, lambda m, p: "".join(m.stream_events(p, version="v3").text)),
    "events_v3_output": (1, lambda m, p: m.stream_events(p, version="v3").output.text),
}
ASYNC = {
    "ainvoke": (1, lambda m, p: m.ainvoke(p)),
    "astream": (1, lambda m, p: then(listed(m.astream(p)), lambda chunks: whole(chunks).text)),
    "abatch": (5, lambda m, p: m.abatch([p] * 5)),
    "abatch_as_completed": (5, lambda m, p: then(listed(m.abatch_as_completed([p] * 5)), as_completed)),
    "gather": (5, lambda m, p: gathered(m.ainvoke(p) for _ in range(5))),
    "agenerate": (2, by_agenerate),
    "parallel": (3, lambda m, p: RunnableParallel(a=m, b=m, c=m).ainvoke(p)),
    "to_thread": (1, lambda m, p: asyncio.to_thread(m.invoke, p)),
    "wait_for": (1, lambda m, p: asyncio.wait_for(m.ainvoke(p), 10)),
    "events": (1, by_events),
    "events_v3": (1, by_events_v3),
}
PROMPTS = pytest.mark.parametrize(
    "prompt", [lambda: "Write", lambda: f"Write. It is {time.time()}"], ids=["fixed", "clock"]
)


@PROMPTS
@pytest.mark.parametrize("way", SYNC)
def test_each_sync_way_to_call_a_model_is_replayed(way, prompt, client, provider):
    (count, call), model = SYNC[way], client(provider)

    assert "Reply" in str(approved(lambda: call(model, prompt())))
    assert len(provider.requests) == count


@PROMPTS
@pytest.mark.parametrize("way", ASYNC)
def test_each_async_way_to_call_a_model_is_replayed(way, prompt, client, provider):
    (count, call), model = ASYNC[way], client(provider)

    async def make():
        return await call(model, prompt())

    assert "Reply" in str(approved(make))
    assert len(provider.requests) == count


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_another_saver_replays_whole_messages(durability, new_saver, provider):
    model = provider.openai()

    replies = approved(
        lambda: [model.invoke("a"), *model.batch(["b", "c"])], new_saver, durability=durability
    )

    assert len(provider.requests) == len({reply.id for reply in replies}) == 3


@pytest.mark.parametrize("call", [lambda m, p: m.invoke(p), lambda m, p: whole(m.stream(p))])
@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
def test_a_hand_written_tool_loop_is_replayed(api, call):
    provider = Provider(
        lambda r: [("search", {"q": f"{r.number}{n}"}) for n in "ab"] if r.number < 2 else "End"
    )
    plain = provider.anthropic() if api == "anthropic" else provider.openai(use_responses_api=api != "openai")
    search = noting("search", made := [])
    model = plain.bind_tools([search])

    def loop():
        messages = [HumanMessage("Find it", id=str(uuid.uuid4()))]
        while (reply := call(model, messages)).tool_calls:
            messages += [reply, *(search.invoke(asked) for asked in reply.tool_calls)]
        return [[m.tool_call_id, m.content] for m in messages if isinstance(m, ToolMessage)]

    assert len(approved(loop)) == 4
    assert made == ["0a", "0b", "1a", "1b"] and len(provider.requests) == 3


class Verdict(BaseModel):
    score: int


def scoring(request):
    return [("Verdict", {"score": request.number})] if request.tools else f'{{"score": {request.number}}}'


@pytest.mark.parametrize("call", [lambda m: m.invoke("Rate"), lambda m: list(m.stream("Rate"))[-1]])
@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_structured_output_is_replayed(method, call, client):
    provider = Provider(scoring)
    model = client(provider).with_structured_output(Verdict, method=method)

    assert approved(lambda: call(model)) == Verdict(score=0)
    assert len(provider.requests) == 1


def test_structured_output_comes_in_the_class_that_this_attempt_defined():
    model = Provider(scoring).openai()

    def make():
        class Local(BaseModel):
            score: int

        verdict = model.with_structured_output(Local).invoke("Rate")
        return [verdict.score, isinstance(verdict, Local)]

    assert approved(make) == [0, True]


def test_several_choices_are_replayed(provider):
    model = provider.openai(n=3)

    assert approved(lambda: len(model.generate([[HumanMessage("Hi")]]).generations[0])) == 3
    assert len(provider.requests) == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_with_retry_ends_at_the_same_answer(is_async, client):
    provider = Provider(lambda request: 500 if request.number < 2 else never_the_same(request))
    model = client(provider).with_retry(wait_exponential_jitter=False)

    async def make():
        return (await model.ainvoke("Write")).text

    assert approved(make if is_async else lambda: model.invoke("Write").text) == "Reply 2 to Write"
    assert len(provider.requests) == 3


@pytest.mark.parametrize("way", ["invoke", "stream", "batch", "ainvoke", "astream", "abatch"])
def test_a_recovered_primary_does_not_replace_the_fallbacks_answer(way, client):
    count, call = (SYNC | ASYNC)[way]
    primary, spare = Provider(lambda request: 503 if request.number < count else "Recovered"), Provider()
    model = client(primary).with_fallbacks([client(spare)])

    async def make():
        return await call(model, "Write")

    assert "Recovered" not in str(approved(make if way in ASYNC else lambda: call(model, "Write")))
    assert len(primary.requests) == len(spare.requests) == count


def test_a_users_cache_works_inside_the_record(provider):
    model = provider.openai(cache=(cache := InMemoryCache()))
    known = model.invoke("Known").text

    def make():
        replies = [model.invoke(prompt).text for prompt in ("Known", "New", "New")]
        cache.clear()
        return replies

    assert approved(make) == [known, "Reply 1 to New", "Reply 1 to New"]
    assert provider.prompts == ["Known", "New"]


@PROMPTS
def test_racing_branches_each_get_their_own_answers(prompt, provider):
    model, delays = provider.openai(), itertools.chain(range(20), range(20, 0, -1))

    async def branch(topic):
        await asyncio.sleep(next(delays) / 500)
        outline = (await model.ainvoke(f"Outline {topic}. {prompt()}")).text
        return (await model.ainvoke(f"Expand {outline}. {prompt()}")).text

    async def make():
        return await gathered(branch(f"topic{n}") for n in range(20))

    assert all(f"topic{n}." in text for n, text in enumerate(approved(make)))
    assert len(provider.requests) == 40


@pytest.mark.parametrize("around", ["chain", "gather"])
def test_a_question_inside_an_asyncio_task_keeps_its_draft(around, provider):
    model, fresh = provider.openai(), uuid.uuid4 if around == "chain" else time.time

    delays = {"a": 0.1}  # The first attempt asks about "b".

    async def write(topic):
        draft = (await model.ainvoke(f"{topic} {fresh()}")).text
        await asyncio.sleep(delays.pop(topic, 0))
        return draft, interrupt(draft)

    async def node(state):
        if around == "chain":
            return {"value": [await (RunnableLambda(str) | RunnableLambda(write)).ainvoke(t) for t in "ab"]}
        return {"value": await gathered(map(write, "ab"))}

    graph = driven(node)
    result = graph.invoke({}, THREAD)
    for _ in "ab":
        result = answer(graph, question_of(result))

    assert [(draft.split()[3], draft == shown) for draft, shown in result["value"]] == [
        ("a", True),
        ("b", True),
    ]


class Wrapper(BaseChatModel):
    inner: BaseChatModel
    breaks_off: bool = False
    _llm_type = "wrapper"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        raise NotImplementedError

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        yield ChatGenerationChunk(message=AIMessageChunk(self.inner.invoke(messages).text))
        if self.breaks_off:
            raise ConnectionError("The line went dead")


def test_a_model_inside_a_streamed_model_keeps_its_record_to_itself(provider):
    inner = provider.openai()

    def make():
        return [whole(Wrapper(inner=inner).stream("a")).text, inner.invoke(f"b {time.time()}").text[:12]]

    assert approved(make) == ["Reply 0 to a", "Reply 1 to b"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_that_broke_off_gives_the_same_text_and_error(is_async, provider):
    model, seen = Wrapper(inner=provider.openai(), breaks_off=True), []

    def make():
        try:
            seen.clear()
            for chunk in model.stream("a"):
                seen.append(chunk.text)
        except ConnectionError as error:
            return [*seen, str(error)]

    async def amake():
        try:
            seen.clear()
            async for chunk in model.astream("a"):
                seen.append(chunk.text)
        except ConnectionError as error:
            return [*seen, str(error)]

    assert approved(amake if is_async else make) == ["Reply 0 to a", "The line went dead"]


def in_a_daemons_pool(model):
    with ThreadPool(1) as pool:
        return pool.apply(model.invoke, ["Write"]).text


def abandoning(model):
    return "".join(chunk.text for chunk in itertools.islice(model.stream("Write"), 3))


@pytest.mark.parametrize("call", [in_a_daemons_pool, abandoning])
def test_a_call_that_cannot_be_recorded_stays_live_and_the_run_ends(call, provider):
    model = provider.openai()
    graph = driven(drafting(lambda: call(model)))

    assert question_of(graph.invoke({}, THREAD)).startswith("Reply 0")
    assert answer(graph)["value"].startswith("Reply 1")
    assert graph.get_calls(THREAD) == []


def test_a_scripted_model_goes_on_with_its_script():
    model = GenericFakeChatModel(messages=iter(["first", "second"]))
    graph = driven(drafting(lambda: model.invoke("Write").text))

    assert question_of(graph.invoke({}, THREAD)) == "first"
    assert answer(graph)["value"] == "second"


def test_outside_a_task_nothing_is_replayed(provider):
    model = provider.openai()
    approved(lambda: model.invoke("Write").text)

    assert [model.invoke("Write").text for _ in range(2)] == ["Reply 1 to Write", "Reply 2 to Write"]
