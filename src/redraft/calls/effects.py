"""The question before a tool acts a second time, and what its answers do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final, Literal, cast

from redraft.calls.keys import arguments_key
from redraft.calls.lanes import is_sure
from redraft.calls.values import arguments_from, extra_of, result_of
from redraft.calls.volatile import without_fresh
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import decode, encode
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.engine.pairing import by_closeness
from redraft.engine.questions import Holds
from redraft.errors import GraphInterrupt

if TYPE_CHECKING:
    from redraft.calls.open_call import OpenCall

Answer = Literal["rerun", "always", "keep"]
_MOST_SHOWN: Final = 20


def ask(call: OpenCall, earlier: Sequence[StoredCall], **more: Any) -> Answer:
    """Return what a person says of a call, given earlier calls of its tool; or pause to ask.

    "rerun" holds only for the arguments that they saw, but for a time or a random id. The node has started
    again since, and may have come to others.
    """
    task, arguments = call.ledger.home.task, arguments_from(call.request or ())
    answered = task.lineage()[-1].record.answers.values()
    if any(answer == "always" and tool_asked_about(asked.value) == call.name for asked, answer in answered):
        return "always"
    question = {
        "kind": "effect",
        "node": call.ledger.task.owner.name,
        "tool": call.name,
        "args": arguments,
        "earlier": [shown(each) for each in closest_first(call, earlier)[:_MOST_SHOWN]],
        **{name: value for name, value in more.items() if value},
    }

    def holds(shown: Any, answer: Any) -> bool:
        return answer != "rerun" or _steady_key(shown["args"]) == _steady_key(arguments)

    return cast(Answer, ask_at(call, "effect", question, Answer, holds))


def _steady_key(arguments: Any) -> bytes:
    return arguments_key(without_fresh(arguments))


def ask_at(call: OpenCall, topic: str, question: Any, schema: Any, holds: Holds | None = None) -> Any:
    """Return the answer that belongs to a call's position, or pause the tasks around it."""
    ledger = call.ledger
    place = [topic, ledger.within, *call.position]
    if not is_sure(call.lane.path) and call.kind != "model":  # Its position may be another's next time.
        place.append(_steady_key(arguments_from(call.request or ())).hex())
    try:
        return ledger.home.task.ask_aside(" ".join(place), question, schema, holds)
    except GraphInterrupt as pause:
        ledger.hold(call.lane.trail, pause.args[0])
        raise


def tool_asked_about(question: Any) -> str | None:
    """Return the tool that the value of a question about an effect names."""
    return question.get("tool") if isinstance(question, dict) and question.get("kind") == "effect" else None


def closest_first(call: OpenCall, earlier: Sequence[StoredCall]) -> list[StoredCall]:
    """Return earlier calls by how close their arguments are. Among equals, the latest comes first."""
    latest = sorted(earlier, key=lambda each: -each.row.at)
    order = by_closeness(arguments_from(call.request or ()), [_arguments(each) for each in latest])
    return [latest[place] for place in order]


def _arguments(call: StoredCall) -> dict[str, Any]:
    return arguments_from(call.request() or ())


def shown(call: StoredCall) -> dict[str, Any]:
    """Return an earlier call as a question lists it."""
    row, error = call.row, extra_of(call.row).get("error")
    listed = {"id": row.source or row.id, "args": _arguments(call), "result": returned(row)}
    return listed | {"error": error[1]} if error else listed


def returned(row: CallRow, instead: bytes | None = None) -> Any:
    """Return the value that a call returned, or one given `instead`. A tool's is taken from its message."""
    data = row.result if instead is None else instead
    result: Any = None if data is None else decode(data)
    return result.content if row.kind == "tool" and hasattr(result, "tool_call_id") else result


def kept(call: OpenCall, earlier: Sequence[StoredCall]) -> CallRow:
    """Return the row for a call that a person keeps from being made: an equal one's record, or an error."""
    equal = [each for each in earlier if call.equals(each, has_same_state=True)]
    for each in equal:
        if result_of(each.row) is not MISSING:
            call.ledger.unused.pop(each.row.id, None)
            return call.reusing(each.row)
    return declined(call, earlier)


def declined(call: OpenCall, earlier: Sequence[StoredCall]) -> CallRow:
    """Return the row for a call that gets an error, which says what was done before."""
    done = shown(closest_first(call, earlier)[0])
    text = "A reviewer declined this call, so it was not made. "
    text += f"{call.name} was called before, with {done['args']}"
    text += "." if done["result"] is None else f", and returned: {done['result']}"
    row = call.new_row()
    row.result, row.origin = encode(text), "corrected"
    row.extra = encode({**call.extra, "declined": True})
    return row
