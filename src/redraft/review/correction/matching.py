"""Whether a recorded task stands for one that is due: has anything changed that it could have read?"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

from redraft.channels.base import MISSING
from redraft.checkpoint.log.packing import canonical, hint_of
from redraft.constants import TASKS
from redraft.engine.model import addresses
from redraft.engine.model.fields import Values, View, Writes
from redraft.engine.model.plan import Node, Plan, Router
from redraft.engine.model.records import Checkpoint, Record
from redraft.engine.task import Task
from redraft.review.branch import Entry
from redraft.review.fingerprints import form, same
from redraft.review.reads import Reads, analyse

if TYPE_CHECKING:
    from redraft.review.correction.present import Present
    from redraft.review.correction.reuse import Reuse

_analysed: WeakKeyDictionary[Node, Reads] = WeakKeyDictionary()


def reads_of(node: Node) -> Reads:
    if node not in _analysed:
        assert node.action is not None
        if is_entered(node):
            _analysed[node] = Reads(None, why="is a subgraph")
        elif node.view is None or isinstance(node.view.keys, str):
            _analysed[node] = Reads(None, why="takes its input whole")
        elif node.action.is_graph:
            inner = node.action.source.plan
            _analysed[node] = Reads(None if inner.fields.root else frozenset(inner.input_keys))
        else:
            _analysed[node] = analyse(node.action.source, node.view.schema)
    return _analysed[node]


def fields_read_by(router: Router) -> Collection[str] | None:
    """Return the fields that a router's choice, or the Sends that it makes, may depend on. None means all."""
    if isinstance(router.view.keys, str):
        return None
    reads = analyse(router.action.source, router.view.schema)
    return None if reads.forwards else reads.fields


def is_entered(node: Node) -> bool:
    """Say whether a node is a subgraph whose steps are always matched one by one.

    One with managed fields, as an agent has, is first compared as a whole: their readers match no record.
    """
    return node.action is not None and node.action.is_graph and not node.action.source.plan.fields.managed


def fields_read(plan: Plan, node: Node, record: Record) -> Collection[str]:
    """Return the fields of the state that a recorded task's output may depend on."""
    if record.read_all or node.view is None:
        return plan.fields.names
    if addresses.is_sent(record.key):
        return ()
    reads, names = reads_of(node), node.view.names
    if reads.fields is None or record.handled:
        return names
    return names & reads.fields.union(record.replaced if reads.forwards else ())


def same_fields(entry: Entry, values: Values, names: Iterable[str]) -> bool:
    old = entry.fields
    return all(canonical(old.get(name)) == form(values.get(name, MISSING)) for name in names)


def _present(task: Task) -> Present:
    return cast("Reuse", task.run.reuse).present


def _reads_the_same(task: Task, entry: Entry, names: Iterable[str]) -> bool:
    present, old = _present(task), entry.fields
    return all(present.equals(task, name, old.get(name)) for name in names)


def same_state(plan: Plan, entry: Entry, values: Values) -> bool:
    """Say whether all that is stored of the state is as the recorded task found it."""
    fields = plan.fields
    names = [name for name in fields.names if name not in fields.untracked]
    return same_fields(entry, values, names) or same(
        *({n: v[n] for n in names if n in v} for v in (fields.adopt(entry.values), values))
    )


def same_step(plan: Plan, entry: Entry, head: Checkpoint) -> bool:
    """Say whether the same tasks are due, on the same state, as when the recorded one ran."""
    sends = form(list(head.frontier.sends)) if head.frontier.sends else None
    is_due_alike = entry.checkpoint.frontier.due.keys() == head.frontier.due.keys()
    return (
        is_due_alike and canonical(entry.fields.get(TASKS)) == sends and same_state(plan, entry, head.values)
    )


def same_arg(task: Task, entry: Entry) -> bool:
    return same(task.arg, entry.arg if task.arg is not MISSING or entry.is_sent else MISSING)


def same_input(task: Task, entry: Entry) -> bool:
    return same_state(task.run.plan, entry, task.head.values) and same_arg(task, entry)


def signature(task: Task, entry: Entry | None) -> Any:
    """Return something that is equal for a due task and any entry that may stand for it, to find those."""
    node, plan = task.node, task.run.plan
    is_sent = addresses.is_sent((entry or task).key)
    reads = reads_of(node)
    if is_sent:
        arg = task.arg if entry is None else entry.arg
        return True, form(
            {n: arg[n] for n in sorted(reads.fields or ()) if n in arg} if _is_narrow(node, arg) else arg
        )
    if (view := node.view) is None:
        return False, None
    read = view.names if reads.fields is None else reads.fields & view.names
    names = sorted(read & plan.fields.by_name.keys())
    if view.build is None and entry is not None:
        return False, *(hint_of(entry.fields.get(name)) for name in names)
    if view.build is None:
        return False, *(_present(task).hint(task, name) for name in names)
    given = task.head.values if entry is None else plan.fields.adopt(entry.values)
    if (values := _validated(view, given)) is None:
        return object()
    return False, *(form(values.get(name, MISSING)) for name in names)


def _is_narrow(node: Node, arg: Any) -> bool:
    reads = reads_of(node)
    is_plain = type(arg) is dict and node.view is not None and node.view.build is None
    return is_plain and reads.fields is not None and not reads.forwards


def writes_for(task: Task, entry: Entry) -> Writes | None:
    """Return what the task would write, if the entry tells. `rules` has the other reasons to run it."""
    node, record, plan, values = task.node, entry.record, task.run.plan, task.head.values
    is_sent = addresses.is_sent(task.key)
    if is_sent != addresses.is_sent(record.key) or (record.asked and not same_state(plan, entry, values)):
        return None
    if is_sent or node.view is None:
        is_narrow = is_sent and not (record.asked or record.handled or record.read_all)
        if not (signature(task, None) == signature(task, entry) if is_narrow else same_arg(task, entry)):
            return None
    names = fields_read(plan, node, record)
    stored = [name for name in names if name in plan.fields.by_name]
    if is_sent or node.view is None or record.read_all:
        return record.writes if _reads_the_same(task, entry, stored) else None
    reads = reads_of(node)
    if node.view.build is None and not (reads.forwards and reads.fields is not None):
        return record.writes if _reads_the_same(task, entry, stored) else None
    return _through_view(task, entry, reads, names)


def _through_view(task: Task, entry: Entry, reads: Reads, names: Collection[str]) -> Writes | None:
    """Compare the states as the node gets them, after validation, and forward what it would forward."""
    view, record, run = task.node.view, entry.record, task.run
    assert view is not None
    old, new = _validated(view, run.plan.fields.adopt(entry.values)), _validated(view, task.head.values)
    if old is None or new is None:
        return None

    def is_same(name: str) -> bool:
        return same(old.get(name, MISSING), new.get(name, MISSING))

    if not all(map(is_same, names)):
        return None
    if not reads.forwards or reads.fields is None or record.handled:
        return record.writes
    # Which of a model's fields count as written depends on their values and on which were set.
    has_none = any(value is None for value in (*old.values(), *new.values()))
    if has_none and hasattr(view.build, "__pydantic_fields__") and not all(map(is_same, view.names)):
        return None
    writes: Writes = []
    for name, value in record.writes:
        if name in record.replaced or name not in old:
            writes.append((name, value))
        elif reads.assigned is None or name in reads.assigned:
            if same(value, old[name]) and not is_same(name):
                return None
            writes.append((name, value))
        elif name in new:
            writes.append((name, new[name]))
    written = dict(record.writes)
    for name in new.keys() - old.keys() - written.keys():
        if not reads.always_forwards:
            return None
        writes.append((name, new[name]))
    return writes


def _validated(view: View, values: Values) -> Values | None:
    """Return the fields as a node gets them, or None if the schema refuses them."""
    try:
        state = view(values, 0, 1)
    except Exception:  # The node will be told, as it would be in a fresh run.
        return None
    if isinstance(state, dict):
        return state
    return {name: getattr(state, name) for name in view.names if hasattr(state, name)}


def same_writes(old: Writes, new: Writes) -> bool:
    """Say whether a task wrote the same twice. The order counts only among the writes to one field."""
    if [name for name, _ in old] != [name for name, _ in new] and len(dict(old)) < len(old):
        return False
    return same(*(sorted(writes, key=lambda write: write[0]) for writes in (old, new)))
