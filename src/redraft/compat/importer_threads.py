"""One of LangGraph's threads, in the engine's terms.

The two derive the ids of tasks differently. So each task is found by its place in its step, and the
namespaces of subgraphs and the ids of questions, which come from task ids, are made anew.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Final, NamedTuple

from redraft.channels.base import MISSING
from redraft.checkpoint.serde.types import RESUME
from redraft.checkpoint.whole import tasks
from redraft.checkpoint.whole.channels import Whole
from redraft.compat._internal._constants import NULL_TASK_ID
from redraft.compat.importer_source import Refusal, Source
from redraft.constants import CONF, RETURN, START
from redraft.engine.model.addresses import inside, nodes_of, parts_of, send_key
from redraft.engine.model.fields import Field, Writes, are_equal
from redraft.engine.model.frontier import EDGE, GOTO
from redraft.engine.model.records import DONE, FAILED, PAUSED, Record
from redraft.pregel import Pregel
from redraft.types import Interrupt, Send

_DELTAS: Final = "counters_since_delta_snapshot"
_OLDEST_SHAPE: Final = 4
_FINISH_THERE: Final = "Let it finish this step on LangGraph, then import again."


class _Caller(NamedTuple):
    ns: str
    head: Whole
    key: str


def translate(source: Source, thread_id: str, graph: Pregel | None) -> dict[str, list[Whole]]:
    """Return the checkpoints by namespace, oldest first."""
    return _Thread(source, thread_id, graph).lines()


class _Thread:
    def __init__(self, source: Source, thread_id: str, graph: Pregel | None) -> None:
        self.source, self.graph = source, graph
        found = source.checkpoints(thread_id)
        self.paths = source.task_paths(thread_id)
        self.old: dict[str, list[Whole]] = {}
        for saved in found:
            ns = saved.config[CONF]["checkpoint_ns"]
            self.old.setdefault(ns, []).append(self._checkpoint(saved, ns))
        self.by_id = {head.id: (ns, head) for ns, line in self.old.items() for head in line}
        self.keys: dict[str, dict[str, str]] = {}
        """By checkpoint: the key of each task, by its old id."""
        self.new_ids: dict[str, str] = {}
        self.callers: dict[str, _Caller] = {}
        self.live = {self.old[""][-1].id}
        """The checkpoints that the thread will go on from."""
        self.questions: dict[str, str] = {}

    def lines(self) -> dict[str, list[Whole]]:
        outside_in = sorted(self.old, key=lambda ns: len(parts_of(ns)))
        for ns in outside_in:
            if ns:
                self._place_subgraph(ns)
            for head in self.old[ns]:
                self._place_tasks(ns, head)
        for ns in reversed(outside_in):
            for head in self.old[ns]:
                self._take_questions(ns, head)
        return {self._renamed(ns): line for ns, line in self.old.items()}

    def _renamed(self, ns: str) -> str:
        return re.sub(r"(?<=:)[^|]+", lambda id: self.new_ids.get(id[0], id[0]), ns)

    def _checkpoint(self, saved: Any, ns: str) -> Whole:
        checkpoint, metadata = saved.checkpoint, dict(saved.metadata)
        if checkpoint["v"] < _OLDEST_SHAPE:
            raise Refusal(
                f"It has checkpoints of LangGraph's old format {checkpoint['v']}, which is not read."
            )
        values = checkpoint["channel_values"]
        for name in metadata.pop(_DELTAS, ()):
            if name not in values and name in checkpoint["channel_versions"]:
                values[name] = self._replayed(saved, ns, name)
        for name, value in values.items():
            values[name] = value = _unwrapped(value)
            if type(value).__module__.startswith("langgraph."):
                raise Refusal(
                    f"Its field {name!r} is a {type(value).__name__}, which Redraft does not offer."
                )
        head = Whole(saved._replace(metadata=metadata), ns)
        if not all(isinstance(send, Send) for send in head.frontier.sends):
            raise Refusal("One of its Sends cannot be read.")
        return head

    def _field(self, ns: str, name: str, why: str) -> Field:
        """Return a subgraph's field. One that a tool calls cannot be found, and shares its caller's."""
        if (graph := self.graph) is None:
            raise Refusal(f"Its field {name!r} {why}. Name the graph with --graph.")
        for part in nodes_of(ns):
            graph = graph.subgraphs_by_node.get(part, graph)
        if name not in graph.plan.fields.by_name:
            raise Refusal(f"Its field {name!r} {why}, and this graph has no such field.")
        return graph.plan.fields.by_name[name]

    def _replayed(self, saved: Any, ns: str, name: str) -> Any:
        field = self._field(ns, name, "is a DeltaChannel, which only its reducer can rebuild")
        if not hasattr(field.channel, "replay_writes"):
            raise Refusal(f"Its field {name!r} is a DeltaChannel, and in this graph it is not one.")
        history = self.source.saver.get_delta_channel_history(config=saved.config, channels=[name])[name]
        value = _unwrapped(history["seed"]) if "seed" in history else field.initial()
        for _, _, write in history["writes"]:
            value = field.fold(value, [write])
        return value

    def _place_tasks(self, ns: str, head: Whole) -> None:
        written = tasks.by_task(head.saved.pending_writes or ())
        # LangGraph files what a `Command` brought under the null task.
        commanded, is_live = written.pop(NULL_TASK_ID, []), head.id in self.live
        if is_live:
            self._obey(ns, head, commanded)
        if parents := head.notes.get("parents"):
            head.notes = {**head.notes, "parents": {self._renamed(k): id for k, id in parents.items()}}
        head.tasks = {}
        for id, writes in written.items():
            key = self._key(head, id, is_alone=len(written) == 1)
            if key is not None and (
                record := tasks.record_of(writes, (key, dict(head.frontier.entries())[key]))
            ):
                head.tasks[key] = record
                self._identify(ns, head, id, key)
            elif is_live and head.frontier.entries():
                what = (
                    "the results of @task functions" if RETURN in dict(writes) else "work of an unknown task"
                )
                raise Refusal(f"It is in the middle of a step that holds {what}. {_FINISH_THERE}")

    def _identify(self, ns: str, head: Whole, id: str, key: str) -> None:
        self.keys.setdefault(head.id, {})[id] = key
        self.new_ids[id] = head.task_id(self._renamed(ns), key)

    def _key(self, head: Whole, id: str, *, is_alone: bool) -> str | None:
        frontier, path = head.frontier, self.paths.get(id)
        if path is None:  # An older LangGraph stored none.
            return entries[0][0] if len(entries := frontier.entries()) == 1 and is_alone else None
        if match := re.fullmatch(r"~__pregel_push, (\d+)(, \w+)?", path):
            return send_key(int(match[1])) if int(match[1]) < len(frontier.sends) else None
        if not (match := re.fullmatch(r"~__pregel_pull, (.+)", path, re.DOTALL)):
            return None
        if list(frontier.due) == [START]:  # An entrypoint takes the input itself.
            frontier.due = {match[1]: EDGE}
        return match[1] if match[1] in frontier.due else None

    def _obey(self, ns: str, head: Whole, writes: Writes) -> None:
        """Take in the `update` and `goto` of a `Command` whose step has not ended."""
        for name, value in writes:
            if name.startswith(tasks.BRANCH):
                head.frontier.due[name.removeprefix(tasks.BRANCH)] = GOTO
            elif isinstance(value, Send):
                head.frontier.sends = [*head.frontier.sends, value]
            elif tasks.is_field(name):
                field = self._field(ns, name, "has an update that only its reducer can apply")
                head.values[name] = field.fold(head.values.get(name, MISSING), [value])

    def _place_subgraph(self, ns: str) -> None:
        """Find the task that called each checkpoint's graph. Where that graph remembers, they are many."""
        name, _, id = [part for part in parts_of(ns) if not part.isdigit()][-1].partition(":")
        calls: Counter[str] = Counter()
        for head in self.old[ns]:
            parents = head.notes.get("parents") or {"": ""}
            if (above := self.by_id.get(parents[max(parents, key=len)])) is None:
                continue
            outer, parent = above
            if (key := self._calling_key(parent, name, id, head)) is None:
                if parent.id in self.live and parent.frontier.entries():
                    raise Refusal(f"It is inside a graph whose caller cannot be told. {_FINISH_THERE}")
                continue
            self.callers[head.id] = _Caller(outer, parent, key)
            if id:
                self._identify(outer, parent, id, key)
            else:
                task = parent.task_id(self._renamed(outer), key)
                calls[task] += head.source == "input" or not calls[task]
                head.notes = {**head.notes, "caller": f"{task}|{calls[task] - 1}"}
        if (caller := self.callers.get(head.id)) is not None and caller.head.id in self.live:
            self.live.add(head.id)

    def _calling_key(self, parent: Whole, name: str, id: str, head: Whole) -> str | None:
        known = self.keys.get(parent.id, {})
        if id in known:
            return known[id]
        keys = [key for key, node in parent.frontier.entries() if node == name]
        free = [key for key in keys if not id or key not in known.values()]
        if len(free) > 1:  # Sends that have written nothing can be told apart by their arguments.
            sends = {send_key(at): send.arg for at, send in enumerate(parent.frontier.sends)}
            free = [key for key in free if key in sends and are_equal(sends[key], head.input)]
        return free[0] if free else None

    def _take_questions(self, ns: str, head: Whole) -> None:
        """Give answers and questions the ids under which their task will ask again. Inner graphs go first."""
        written = tasks.by_task(head.saved.pending_writes or ())
        for id, key in self.keys.get(head.id, {}).items():
            if id not in written:
                continue
            record, answers = head.tasks[key], dict(written[id]).get(RESUME, ())
            prefix = inside(self._renamed(ns), record.name, self.new_ids[id])
            own = [question for question in record.interrupts if question.id not in self.questions]
            # Only the last question is stored. Its value under every id keeps equal questions in order.
            value = own[0].value if own else None
            asked = [Interrupt.from_ns(value, f"{prefix}#{at}") for at in range(len(answers) + 1)]
            was_answered = bool(answers) and record.status in (DONE, FAILED)
            self.questions |= {question.id: asked[-2 if was_answered else -1].id for question in own[:1]}
            record.interrupts = tuple(
                Interrupt(q.value, self.questions.get(q.id, q.id), response_schema=q.response_schema)
                for q in record.interrupts
            )
            given = {
                question.id: (question, answer) for question, answer in zip(asked, answers, strict=False)
            }
            record.answers = {**record.answers, **given}
            if given and record.status != DONE:
                self._hand_up(head, given)

    def _hand_up(self, head: Whole, answers: dict[str, tuple[Interrupt, Any]]) -> None:
        """The task of the outermost graph holds the answers for all those inside it."""
        while (caller := self.callers.get(head.id)) is not None:
            head = caller.head
            if caller.key not in head.tasks:
                name = dict(head.frontier.entries())[caller.key]
                head.tasks[caller.key] = Record(caller.key, name).copy(status=PAUSED)
            record = head.tasks[caller.key]
            record.answers = {**record.answers, **answers}


def _unwrapped(value: Any) -> Any:
    return value.value if type(value).__name__ == "_DeltaSnapshot" else value
