"""`edit_state`: replacing the values of fields, so that whatever runs next sees them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

from redraft.channels.base import MISSING
from redraft.engine import branches, edits, snapshot
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import inside, without_ids
from redraft.engine.model.fields import Values, are_equal
from redraft.engine.model.notes import Gaps
from redraft.engine.model.plan import Graph, Plan
from redraft.engine.model.records import RETURNED, Checkpoint
from redraft.engine.ports import Routing
from redraft.engine.writer import Writer
from redraft.errors import InvalidEditError
from redraft.review.audit import require_name, require_values
from redraft.review.policy import Policy, refusing

_EDITED_CALLS: Final = "hitl_edited_tool_calls"
"""The field in which `HumanInTheLoopMiddleware` keeps its "edit" decisions, by the tool call's id."""
RoutingFor = Callable[[Sequence[Any], Writer], Routing]
"""Returns what calls the routers of the last of some graphs, given from the outermost in."""


def edit(
    graphs: Sequence[Graph], writer: Writer, values: Mapping[str, Any], routing_for: RoutingFor, gaps: Gaps
) -> Steps[set[str]]:
    """Replace the values of fields at the writer's head, if the policy allows it.

    Returns the ids of the questions that it withdrew in the subgraphs under way.
    """
    require_values(values)
    require_name(writer.actor.by)
    if not values:
        raise InvalidEditError("An edit must name at least one field")
    policy, head = Policy(graphs, writer.thread_id, writer.actor.roles), writer.head
    policy.permit(values)
    given = {name: prepared(writer.plan, name, value) for name, value in values.items()}
    before = snapshot.overlaid(writer.plan, head)
    valid = policy.validate(before, given)
    valid |= _without_outdated_decisions(before, valid)
    yield from edits.edit(writer, routing_for(graphs, writer), edits.Change(valid))
    return (yield from _pass_inside(graphs, writer, head.values, valid, routing_for, gaps))


def _without_outdated_decisions(before: Values, changes: Values) -> Values:
    """Return the middleware's edits of tool calls, less those of the calls that a person now changes.

    It would call the tool with its own copy of the arguments, whatever the message says.
    """
    if not before.get(_EDITED_CALLS) or "messages" not in changes or _EDITED_CALLS in changes:
        return {}
    old, new = (_tool_calls(values["messages"]) for values in (before, changes))
    return {
        _EDITED_CALLS: {id: call for id, call in before[_EDITED_CALLS].items() if old.get(id) == new.get(id)}
    }


def _tool_calls(messages: Sequence[Any]) -> dict[str, Any]:
    return {call["id"]: call for message in messages for call in getattr(message, "tool_calls", ())}


def prepared(plan: Plan, name: str, value: Any) -> Any:
    """Return a value as its field's reducer would be given it."""
    with refusing(name):
        return plan.fields.prepare([(name, value)])[0][1]


def _pass_inside(
    graphs: Sequence[Graph],
    outer: Writer,
    before: Values,
    changes: Values,
    routing_for: RoutingFor,
    gaps: Gaps,
) -> Steps[set[str]]:
    """Make an edit in the subgraphs under way too. Each has its own copy of the fields that it shares."""
    withdrawn: set[str] = set()
    for name in outer.head.frontier.due:
        node, record = outer.plan.nodes.get(name), outer.head.tasks.get(name)
        if node is None or node.action is None or not node.is_graph or (record and record.status in RETURNED):
            continue
        graph: Graph = node.action.source
        shared = [
            field
            for field in changes
            if field in graph.plan.input_keys and node.view and field in node.view.names
        ]
        if not shared or (writer := (yield from _writer_inside(outer, graph, name, gaps))) is None:
            continue
        head, path = writer.head, [*graphs, graph]
        own = {field: _rebased(writer, field, before.get(field, MISSING), changes[field]) for field in shared}
        valid = Policy(path, outer.thread_id, outer.actor.roles).validate(head.values, own)
        yield from edits.edit(writer, routing_for(path, writer), edits.Change(valid), kind=None)
        withdrawn |= edits.withdrawn_questions(head, writer.head)
        withdrawn |= yield from _pass_inside(path, writer, head.values, valid, routing_for, gaps)
    return withdrawn


def _writer_inside(outer: Writer, graph: Graph, node: str, gaps: Gaps) -> Steps[Writer | None]:
    """Return a writer at the head of the subgraph that a due node is, if that is under way."""
    assert outer.journal is not None
    graph.register_types()
    task_id = outer.head.task_id(outer.ns, node)
    ns = inside(outer.ns, node, task_id)
    remembers = getattr(graph, "checkpointer", None) is True
    head: Checkpoint | None
    head, _ = yield from branches.visible(outer.journal, without_ids(ns) if remembers else ns, gaps)
    if head is None or (remembers and not head.notes.get("caller", "").startswith(task_id)):
        return None
    writer = Writer(
        graph.plan, outer.journal, without_ids(ns) if remembers else ns, outer.actor, notes=head.notes
    )
    writer.adopt(head)
    return writer


def _rebased(writer: Writer, name: str, old: Any, new: Any) -> Any:
    """Return a subgraph's value of a field that was edited around it, with what the subgraph has appended."""
    own = snapshot.overlaid(writer.plan, writer.head).get(name, MISSING)
    if name in writer.plan.fields.overwritten or old is MISSING or are_equal(own, old):
        return new
    is_sequence = type(own) in (list, str) and type(own) is type(old) is type(new)
    if is_sequence and are_equal(own[: len(old)], old):
        if not writer.plan.fields.by_name[name].merges_by_id:
            return new + own[len(old) :]
        given = {message.id for message in new}  # The person may have read the subgraph's, and changed one.
        return new + [message for message in own[len(old) :] if message.id not in given]
    raise InvalidEditError(
        f"The subgraph {without_ids(writer.ns)!r} of thread {writer.thread_id!r} has changed its copy "
        f"of {name!r}, so it would not see this edit. Edit the field in that subgraph.",
        field=name,
    )
