"""The promise: after corrections, a thread holds what a fresh run with those outputs would have made.

REDRAFT_SOUNDNESS_GRAPHS sets the number of graphs, and REDRAFT_SOUNDNESS_FIRST the first seed.
"""

import dataclasses
import math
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
from redraft.review.thread import ThreadView
from redraft.types import Command
from tests.review import calling_graphs as calling
from tests.review import graphs

GRAPHS = int(os.environ.get("REDRAFT_SOUNDNESS_GRAPHS", "40"))
FIRST = int(os.environ.get("REDRAFT_SOUNDNESS_FIRST", "0"))
RARE = (430, 505, 1326, 1423, 1671, 1814, 2929, 3381)
"""The seeds of rare cases with calls: equal ones on several branches, and graphs inside replayed tools."""
THREAD = {"configurable": {"thread_id": "t"}}


def start():
    return {"a": 0, "b": 1, "c": 2, "turn": 0, "bag": []}


class Fresh:
    """The same graph, run from its input with the outputs of some tasks replaced. It corrects nothing."""

    def __init__(self, seed, maker):
        self.graph = maker(Random(seed), self.wrap).make(checkpointer=InMemorySaver())
        self.replaced, self.places = {}, {}
        self.result, self.steps = None, []

    def wrap(self, action):
        def node(state):
            place = self.place()
            values, results = self.replaced.get(place, ({}, {}))
            calling.REPLACED.set(results)
            result = action.invoke(state) if hasattr(action, "invoke") else action(state)
            return with_values(result, values) if values else result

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
        calling.DONE.clear()
        return self.graph.invoke(start(), THREAD), self.graph.get_steps(THREAD)

    def with_outputs(self, outputs):
        """Run with the given values, and results of calls, in the steps that `named` calls so."""
        # Where a step is depends on the outputs before it, so each round settles at least one more place.
        for _ in range(len(outputs) + 2):
            places = {name: self.places[step.id] for name, step in named(self.steps)}
            replaced = {places[step]: values for step, values in outputs.items() if step in places}
            if self.steps and replaced == self.replaced:
                break
            self.replaced = replaced
            self.result, self.steps = self.run()
        return self.result, self.steps


def named(steps):
    """Yield each step with its node's path and how often that has run before."""
    counts = Counter()
    for step in steps:
        counts[step.path, step.node] += 1
        yield (step.path, step.node, counts[step.path, step.node]), step


def with_values(result, values):
    if isinstance(result, Command):
        return dataclasses.replace(result, update=with_values(result.update, values))
    if isinstance(result, BaseModel):
        result = {name: v for name, v in result if v is not None or name in result.model_fields_set}
    elif dataclasses.is_dataclass(result):
        result = vars(result)
    return {**(result or {}), **{name: v.copy() if type(v) is list else v for name, v in values.items()}}


class Trial:
    maker = graphs.Maker

    def __init__(self, seed):
        self.seed, self.random = seed, Random(f"trial {seed}")
        self.graph = self.maker(Random(seed)).make(checkpointer=InMemorySaver())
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
        for _ in range(300):
            if not (questions := result.get("__interrupt__")):
                return result
            answer = self.answer(questions[0].value)
            result = self.graph.invoke(Command(resume={questions[0].id: answer}), THREAD)
        raise AssertionError("The questions never end")

    def answer(self, question):
        self.seen["conflicts"] += 1
        self.settled.append(question["edited"])
        # To keep the write of a step that no longer runs is to edit the state, which no fresh run does.
        return self.random.choice(["discard"] if "node" in question else ["keep", "discard"])

    def results(self):
        """Return what people have made calls return, by step and label."""
        return {}

    def compare(self, fresh, result):
        steps, results = self.graph.get_steps(THREAD), self.results()
        outputs = {
            step_name: (
                {name: v for name, v in step.writes.items() if (step.node, name, v) in self.given},
                results.get(step.id, {}),
            )
            for step_name, step in named(steps)
            if step.origin == "corrected" or step.id in results
        }
        held = [value for both in outputs.values() for values in both for value in values.values()]
        assert self.given[-1][2] in held, "The last correction was lost"
        for _, _, value in self.given:
            assert value in held or value in self.settled, "A correction was dropped silently"
        expected, expected_steps = fresh.with_outputs(outputs)
        for step, other in zip(steps, expected_steps, strict=True):
            assert (step.path, step.node, step.writes) == (other.path, other.node, other.writes), (
                step,
                other,
            )
        assert repr(result) == repr(self.graph.get_state(THREAD).values) == repr(expected)
        self.seen.update(step.origin for step in steps)

    def run(self):
        random, fresh = self.random, Fresh(self.seed, self.maker)
        self.graph.invoke(start(), THREAD)
        for _ in range(random.randint(1, 3)):
            for _ in range(random.choice([1, 1, 1, 2, 3])):
                self.correct()
                while random.random() < 0.3:
                    self.go_on_a_little()
            self.compare(fresh, self.finish())
        return self.seen


class CallTrial(Trial):
    """Also corrects calls, and watches what reaches the model and the tools that may write."""

    maker = calling.Maker

    def __init__(self, seed):
        super().__init__(seed)
        self.corrections, self.has_failed = 0, False

    def correct(self):
        random, calls = self.random, [c for c in self.graph.get_calls(THREAD) if not c.superseded]
        self.corrections += 1
        self.old_requests = Counter(
            prompt_of(c) for c in calls if c.kind == "model" and c.origin != "corrected"
        )
        self.old_effects = {effect.id for effect in self.graph.get_effects(THREAD)}
        self.permitted = Counter()
        calling.SENT.clear()
        calling.DONE.clear()
        if not calls or random.random() < 0.3:
            super().correct()
            return
        call, value = random.choice(calls), str(100 + len(self.given))
        self.settled += [text_of(call)] if call.origin == "corrected" else []
        self.given.append((call.node, "a call", value))
        allow = random.sample(["pay", "mail"], random.choice([0, 0, 0, 1]))
        self.permitted.update(dict.fromkeys(allow, math.inf))
        self.graph.preview_correction(THREAD, call.id, value)
        self.graph.correct_call(THREAD, call.id, value, by="ana", allow=allow)
        self.seen["corrected calls"] += 1

    def go_on_a_little(self):
        self.has_failed = True
        super().go_on_a_little()
        self.note_dropped()

    def note_dropped(self):
        """A recompute that has ended lists the corrected calls that it no longer makes."""
        outcome = ThreadView(self.graph, "t").outcome
        self.settled += [text_of(call) for call in outcome.dropped] if outcome else []

    def answer(self, question):
        if question["kind"] == "conflict":
            answer = super().answer(question)
            # A fresh run goes through the graph in a tool, whatever stands for the tool's result.
            return "discard" if question["field"] == "delegate" or "holds_correction" in question else answer
        self.seen["effects"] += 1
        answer = self.random.choice(["rerun", "rerun", "keep", "always"])
        self.permitted[question["tool"]] += {"rerun": 1, "keep": 0, "always": math.inf}[answer]
        return answer

    def results(self):
        found = {}
        for call in self.graph.get_calls(THREAD):
            if call.origin == "corrected" and not call.superseded:
                found.setdefault(call.step, {})[calling.label_of(call)] = text_of(call)
        return found

    def compare(self, fresh, result):
        sent, done = Counter(calling.SENT), list(calling.DONE)
        calls = [call for call in self.graph.get_calls(THREAD) if not call.superseded]
        effects = self.graph.get_effects(THREAD)
        if self.corrections == 1 and not self.has_failed:
            needed = Counter(prompt_of(call) for call in calls if call.kind == "model")
            assert sent <= needed - self.old_requests, "A request of the old branch was sent again"
        if self.corrections == 1:
            for name in {
                effect.name for effect in effects if effect.superseded and effect.id in self.old_effects
            }:
                assert sum(call[0] == name for call in done) <= self.permitted[name], (
                    "A tool acted again unasked"
                )
            made = [(e.name, *e.request.values()) for e in effects if e.id not in self.old_effects]
            assert Counter(made) == Counter(done)
        self.note_dropped()
        super().compare(fresh, result)
        # Each effect of a fresh run has really happened and counts, unless a person gave its result.
        unmade = [c for c in calls if c.name in ("pay", "mail") and not c.may_write]
        standing = [(e.name, *e.request.values()) for e in (*effects, *unmade) if not e.superseded]
        assert Counter(standing) == Counter(calling.DONE)
        self.seen.update(f"{call.origin} calls" for call in calls if call.origin != "corrected")
        self.corrections, self.has_failed = 0, False


def prompt_of(call):
    return call.request[0].content


def text_of(call):
    return call.result.content if call.kind == "model" else call.result


def run_trials(kind):
    seen = Counter()
    for seed in range(FIRST, FIRST + GRAPHS):
        try:
            seen += kind(seed).run()
        except Exception as error:
            error.add_note(f"Seed {seed}")
            raise
    return seen


def test_a_thread_with_corrected_calls_equals_a_fresh_run_with_those_results():
    seen = run_trials(CallTrial)
    assert min(seen[kind] for kind in ("ran calls", "reused calls", "corrected calls")) > GRAPHS
    assert seen["conflicts"] and seen["effects"]


@pytest.mark.parametrize("seed", RARE)
def test_calls_on_several_branches_are_each_used_once_and_keep_their_corrections(seed):
    assert CallTrial(seed).run()["reused calls"]


def test_a_corrected_thread_equals_a_fresh_run_with_those_outputs():
    seen = run_trials(Trial)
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
