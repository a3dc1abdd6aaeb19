from langchain_core.tools import tool

from redraft.types import Command, interrupt
from tests.review.threads import THREAD, build


@tool
def look(text: str) -> str:
    """Look a text up."""
    return text


def test_a_tool_that_started_again_is_listed_before_the_calls_of_its_graph(saver):
    inner = build(
        ("early", lambda state: {"topic": look.invoke("early")}),
        ("late", lambda state: {"topic": look.invoke(interrupt("Which?"))}),
    ).compile()

    @tool
    def clerk(text: str) -> str:
        """Ask the clerk."""
        return inner.invoke({})["topic"]

    graph = build(("ask", lambda state: {"topic": clerk.invoke("outer")})).compile(saver)
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="late"), THREAD)

    outer, *inside = graph.get_calls(THREAD)
    assert (outer.name, outer.parent) == ("clerk", None)
    assert [(call.result, call.parent) for call in inside] == [("early", outer.id), ("late", outer.id)]
