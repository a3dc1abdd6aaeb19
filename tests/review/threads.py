"""Small graphs on one thread, for the tests of review and correction."""

import operator
from functools import wraps
from itertools import pairwise
from typing import Annotated

from typing_extensions import TypedDict

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, StateGraph
from redraft.types import Command

THREAD = {"configurable": {"thread_id": "t"}}
CALLS = []


class State(TypedDict, total=False):
    topic: str
    research: Annotated[str, operator.add]
    draft: Annotated[str, operator.add]
    final: str
    picture: str
    amount: int
    note: str
    items: list
    log: Annotated[list[str], operator.add]


def counted(node):
    @wraps(node)
    def counting(state):
        CALLS.append(node.__name__)
        return node(state)

    return counting


def build(*nodes, schema=State, beside=(), **options):
    """Chain nodes: functions, or `(name, action)` pairs. `options` holds `add_node` keywords by node."""
    builder, names = StateGraph(schema), []
    for node in (*nodes, *beside):
        name, action = node if isinstance(node, tuple) else (node.__name__, counted(node))
        builder.add_node(name, action, **options.get(name, {}))
        names.append(name)
    for edge in [*pairwise([START, *names[: len(nodes)]]), *((START, name) for name in names[len(nodes) :])]:
        builder.add_edge(*edge)
    return builder


def started(builder, input=None, **options):
    """Compile a graph, and run it to its end or first pause."""
    graph = builder.compile(**{"checkpointer": InMemorySaver(), **options})
    graph.invoke({"topic": "tides"} if input is None else input, THREAD)
    CALLS.clear()
    return graph


def go_on(graph, answer=None, **options):
    return graph.invoke(None if answer is None else Command(resume=answer), THREAD, **options)


def correct(graph, step="researcher", values=None, **options):
    graph.correct_step(THREAD, step, {"research": "9 m"} if values is None else values, by="ana", **options)
    return go_on(graph)


def asked(result):
    return [question.value for question in result.get("__interrupt__", ())]


def stored(graph):
    return list(graph.get_state_history(THREAD)), graph.get_audit(THREAD)


def head(graph):
    return graph.get_state(THREAD).config["configurable"]["checkpoint_id"]


def researcher(state):
    return {"research": "7 m", "log": ["researched"]}


def writer(state):
    return {"draft": f"Tides reach {state['research']}"}


def editor(state):
    return {"final": state["draft"] + "."}


def artist(state):
    return {"picture": f"A picture of {state['topic']}", "log": ["drew"]}


def newsroom(**options):
    return build(researcher, writer, editor, beside=[artist], **options)
