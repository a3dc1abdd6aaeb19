"""Two reviewers edit, answer, resend, reject and correct in any order, always with `expect`.

No guarded node may run without an approval of the values that it ran with. REDRAFT_EXAMPLES sets how many
sequences are tried.
"""

import operator
import os
import random
from itertools import count
from typing import Annotated

import pytest
from typing_extensions import TypedDict

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import ConflictError, InvalidEditError
from redraft.graph import START, StateGraph
from redraft.types import Command, Send, StateSnapshot, interrupt

THREAD = {"configurable": {"thread_id": "t"}}
GUARDS = ["breakpoint", "question", "sends at a breakpoint", "sends that ask", "subgraph", "two subgraphs"]


class Payment(TypedDict, total=False):
    amount: int
    bills: list[int]
    note: int
    log: Annotated[list, operator.add]


class Desk(TypedDict, total=False):
    amount: int


class Outage(Exception):
    pass


class World:
    """A graph of guarded nodes, each of which notes the value that it acted on."""

    def __init__(self, guards):
        self.numbers, self.acted, self.fails = count(1), [], False
        builder = StateGraph(Payment).add_node("quote", self.quote).add_edge(START, "quote")
        last, self.breakpoints = ["quote"], []
        for index, guard in enumerate(guards):
            name = f"guard{index}"
            builder.add_node(f"before{index}", lambda state: None).add_edge(last, f"before{index}")
            last = self.add(builder, guard, name, f"before{index}")
        self.graph = builder.compile(InMemorySaver(), interrupt_before=self.breakpoints)

    def add(self, builder, guard, name, after):
        if "breakpoint" in guard:
            self.breakpoints.append(name)
        if "sends" in guard:
            builder.add_node(name, self.acting(name, asks="ask" in guard))
            builder.add_conditional_edges(
                after, lambda s: [Send(name, {"amount": bill}) for bill in s["bills"]]
            )
            return [name]
        nodes = {name: self.acting(name, asks=guard == "question")}
        if guard == "subgraph":
            nodes = {name: self.desk(name, [False, True])}
        elif guard == "two subgraphs":
            nodes = {f"{name}a": self.desk(f"{name}a", [False]), f"{name}b": self.desk(f"{name}b", [True])}
        for each, node in nodes.items():
            builder.add_node(each, node).add_edge(after, each)
        return list(nodes)

    def desk(self, name, asking):
        nodes = [(f"{name}_{asks}", self.acting(f"{name}_{asks}", asks)) for asks in asking]
        builder = StateGraph(Desk, output_schema=TypedDict("Nothing", {"note": int}, total=False))
        builder.add_sequence(nodes).add_edge(START, nodes[0][0])
        return builder.compile(interrupt_before=[f"{name}_False"] if False in asking else [])

    def quote(self, state):
        return {"amount": next(self.numbers), "bills": [next(self.numbers), next(self.numbers)]}

    def acting(self, name, asks):
        def act(state):
            if asks and not interrupt({"node": name, "amount": state["amount"]}):
                return
            if self.fails:
                self.fails = False
                raise Outage
            self.acted.append((name, state["amount"]))

        return act


def waiting(state):
    """Yield each due node that has not asked, with the amounts that a reviewer sees for it."""
    for task in state.tasks:
        if task.result is not None or task.name not in state.next:
            continue
        if isinstance(task.state, StateSnapshot):
            yield from waiting(task.state)
        elif not task.interrupts:
            is_sent = task.path[0] == "__pregel_push"
            yield from (
                (task.name, amount)
                for amount in (state.values["bills"] if is_sent else [state.values["amount"]])
            )


def asked_of(state, id):
    """Return the node and the amount that a reviewer approves by answering a question in this state."""
    for task in state.tasks:
        for question in task.interrupts:
            if question.id == id and question.value.get("kind") == "conflict":
                return None
            if question.id == id and isinstance(task.state, StateSnapshot):
                return asked_of(task.state, id)
            if question.id == id:
                is_sent = task.path[0] == "__pregel_push"
                return task.name, question.value["amount"] if is_sent else state.values["amount"]
    raise AssertionError(f"No task asks {id}")


class TwoReviewers:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.world = World(self.random.choices(GUARDS, k=self.random.randint(1, 3)))
        self.graph, self.approved, self.sent = self.world.graph, set(), {}
        self.graph.invoke({"note": 0}, THREAD)
        self.views = {name: self.state() for name in ("ana", "bo")}

    def state(self):
        return self.graph.get_state(THREAD, subgraphs=True)

    def is_fresh(self, who):
        return self.views[who].config == self.graph.get_state(THREAD).config

    def act(self, who, call, approves=()):
        """Make a call that expects what this reviewer saw last. A stale one must change nothing."""
        seen = self.views[who].config["configurable"]["checkpoint_id"]
        before = self.state(), len(self.world.acted), len(self.graph.get_audit(THREAD))
        is_stale = not self.is_fresh(who)
        if not is_stale:
            self.approved.update(approves)
        try:
            call(by=who, expect=seen)
        except Outage:
            assert not is_stale
        except (ConflictError, InvalidEditError):
            assert (self.state(), len(self.world.acted), len(self.graph.get_audit(THREAD))) == before
        else:
            assert not is_stale
        if self.random.random() < 0.8:
            self.views[who] = self.state()

    def look(self, who):
        self.views[who] = self.state()

    def approve(self, who):
        self.act(who, lambda **how: self.graph.invoke(None, THREAD, **how), list(waiting(self.views[who])))

    def answer(self, who):
        """Say yes or no to one of the questions in view, or to none."""
        questions, answer = self.views[who].interrupts, self.random.random() < 0.8
        if questions and questions[0].value.get("kind") == "conflict":
            answer = "keep" if answer else "discard"
        if questions:
            self.sent[who] = {self.random.choice(questions).id: answer}
        is_bare = len(questions) < 2 and (not questions or self.random.random() < 0.5)
        self.send(who, self.sent[who] if questions else {}, answer if is_bare else self.sent[who])

    def resend(self, who):
        """Send the last answer again, whatever the thread now waits for."""
        if who in self.sent:
            self.send(who, self.sent[who], self.sent[who])

    def send(self, who, answers, resume):
        view = self.views[who]
        approves = [asked_of(view, question.id) for question in view.interrupts if answers.get(question.id)]
        self.act(who, lambda **how: self.graph.invoke(Command(resume=resume), THREAD, **how), approves)

    def edit(self, who):
        view, number = self.views[who], next(self.world.numbers)
        field = self.random.choice(["amount", "bills", "note"])
        values = {field: [*view.values.get("bills", [])[1:], number] if field == "bills" else number}
        self.act(who, lambda **how: self.graph.edit_state(THREAD, values, **how))
        if (state := self.state()).values.get("amount") == number:
            assert all(inner.values["amount"] == number for inner in paused_subgraphs(state))

    def edit_inside(self, who):
        if paused := paused_subgraphs(self.views[who]):
            config, values = self.random.choice(paused).config, {"amount": next(self.world.numbers)}
            self.act(who, lambda **how: self.graph.edit_state(config, values, **how))

    def correct(self, who):
        field, number = self.random.choice(["amount", "bills", "note"]), next(self.world.numbers)
        values = {field: [number] if field == "bills" else number}
        self.act(who, lambda **how: self.graph.correct_step(THREAD, "quote", values, **how))

    def reject(self, who):
        acted = list(self.world.acted)
        self.act(who, lambda **how: self.graph.reject(THREAD, **how))
        assert self.world.acted == acted

    def have_an_outage(self, who):
        self.world.fails = True

    def play(self):
        weights = {self.look: 5, self.approve: 5, self.answer: 7, self.resend: 3, self.edit: 4}
        weights |= {self.edit_inside: 2, self.correct: 2, self.reject: 1, self.have_an_outage: 1}
        for _ in range(60):
            who = self.random.choice(["ana", "bo"])
            if not self.views[who].next and self.random.random() < 0.5:
                self.act(who, lambda **how: self.graph.invoke({"note": 0}, THREAD, **how))
            else:
                self.random.choices(list(weights), list(weights.values()))[0](who)
            assert set(self.world.acted) <= self.approved


def paused_subgraphs(state):
    return [task.state for task in state.tasks if isinstance(task.state, StateSnapshot) and task.state.next]


@pytest.mark.filterwarnings("ignore:.*whose task has finished")
@pytest.mark.parametrize("first", range(0, int(os.environ.get("REDRAFT_EXAMPLES", "60")), 20))
def test_no_guarded_node_runs_without_an_approval_of_its_values(first):
    acted = 0
    for seed in range(first, first + 20):
        (reviewers := TwoReviewers(seed)).play()
        acted += len(reviewers.world.acted)
    assert acted > 40
