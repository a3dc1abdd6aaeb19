"""Two reviewers edit, answer, resend, reject and correct in any order, always with `expect`.

No guarded node may run without an approval of the values that it ran with. REDRAFT_EXAMPLES sets how many
sequences are tried.
"""

import operator
import os
from itertools import count
from typing import Annotated

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from typing_extensions import TypedDict

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import ConflictError, InvalidEditError
from redraft.graph import START, StateGraph
from redraft.types import Command, Send, StateSnapshot, interrupt

THREAD = {"configurable": {"thread_id": "t"}}
REVIEWER = st.sampled_from(["ana", "bo"])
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
            if question.id == id and isinstance(task.state, StateSnapshot):
                return asked_of(task.state, id)
            if question.id == id:
                is_sent = task.path[0] == "__pregel_push"
                return task.name, question.value["amount"] if is_sent else state.values["amount"]
    raise AssertionError(f"No task asks {id}")


class TwoReviewers(RuleBasedStateMachine):
    @initialize(guards=st.lists(st.sampled_from(GUARDS), min_size=1, max_size=3))
    def start(self, guards):
        self.world = World(guards)
        self.graph, self.approved, self.sent = self.world.graph, set(), {}
        self.graph.invoke({"note": 0}, THREAD)
        self.views = {name: self.state() for name in ("ana", "bo")}

    def state(self):
        return self.graph.get_state(THREAD, subgraphs=True)

    def act(self, who, call, approves=(), looks=True):
        """Make a call that expects what this reviewer saw last. A stale one must change nothing."""
        seen = self.views[who].config["configurable"]["checkpoint_id"]
        before = self.state(), len(self.world.acted), len(self.graph.get_audit(THREAD))
        is_stale = seen != before[0].config["configurable"]["checkpoint_id"]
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
        if looks:
            self.views[who] = self.state()

    @rule(who=REVIEWER)
    def look(self, who):
        self.views[who] = self.state()

    @rule(who=REVIEWER, looks=st.booleans())
    def approve(self, who, looks):
        self.act(
            who, lambda **how: self.graph.invoke(None, THREAD, **how), list(waiting(self.views[who])), looks
        )

    @rule(who=REVIEWER, answer=st.booleans(), bare=st.booleans(), pick=st.integers(0, 3), looks=st.booleans())
    def answer(self, who, answer, bare, pick, looks):
        questions, approves, resume = self.views[who].interrupts, [], answer
        if questions:
            id = questions[pick % len(questions)].id
            resume = answer if bare and len(questions) == 1 else {id: answer}
            approves = [asked_of(self.views[who], id)] if answer else []
            self.sent[who] = {id: answer}, approves
        self.act(who, lambda **how: self.graph.invoke(Command(resume=resume), THREAD, **how), approves, looks)

    @rule(who=REVIEWER)
    def resend(self, who):
        """Send the last answer again, whatever the thread now waits for. That approves nothing new."""
        if who in self.sent:
            resume, _ = self.sent[who]
            approves = [
                asked_of(self.views[who], q.id) for q in self.views[who].interrupts if resume.get(q.id)
            ]
            self.act(who, lambda **how: self.graph.invoke(Command(resume=resume), THREAD, **how), approves)

    @rule(who=REVIEWER, field=st.sampled_from(["amount", "bills", "note"]), inside=st.booleans())
    def edit(self, who, field, inside):
        view, number, config = self.views[who], next(self.world.numbers), THREAD
        values = {field: [*view.values.get("bills", [])[1:], number] if field == "bills" else number}
        paused = [
            task.state for task in view.tasks if isinstance(task.state, StateSnapshot) and task.state.next
        ]
        if inside and paused:
            values, config = {"amount": number}, paused[0].config
        self.act(who, lambda **how: self.graph.edit_state(config, values, **how))

    @rule(who=REVIEWER, field=st.sampled_from(["amount", "bills", "note"]))
    def correct(self, who, field):
        number = next(self.world.numbers)
        values = {field: [number] if field == "bills" else number}
        self.act(who, lambda **how: self.graph.correct_step(THREAD, "quote", values, **how))
        self.approve(who, True)

    @rule(who=REVIEWER)
    def reject(self, who):
        acted = list(self.world.acted)
        self.act(who, lambda **how: self.graph.reject(THREAD, **how))
        assert self.world.acted == acted

    @rule(who=REVIEWER)
    def start_again(self, who):
        if not self.views[who].next:
            self.act(who, lambda **how: self.graph.invoke({"note": 0}, THREAD, **how))

    @rule()
    def have_an_outage(self):
        self.world.fails = True

    @invariant()
    def nothing_ran_unapproved(self):
        assert set(self.world.acted) <= self.approved


TestTwoReviewers = TwoReviewers.TestCase
TestTwoReviewers.settings = settings(
    max_examples=int(os.environ.get("REDRAFT_EXAMPLES", "60")),
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    database=None,
)
