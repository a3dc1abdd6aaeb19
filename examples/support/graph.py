"""An agent asks a clerk, which is a subagent, about an order. It then refunds it and mails the customer.

The shop's price list is wrong for order A-17. Correcting that one result reuses the clerk's other work, and
the second refund waits for a decision.
"""

import os

from langchain_core.tools import tool

from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode, tools_condition

from .models import ScriptedModel, configured_model
from .shop import LOOKUPS, actions

OUTBOX = "support-outbox.jsonl"
MAX_STEPS = 20  # A weak model can call `refund` again and again.
AGENT = (
    "You work at a shop's support desk. Ask the clerk about the order. If the policy grants a refund, refund "
    "the price, and only then mail the customer. If a call is declined, do not try it again: say so and stop."
)
CLERK = (
    "You are a shop's clerk. Find the order, and then look up its price, its parcel and the refund policy. "
    "Report the customer's address and all that you found."
)


def tool_loop(name, model, job, tools):
    """Return the builder of a graph in which a model calls tools until it has an answer."""
    bound = model.bind_tools(tools)

    def think(state: MessagesState):
        return {"messages": [bound.invoke([("system", job), *state["messages"]])]}

    builder = StateGraph(MessagesState).add_node(name, think).add_node("tools", ToolNode(tools))
    return builder.add_edge(START, name).add_conditional_edges(name, tools_condition).add_edge("tools", name)


def build(model=None, outbox=OUTBOX, checkpointer=None):
    """`model` is any LangChain chat model that can call tools. Refunds and mails go to the file `outbox`."""
    model = model or ScriptedModel()
    clerk = tool_loop("clerk", model, CLERK, LOOKUPS).compile(editable=["messages"])

    @tool
    def ask_clerk(order: str) -> str:
        """Have the clerk look up an order's customer, price and parcel, and the refund policy."""
        return clerk.invoke({"messages": f"Look up order {order}."})["messages"][-1].text

    builder = tool_loop("agent", model, AGENT, [ask_clerk, *actions(outbox)])
    desk = builder.compile(checkpointer, editable=["messages"], read_only=[each.name for each in LOOKUPS])
    return desk.with_config(recursion_limit=MAX_STEPS)


graph = build(configured_model(), os.environ.get("SUPPORT_OUTBOX", OUTBOX))
