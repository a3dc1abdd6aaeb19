"""A chat that remembers its messages and your name. A caller sends `message` and gets back only `reply`."""

import re
from typing import TypedDict

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from redraft.graph import START, MessagesState, StateGraph


class Input(TypedDict):
    message: str


class Output(TypedDict):
    reply: str


class State(MessagesState):
    name: str


def listen(state: Input):
    update = {"messages": [HumanMessage(state["message"])]}
    if found := re.search(r"my name is (\w+)", state["message"], re.IGNORECASE):
        update["name"] = found[1]
    return update


def build(model=None, checkpointer=None):
    """`model` is any LangChain chat model. Without one, the reply only tells what is remembered."""

    def respond(state: State):
        name = state.get("name", "stranger")
        if model:
            reply = model.invoke([SystemMessage(f"You are talking to {name}."), *state["messages"]])
        else:
            count = sum(message.type == "human" for message in state["messages"])
            reply = AIMessage(f"Hello, {name}. That was message {count}. (No model is set.)")
        return {"messages": [reply], "reply": str(reply.text)}

    builder = StateGraph(State, input_schema=Input, output_schema=Output)
    builder.add_sequence([listen, respond])
    builder.add_edge(START, "listen")
    return builder.compile(checkpointer)


graph = build()
