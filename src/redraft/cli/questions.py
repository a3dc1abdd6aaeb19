"""How questions look in a terminal: a node's own, a tool's approval, and those about side effects."""

from __future__ import annotations

import json
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.cli.text import one_line, plain, say
from redraft.cli.views import brief, readable, say_value
from redraft.review import Call, Step
from redraft.review.thread import RequestedCall, ThreadView, question_kind, requested_calls, step_name
from redraft.types import Interrupt

_NARROWEST_COLUMN = 20


def brief_question(value: Any, width: int = 50) -> str:
    """Return what a question asks, on one line."""
    if _is_about_tool(value):
        return one_line(f"Call {value['tool']} again?", width)
    if question_kind(value) == "tool_call":
        return one_line(f"Allow {value['name']}?", width)
    return brief(value, width)


def choices_of(question: Interrupt) -> list[str]:
    """Return the answers that a question's schema lists, if it lists them."""
    schema = question.response_schema
    return [str(each) for each in schema.get("enum", ())] if isinstance(schema, Mapping) else []


def say_question(question: Interrupt, view: ThreadView) -> None:
    """Show what a question asks, and which answers it takes."""
    if question.id in view.outdated:
        say(f"Outdated question {one_line(question.id)}", bold=True, fg="red")
        return say_value("asked", question.value)
    say(f"Question {one_line(question.id)}", bold=True, fg="yellow")
    if calls := requested_calls(question):
        return _say_approvals(calls, view.earlier_calls(question.value))
    if _is_about_tool(question.value):
        return _say_tool_effect(question.value)
    is_effect = question_kind(question.value) == "effect"
    items = _items_of(question.value) if is_effect else []
    say_value("asks", {k: v for k, v in question.value.items() if k != "items"} if items else question.value)
    if isinstance(schema := question.response_schema, Mapping):
        say_value("takes", " or ".join(choices_of(question)) or schema)
    if items and _say_items(items):
        say("  Running it again first takes those items back, unless they have changed since.")
    if is_effect and (earlier := view.earlier_runs(question.id)):
        _say_node_effect(earlier)
    if question_kind(question.value) == "conflict" and "call" in question.value:
        say("  Someone corrected this call's result, and the call is now asked something else.")
        say("  keep: makes no call, and goes on with their result. discard: makes the call.")
        _say_held_correction(question.value)
    return None


def _is_about_tool(value: Any) -> bool:
    """Say whether this is the question before a tool acts again. Any node may ask what resembles it."""
    if question_kind(value) != "effect" or not value.get("tool") or not isinstance(value.get("args"), dict):
        return False
    earlier = value.get("earlier")
    if not isinstance(earlier, list) or not earlier:
        return False
    return all(isinstance(call, dict) and isinstance(call.get("args"), dict) for call in earlier)


def _say_approvals(calls: Sequence[RequestedCall], earlier: Sequence[Call]) -> None:
    for call in calls:
        name = one_line(call.name)
        say(f"  Allow this call of {name}?")
        if call.description:
            say_value("note", call.description)
        if before := _closest_first(call, earlier):
            say(f"  {name} was called before the correction. Approving does not undo that.", fg="yellow")
            _say_beside_earlier(call.args, before)
        else:
            say("  arguments:" if call.args else "  It has no arguments.")
            for argument, value in call.args.items():
                say_value(str(argument), value, "    ")
        say_value("takes", " or ".join(call.decisions))


def _closest_first(call: RequestedCall, earlier: Sequence[Call]) -> list[dict[str, Any]]:
    """Return the earlier calls of a tool, those that share the most arguments first, and then the latest."""
    own = [each for each in reversed(earlier) if each.name == call.name]
    found = [{"args": each.request or {}, "result": each.result, "error": each.error} for each in own]
    return sorted(found, key=lambda each: -sum(item in call.args.items() for item in each["args"].items()))


def _say_tool_effect(asked: Mapping[str, Any]) -> None:
    tool = one_line(str(asked["tool"]))
    say(f"  {tool} has been called before, and may change things outside the graph. Call it again?")
    _say_beside_earlier(asked["args"], asked["earlier"])
    if (items := _items_of(asked)) and _say_items(items):
        say("  rerun:  takes those items back, unless they have changed since, and makes the new call.")
    else:
        say("  rerun:  makes the new call. The earlier one is not undone.")
    say(f"  always: the same, and goes on to call {tool} without asking.")
    equal = [call for call in asked["earlier"] if call["args"] == asked["args"]]
    if any(not call.get("error") for call in equal) and not any(item.get("taken_back") for item in items):
        say("  keep:   makes no call, and goes on with the earlier result.")
    else:
        say("  keep:   makes no call. Its result says that a reviewer declined it, and what was done before.")
    _say_held_correction(asked)


def _say_held_correction(asked: Mapping[str, Any]) -> None:
    if asked.get("holds_correction"):
        say("  Your correction is inside this call, so keep drops it.", fg="yellow")


def _items_of(asked: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the items of the store that a question about an effect names."""
    items = asked.get("items")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return []
    return items if all(isinstance(item.get("namespace"), list) for item in items) else []


def _say_items(items: Sequence[Mapping[str, Any]]) -> bool:
    """Show what was written to the store, and return whether any of it is still to be taken back."""
    say("  Earlier, it wrote to the store:")
    for item in items:
        value = "(deleted)" if item.get("value") is None else item["value"]
        name = "/".join(map(str, [*item["namespace"], item.get("key")]))
        say_value(f"{name} (taken back)" if item.get("taken_back") else name, value, "    ")
    return not all(item.get("taken_back") for item in items)


def _say_beside_earlier(args: Mapping[str, Any], earlier: Sequence[Mapping[str, Any]]) -> None:
    """Show a call's arguments beside those of the closest earlier call, and then the other earlier ones."""
    closest, *others = earlier
    _say_side_by_side(to_jsonable(closest["args"]), to_jsonable(args))
    if closest.get("error"):
        say_value("earlier error", closest["error"])
        say("  That call may have acted before it failed.", fg="yellow")
    else:
        say_value("earlier result", closest.get("result"))
    for call in others:
        ending = f"failed: {call['error']}" if call.get("error") else call.get("result")
        say(f"  also earlier: {brief(call['args'])} -> {brief(ending, 40)}")


def _say_side_by_side(old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Show two sets of arguments in columns, with a mark on those that differ. Nothing is cut off."""
    rows = [("  ARGUMENT", "EARLIER", "NEW")]
    for name in {**new, **old}:
        sides = [readable(side[name], "\n") if name in side else "(not given)" for side in (old, new)]
        differs = (name in old, old.get(name)) != (name in new, new.get(name))
        if differs and sides[0] == sides[1]:  # Such as 120 and "120".
            sides = [json.dumps(side.get(name), ensure_ascii=False) for side in (old, new)]
        rows.append((f"{'*' if differs else ' '} {one_line(name)}", plain(sides[0]), plain(sides[1])))
    first = max(len(label) for label, _, _ in rows)
    room = max(_NARROWEST_COLUMN, (shutil.get_terminal_size((100, 24)).columns - first - 7) // 2)
    second = max(len(line) for _, left, _ in rows for line in _wrapped(left, room))
    for row in rows:
        label, left, right = row
        style: dict[str, Any] = {"bold": row is rows[0], "fg": "yellow" if label.startswith("*") else None}
        for cells in zip_longest([label], _wrapped(left, room), _wrapped(right, room), fillvalue=""):
            say(f"  {cells[0]:<{first}}  {cells[1]:<{second}}  {cells[2]}".rstrip(), **style)


def _wrapped(text: str, width: int) -> list[str]:
    return [part for line in text.split("\n") for part in textwrap.wrap(line, width) or [""]]


def _say_node_effect(earlier: Sequence[Step]) -> None:
    name = one_line(step_name(earlier[0]))
    for step in earlier:
        say(f"  Before the correction, {name} wrote{':' if step.writes else ' nothing.'}")
        for field, value in step.writes.items():
            say_value(field, value, "    ")
    say(f"  rerun: runs {name} again, which repeats its side effect. No later step is reused.")
    say("  keep: repeats nothing, and goes on with the earlier result.")
