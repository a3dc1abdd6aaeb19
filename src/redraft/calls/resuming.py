"""Which record of an earlier attempt stands for a call, when its task starts again."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from redraft.calls import effects
from redraft.calls.earlier import MOVED
from redraft.calls.lanes import are_parallel, is_sure, parting, position
from redraft.calls.values import extra_of, result_of
from redraft.channels.base import MISSING
from redraft.checkpoint.log.calls import CallRow, StoredCall

if TYPE_CHECKING:
    from redraft.calls.open_call import OpenCall


def take_record(call: OpenCall) -> StoredCall | None:
    """Return the record for a call, and use it up: one with its key or, failing that, in its position."""
    ledger = call.ledger
    alike = [
        each for each in ledger.unused.values() if (each.row.name, each.row.kind) == (call.name, call.kind)
    ]
    if not alike:
        return None
    here = [each for each in reversed(alike) if position(ledger.earlier.lane_of(each)) == call.position]
    if call.kind == "task":
        here = [each for each in reversed(alike) if each.row.lane[-1] == call.lane.path[-1]]
        found = next(iter(here), None)
    else:
        found = _with_key(call, [*here, *alike]) or _in_position(call, here, alike)
    if found is None or not can_replay(found.row):
        return None
    del ledger.unused[found.row.id]
    if found not in here:
        ledger.note(MOVED, {"ids": [found.row.id]}, call.lane.path)
    return found


def can_replay(row: CallRow) -> bool:
    """Say whether a record has what its call gave. A hand-off's would bring back an old state."""
    extra = extra_of(row)
    return "error" in extra or (not extra.get("runs_again") and result_of(row) is not MISSING)


def _with_key(call: OpenCall, records: Iterable[StoredCall]) -> StoredCall | None:
    for each in records:
        if each.row.key == call.key and call.equals(
            each, has_same_state=call.ledger.is_unchanged_since(each)
        ):
            return each
    return None


def _in_position(call: OpenCall, here: list[StoredCall], alike: list[StoredCall]) -> StoredCall | None:
    """Return the record of a call that differs only as a clock or a fresh id makes it differ.

    After a call that was made anew, a difference may come from that one's result.
    """
    ledger = call.ledger
    if call.may_write or any(not are_parallel(trail, call.lane.trail) for trail in _made_before(call)):
        return None
    is_racing = not is_sure(call.lane.path)
    if is_racing:  # Its position may be another's, unless all its siblings are known to have finished.
        here = [each for each in (*here, *alike) if each.row.id in ledger.earlier.settled]
    fitting = [
        each
        for each in here
        if ledger.is_unchanged_since(each)
        and not each.row.acts
        and (call.kind == "tool" or each.row.key == call.key != b"")
    ]
    return closest(call.request or (), fitting)[0] if fitting else None


def _made_before(call: OpenCall) -> Iterable[tuple[tuple[str, int], ...]]:
    trail = call.lane.trail
    return (made for made in call.ledger.home.made if parting(made, trail) is not None)


def closest(request: Sequence[bytes], records: Sequence[StoredCall]) -> list[StoredCall]:
    """Return records in the order of how many words their requests differ by. Ties keep their order."""

    def distance(record: StoredCall) -> int:
        theirs = record.request() or ()
        own, other = _words(set(request).difference(theirs)), _words(set(theirs).difference(request))
        return (own - other).total() + (other - own).total()

    return sorted(records, key=distance) if len(records) > 1 else list(records)


def _words(parts: Iterable[bytes]) -> Counter[bytes]:
    return Counter(word for part in parts for word in re.findall(rb"[\w\x80-\xff]+", part))


def ask_if_missed(call: OpenCall) -> tuple[bool, CallRow | None]:
    """Ask before a tool acts while the task holds an unused record of it.

    Return whether a person has decided, and the row to store if they keep the call from being made.
    """
    if not call.may_write:
        return False, None
    with call.ledger.lock:
        unused = [
            each for each in call.ledger.unused.values() if each.row.name == call.name and each.row.acts
        ]
    missed = [each for each in unused if not _is_a_siblings(call, each)]
    if not missed:
        return False, None
    answer = effects.ask(call, missed)
    return True, effects.kept(call, missed) if answer == "keep" else None


def _is_a_siblings(call: OpenCall, record: StoredCall) -> bool:
    """Say whether a record waits for a call beside this one, which has simply not finished before."""
    ledger = call.ledger
    turns = parting(call.lane.path, ledger.earlier.lane_of(record))
    if turns is None or not (turns[0][1] and turns[1][1]):
        return False
    return turns[1][0] in ledger.siblings or ledger.is_unchanged_since(record)


def note_live(call: OpenCall) -> None:
    """Note that a call is made anew, and whether a model may now write other text than a person has seen."""
    home = call.ledger.home
    with home.lock:
        if home.task.resumes:
            home.made.append(call.lane.trail)
        if call.kind == "model" and home.task.resumes and not home.is_redrafted:
            last, unused = home.earlier.last_seen, call.ledger.unused
            home.is_redrafted = (
                last is None
                or not home.is_unchanged_since(last)
                or any(id in home.seen and each.row.key == call.key != b"" for id, each in unused.items())
            )
