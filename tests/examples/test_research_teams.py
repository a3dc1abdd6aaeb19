"""The shape of public research agents: subgraphs gathered in a comprehension, and searches that call a model.

Its tools are invoked by hand inside `except Exception`, and one node appends to its input in place.
"""

import asyncio
import operator
import re
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, StateGraph
from redraft.types import Command
from tests.support.providers import Provider

THREAD = {"configurable": {"thread_id": "t"}}
TOPICS = ("seats", "fares", "times")


class Notes(TypedDict, total=False):
    talk: Annotated[list, operator.add]
    digest: str


class Report(TypedDict, total=False):
    findings: list[str]
    report: str


def brain(request):
    """Never gives the same text twice, and carries the figure on."""
    figure = " ".join(re.findall(r"\d+ seats", request.text)[-1:])
    if not request.tools:
        return f"{figure} ~{request.number}"
    topic = request.text.split()[0]
    turns = [("search", {"query": topic}), ("muse", {"thought": f"{topic} {figure}"})]
    turns.append(("search", {"query": f"more {topic}"}))
    return [turns[request.turn]] if request.turn < len(turns) else f"Done ~{request.number}"


class Team:
    def __init__(self, read_only):
        self.provider, self.searched = Provider(brain), []
        model = self.provider.openai()

        @tool
        async def search(query: str) -> str:
            """Search, and shorten the page."""
            self.searched.append(query)
            return (await model.ainvoke(f"{query}: 120 seats" if query == "seats" else f"On {query}")).text

        @tool
        def muse(thought: str) -> str:
            """Think aloud."""
            return "Noted"

        async def attempt(call):
            try:
                answer = await {"search": search, "muse": muse}[call["name"]].ainvoke(call["args"])
            except Exception as error:
                answer = f"It failed: {error}"
            return ToolMessage(answer, tool_call_id=call["id"])

        async def think(state):
            reply = await model.bind_tools([search, muse]).ainvoke(state["talk"])
            return Command(update={"talk": [reply]}, goto="act" if reply.tool_calls else "shorten")

        async def act(state):
            answers = await asyncio.gather(*map(attempt, state["talk"][-1].tool_calls))
            return Command(update={"talk": answers}, goto="think")

        async def shorten(state):
            state["talk"].append(HumanMessage("Shorten this"))
            return {"digest": (await model.ainvoke(state["talk"])).text}

        member = StateGraph(Notes).add_node(think).add_node(act).add_node(shorten)
        member = member.add_edge(START, "think").compile()

        async def delegate(state):
            found = await asyncio.gather(*[member.ainvoke({"talk": [HumanMessage(t)]}) for t in TOPICS])
            return {"findings": [each["digest"] for each in found]}

        async def write(state):
            return {"report": (await model.ainvoke("\n".join(state["findings"]))).text}

        builder = StateGraph(Report).add_sequence([delegate, write]).add_edge(START, "delegate")
        self.graph = builder.compile(InMemorySaver(), read_only=read_only)

    async def correct(self):
        """Run, correct the first search's result, and answer "rerun". Return what was asked."""
        await self.graph.ainvoke({}, THREAD)
        self.before = {request.text for request in self.provider.requests}
        assert (len(self.provider.requests), len(self.searched)) == (22, 6)
        self.provider.requests.clear()
        self.searched.clear()
        summary = await self.graph.afind_origin(THREAD, "120 seats")
        await self.graph.acorrect_call(THREAD, summary.parent, "180 seats", by="ana")
        asked, result = [], await self.graph.ainvoke(None, THREAD)
        while questions := result.get("__interrupt__"):
            asked += [next(iter(question.value["args"].values())) for question in questions]
            result = await self.graph.ainvoke(Command(resume={q.id: "rerun" for q in questions}), THREAD)
        assert result["report"].startswith("180 seats")
        return asked


@pytest.mark.anyio
async def test_correcting_one_search_makes_only_the_model_calls_that_changed():
    team = Team(read_only=["search", "muse"])
    assert await team.correct() == []
    assert (len(team.provider.requests), team.searched) == (5, [])
    assert team.before.isdisjoint(request.text for request in team.provider.requests)


@pytest.mark.anyio
async def test_tools_that_may_write_ask_only_in_the_corrected_subgraph():
    team = Team(read_only=[])
    assert await team.correct() == ["seats 180 seats", "more seats"]
    assert team.searched == ["more seats"]
    assert team.before.isdisjoint(request.text for request in team.provider.requests)
