"""Random nodes that start again and again end as one pass over their recorded answers would.

REDRAFT_EXAMPLES sets how many nodes are tried.
"""

import asyncio
import os
import time
import uuid
from collections import defaultdict
from contextvars import ContextVar
from random import Random

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from redraft.checkpoint.check import check
from redraft.func import task
from redraft.types import Command, interrupt
from tests.calls.nodes import RETRYING, driven
from tests.support.building import chain

EXAMPLES = int(os.environ.get("REDRAFT_EXAMPLES", 25))
LEAVES = ["model", "model", "clock", "stream", "read", "write", "asking", "ask", "fail", "crash", "fallback"]
BRANCHES = ["loop", "batch", "task", "graph", "if"]


def random_program(chance, depth=0):
    """Return steps as `(kind, label, body)`. Labels repeat, so that equal requests occur."""
    steps = []
    for _ in range(chance.randint(2, 5) if depth == 0 else chance.randint(1, 3)):
        kind = chance.choice(BRANCHES if depth < 2 and chance.random() < 0.4 else LEAVES)
        body = random_program(chance, depth + 1) if kind in BRANCHES else None
        steps.append((kind, chance.choice("ab"), body))
    return steps


class Model(BaseChatModel):
    """Never gives the same answer twice."""

    model_name: str
    _llm_type = "salted"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(WORLD.answer(self.model_name)))])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        yield from (ChatGenerationChunk(message=AIMessageChunk(c)) for c in WORLD.answer(self.model_name))


class World:
    """What really happened. Each step has a place in the program, under which its answers are noted."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.answers, self.failed = defaultdict(list), set()

    def answer(self, kind):
        place = PLACE.get()
        if kind == "primary":
            raise ConnectionError("Down for now")
        self.answers[place, kind].append(answer := uuid.uuid4().hex[:8])
        return answer

    def fail_once(self, place, error):
        if place not in self.failed:
            self.failed.add(place)
            raise error


WORLD, PLACE = World(), ContextVar("place")
MODEL = Model(model_name="model")
SPARED = Model(model_name="primary").with_fallbacks([MODEL])


@tool
def read(q: str) -> str:
    """Read."""
    return WORLD.answer("read")


@tool
def write(q: str) -> str:
    """Write."""
    return WORLD.answer("write")


@tool
def asking(q: str) -> str:
    """Ask, and then write."""
    return interrupt(PLACE.get()) + WORLD.answer("asking")


read.metadata, write.metadata, asking.metadata = ({"readOnlyHint": hint} for hint in (True, False, False))


def run(program, place, given):
    """Run a program in a node. Each step is given the result of the one before, or only its label."""
    results = []
    for number, (kind, label, body) in enumerate(program):
        last = str(results[-1] if results else given)[-8:] if label == "b" else "a"
        results.append(step(kind, body, f"{place}/{number}", last))
    return results


def step(kind, body, place, text):
    PLACE.set(place)
    match kind:
        case "model" | "clock":
            return MODEL.invoke(f"{text} {time.time() if kind == 'clock' else ''}").text
        case "stream":
            return "".join(chunk.text for chunk in MODEL.stream(text))
        case "fallback":
            return SPARED.invoke(text).text
        case "read" | "asking":
            return (read if kind == "read" else asking).invoke(text)
        case "write":
            return write.invoke(f"{place} {text}")
        case "ask":
            return interrupt(place)
        case "fail" | "crash":
            return WORLD.fail_once(place, Overloaded() if kind == "fail" else Crash())
        case "loop":
            return [run(body, f"{place}:{n}", text) for n in range(2)]
        case "batch":
            return RunnableLambda(lambda n: run(body, f"{place}:{n}", text)).batch([0, 1, 2])
        case "task":
            return task(run)(body, place, text).result()
        case "graph":
            inner = chain(inner=lambda state: {"value": run(body, place, text)})
            return inner.compile(None if len(place) % 4 else False).invoke({})["value"]
        case "if":
            return run(body, place, text) if MODEL.invoke(text).text[0] < "8" else None


class Overloaded(Exception):
    status_code = 503


class Crash(BaseException):
    """Ends a run with no chance to note a failure, as a killed process does."""


def one_pass(program, place):
    """Return what the program gives with each place's last answer. No call is made, and nothing stops it."""

    def answer(place, kind):
        return WORLD.answers[place, kind][-1]

    def one(kind, body, place):
        match kind:
            case "model" | "clock" | "stream" | "fallback":
                return answer(place, "model")
            case "read" | "write":
                return answer(place, kind)
            case "asking":
                return f"yes to {place}" + answer(place, kind)
            case "ask":
                return f"yes to {place}"
            case "loop" | "batch":
                return [one_pass(body, f"{place}:{n}") for n in range(2 if kind == "loop" else 3)]
            case "task" | "graph":
                return one_pass(body, place)
            case "if":
                return one_pass(body, place) if answer(place, "model")[0] < "8" else None

    return [one(kind, body, f"{place}/{number}") for number, (kind, _, body) in enumerate(program)]


def to_the_end(program, new_saver, config, chance):
    def node(state):
        return {"value": run(program, "", "")}

    async def anode(state):
        return await asyncio.to_thread(node, state)

    action, given = chance.choice([node, node, anode]), {}
    options = chance.choice([{}, RETRYING])
    for _ in range(500):
        try:
            result = driven((action, options), new_saver()).invoke(given, config)
        except (Overloaded, Crash):
            given = None
            continue
        if not (questions := result.get("__interrupt__")):
            return result["value"]
        question = chance.choice(questions)
        assert isinstance(question.value, str), question.value
        given = Command(resume={question.id: f"yes to {question.value}"})
    raise AssertionError("The run does not end")


@pytest.mark.parametrize("saver_kind", ["sqlite"])
def test_a_node_that_starts_again_ends_as_one_pass_would(new_saver):
    for seed in range(EXAMPLES):
        WORLD.reset()
        chance = Random(seed)
        program = random_program(chance)

        result = to_the_end(program, new_saver, {"configurable": {"thread_id": seed}}, chance)

        assert result == one_pass(program, ""), (seed, program)
        repeated = {at: made for at, made in WORLD.answers.items() if len(made) > 1}
        assert repeated == {}, (seed, program)
    assert check(new_saver()).ok
