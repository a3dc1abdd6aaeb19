"""An agent that looks up a price and refunds it, on the real OpenAI client."""

import re

from langchain_core.tools import StructuredTool

from redraft.checkpoint.memory import InMemorySaver
from redraft.prebuilt import create_react_agent
from redraft.types import Command
from tests.review.threads import THREAD
from tests.support.providers import Provider


def logging_tool(name, log, result=lambda q: "done", **options):
    def function(q: str) -> str:
        log.append((name, q))
        return result(q)

    return StructuredTool.from_function(function, name=name, description=name, **options)


def figure(request):
    return re.findall(r"costs (\d+)", request.text)[-1]


def refunding(request):
    if request.turn == 0:
        return [("price", {"q": "tea"})]
    return [[("refund", {"q": figure(request)})], [("mail", {"q": "ana"})], "Done"][request.turn - 1]


class Shop:
    def __init__(self, saver=None, **options):
        self.log, self.provider = [], Provider(refunding)
        tools = [logging_tool("price", self.log, lambda q: "It costs 120")]
        tools += [logging_tool(name, self.log, lambda q: f"did {q}") for name in ("refund", "mail")]
        self.builder = create_react_agent(self.provider.openai(), tools).builder
        self.graph = self.builder.compile(saver or InMemorySaver(), **options)
        self.graph.invoke({"messages": "Refund my tea"}, THREAD)
        self.log.clear()
        self.provider.requests.clear()

    def correct(self, price, **options):
        [call] = [call for call in self.graph.get_calls(THREAD) if call.name == "price"]
        self.graph.correct_call(THREAD, call.id, f"It costs {price}", by="ana", **options)

    def effects(self):
        return [(e.name, e.request["q"], e.superseded) for e in self.graph.get_effects(THREAD)]


def finish(graph, *answers, config=THREAD):
    """Go on to the end, with these answers in turn. Return the result and the questions' values."""
    result, asked, answers = graph.invoke(None, config), [], list(answers)
    while questions := result.get("__interrupt__"):
        asked.append(questions[0].value)
        result = graph.invoke(Command(resume={questions[0].id: answers.pop(0)}), config)
    assert not answers
    return result, asked
