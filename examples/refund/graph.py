"""A reply to a refund request, which a person may edit before it is published.

Anyone may change the draft, and finance may lower the amount. Nobody may touch the retry counter or the
guard's flag, by any way in.
"""

from typing import TypedDict

from redraft.graph import END, START, StateGraph
from redraft.review import Editable

LIMIT = 500
MAX_RETRIES = 2


class Request(TypedDict):
    customer: str
    amount: int


class State(Request):
    draft: str
    retries: int
    guard_passed: bool
    published: str


def look_up_customer(name):
    """Stands for a service that can be down. Replace it with your own."""
    return name.strip().title()


def never_higher(old, new):
    if not 0 < new <= old:
        raise ValueError(f"a refund can only be lowered, to between 1 and {old}")


def build(look_up=look_up_customer, checkpointer=None):
    def guard(state: State):
        return {"guard_passed": 0 < state["amount"] <= LIMIT, "retries": 0, "draft": "", "published": ""}

    def write(state: State):
        try:
            name = look_up(state["customer"])
        except ConnectionError:
            return {"retries": state["retries"] + 1}
        return {"draft": f"Dear {name}, we are sorry. Refunds take 14 days."}

    def after_writing(state: State):
        if state["draft"]:
            return "publish"
        return "write" if state["retries"] <= MAX_RETRIES else END

    def publish(state: State):
        return {"published": f"{state['draft']} Amount: {state['amount']}."}

    builder = StateGraph(State, input_schema=Request)
    builder.add_node(guard)
    builder.add_node(write)
    # Publishing for real is a side effect, so a correction must ask before it repeats this.
    builder.add_node(publish, rerun="ask")
    builder.add_edge(START, "guard")
    builder.add_conditional_edges("guard", lambda state: state["guard_passed"], {True: "write", False: END})
    builder.add_conditional_edges("write", after_writing, ["write", "publish", END])
    return builder.compile(
        checkpointer,
        interrupt_before=["publish"],
        editable={"draft": Editable(), "amount": Editable(roles={"finance"}, check=never_higher)},
    )


graph = build()
