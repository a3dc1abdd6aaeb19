"""Which calls count as the same."""

import uuid

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

from redraft.types import interrupt
from tests.calls.nodes import answer, driven, noting
from tests.support.building import THREAD
from tests.support.models import call
from tests.support.providers import Provider

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OPENAI = {
    "temperature": 0.3,
    "top_p": 0.5,
    "max_tokens": 99,
    "n": 2,
    "seed": 7,
    "stop": ["."],
    "presence_penalty": 0.1,
    "frequency_penalty": 0.1,
    "logprobs": True,
    "top_logprobs": 2,
    "logit_bias": {50256: -100},
    "reasoning_effort": "low",
    "verbosity": "low",
    "service_tier": "flex",
    "store": True,
    "model_kwargs": {"user": "ann"},
    "extra_body": {"top_k": 3},
    "use_responses_api": True,
}
RESPONSES = {
    "reasoning": {"effort": "low"},
    "include": ["reasoning.encrypted_content"],
    "truncation": "auto",
    "context_management": [{"type": "compaction"}],
    "prompt_cache_options": {"mode": "explicit"},
}
ANTHROPIC = {
    "temperature": 0.3,
    "top_p": 0.5,
    "top_k": 3,
    "max_tokens": 99,
    "stop_sequences": ["."],
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "reasoning_effort": "low",
    "output_config": {"effort": "low"},
    "betas": ["some-beta"],
    "container": "container_1",
    "inference_geo": "us",
    "user_profile_id": "ann",
    "model_kwargs": {"service_tier": "auto"},
}
MODELS = {
    "openai": (Provider.openai, {}, OPENAI),
    "responses": (Provider.openai, {"use_responses_api": True}, RESPONSES),
    "anthropic": (Provider.anthropic, {}, ANTHROPIC),
}


def is_made_again(provider, first, second):
    """Make one call before an edit and the other after it, when only the key can match them."""

    def node(state):
        (second if state.get("value") else first)()
        interrupt("Go on?")

    graph, before = driven(node), len(provider.requests)
    graph.invoke({}, THREAD)
    graph.edit_state(THREAD, {"value": "edited"}, by="ana")
    answer(graph)
    return len(provider.requests) - before == 2


@pytest.mark.parametrize(("api", "name"), [(api, name) for api in MODELS for name in MODELS[api][2]])
def test_a_setting_that_changes_the_request_changes_the_key(api, name, provider):
    make, usual, settings = MODELS[api]
    plain, changed = (make(provider, **usual | more) for more in ({}, {name: settings[name]}))

    assert is_made_again(provider, lambda: plain.invoke("Hi"), lambda: changed.invoke("Hi"))
    assert provider.requests[0][:2] != provider.requests[1][:2]
    assert not is_made_again(provider, lambda: changed.invoke("Hi"), lambda: changed.invoke("Hi"))


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": "another-made-up-key"},
        {"default_headers": {"x-trace": "1"}},
        {"timeout": 30},
        {"max_retries": 3},
        {"streaming": True},
        {"tags": ["a"], "metadata": {"b": 1}, "name": "c", "callbacks": []},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_setting_that_leaves_the_answer_alone_leaves_the_key_alone(settings, client, provider):
    plain, changed = client(provider), client(provider, **settings)

    assert not is_made_again(provider, lambda: plain.invoke("Hi"), lambda: changed.invoke("Hi"))


def schema(description):
    return type("Verdict", (BaseModel,), {"__annotations__": {"score": int}, "__doc__": description})


def test_the_calls_arguments_tools_and_schema_are_in_the_key(client):
    provider = Provider(lambda request: '{"score": 1}')
    model, search = client(provider), noting("search", [])
    variants = [
        lambda: model,
        lambda: client(provider, model=f"{provider.name}:large"),
        lambda: model.bind(stop=["."]),
        lambda: model.bind(max_tokens=50),
        lambda: model.bind_tools([search]),
        lambda: model.bind_tools([search], tool_choice="search"),
        lambda: model.bind_tools([search.model_copy(update={"description": "Other"})]),
        lambda: model.with_structured_output(schema("Strict"), method="json_schema"),
        lambda: model.with_structured_output(schema("Kind"), method="json_schema"),
    ]
    calls = [lambda variant=variant: variant().invoke("Hi") for variant in variants]

    for one, other in zip(calls, [*calls[1:], calls[0]], strict=True):
        assert is_made_again(provider, one, other)
        assert not is_made_again(provider, one, one)


def conversation(
    *, first=HumanMessage, text="Hi", name=None, q="a", status="success", order=(0, 1), more=None
):
    """Its ids, usage and response metadata are new each time."""
    ids = [uuid.uuid4().hex for _ in range(2)]
    asking = AIMessage(
        "",
        id=uuid.uuid4().hex,
        tool_calls=[call("search", ids[0], q=q), call("search", ids[1], q="b")],
        response_metadata={"id": uuid.uuid4().hex},
        additional_kwargs=more or {},
    )
    results = [ToolMessage(f"Found {n}", tool_call_id=ids[at], status=status) for n, at in enumerate(order)]
    return [first(text, name=name, id=uuid.uuid4().hex), asking, *results]


CHANGES = [
    {"first": SystemMessage},
    {"text": "Hello"},
    {"name": "ann"},
    {"q": "z"},
    {"status": "error"},
    {"order": (1, 0)},
    {"more": {"audio": {"id": "1"}}},
]


@pytest.mark.parametrize("change", [{}, *CHANGES], ids=lambda change: next(iter(change), "none"))
def test_messages_count_by_what_they_say_and_not_by_their_ids(change, provider):
    model = provider.openai()

    calls = (lambda: model.invoke(conversation()), lambda: model.invoke(conversation(**change)))

    assert is_made_again(provider, *calls) == bool(change)


@pytest.mark.parametrize("continues", [False, True])
def test_a_response_id_counts_where_the_request_sends_it(continues, provider):
    model = provider.openai(use_responses_api=True, use_previous_response_id=continues)

    def follow():
        model.invoke([AIMessage("Hi", response_metadata={"id": f"resp_{uuid.uuid4().hex}"}), "More"])

    assert is_made_again(provider, follow, follow) == continues
