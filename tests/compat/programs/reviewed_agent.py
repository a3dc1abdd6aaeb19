"""`create_agent` with a person approving its calls. Prints what happened, as JSON."""

import asyncio
import json

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import ValidationError

from tests.support.models import ScriptedModel, call, calling

THREAD = {"configurable": {"thread_id": "1"}}
EDIT = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 5}}}
REJECT = {"type": "reject", "message": "too much"}


def build(mode, **options):
    paid = []

    @tool
    def pay(amount: int, runtime: ToolRuntime):
        """Pay."""
        paid.append([amount, runtime.context, runtime.state["messages"][0].content])
        return "paid"

    model = ScriptedModel(
        replies=[calling(call("pay", "a", amount=10), call("pay", "b", amount=99)), "All done"]
    )
    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)
    return create_agent(model, [pay], middleware=[review], checkpointer=InMemorySaver(), **options), paid


def batched(run):
    agent, paid = build("batched")
    (question,) = run(agent, {"messages": "Pay up"})["__interrupt__"]
    waiting = agent.get_state(THREAD).next
    result = run(agent, Command(resume={"decisions": [EDIT, REJECT]}))
    asked = [request["args"] for request in question.value["action_requests"]]
    return {"asked": asked, "next": waiting, "paid": paid, "last": result["messages"][-1].content}


def per_call(run):
    agent, paid = build("per_call")
    questions = run(agent, {"messages": "Pay up"})["__interrupt__"]
    ids = {question.value["args"]["amount"]: question.id for question in questions}
    try:
        run(agent, Command(resume={ids[10]: {"type": "shrug"}}))
    except ValidationError:
        still_open = len(agent.get_state(THREAD).interrupts)
    (left,) = run(agent, Command(resume={ids[10]: EDIT}))["__interrupt__"]
    result = run(agent, Command(resume={left.id: REJECT}))
    last = result["messages"][-1].content
    return {"open": still_open, "same_id": left.id == ids[99], "paid": paid, "last": last}


def edited_twice():
    agent, paid = build("batched", interrupt_before=["tools"])
    invoke(agent, {"messages": "Pay up"})
    messages = invoke(agent, Command(resume={"decisions": [EDIT, EDIT]}))["messages"]
    messages[-1].tool_calls[1]["args"] = {"amount": 7}
    agent.edit_state(THREAD, {"messages": messages}, by="bo", context="ann")
    invoke(agent, None)
    return sorted(amount for amount, *_ in paid)


def invoke(agent, input):
    return agent.invoke(input, THREAD, context="ann")


def ainvoke(agent, input):
    return asyncio.run(agent.ainvoke(input, THREAD, context="ann"))


plain = create_agent(ScriptedModel(replies=["One two"]))
report = {
    f"{case.__name__} {run.__name__}": case(run) for case in (batched, per_call) for run in (invoke, ainvoke)
}
report["tokens"] = [chunk.content for chunk, _ in plain.stream({"messages": "Count"}, stream_mode="messages")]
report["edited twice"] = edited_twice()
print(json.dumps({"engine": type(plain).__module__, **report}))
