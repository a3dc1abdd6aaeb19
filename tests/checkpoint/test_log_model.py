"""The log against a model that keeps every checkpoint whole. REDRAFT_EXAMPLES sets how many are tried."""

import itertools
import os
from copy import deepcopy
from typing import Annotated, NamedTuple, TypedDict

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from redraft.checkpoint.check import check
from redraft.checkpoint.maintenance import prune_database
from redraft.graph import END, START, StateGraph
from redraft.types import Command, interrupt
from tests.support.stored_graphs import on

EXAMPLES = int(os.environ.get("REDRAFT_EXAMPLES", 6))
FIELDS = {"items": [], "table": {}, "text": "", "todo": []}

# Large ones make snapshots due, and repeats are what patches share.
words = st.sampled_from(["", "a", "b" * 20, "c" * 70, "d" * 9000])
chores = st.lists(st.tuples(st.sampled_from(["add", "turn", "set", "grow", "cut", "ask"]), words), max_size=6)
picks = st.integers(0, 50)


def merge(old, new):
    return old | new


class State(TypedDict):
    items: list
    table: Annotated[dict, merge]
    text: str
    todo: list


def change(state, answer=None):
    (chore, word), *todo = state["todo"]
    items, text = state["items"], state["text"]
    return {"todo": todo} | {
        "add": {"items": [*items, word]},
        "turn": {"items": items[:0:-1]},
        "set": {"table": {len(items) % 3: word}},
        "grow": {"text": text + word},
        "cut": {"text": text[1:100]},
        "ask": {"items": [answer, *items]},
    }[chore]


def work(state):
    return change(state, interrupt("?") if state["todo"][0][0] == "ask" else None)


def route(state):
    return "work" if state["todo"] else END


BUILDER = StateGraph(State).add_node(work).add_conditional_edges(START, route)
BUILDER.add_conditional_edges("work", route)


def after(values, update):
    return values | update | {"table": values.get("table", {}) | update.get("table", {})}


class Point(NamedTuple):
    values: dict
    parent: int | None
    run: str
    is_input: bool = False


class Threads(RuleBasedStateMachine):
    names = (f"t{n}" for n in itertools.count())

    def __init__(self, savers):
        super().__init__()
        self.savers, self.thread = savers, next(self.names)
        self.points, self.numbers, self.acts = {}, itertools.count(), []

    def teardown(self):
        self.savers[0].delete_thread(self.thread)

    @property
    def graph(self):
        return BUILDER.compile(checkpointer=self.savers[0])

    @property
    def head(self):
        return self.points[max(self.points)] if self.points else Point({"table": {}}, None, "", True)

    def call(self, **more):
        self.run = next(self.names)
        return {**on(self.thread, **more), "metadata": {"run_id": self.run}}

    def store(self, values, parent=None, is_input=False):
        parent = max(self.points, default=None) if parent is None else parent
        self.points[next(self.numbers)] = Point(deepcopy(values), parent, self.run, is_input)

    def go_on(self, limit=100):
        while limit and (todo := self.head.values["todo"]) and todo[0][0] != "ask":
            self.store(after(self.head.values, change(self.head.values)))
            limit -= 1

    def take_input(self, todo, limit=100):
        given = {"todo": todo} if "text" in self.head.values else FIELDS | {"todo": todo}
        config = self.call()
        self.store(self.head.values, is_input=True)
        self.store(after(self.head.values, given))
        self.go_on(limit)
        return given, config

    @initialize(todo=chores)
    def begin(self, todo):
        self.run_anew(todo)

    @rule(todo=chores)
    def run_anew(self, todo):
        result = self.graph.invoke(*self.take_input(todo))
        assert {name: result[name] for name in FIELDS} == self.head.values
        result["items"].append("The caller's own")

    @rule(todo=chores, word=words)
    def leave_a_stream(self, todo, word):
        next(self.graph.stream(*self.take_input([("grow", word), *todo], limit=1)))

    @rule(answer=words.filter(bool))
    def resume(self, answer):
        if self.head.is_input or not self.head.values["todo"]:
            return
        self.graph.invoke(None, self.call())
        self.go_on()
        if self.head.values["todo"]:
            self.graph.invoke(Command(resume=answer), self.call())
            self.store(after(self.head.values, change(self.head.values, answer)))
            self.go_on()
            self.acts.append("answer")

    @rule(word=words, pick=picks)
    def edit_any_checkpoint(self, word, pick):
        if not self.points:
            return
        place = pick % len(self.points)
        number = sorted(self.points, reverse=True)[place]
        if not (point := self.points[number]).is_input and not (place and point.values["todo"]):
            id = self.history(self.savers[0])[place].config["configurable"]["checkpoint_id"]
            change = self.graph.update_state if place else self.graph.edit_state  # Only an update forks.
            change(self.call(checkpoint_id=id), {"text": word}, by="ann")
            self.store(point.values | {"text": word}, number)
            self.acts.append("update" if place else "edit")

    @rule()
    def move_to_another_process(self):
        self.savers[:2] = self.savers[1::-1]

    @rule()
    def move_to_a_copy(self):
        old, self.thread = self.thread, next(self.names)
        self.savers[0].copy_thread(old, self.thread)
        self.savers[0].delete_thread(old)

    def keep(self, numbers):
        def heir(number):
            return number if number is None or number in numbers else heir(self.points[number].parent)

        self.points = {n: p._replace(parent=heir(p.parent)) for n, p in self.points.items() if n in numbers}
        self.acts = self.acts if self.points else []

    @rule(count=st.integers(1, 6))
    def prune(self, count):
        prune_database(self.savers[0], keep_last=count, include_waiting=True)
        line = sorted(self.points)[-1:]
        while 0 < len(line) < count and (parent := self.points[line[-1]].parent) is not None:
            line.append(parent)
        self.keep(line)

    @rule(pick=picks)
    def delete_an_earlier_run(self, pick):
        if runs := sorted({point.run for point in self.points.values()} - {self.head.run}):
            self.savers[0].delete_for_runs([run := runs[pick % len(runs)]])
            self.keep([number for number, point in self.points.items() if point.run != run])

    def history(self, saver):
        return list(BUILDER.compile(checkpointer=saver).get_state_history(on(self.thread)))

    @invariant()
    def reads_as_the_model(self):
        history = self.history(self.savers[2])[::-1]
        assert [state.values for state in history] == [point.values for point in self.points.values()]
        ids = {n: state.config for n, state in zip(self.points, history, strict=True)}
        assert [state.parent_config for state in history] == [ids.get(p.parent) for p in self.points.values()]
        assert self.graph.get_state(on(self.thread)).values == self.head.values
        assert [entry.kind for entry in self.graph.get_audit(on(self.thread))] == self.acts
        assert check(self.savers[2]).problems == []


def test_the_log_reads_as_a_list_of_whole_checkpoints(new_saver):
    savers = [new_saver() for _ in range(3)]
    run_state_machine_as_test(
        lambda: Threads(savers),
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=20,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],  # Shrinking a failure takes longer than the whole suite may.
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
