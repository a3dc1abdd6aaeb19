"""The promise: after corrections, a thread holds what a fresh run with those outputs would have made.

REDRAFT_SOUNDNESS_GRAPHS sets the number of graphs.
"""

import dataclasses
import os
from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from pydantic import BaseModel

from redraft.checkpoint.memory import InMemorySaver
from redraft.config import get_config
from redraft.errors import GraphRecursionError
from redraft.review.correction import matching
from redraft.types import Command
from tests.review import graphs

GRAPHS = int(os.environ.get("REDRAFT_SOUNDNESS_GRAPHS", "40"))
THREAD = {"configurable": {"thread_id": "t"}}


def start():
    return {"a": 0, "b": 1, "c": 2, "turn": 0, "bag": []}


class Fresh:
    """The same graph, run from its input with the outputs of some tasks replaced. It corrects nothing."""

    def __init__(self, seed):
        self.graph = graphs.Maker(Random(seed), self.wrap).make(checkpointer=InMemorySaver())
        self.replaced, self.places = {}, {}
        self.result, self.steps = None, []

    def wrap(self, action):
        def node(state):
            place = self.place()
            result = action.invoke(state) if hasattr(action, "invoke") else action(state)
            return with_values(result, self.replaced[place]) if place in self.replaced else result

        return node

    def place(self):
        """Name the running task in a way that holds from one run to the next."""
        metadata = get_config()["metadata"]
        *around, own = [part.rpartition(":")[2] for part in metadata["langgraph_checkpoint_ns"].split("|")]
        outer = tuple(self.places.get(part, part) for part in around)
        self.places[own] = outer, metadata["langgraph_step"], metadata["langgraph_path"]
        return self.places[own]

    def run(self):
        self.graph.checkpointer.delete_thread("t")
        return self.graph.invoke(start(), THREAD), self.graph.get_steps(THREAD)

    def with_outputs(self, outputs):
        """Run with the given values in these steps, each named by its index and node."""
        # Where a step is depends on the outputs before it, so each round settles at least one more place.
        for _ in range(len(outputs) + 2):
            places = {(index, step.node): self.places[step.id] for index, step in enumerate(self.steps)}
            replaced = {places[step]: values for step, values in outputs.items() if step in places}
            if self.steps and replaced == self.replaced:
                break
            self.replaced = replaced
            self.result, self.steps = self.run()
        return self.result, self.steps


def with_values(result, values):
    if isinstance(result, Command):
        return dataclasses.replace(result, update=with_values(result.update, values))
    if isinstance(result, BaseModel):
        result = {name: v for name, v in result if v is not None or name in result.model_fields_set}
    elif dataclasses.is_dataclass(result):
        result = vars(result)
    return {**(result or {}), **{name: v.copy() if type(v) is list else v for name, v in values.items()}}


class Trial:
    def __init__(self, seed):
        self.seed, self.random = seed, Random(f"trial {seed}")
        self.graph = graphs.Maker(Random(seed)).make(checkpointer=InMemorySaver())
        self.given = []
        """The node, field and value of each correction. No node makes such a value."""
        self.settled = []
        """The values that a person was asked about, or corrected again."""
        self.seen = Counter()

    def correct(self):
        random, steps = self.random, self.graph.get_steps(THREAD)
        if not steps:
            return
        step = random.choice(random.choice([steps, steps[: len(steps) // 2 + 1]]))
        fields = [name for name in step.writes if name != "turn"] or ["total"]
        mark = 100 + len(self.given)
        name = random.choice(fields) if random.random() < 0.9 else random.choice(["log", "total"])
        value = {"log": [mark], "bag": [mark], "trail": f"<{mark}>"}.get(name, mark)
        if step.origin == "corrected":
            self.settled.append(step.writes.get(name))
        self.given.append((step.node, name, value))
        self.graph.preview_correction(THREAD, step.id, {name: value})
        self.graph.correct_step(THREAD, step.id, {name: value}, by="ana")

    def go_on_a_little(self):
        random = self.random
        match random.randrange(3):
            case 0:
                graphs.FUSE[:] = [True, *[False] * random.randrange(4)]
                with suppress(graphs.StoppedError):
                    self.graph.invoke(None, THREAD)
                graphs.FUSE.clear()
            case 1:
                with suppress(GraphRecursionError):
                    self.graph.invoke(None, {**THREAD, "recursion_limit": random.randint(1, 4)})
            case 2:
                self.graph.invoke(None, THREAD, interrupt_after=[random.choice(list(self.graph.nodes)[1:])])

    def finish(self):
        result = self.graph.invoke(None, THREAD)
        for _ in range(50):
            if not (questions := result.get("__interrupt__")):
                return result
            self.seen["conflicts"] += 1
            self.settled += [question.value["edited"] for question in questions]
            # To keep the write of a step that no longer runs is to edit the state, which no fresh run does.
            choices = ["discard"] if "node" in questions[0].value else ["keep", "discard"]
            result = self.graph.invoke(Command(resume={questions[0].id: self.random.choice(choices)}), THREAD)
            self.settled = self.settled[: len(self.settled) - len(questions) + 1]
        raise AssertionError("The questions never end")

    def compare(self, fresh, result):
        steps = self.graph.get_steps(THREAD)
        outputs = {
            (index, step.node): {
                name: v for name, v in step.writes.items() if (step.node, name, v) in self.given
            }
            for index, step in enumerate(steps)
            if step.origin == "corrected"
        }
        held = [value for values in outputs.values() for value in values.values()]
        assert self.given[-1][2] in held, "The last correction was lost"
        for _, _, value in self.given:
            assert value in held or value in self.settled, "A correction was dropped silently"
        expected, expected_steps = fresh.with_outputs(outputs)
        assert [(s.path, s.node, s.writes) for s in steps] == [
            (s.path, s.node, s.writes) for s in expected_steps
        ]
        assert repr(result) == repr(self.graph.get_state(THREAD).values) == repr(expected)
        self.seen.update(step.origin for step in steps)

    def run(self):
        random, fresh = self.random, Fresh(self.seed)
        self.graph.invoke(start(), THREAD)
        for _ in range(random.randint(1, 3)):
            for _ in range(random.choice([1, 1, 1, 2, 3])):
                self.correct()
                while random.random() < 0.3:
                    self.go_on_a_little()
            self.compare(fresh, self.finish())
        return self.seen


def test_a_corrected_thread_equals_a_fresh_run_with_those_outputs():
    seen = Counter()
    for seed in range(GRAPHS):
        try:
            seen += Trial(seed).run()
        except Exception as error:
            error.add_note(f"Seed {seed}")
            raise
    assert min(seen[kind] for kind in ("ran", "reused", "corrected")) > GRAPHS
    assert seen["conflicts"]


def test_the_comparison_notices_an_analysis_that_misses_a_read(monkeypatch):
    analyse = matching.analyse

    def blind_to_one_field(action, schema):
        reads = analyse(action, schema)
        return dataclasses.replace(reads, fields=reads.fields and reads.fields - {"b"})

    monkeypatch.setattr(matching, "analyse", blind_to_one_field)
    with pytest.raises(AssertionError):
        for seed in range(200):
            Trial(seed).run()
