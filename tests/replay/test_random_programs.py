"""Any program replays as "same" on its own code, whatever people did to its thread, and so does its case.

REDRAFT_REPLAY_GRAPHS sets the number of programs.
"""

import os
from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import ConflictError, GraphRecursionError, InvalidEditError, InvalidUpdateError
from redraft.replay.batch import stored_case
from redraft.replay.files import write_case
from redraft.testing import assert_replays
from redraft.types import Command, interrupt
from tests.review import calling_graphs as calling
from tests.review import graphs
from tests.support.building import THREAD

GRAPHS = int(os.environ.get("REDRAFT_REPLAY_GRAPHS", "15"))


class Maker(calling.Maker):
    """Its nodes also ask people, and some of them fail on what they are given."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.scope |= {"interrupt": interrupt, "Stopped": graphs.StoppedError}
        # What a node changes in place before a pause or a failure depends on when the thread was stored.
        self.mutates = False

    def value(self, name, reading):
        lines, roll = super().value(name, reading), self.random.random()
        if roll < 0.2:
            lines.insert(self.random.randint(2, len(lines)), f"v = mix(interrupt([{name!r}, v]), v)")
        elif roll < 0.23:
            lines.append("if v == 1: raise Stopped")
        return lines


class People:
    """Do random things to a thread."""

    def __init__(self, seed):
        self.random = Random(f"people {seed}")
        self.graph = Maker(Random(seed)).make(checkpointer=InMemorySaver())
        self.done = []

    def act(self):
        ways = [*[self.go_on] * 6, self.edit, self.edit, self.update, self.command, self.reject, self.fork]
        way = self.random.choice([*ways, self.new_input, self.correct_step, self.correct_call])
        way = way if self.done else self.new_input
        refusals = (ConflictError, InvalidEditError, InvalidUpdateError)
        self.done.append(way.__name__)
        with suppress(graphs.StoppedError, GraphRecursionError, *refusals):
            way()

    def run(self, input, config=THREAD):
        nodes, roll = list(self.graph.nodes)[1:], self.random.random()
        pause = {"interrupt_before": [self.random.choice(nodes)]} if roll < 0.3 else {}
        self.graph.invoke(input, config | ({"recursion_limit": 3} if roll > 0.95 else {}), **pause)

    def values(self):
        name, mark = self.random.choice(["a", "b", "c", "log", "total"]), self.random.randrange(100, 200)
        return {name: [mark] if name == "log" else mark}

    def answers(self):
        questions = self.graph.get_state(THREAD).interrupts
        chosen = self.random.sample(questions, self.random.randint(1, len(questions))) if questions else ()
        return {question.id: self.answer(question.value) for question in chosen}

    def answer(self, question):
        if isinstance(question, list):
            return self.random.randrange(3)
        return self.random.choice(["keep", "rerun" if question["kind"] == "effect" else "discard"])

    def new_input(self):
        self.run({"a": self.random.randrange(3), "b": 1, "c": 2, "turn": 0, "bag": []})

    def go_on(self):
        self.run(Command(resume=answers) if (answers := self.answers()) else None)

    def edit(self):
        self.graph.edit_state(THREAD, self.values(), by="ana")

    def update(self):
        node = self.random.choice([None, *self.graph.get_state(THREAD).next[:1]])
        self.graph.update_state(THREAD, self.values(), as_node=node)

    def command(self):
        self.run(Command(update=self.values(), resume=self.answers() or None))

    def reject(self):
        self.graph.reject(THREAD, by="ana", reason="No")

    def fork(self):
        self.run(None, self.random.choice(list(self.graph.get_state_history(THREAD))).config)

    def correct_step(self):
        if steps := self.graph.get_steps(THREAD):
            step = self.random.choice(steps)
            self.graph.correct_step(THREAD, step.id, self.values(), by="ana", later_runs="replay")
            self.go_on()

    def correct_call(self):
        if calls := self.graph.get_calls(THREAD):
            self.graph.correct_call(THREAD, self.random.choice(calls).id, "7", by="ana", later_runs="replay")
            self.go_on()


def check(seed, folder):
    people = People(seed)
    graph, kinds = people.graph, Counter()
    for _ in range(2):
        for _ in range(people.random.randint(1, 7)):
            people.act()
        before = len(calling.SENT), len(calling.DONE), graph.checkpointer.get_thread("t")

        report = graph.replay(THREAD)

        assert report.is_same, f"{people.done}\n{report.failure()}"
        assert all(each.was_reached for each in report.corrections), people.done
        assert before == (len(calling.SENT), len(calling.DONE), graph.checkpointer.get_thread("t"))
    [again] = assert_replays(graph, write_case(stored_case(graph.checkpointer, "t"), folder))
    assert [each.verdict for each in again.corrections] == [each.verdict for each in report.corrections]
    return kinds + Counter(each.kind for each in report.corrections)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_random_thread_replays_as_the_same_on_its_own_code(tmp_path):
    corrections = Counter()
    for seed in range(GRAPHS):
        try:
            corrections += check(seed, tmp_path)
        except Exception as error:
            error.add_note(f"Seed {seed}")
            raise
    assert corrections.keys() == {"step", "call", "edit"}


def test_a_random_thread_differs_on_code_that_computes_otherwise():
    for seed in range(3):
        maker = calling.Maker(Random(seed))
        graph = maker.make(checkpointer=InMemorySaver())
        graph.invoke({"a": 0, "b": 1, "c": 2, "turn": 0, "bag": []}, THREAD)
        assert graph.replay(THREAD).is_same

        maker.scope["mix"] = lambda *parts: (graphs.mix(*parts) + 1) % 3

        assert graph.replay(THREAD).differences
