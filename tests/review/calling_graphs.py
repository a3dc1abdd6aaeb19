"""Random graphs whose nodes also call models, tools and task functions, and graphs from inside tools.

Each call has a label of its own in the source. What it returns depends only on that and on its argument.
"""

from contextvars import ContextVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool, tool

from redraft.config import get_config
from redraft.func import task
from tests.review import graphs
from tests.review.graphs import mix

READ_ONLY = ("look", "study")
SENT = []
"""The prompt of each request that the model got."""
DONE = []
"""The name and the arguments of each call that a tool which may write got."""
REPLACED = ContextVar("replaced", default=None)
"""In a fresh run: the results to give in the running task, by label."""


class Model(BaseChatModel):
    _llm_type = "mixing"

    def _generate(self, messages, **kwargs):
        SENT.append(messages[0].content)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(str(mix(messages[0].content))))])


MODEL = Model()


def given(label, result):
    return (REPLACED.get() or {}).get(label, result)


def ask(label, value):
    return given(label, MODEL.invoke(f"{label} {value}").content)


def ask_twice(label, value):
    labels = [f"{label}a", f"{label}b"]
    replies = MODEL.batch([f"{each} {value}" for each in labels])
    return [given(each, reply.content) for each, reply in zip(labels, replies, strict=True)]


@tool
def look(label: str, value: int) -> str:
    """Only reads."""
    return str(mix(label, value))


@tool
def study(label: str, value: int) -> str:
    """Only reads, with the help of a model."""
    return str(mix(ask(f"{label}s", value)))


def acting(name):
    def act(label: str, value: int) -> str:
        DONE.append((name, label, value))
        return str(mix(name, label, value))

    return StructuredTool.from_function(act, name=name, description="May write.")


pay, mail = acting("pay"), acting("mail")


@task
def work(label, value):
    return str(mix(ask(f"{label}w", value)))


def use(chosen, label, value):
    return given(label, chosen.invoke({"label": label, "value": value}))


def spawn(label, value):
    return given(label, work(label, value).result())


def delegating(graph):
    def delegate(label: str, value: int) -> str:
        start = {"a": value, "b": 1, "c": 0, "turn": 0, "bag": []}
        return str(mix(graph.invoke(start, get_config())))

    return StructuredTool.from_function(delegate, name="delegate", description="Calls a graph.")


def label_of(call):
    return call.request[0].content.split()[0] if call.kind == "model" else call.request["label"]


class Maker(graphs.Maker):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.scope |= {each: globals()[each] for each in ("ask", "ask_twice", "use", "spawn")}
        self.scope |= {"look": look, "study": study, "pay": pay, "mail": mail}

    def make(self, **options):
        return super().make(**options, read_only=READ_ONLY)

    def value(self, name, reading):
        lines, random = super().value(name, reading), self.random
        for place in range(random.choice([0, 1, 1, 2, 3])):
            label = f"{name}.{random.randrange(10**6)}.{place}"
            ways = [
                "ask(",
                "ask(",
                "ask_twice(",
                "spawn(",
                "use(look, ",
                "use(study, ",
                "use(pay, ",
                "use(mail, ",
            ]
            way = random.choice(ways)
            if self.depth < 1 and random.random() < 0.08:
                self.scope[f"tool_{name}_{place}"] = delegating(self.subgraph(shared=False))
                way = f"use(tool_{name}_{place}, "
            lines.append(
                f"v = mix({way}{label!r}, {random.choice(['v', 'v', '0'])}){random.choice(['', ', v'])})"
            )
        return lines
