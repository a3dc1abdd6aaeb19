"""Graphs with every kind of field and pause that the inbox shows."""

import operator
import time
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from pydantic import BaseModel, Field

from redraft.graph import END, START, MessagesState, StateGraph
from redraft.types import Command, Send, interrupt


def chain(state, *nodes, **options):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(**options)


class Line(BaseModel):
    product: str
    quantity: int = Field(default=1, ge=1)


class Order(TypedDict):
    customer: str
    priority: Literal["low", "normal", "urgent"]
    gift_wrap: bool
    discount: Annotated[float, Field(ge=0, le=50, description="In percent")]
    due: date
    lines: list[Line]
    labels: dict[str, int]
    extra: Any
    shipped: str


def prepare(state: Order):
    if not state["customer"].strip("?"):
        raise LookupError(f"There is no customer named {state['customer']!r}")
    lines = [Line(product="Green tea", quantity=2), Line(product="Teapot")]
    terms = {"priority": "normal", "gift_wrap": False, "discount": 5.0, "due": date(2031, 5, 4)}
    return {**terms, "lines": lines, "labels": {"fragile": 1}}


def ship(state: Order):
    return {"shipped": repr([state[name] for name in Order.__annotations__ if name in state])}


order = chain(Order, prepare, ship, interrupt_before=["ship"], editable=list(Order.__annotations__)[:-1])


class Asking(TypedDict):
    subject: str
    questions: list
    schema: dict
    answers: Annotated[list, operator.add]


def asker(index):
    def node(state: Asking):
        if index >= len(state["questions"]):
            return {}
        return {"answers": [interrupt(state["questions"][index], response_schema=state.get("schema"))]}

    return node


asking = StateGraph(Asking)
for index, name in enumerate(("first", "second")):
    asking.add_node(name, asker(index)).add_edge(START, name)
ask = asking.compile(editable=["subject"])


def agent(state: MessagesState):
    if isinstance(state["messages"][-1], ToolMessage):
        return {"messages": [AIMessage(state["messages"][-1].text)]}
    args = {"to": "bo@example.com", "subject": "Your refund", "body": "Dear Bo,\n\nIt is on its way."}
    call = {"name": "send_email", "args": args, "id": f"call-{len(state['messages'])}"}
    return {"messages": [AIMessage("I will write to Bo.", tool_calls=[call])]}


def tools(state: MessagesState):
    (call,) = state["messages"][-1].tool_calls
    request = {"name": call["name"], "args": call["args"], "description": "This email leaves the company."}
    config = {"action_name": call["name"], "allowed_decisions": ["approve", "edit", "reject"]}
    (decision,) = interrupt({"action_requests": [request], "review_configs": [config]})["decisions"]
    sent = f"Sent to {decision.get('edited_action', call)['args']['to']}"
    text = f"Not sent: {decision.get('message')}" if decision["type"] == "reject" else sent
    return {"messages": [ToolMessage(text, tool_call_id=call["id"])]}


assisting = StateGraph(MessagesState).add_node(agent).add_node(tools)
assisting.add_edge(START, "agent").add_edge("tools", "agent")
assisting.add_conditional_edges(
    "agent", lambda state: "tools" if state["messages"][-1].tool_calls else END, ["tools", END]
)
assistant = assisting.compile(editable=["messages"])


class Echo(BaseChatModel):
    """Streams its prompt back, and holds the last word for as long as a file exists."""

    hold: str

    @property
    def _llm_type(self):
        return "echo"

    def _generate(self, *arguments, **options):
        raise AssertionError("the run was not streamed")

    def _stream(self, messages, stop=None, run_manager=None, **options):
        *words, last = messages[-1].text.split()
        yield from (ChatGenerationChunk(message=AIMessageChunk(f"{word} ")) for word in words)
        while Path(self.hold).exists():
            time.sleep(0.01)
        yield ChatGenerationChunk(message=AIMessageChunk(last))


class Story(TypedDict):
    topic: str
    hold: str
    facts: str
    text: str


def research(state: Story):
    return {"facts": "The lighthouse is 30 metres tall."}


def write(state: Story):
    chunks = Echo(hold=state["hold"]).stream(f"{state['facts']} Finis")
    return {"text": "".join(chunk.text for chunk in chunks)}


story = chain(Story, research, write, editable=["facts", "text"])


class Outer(TypedDict):
    topic: str
    letter: str


class Inner(Outer):
    notes: str


def take_notes(state: Inner):
    return {"notes": "Due on Monday"}


def compose(state: Inner):
    return {"letter": f"Reminder: {state['notes']}"}


drafting = chain(Inner, take_notes, compose, interrupt_before=["compose"], editable=["notes"])
nested = StateGraph(Outer).add_node("drafting", drafting).add_edge(START, "drafting").compile()


class Payment(TypedDict):
    subject: str
    amount: int
    ledger: str


def pay(state: Payment):
    with open(state["ledger"], "a") as ledger:
        print(state["amount"], file=ledger)


def confirm(state: Payment):
    if state["amount"] < 10 or interrupt(f"Pay {state['amount']}?", response_schema=bool):
        pay(state)


def hand_over(state: Payment) -> Command[Literal["pay"]]:
    return Command(goto=Send("pay", dict(state)))


def inside(name, graph):
    return StateGraph(Payment).add_node(name, graph).add_edge(START, name).compile(editable=["amount"])


payment = chain(Payment, confirm, editable=["amount"])
nested_payment = inside("office", inside("desk", payment))
handing = StateGraph(Payment).add_node(hand_over).add_node(pay).add_edge(START, "hand_over")
handed = inside("office", handing.compile(interrupt_before=["pay"]))


class Long(TypedDict):
    topic: str
    book: str
    count: int


def load(state: Long):
    return {"book": "".join(f"Line {n:06} of the book is here.\n" for n in range(32_768)), "count": 1}


def tick(state: Long):
    return {"count": state["count"] + 1}


counting = StateGraph(Long).add_sequence([load, tick]).add_edge(START, "load")
counting.add_conditional_edges("tick", lambda state: "tick" if state["count"] < 1000 else END, ["tick", END])
long = counting.compile(editable=["book", "count"]).with_config(recursion_limit=2000)
