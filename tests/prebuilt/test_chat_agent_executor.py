import asyncio
import itertools
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph import prebuilt as oracle
from pydantic import BaseModel

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import MessagesState, add_messages
from redraft.managed import RemainingSteps
from redraft.prebuilt import InjectedState, create_react_agent
from redraft.prebuilt.chat_agent_executor import AgentState, AgentStatePydantic
from redraft.types import Command, interrupt
from tests.support.models import ScriptedModel, call, calling

THREAD = {"configurable": {"thread_id": "1"}}
HI = {"messages": [("user", "hi")]}


class Verdict(BaseModel):
    good: bool = True


@tool
def double(n: int):
    """Double."""
    return n * 2


@tool(return_direct=True)
def finish():
    """Finish."""
    return "finished"


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda runnable, *args, **kwargs: runnable.invoke(*args, **kwargs)
    return lambda runnable, *args, **kwargs: asyncio.run(runnable.ainvoke(*args, **kwargs))


def playing(*replies):
    return ScriptedModel(replies=list(replies), structured=Verdict())


def texts(messages):
    return [message.content for message in messages]


def nothing(state):
    return None


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("tools", [[], [double], [double, finish]], ids=["none", "plain", "direct"])
def test_every_shape_of_agent_draws_and_runs_as_in_langgraph(tools):
    for pre, post, format in itertools.product([None, nothing], [None, nothing], [None, Verdict]):
        seen = []
        for create in (create_react_agent, oracle.create_react_agent):
            turns = [calling(*(call(each.name, n=2) for each in tools))] if tools else []
            options = {"pre_model_hook": pre, "post_model_hook": post, "response_format": format}
            agent = create(playing(*turns, "done"), tools, name="bot", **options)
            result = agent.invoke(HI)
            messages = [(m.type, m.name, m.content) for m in result.pop("messages")]
            seen.append((agent.get_graph().draw_mermaid(), messages, result))
        assert seen[0] == seen[1]


@pytest.mark.parametrize(("version", "tasks"), [("v1", 1), ("v2", 2)])
def test_the_version_says_whether_each_call_is_a_task(run, version, tasks):
    model = playing(calling(call("double", "a", n=1), call("double", "b", n=2)), "done")
    agent = create_react_agent(
        model, [double], version=version, checkpointer=InMemorySaver(), interrupt_before=["tools"]
    )
    run(agent, HI, THREAD)
    assert agent.get_state(THREAD).next == ("tools",) * tasks
    assert texts(run(agent, None, THREAD)["messages"]) == ["hi", "", "2", "4", "done"]


def test_an_edited_call_is_the_one_that_runs():
    model = playing(calling(call("double", n=1)), "done")
    agent = create_react_agent(model, [double], checkpointer=InMemorySaver(), interrupt_before=["tools"])
    reply = agent.invoke(HI, THREAD)["messages"][-1]
    agent.update_state(THREAD, {"messages": reply.model_copy(update={"tool_calls": [call("double", n=5)]})})
    assert texts(agent.invoke(None, THREAD)["messages"]) == ["hi", "", "10", "done"]


def test_a_finished_call_does_not_run_again_when_its_sibling_is_answered(run):
    made = []

    def act(risky: bool):
        """Act."""
        made.append(interrupt("sure?") if risky else "safe")

    model = playing(calling(call("act", "a", risky=False), call("act", "b", risky=True)), "done")
    agent = create_react_agent(model, [act], checkpointer=InMemorySaver())
    run(agent, HI, THREAD)
    run(agent, Command(resume="approved"), THREAD)
    assert made == ["safe", "approved"]


@pytest.mark.parametrize(
    "prompt",
    [
        "Be brief",
        SystemMessage("Be brief"),
        lambda state, config: [SystemMessage(config["configurable"]["style"]), *state["messages"]],
        ChatPromptTemplate([("system", "Be brief"), ("placeholder", "{messages}")]),
    ],
)
def test_a_prompt_reaches_the_model_but_not_the_state(run, prompt):
    model = playing("ok")
    result = run(create_react_agent(model, [], prompt=prompt), HI, {"configurable": {"style": "Be brief"}})
    assert (texts(model.prompts[0]), texts(result["messages"])) == (["Be brief", "hi"], ["hi", "ok"])


class DictState(AgentState):
    user: str


class ModelState(AgentStatePydantic):
    user: str


@dataclass
class DataState:
    messages: Annotated[list, add_messages]
    user: str
    remaining_steps: RemainingSteps = 25


@pytest.mark.parametrize(
    ("schema", "kind"), [(DictState, dict), (ModelState, ModelState), (DataState, DataState)]
)
def test_hooks_and_tools_work_with_any_kind_of_schema(run, schema, kind):
    def look(state: Annotated[Any, InjectedState], user: Annotated[str, InjectedState("user")]):
        """Look."""
        return f"{user} {isinstance(state, kind)}"

    model = playing(calling(call("look")), "done")
    agent = create_react_agent(
        model,
        [look],
        state_schema=schema,
        pre_model_hook=lambda s: {"llm_input_messages": [HumanMessage("short")]},
    )
    assert texts(run(agent, {**HI, "user": "ann"})["messages"]) == ["hi", "", "ann True", "done"]
    assert list(map(texts, model.prompts)) == [["short"], ["short"]]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_call_that_the_post_hook_answered_is_not_made(run, version):
    def refuse(state):
        if state["messages"][-1].tool_calls:
            return {"messages": ToolMessage("refused", tool_call_id="a")}

    model = playing(calling(call("double", "a", n=1), call("double", "b", n=2)), "done")
    agent = create_react_agent(model, [double], post_model_hook=refuse, version=version)
    assert texts(run(agent, HI)["messages"]) == ["hi", "", "refused", "4", "done"]


def test_a_model_can_be_chosen_for_each_call(run):
    models = {"small": playing("small"), "large": playing("large")}
    agent = create_react_agent(
        lambda state, runtime: models[runtime.context], [], response_format=("Judge", Verdict)
    )
    result = run(agent, HI, context="large")
    assert (texts(result["messages"]), result["structured_response"]) == (["hi", "large"], Verdict())
    assert texts(models["large"].prompts[-1]) == ["Judge", "hi", "large"]


def test_an_async_choice_of_model_needs_an_async_run():
    async def choose(state, runtime):
        return playing("ok")

    agent = create_react_agent(choose, [])
    assert texts(asyncio.run(agent.ainvoke(HI))["messages"]) == ["hi", "ok"]
    with pytest.raises(RuntimeError, match="ainvoke"):
        agent.invoke(HI)


def test_the_agent_stops_rather_than_leave_a_call_unanswered_at_the_limit(run):
    agent = create_react_agent(playing(*(calling(call("double", id, n=1)) for id in "abc")), [double])
    assert "need more steps" in run(agent, HI, {"recursion_limit": 4})["messages"][-1].content


def test_tokens_stream_from_the_agent_node():
    agent = create_react_agent(playing(calling(call("double", n=2)), "It is 4"), [double])
    chunks = [(about["langgraph_node"], m.content) for m, about in agent.stream(HI, stream_mode="messages")]
    assert chunks == [("agent", ""), ("tools", "4"), ("agent", "It"), ("agent", " is"), ("agent", " 4")]


def test_a_changed_prompt_changes_the_fingerprint_that_correction_compares():
    def fingerprint(prompt):
        return create_react_agent(playing(), [], prompt=prompt).plan.nodes["agent"].fingerprint

    templates = [ChatPromptTemplate([("system", text)]) for text in "ab"]
    prompts = [None, "a", "b", SystemMessage("c"), *templates, lambda state: "a", lambda state: "b"]
    assert len(set(map(fingerprint, prompts))) == len(prompts)
    assert fingerprint("a") == fingerprint("a")


def test_a_history_with_an_unanswered_call_is_refused_before_the_model_sees_it():
    with pytest.raises(ValueError, match="'double'"):
        create_react_agent(playing(), [double]).invoke({"messages": [calling(call("double")), "hi"]})


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (playing(), {"state_schema": MessagesState}, "remaining_steps"),
        (playing(), {"state_schema": AgentState, "response_format": Verdict}, "structured_response"),
        (playing(), {"version": "v3"}, "v3"),
        (playing(), {"prompt": 3}, "prompt"),
        (playing().bind_tools([finish]), {}, "double"),
        (playing().bind_tools([double, finish]), {}, "2 tools"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        create_react_agent(model, [double], **options)
