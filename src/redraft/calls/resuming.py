"""Which record of an earlier attempt stands for a call, when its task starts again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from redraft.calls import effects
from redraft.calls.earlier import MOVED
from redraft.calls.failures import can_raise
from redraft.calls.finding import closest, differs_by_clocks
from redraft.calls.keys import plain_form
from redraft.calls.lanes import Path, are_parallel, is_sure, parting
from redraft.calls.values import extra_of, result_of
from redraft.calls.volatile import without_figures, without_fresh
from redraft.channels.base import MISSING
from redraft.checkpoint.log.calls import CallRow, StoredCall, Turn

if TYPE_CHECKING:
    from redraft.calls.open_call import OpenCall


def take_record(call: OpenCall) -> StoredCall | None:
    """Return the record for a call, and use it up: one with its key or, failing that, nearly so."""
    ledger = call.ledger
    if not ledger.unused:
        return None
    here = ledger.finder.here(call)
    if call.kind == "task":
        found = next(iter(here), None)
    else:
        found = _with_key(call, here) or _with_key(call, _elsewhere(call)) or _nearly_equal(call, here)
        if call.kind == "model" and found in here[1:] and here[0].row.id in ledger.home.seen:
            ledger.home.is_redrafted = True  # A person has since seen another draft in its place.
    if found is None or not can_replay(found.row):
        return None
    for used in ledger.finder.with_inner(found):
        ledger.unused.pop(used.row.id, None)
    if found not in here:
        ledger.note(MOVED, {"ids": [found.row.id]}, call.lane.path)
    return found


def can_replay(row: CallRow) -> bool:
    """Say whether a record has what its call gave. A hand-off's would bring back an old state."""
    extra = extra_of(row)
    if "error" in extra:
        return can_raise(extra["error"])
    return not extra.get("runs_again") and result_of(row) is not MISSING


def _elsewhere(call: OpenCall) -> Iterable[StoredCall]:
    return _not_anothers(call, call.ledger.finder.keyed(call)) if call.key else ()


def _not_anothers(call: OpenCall, records: Iterable[StoredCall]) -> Iterator[StoredCall]:
    """Yield records, but for those that wait for an equal call beside this one.

    A batch may come in another order. In doubt, a tool that may write takes the record rather than act
    again, unless that would skip a question.
    """
    ledger = call.ledger
    has_begun = ledger.finder.has_begun(call)
    is_new = not ledger.finder.was_taken(call)
    for each in records:
        turns = _beside(call, each)
        is_its_own = turns is not None and is_new and is_sure(turns) and ledger.is_unchanged_since(each)
        if call.may_write and is_its_own:
            is_its_own = "asked" in extra_of(each.row)
        if turns is None or not (is_its_own or has_begun or turns[1][0] in ledger.siblings):
            yield each


def _beside(call: OpenCall, record: StoredCall) -> tuple[Turn, Turn] | None:
    """Return where a call's lane and a record's part, if code may have run side by side in them."""
    turns = parting(call.lane.path, call.ledger.earlier.lane_of(record))
    return turns if turns is not None and turns[0][1] and turns[1][1] else None


def _with_key(call: OpenCall, records: Iterable[StoredCall]) -> StoredCall | None:
    for each in records:
        if each.row.key == call.key and call.equals(each, has_same_state=_has_same_state(call, each)):
            return each
    return None


def _has_same_state(call: OpenCall, record: StoredCall) -> bool:
    """Say whether a call is made on the input, and is injected with the values, that a record was.

    What a `ToolNode` injects follows from the input, though a count of remaining steps in it may differ.
    """
    if given := call.extra.get("injected"):
        extra, call_id = extra_of(record.row), call.extra.get("call_id")
        if extra.get("injected") not in (given, b"") and (call_id is None or call_id != extra.get("call_id")):
            return False
    return call.ledger.is_unchanged_since(record)


def _nearly_equal(call: OpenCall, here: list[StoredCall]) -> StoredCall | None:
    """Return the record of a call that differs only as a clock or a fresh id makes it differ.

    After a call that was made anew, a difference may come from that one's result.
    """
    if call.may_write:
        return None
    here = [each for each in here if _has_same_state(call, each) and not each.row.acts]
    found = _closest_fitting(call, here) or _shown_twice(call, here)
    if found is None or any(not are_parallel(trail, call.lane.trail) for trail in _made_before(call)):
        return None
    return found


def _closest_fitting(call: OpenCall, here: list[StoredCall]) -> StoredCall | None:
    """An id may be all that tells two requests apart, so the position must vouch for a record too.

    One that races may be another's, unless all its siblings are known to have finished. A tool looks up what
    an id or a figure names, so only a clock may differ in its arguments.
    """
    ledger = call.ledger
    own = [each for each in here if call.kind == "tool" or each.row.key == call.key != b""]
    if own and differs_by_clocks(call.request, own[0]):
        return own[0]
    if call.kind == "tool":
        return None
    if not is_sure(call.lane.path):
        own = [each for each in own if each.row.id in ledger.earlier.settled]
    others = _not_anothers(call, ledger.finder.resembling(call) if call.key else ())
    ranked = closest(call.request or (), [*own, *others])
    return next(
        (each for each in ranked if _has_same_state(call, each) and _is_masked_alike(call, each)), None
    )


def _is_masked_alike(call: OpenCall, record: StoredCall) -> bool:
    """Times and random ids do not count. Nor does any figure, where a person may have seen the result."""
    mask = without_figures if record.row.id in call.ledger.earlier.seen else without_fresh
    return are_alike(call.request, record.request(), mask)


def are_alike(
    own: Sequence[bytes] | None, theirs: Sequence[bytes] | None, mask: Callable[[Any], Any]
) -> bool:
    """Say whether two requests are the same once each part is masked."""
    if own is None or theirs is None or len(own) != len(theirs):
        return False
    pairs = zip(own, theirs, strict=True)
    return all(a == b or mask(plain_form(a)) == mask(plain_form(b)) for a, b in pairs)


def _shown_twice(call: OpenCall, here: list[StoredCall]) -> StoredCall | None:
    """Return the latest of several drafts. A request that is never the same must not ask for ever."""
    seen = [each for each in here if each.row.id in call.ledger.earlier.seen and each.row.key]
    return seen[0] if len(seen) > 1 and call.key else None


def _made_before(call: OpenCall) -> Iterable[Path]:
    """Return the trails of the calls that were made anew. One that failed has brought no new result."""
    trails = (made.lane.trail for made in call.ledger.home.made if "error" not in made.extra)
    return (trail for trail in trails if parting(trail, call.lane.trail) is not None)


def ask_if_missed(call: OpenCall) -> tuple[bool, CallRow | None]:
    """Ask before a tool acts while the task holds an unused record of it.

    Return whether a person has decided, and the row to store if they keep the call from being made.
    """
    if not (call.may_write and call.ledger.unused):
        return False, None
    with call.ledger.lock:
        missed = [each for each in call.ledger.finder.effects(call) if not _is_a_siblings(call, each)]
    if not missed:
        return False, None
    answer = effects.ask(call, missed)
    return True, effects.kept(call, missed) if answer == "keep" else None


def _is_a_siblings(call: OpenCall, record: StoredCall) -> bool:
    """Say whether a record waits for a call beside this one, which has simply not finished before."""
    ledger, turns = call.ledger, _beside(call, record)
    return turns is not None and (turns[1][0] in ledger.siblings or ledger.is_unchanged_since(record))


def note_live(call: OpenCall) -> None:
    """Note that a call is made anew, and whether it may now give other text than a person has seen."""
    home = call.ledger.home
    with home.lock:
        if home.task.resumes:
            home.made.append(call)
        if call.kind == "tool" and call.key and call.ledger.unused:
            here = call.ledger.finder.here(call)
            home.is_redrafted |= any(each.row.id in home.seen and can_replay(each.row) for each in here)
        if call.kind != "model":
            return
        home.has_run_a_model = True
        if home.task.resumes and not home.is_redrafted:
            last = home.earlier.last_seen
            home.is_redrafted = (
                last is None or not home.is_unchanged_since(last) or _bypasses_a_seen_one(call)
            )


def _bypasses_a_seen_one(call: OpenCall) -> bool:
    """Say whether a model runs although a person may have seen what it wrote here before."""
    ledger = call.ledger
    if not call.key or not ledger.unused:
        return False
    return any(
        each.row.id in ledger.home.seen and each.row.kind == "model" and each.row.key and can_replay(each.row)
        for each in ledger.unused.values()
    )
