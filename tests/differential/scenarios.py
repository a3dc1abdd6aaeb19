"""A random user, who does the same things to a program on Redraft and on LangGraph."""

import asyncio
from random import Random

from tests.differential.observing import Subject, first_difference, shown_history

ACTIONS = 7
LANGGRAPH_REFUSES = ("Integer exceeds 64-bit range", "Ambiguous update")
"""Only Redraft stores a big integer, or takes an update without `as_node` after a lone Send."""


class Mismatch(AssertionError):
    pass


def has_conflict(state):
    """LangGraph refuses clashing writes when a sibling pauses. Redraft does so when the step ends."""
    tasks = state["tasks"] if isinstance(state, dict) else []
    results = [task["result"] or {} for task in tasks]
    overwrites = sum("Overwrite" in result.get("trail", ()) for result in results)
    clash = overwrites > 1 or sum("last" in result for result in results) > 1
    return clash or any(has_conflict(task["state"]) for task in tasks)


def has_finished_tasks(state):
    return any(task.result is not None for task in state.tasks)


def paused_subgraphs(state):
    """The states of the subgraphs that are under way, at any depth."""
    inner = [task.state for task in state.tasks if task.state and task.state.next and task.result is None]
    return [each for child in inner for each in (child, *paused_subgraphs(child))]


class Scenario:
    def __init__(self, seed, runner):
        self.seed, self.random = seed, Random(f"user {seed}")
        self.ours, self.theirs = Subject("redraft", seed, runner), Subject("langgraph", seed, runner)
        self.done = []
        self.ended = False
        self.answered, self.answered_bare, self.commanded = set(), set(), set()
        self.just_answered = ()

    def both(self, description, action):
        """Do one thing on both sides, and compare what it returns and what the thread then holds."""
        if self.ended:
            return
        self.done.append(description)
        seen = []
        for subject in (self.ours, self.theirs):
            try:
                seen.append({"result": action(subject)} | subject.look())
            except Exception as error:
                if subject is self.theirs and any(refusal in str(error) for refusal in LANGGRAPH_REFUSES):
                    return self.stop()
                description += f" ({error!r})"
                seen.append({"raised": type(error).__name__})
                self.ended = True
        if seen[1] == {"raised": "InvalidUpdateError"} and has_conflict(seen[0].get("state")):
            return
        if set(self.just_answered) & set(seen[1].get("state", {}).get("interrupts", ())):
            # LangGraph still lists a settled question if its subgraph then stops at a breakpoint.
            seen, self.ended = [each.get("result") for each in seen], True
        self.just_answered = ()
        if difference := first_difference(*seen):
            story = "\n".join([*self.ours.outline, *self.done[:-1], description])
            raise Mismatch(f"Seed {self.seed} differs at {difference}\n{story}")

    def run(self, description, input, config=lambda subject: None):
        streams = self.random.random() < 0.6
        description += " (stream)" if streams else ""
        self.both(description, lambda subject: subject.run(input(subject), config(subject), streams))

    def play(self):
        self.start()
        for _ in range(ACTIONS):
            if self.ended:
                break
            self.random.choice(self.options())()

    def options(self):
        state = self.theirs.state
        if self.step() in self.answered_bare and state.next:
            # LangGraph keeps a bare answer for the whole step, and hands it to whatever asks next.
            return [self.answer if len(state.interrupts) == 1 else self.stop]
        options = [] if self.ours.may_remember else [self.replay]
        if options and not self.ours.is_workflow:
            options += [self.fork]
            if self.may_update(state):
                options += [self.update]
            if self.may_leave_out_the_node():
                options += [self.plain_update] * 2
        if options and paused_subgraphs(state):
            options += [self.update_subgraph, self.read_subgraph] * 2
        if state.interrupts:
            options += [self.answer] * 8 + [self.start]
        elif state.next:
            # A Command's update leaves LangGraph's pending Sends as they are.
            has_sends = any(task.path[0] == "__pregel_push" for task in state.tasks)
            options += [self.go_on] * 6 + [self.start, self.go_on if has_sends else self.command]
        else:
            options += [self.start] * 2
        return options

    def step(self):
        return self.theirs.state.config["configurable"]["checkpoint_id"]

    def is_head_under_way(self, state):
        has_begun = any(task.result is not None or task.interrupts or task.state for task in state.tasks)
        return has_begun and state.config == self.theirs.state.config

    def may_update(self, state):
        """An update in LangGraph loses the head's finished tasks, and what a `Command` had updated."""
        loses_tasks = state.config == self.theirs.state.config and has_finished_tasks(state)
        return not loses_tasks and state.config["configurable"]["checkpoint_id"] not in self.commanded

    def stop(self):
        self.ended = True

    def values(self):
        label = f"user{len(self.done)}"
        return self.random.choice([{"trail": [label]}, {"trail": [label], "fuel": -4}, {"last": label}])

    def start(self):
        values = self.values()
        if self.ours.is_narrow:  # LangGraph returns None from a run that wrote no field of its output.
            values = {"trail": [], **values}
        self.run(f"start {values}", lambda subject: values)

    def go_on(self):
        self.run("go on", lambda subject: None)

    def command(self):
        values = self.values()
        self.commanded.add(self.step())
        self.run(f"command {values}", lambda subject: subject.types.Command(update=values))

    def answer(self):
        asked = sorted({question.value for question in self.theirs.state.interrupts})
        chosen = self.random.sample(asked, self.random.randint(1, len(asked)))
        if len(self.theirs.state.interrupts) == 1 and self.random.random() < 0.4:
            self.answered_bare.add(self.step())
        is_bare = self.step() in self.answered_bare
        self.answered.add(self.step())
        self.just_answered = chosen
        answer = f"!{len(self.done)}"

        def command(subject):
            by_id = {q.id: answer + q.value[-3:] for q in subject.state.interrupts if q.value in chosen}
            return subject.types.Command(resume=answer if is_bare else by_id)

        self.run(f"answer {'bare' if is_bare else 'by id'} {chosen}", command)

    def update(self, config=lambda subject: subject.thread, where="head"):
        values, as_node = self.values(), self.random.choice(self.ours.nodes)
        self.both(f"update {where} as {as_node} {values}", lambda s: s.update(config(s), values, as_node))

    def may_leave_out_the_node(self):
        """Without `as_node`, LangGraph drops whatever the last node's edges do not lead to again."""
        state, history = self.theirs.state, self.theirs.history
        is_simple = not {"goto", "join", "defer", "parent command"} & self.ours.traits
        after_one_node = state.metadata["source"] == "loop" and len(history[1].next) == 1
        return is_simple and after_one_node and not any(t.interrupts or t.state for t in state.tasks)

    def plain_update(self):
        values = self.values()
        self.both(f"update {values}", lambda subject: subject.update(subject.thread, values, None))

    def update_subgraph(self):
        index = self.random.randrange(len(paused_subgraphs(self.theirs.state)))
        inner, values = paused_subgraphs(self.theirs.state)[index], self.values()
        as_node = self.random.choice(inner.next)
        if as_node.endswith("w") or has_finished_tasks(inner):
            return
        self.both(
            f"update subgraph {index} as {as_node} {values}",
            lambda subject: subject.update(paused_subgraphs(subject.state)[index].config, values, as_node),
        )
        if self.step() not in self.answered:
            self.just_answered = [question.value for question in inner.interrupts]
            self.go_on()
        else:
            self.stop()

    def read_subgraph(self):
        """LangGraph cannot replay these checkpoints: it starts the subgraph over."""
        index = self.random.randrange(len(paused_subgraphs(self.theirs.state)))

        def history(subject):
            config = paused_subgraphs(subject.state)[index].config["configurable"]
            where = {"configurable": {key: config[key] for key in ("thread_id", "checkpoint_ns")}}
            return shown_history(subject.collect("get_state_history", where))

        self.both(f"read subgraph {index}", history)

    def past(self):
        index = self.random.randrange(len(self.theirs.history))
        state = self.theirs.history[::-1][index]
        return (lambda subject: subject.history[::-1][index].config), f"checkpoint {index}", state

    def fork(self):
        config, where, state = self.past()
        if self.may_update(state):
            self.update(config, where)

    def replay(self):
        config, where, state = self.past()
        # Given the id of a head that is an update or a fork, LangGraph runs its finished tasks again.
        if state.metadata["source"] not in ("update", "fork") or not self.is_head_under_way(state):
            self.run(f"replay {where}", lambda subject: None, config)


def play(seed):
    """Raise `Mismatch` at the first difference, or return the scenario."""
    with asyncio.Runner() as runner:
        scenario = Scenario(seed, runner)
        scenario.play()
    return scenario
