"""Letting an edit reach the Sends that a router had already made from the old state."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from redraft.channels.base import MISSING
from redraft.engine import snapshot
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Values, are_equal
from redraft.engine.model.frontier import EDGE, Frontier
from redraft.engine.model.plan import Node
from redraft.engine.model.records import DONE, RETURNED, Checkpoint, Record
from redraft.engine.pairing import pair
from redraft.engine.ports import Routing
from redraft.engine.writer import Writer
from redraft.errors import InvalidEditError
from redraft.types import Send


class Remade(NamedTuple):
    """What is due after an edit."""

    frontier: Frontier
    replaced: Mapping[str, str] = {}
    """By the key of a Send whose argument has changed: the key of the new task in its place."""


class _Sender(NamedTuple):
    """A task of the step before, whose routers may have made Sends."""

    node: Node
    saw: Values
    """The state that its routers were given, which lacks what its siblings wrote."""
    merged: Values
    """The state after its whole step."""
    made: Sequence[Send] | None
    """None where the step's tasks were not stored."""


def remake(writer: Writer, routing: Routing, changes: Values) -> Steps[Remade]:
    """Have the routers make the head's unfinished Sends again, from its state with these changes.

    Returns the head's own frontier where nothing differs.
    """
    head = writer.head
    routed = _routed(head.frontier)
    finished = {key for key, record in head.tasks.items() if record.status in RETURNED or record.held}
    routers = [router for node in _nodes(writer, head) for router in node.routers] if routed else []
    if routed.keys() <= finished or not any(routing.may_read(router, changes) for router in routers):
        return Remade(head.frontier)
    senders = yield from _senders(writer)
    values, made_before = writer.plan.fields.merge(head.values, changes), 0
    targets: list[str | Send] = []
    for sender in senders:
        node, is_last = sender.node, sender is senders[-1]
        if not node.routers:
            targets += sender.made or ()
        for router in node.routers:
            if sender.made is None or len(node.routers) > 1:
                before = yield from routing.choose(
                    node, router, _as_seen(writer, sender, head.values, is_last)
                )
                if not _sends_in(before):
                    continue  # Other routes stay.
                made_before += len(_sends_in(before))
            targets += yield from routing.choose(node, router, _as_seen(writer, sender, values, is_last))
    if any(sender.made is None for sender in senders) and made_before < len(routed.keys() - finished):
        raise InvalidEditError(
            f"The pending Sends of thread {writer.thread_id!r} cannot be made again, since the step that "
            "made them was not stored. Nothing was changed. Move on with update_state(as_node=...)."
        )
    return _replace(writer, routed, finished, targets)


def _routed(frontier: Frontier) -> dict[str, Send]:
    commanded = set(frontier.commanded)
    return {key: send for at, (key, send) in enumerate(frontier.sent().items()) if at not in commanded}


def _nodes(writer: Writer, head: Checkpoint) -> list[Node]:
    return [writer.plan.nodes[name] for name in head.ran if name in writer.plan.nodes]


def _sends_in(targets: Sequence[str | Send]) -> list[Send]:
    return [target for target in targets if isinstance(target, Send)]


def _senders(writer: Writer) -> Steps[list[_Sender]]:
    """Return the tasks that made the head's Sends."""
    origin, previous = yield from _origin(writer)
    records = snapshot.finished(previous) if previous is not None else []
    if previous is None or not records:
        return [_Sender(node, origin.values, origin.values, None) for node in _nodes(writer, origin)]
    merged = origin.values if len(records) == 1 else _after(writer, previous, records)
    senders = []
    for record in records:
        if record.status == DONE and record.name in writer.plan.nodes and (made := _sends_in(record.routes)):
            saw = merged if len(records) == 1 else _after(writer, previous, [record])
            senders.append(_Sender(writer.plan.nodes[record.name], saw, merged, made))
    return senders


def _origin(writer: Writer) -> Steps[tuple[Checkpoint, Checkpoint | None]]:
    """Return the head as it was before any edit or fork, and the step before that, if it was stored."""
    assert writer.journal is not None
    origin = writer.head
    while origin.parent and (parent := (yield from writer.journal.load(writer.ns, origin.parent))):
        if origin.source != "fork" and not origin.anchor:
            return origin, parent if origin.source == "loop" and parent.step + 1 == origin.step else None
        origin = parent
    return origin, None


def _after(writer: Writer, checkpoint: Checkpoint, records: Sequence[Record]) -> Values:
    fields = writer.plan.fields
    values = fields.adopt(checkpoint.values)
    return fields.merge(values, fields.fold(values, snapshot.writes_of(writer.plan, records), trial=True))


def _as_seen(writer: Writer, sender: _Sender, values: Values, is_last: bool) -> Values:
    """Return an edited state as a router would have seen it: without what other tasks have added."""
    fields, seen = writer.plan.fields, {}
    later = [write for record in snapshot.finished(writer.head) for write in record.writes]
    for name, value in values.items():
        saw, merged = sender.saw.get(name, MISSING), sender.merged.get(name)
        if are_equal(value, merged):
            value = saw
        elif type(value) is type(saw) is type(merged) is list and name not in fields.overwritten:
            added = fields.try_fold(sender.merged, [write for write in later if write[0] == name])
            value = _own_items(value, added.get(name) or sender.merged[name], saw, takes_new=is_last)
        if value is not MISSING:
            seen[name] = value
    return seen


def _own_items(edited: list[Any], everything: list[Any], saw: list[Any], *, takes_new: bool) -> list[Any]:
    """Return the items of an edited list that are versions of those in `saw`, and perhaps the new ones."""
    own, before = set(pair(everything, saw).values()), pair(everything, edited)
    return [item for at, item in enumerate(edited) if (before[at] in own if at in before else takes_new)]


def _replace(
    writer: Writer, routed: dict[str, Send], finished: Collection[str], targets: list[str | Send]
) -> Remade:
    """Put what the routers now choose in the place of the unfinished Sends that they had made."""
    old = writer.head.frontier
    new = [send for send in _sends_in(targets) if send.node in writer.plan.nodes]
    earlier = _counterparts(routed, new)
    sends: list[tuple[str | None, Send]] = []
    for at, send in enumerate(new):
        key = earlier.get(at)
        if key is not None and _has_same_argument(writer, routed[key], send):
            sends.append((key, routed[key]))
        elif key is not None and key in finished:
            sends.append((key, routed[key]))
            warnings.warn(
                f"In thread {writer.thread_id!r}, the edit changes a Send to {send.node!r} whose task has "
                "finished. It does not run again. To change its result, use correct_step.",
                stacklevel=2,
            )
        else:
            sends.append((None, send))
    changed = {id(send): earlier[at] for at, (key, send) in enumerate(sends) if key is None and at in earlier}
    kept = {key for key, _ in sends}
    for at, (key, send) in enumerate(old.sent().items()):
        if key not in kept and (key in finished or key not in routed):
            sends.insert(at, (key, send))
    named = [target for target in targets if isinstance(target, str) and target not in old.due]
    if [key for key, _ in sends] == list(old.sent()) and not any(name in writer.plan.nodes for name in named):
        return Remade(old)
    frontier = old.with_sends(sends)
    frontier.add(writer.plan, named, EDGE)
    if not frontier.sends:
        frontier.release_deferred()
    return Remade(
        frontier, {changed[id(send)]: key for key, send in frontier.sent().items() if id(send) in changed}
    )


def _counterparts(routed: dict[str, Send], new: list[Send]) -> dict[int, str]:
    """Return, by position, the key of the old Send that each new one is a version of."""
    found: dict[int, str] = {}
    for node in {send.node for send in new}:
        keys = [key for key, send in routed.items() if send.node == node]
        places = [at for at, send in enumerate(new) if send.node == node]
        pairs = pair([routed[key].arg for key in keys], [new[at].arg for at in places])
        found |= {places[at]: keys[other] for at, other in pairs.items()}
    return found


def _has_same_argument(writer: Writer, stored: Send, made: Send) -> bool:
    """A stored Send lacks the fields that are never stored."""
    untracked, arg = writer.plan.fields.untracked, made.arg
    if untracked and type(arg) is dict:
        arg = {name: value for name, value in arg.items() if name not in untracked}
    return are_equal(stored.arg, arg)
