"""One thread at one checkpoint."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from redraft.constants import CONF, ROOT
from redraft.review.audit import AuditEntry
from redraft.review.calls import Call, Placed, find_call, listed
from redraft.review.correction.permissions import requested_calls
from redraft.review.graphs import graphs_along
from redraft.review.steps import Step
from redraft.review.thread.graphs import Graph, GraphFields
from redraft.review.thread.log import CheckpointInfo, Failure, PendingSend, ThreadLog
from redraft.review.thread.outcome import Outcome
from redraft.types import StateSnapshot


def head_of(state: StateSnapshot) -> str | None:
    """Return the id of a snapshot's checkpoint, or None if there is no such checkpoint."""
    return state.config[CONF].get("checkpoint_id") if state.created_at else None


def fields_of(state: StateSnapshot) -> Mapping[str, Any]:
    """Return a snapshot's values by field. A state that is a single value has the one field `ROOT`."""
    if isinstance(state.values, dict):
        return state.values
    return {} if state.values is None else {ROOT: state.values}


@dataclass(frozen=True)
class PausedGraph:
    """The outermost graph of a thread, or a subgraph that has yet to finish, with its state."""

    state: StateSnapshot
    graphs: tuple[Graph, ...]
    """From the outermost to this one. Empty if the thread is read without its graph."""
    path: tuple[str, ...] = ()
    """The nodes that it is inside of."""
    name: str = ""
    """Such as `outer|inner`, or `worker#2` where a node has several tasks. Empty for the outermost."""

    @property
    def ns(self) -> str:
        """The `checkpoint_ns` by which an edit reaches it."""
        return self.state.config[CONF].get("checkpoint_ns") or ""

    @property
    def values(self) -> Mapping[str, Any]:
        """Its values by field."""
        return fields_of(self.state)

    @cached_property
    def fields(self) -> GraphFields:
        """Its fields, and who may edit them."""
        return GraphFields(self.graphs)

    def subgraphs(self) -> Iterator[PausedGraph]:
        """Yield the paused graphs inside it at any depth, each before those inside that."""
        waiting = []
        for task in self.state.tasks:
            if isinstance(task.state, StateSnapshot) and task.state.next:
                waiting.append((task.name, task.state))
        totals, seen = Counter(node for node, _ in waiting), Counter[str]()
        for node, state in waiting:
            seen[node] += 1
            own = f"{node}#{seen[node]}" if totals[node] > 1 else node
            graphs = (*self.graphs, self.graphs[-1].subgraphs_by_node[node])
            inner = PausedGraph(state, graphs, (*self.path, node), f"{self.name}|{own}" if self.name else own)
            yield inner
            yield from inner.subgraphs()


class ThreadView:
    """A thread at its head, or at the checkpoint `at`. It changes nothing and calls no node.

    Each part is read when it is first used, and then kept, so take a new view after a change. Reading
    blocks: in an event loop, use a view on another thread.

    Given a `saver` and no graph, it lacks subgraphs, fields, and the writes of a step that has not ended.
    """

    def __init__(
        self, graph: Graph | None, thread_id: str, at: str | None = None, *, saver: Any = None
    ) -> None:
        self.graph, self.id, self._at = graph, thread_id, at or None
        self._saver = saver if graph is None else graph.checkpointer
        self._log = ThreadLog(self._saver, thread_id)
        if graph is not None:
            graph.register_types()

    def at(self, checkpoint_id: str) -> ThreadView:
        """Return a view of the same thread at another checkpoint."""
        return ThreadView(self.graph, self.id, checkpoint_id, saver=self._saver)

    def prepare_steps(self) -> None:
        """Read the log once for both the state and the steps. Use this first, where both are wanted."""
        if self._at is None and self._log.has_audit and self._log.read_latest() != self.head:
            self._log = ThreadLog(self._saver, self.id)  # The thread has moved on meanwhile.

    @cached_property
    def state(self) -> StateSnapshot:
        """The snapshot, with those of the subgraphs."""
        if self.graph is None:
            return self._log.state(self._at)
        config = {CONF: {"thread_id": self.id, "checkpoint_id": self._at}}
        return self.graph.get_state(config, subgraphs=True)

    @property
    def head(self) -> str:
        """The id of the checkpoint in view. Empty if there is no such thread or checkpoint."""
        return head_of(self.state) or ""

    @property
    def values(self) -> Mapping[str, Any]:
        """The outermost graph's values by field."""
        return fields_of(self.state)

    @cached_property
    def graphs(self) -> list[PausedGraph]:
        """The outermost graph, and then each paused subgraph."""
        outermost = PausedGraph(self.state, () if self.graph is None else (self.graph,))
        return [outermost, *outermost.subgraphs()]

    @property
    def due(self) -> list[tuple[str, ...]]:
        """The innermost nodes that have yet to finish, each once and after the nodes that it is inside of."""
        return list(dict.fromkeys(_due(self.state)))

    def pending_sends(self, graph: PausedGraph) -> list[PendingSend]:
        """Return the Sends of one of `graphs` whose nodes have not returned."""
        head = head_of(graph.state)
        return self._log.pending_sends(head, graph.ns) if head and graph.state.next else []

    @cached_property
    def handed_over(self) -> list[tuple[tuple[str, ...], Any]]:
        """The node's path and the argument of each unfinished task that no edit reaches, at any depth."""
        found = []
        for graph in self.graphs:
            for send in self.pending_sends(graph):
                if send.is_handed_over:
                    found.append(((*graph.path, send.node), send.arg))
        return found

    @cached_property
    def outdated(self) -> dict[str, list[AuditEntry]]:
        """The open questions that were asked before an edit, by id, each with the edits since.

        An answer with `expect` counts as having seen those edits, so offer none while there is such a
        question. Offer to have it asked again, which a reviewer's `invoke(None)` does.
        """
        unseen = self._log.unseen(self.head) if self.state.interrupts else {}
        found = {}
        for question in self.state.interrupts:
            if checkpoints := unseen.get(question.id):
                audit = self.audit if self._log.has_audit else ()
                found[question.id] = [e for e in audit if e.changes and e.checkpoint_id in checkpoints]
        return found

    @property
    def unseen_edits(self) -> list[AuditEntry]:
        """The edits that made any question outdated, oldest first."""
        unseen = {id(entry): entry for edits in self.outdated.values() for entry in edits}
        return sorted(unseen.values(), key=lambda entry: entry.at)

    @cached_property
    def is_correcting(self) -> bool:
        """Whether a correction is unfinished, so that the thread takes no new input."""
        return bool(self.head) and self._log.is_correcting(self.head)

    @cached_property
    def rejection(self) -> AuditEntry | None:
        """The rejection that ended the thread's last run, if nothing but edits has followed it."""
        if self.state.next or (self.state.metadata or {}).get("source") != "update":
            return None
        rejections = {entry.checkpoint_id: entry for entry in self.audit if entry.kind == "rejection"}
        for checkpoint in self.history() if rejections else ():
            if checkpoint.id <= self.head and (checkpoint.id in rejections or checkpoint.source != "update"):
                return rejections.get(checkpoint.id)
        return None

    @cached_property
    def audit(self) -> list[AuditEntry]:
        """All that people did to the thread, on all branches, oldest first."""
        return self._log.audit() if self.head else []

    @cached_property
    def steps(self) -> list[Step]:
        """The finished steps of this branch, those in subgraphs included, oldest first."""
        return self._log.steps(self.head) if self.head else []

    def latest_steps(self) -> Iterator[Step]:
        """Yield `steps` newest first. Taking the last few of a long thread costs far less than all."""
        return self._log.latest_steps(self.head) if self.head else iter(())

    @property
    def nodes_run(self) -> dict[str, str]:
        """The outermost graph's nodes that have finished in the latest run, each with its last origin."""
        return self._log.nodes_run(self.head) if self.head else {}

    @cached_property
    def _placed(self) -> list[Placed]:
        return self._log.calls(self.head) if self.head else []

    @cached_property
    def calls(self) -> list[Call]:
        """The model, tool and task calls of this branch in order, those of unfinished steps too."""
        return listed(self._placed)

    @cached_property
    def effects(self) -> list[Call]:
        """What the thread has done to the world on any branch, oldest first."""
        return self._log.effects(self.head, self.graph.read_only if self.graph else ()) if self.head else []

    @cached_property
    def inputs(self) -> list[Any]:
        """The input of each run of this branch, by `Step.run`. One that was not stored is None."""
        return self._log.inputs(self.head) if self.head else []

    def find_call(self, wanted: str) -> Call:
        """Return the call that `correct_call` takes an id for, or raise its `InvalidEditError`."""
        return find_call(self._placed, wanted, self.id).call

    def find_origin(self, text: str, *, as_written: bool = False) -> Call | Step | None:
        """Return the earliest, innermost call whose result holds a text; else such a step; else None."""
        return self._log.find_origin(self.head, text, as_written) if self.head else None

    def earlier_calls(self, question: Any) -> list[Call]:
        """Return the superseded calls of the tools that a question of `HumanInTheLoopMiddleware` is about.

        During a correction, approving it lets the tool act again with no further question.
        """
        names = {request["name"] for request in requested_calls(question)}
        effects = self.effects if names and self.is_correcting else ()
        return [call for call in effects if call.superseded and call.kind == "tool" and call.name in names]

    @cached_property
    def errors(self) -> list[Failure]:
        """What the nodes that failed in the last step raised."""
        return self._log.failures(self.head) if self.head else []

    def find_step(self, wanted: str) -> Step:
        """Return the step that `correct_step` takes a name or an id for, or raise its `InvalidEditError`."""
        return self._log.find_step(self.head, wanted)

    def fields_at(self, step: Step) -> GraphFields:
        """Return the fields of the graph that a step ran in."""
        return GraphFields(
            graphs_along(self.graph, (*step.path, step.node), step.writes) if self.graph else ()
        )

    def runs_since(self, step: Step) -> int:
        """Count the runs that followed the one with this step."""
        return self.steps[-1].run - step.run

    def earlier_runs(self, question_id: str) -> list[Step]:
        """Return what the task that asks a question did before a correction: one step, if that is known."""
        return self._log.earlier_runs(self.head, question_id)

    def history(self) -> Iterator[CheckpointInfo]:
        """Yield the checkpoints of all branches, newest first, reading a page at a time."""
        return self._log.history()

    @cached_property
    def versions(self) -> list[CheckpointInfo]:
        """The last checkpoint of each branch, oldest first."""
        checkpoints = self._log.checkpoints()
        parents = {checkpoint.parent_id for checkpoint in checkpoints}
        return [checkpoint for checkpoint in checkpoints if checkpoint.id not in parents]

    @cached_property
    def outcome(self) -> Outcome | None:
        """What the latest correction has led to. None if there is none, or the thread has had input since."""
        corrections = [entry for entry in self.audit if entry.kind == "correction"]
        if not corrections or not self._log.follows_correction(self.head):
            return None
        fork = corrections[-1].checkpoint_id
        before = max((other.id for other in self._log.checkpoints() if other.id < fork), default="")
        steps = [step for step in self.steps if step.checkpoint_id >= fork]
        since = (each for each in self._placed if each.path[0].checkpoint.id >= fork)
        # A step whose writes a person has replaced did not need its calls, so they are no saving.
        calls = listed(
            [p for p in since if not (p.path[-1].record.calls_at and p.path[-1].record.is_corrected)]
        )
        return Outcome(
            corrections[-1],
            before,
            steps,
            calls,
            [effect for effect in self.effects if effect.superseded and not effect.undone],
            [] if self.is_correcting else self._log.unapplied(self.head),
        )


def _due(state: StateSnapshot) -> Iterator[tuple[str, ...]]:
    for task in state.tasks:
        if task.name in state.next:
            inside = list(_due(task.state)) if isinstance(task.state, StateSnapshot) else []
            for names in inside or [()]:
                yield (task.name, *names)
