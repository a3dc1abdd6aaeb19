"""The shape of public mail assistants: a triage node, and a subgraph whose loop invokes its tools by hand."""

import re

import pytest
from langchain_core.tools import tool

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import END, START, MessagesState, StateGraph
from redraft.types import Command, interrupt
from tests.support.providers import Provider

THREAD = {"configurable": {"thread_id": "t"}}


def brain(request):
    if not request.tools:
        return "reply"
    hour = "".join(re.findall(r"Free at (\d+)", request.text))
    turns = [("free_hours", {}), ("book", {"hour": hour}), ("mail", {"text": f"See you at {hour}"})]
    return [turns[request.turn]] if request.turn < len(turns) else "Done"


class Assistant:
    """Has booked a meeting at 9, and sent a mail. If `is_watched`, it has a person accept each first."""

    def __init__(self, is_watched):
        self.provider, self.done = Provider(brain), []
        model = self.provider.openai()

        @tool
        def free_hours() -> str:
            """Look at the calendar."""
            return "Free at 9 and at 16"

        @tool
        def book(hour: str) -> str:
            """Book a meeting."""
            self.done.append(hour)
            return "Booked"

        @tool
        def mail(text: str) -> str:
            """Send a mail."""
            self.done.append(text)
            return "Sent"

        tools = {each.name: each for each in (free_hours, book, mail)}

        def triage(state):
            return Command(goto="answer" if model.invoke(state["messages"]).text == "reply" else END)

        def think(state):
            return {"messages": [model.bind_tools(list(tools.values())).invoke(state["messages"])]}

        def act(state):
            (call,) = state["messages"][-1].tool_calls
            if is_watched and call["name"] != "free_hours":
                interrupt({"accept": call["name"]})
            answer = tools[call["name"]].invoke(call["args"])
            return {"messages": [{"role": "tool", "content": answer, "tool_call_id": call["id"]}]}

        loop = StateGraph(MessagesState).add_node(think).add_node(act).add_edge(START, "think")
        loop.add_conditional_edges("think", lambda state: "act" if state["messages"][-1].tool_calls else END)
        builder = StateGraph(MessagesState).add_node(triage).add_edge(START, "triage")
        self.graph = builder.add_node("answer", loop.add_edge("act", "think").compile()).compile(
            InMemorySaver()
        )
        assert self.finish({"messages": "Tea on Tuesday?"}) == []
        assert self.done == ["9", "See you at 9"]
        self.done.clear()
        self.provider.requests.clear()

    def finish(self, input, answer=None):
        """Return each tool that a question about an effect named, with how much had been done by then."""
        asked = []
        while questions := self.graph.invoke(input, THREAD).get("__interrupt__"):
            tool = questions[0].value.get("tool")
            asked += [(tool, len(self.done))] if tool else []
            input = Command(resume=answer if tool else "yes")
        return asked

    def correct(self, old, new, answer):
        call = self.graph.find_origin(THREAD, old)
        self.graph.correct_call(THREAD, call.id, call.result.replace(old, new), by="ana")
        return self.finish(None, answer)


@pytest.fixture(params=[False, True], ids=["alone", "watched"])
def assistant(request):
    return Assistant(request.param)


def test_another_hour_is_booked_and_mailed_only_after_an_answer_for_each(assistant):
    assert assistant.correct("at 9", "at 10", "rerun") == [("book", 0), ("mail", 1)]
    assert (assistant.done, len(assistant.provider.requests)) == (["10", "See you at 10"], 3)


def test_keep_books_and_sends_nothing(assistant):
    assert assistant.correct("at 9", "at 10", "keep") == [("book", 0), ("mail", 0)]
    assert assistant.done == []


def test_the_same_meeting_is_neither_booked_again_nor_asked_about(assistant):
    assert (assistant.correct("at 16", "at 17", "rerun"), assistant.done) == ([], [])
    assert not any(effect.superseded for effect in assistant.graph.get_effects(THREAD))
