"""A deep agent that writes files, delegates and is reviewed. Prints what happened, as JSON."""

import json

from deepagents import create_deep_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.support.models import ScriptedModel, call, calling

THREAD = {"configurable": {"thread_id": "1"}}

editing = call("edit_file", file_path="/plan.txt", old_string="draft", new_string="final")
editor = ScriptedModel(replies=[calling(editing), "Edited"])
lead = ScriptedModel(
    replies=[
        calling(call("write_file", file_path="/plan.txt", content="draft plan")),
        calling(call("task", description="Finish the plan", subagent_type="editor")),
        calling(call("read_file", file_path="/plan.txt")),
        "Ready",
    ]
)
agent = create_deep_agent(
    lead,
    subagents=[{"name": "editor", "description": "Edits", "system_prompt": "Edit.", "model": editor}],
    interrupt_on={"edit_file": True},
    checkpointer=InMemorySaver(),
)
(question,) = agent.invoke({"messages": [{"role": "user", "content": "Plan"}]}, THREAD)["__interrupt__"]
result = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
stored = agent.get_state(THREAD).values
ids = [message.id for message in stored["messages"]]
report = {
    "engine": type(agent).__module__,
    "asked": question.value["action_requests"][0]["name"],
    "file": stored["files"]["/plan.txt"]["content"],
    "read_back": "final plan" in result["messages"][-2].content,
    "last": result["messages"][-1].content,
    "ids_are_stable": all(ids) and ids == [message.id for message in result["messages"]],
}
print(json.dumps(report))
