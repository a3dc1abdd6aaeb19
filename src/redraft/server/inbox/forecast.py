"""A correction's forecast as a reviewer thinks of it: by what is asked and done, and not by nodes."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from redraft.review import Call
from redraft.review.thread import ThreadView
from redraft.server.inbox import words
from redraft.server.inbox.problems import sentence
from redraft.server.inbox.timeline import written

_VERDICTS = ("reuse", "maybe", "rerun", "ask")
"""From the least to the most that a reviewer needs to know of."""
Groups = dict[str, dict[str, Counter[str]]]


class Line(NamedTuple):
    """What happens to a call, or to a step that made none."""

    verdict: str
    name: str
    why: str


def groups_of(view: ThreadView, preview: Mapping[str, Any], allowed: Collection[str]) -> Groups:
    """Return what a preview says, by verdict and then by reason: how often it holds of each name."""
    groups: Groups = {}
    for verdict, name, why in _Lines(view, preview, allowed).lines():
        groups.setdefault(verdict, {}).setdefault(why, Counter())[name] += 1
    return groups


def marks_of(preview: Mapping[str, Any]) -> dict[str, str]:
    """Return the mark of each node in the graph's picture."""
    steps = sorted(preview["steps"], key=lambda one: _VERDICTS.index(one["verdict"]))
    return {_names(preview["step"])[0]: "corrected"} | {
        _names(one["step"])[0]: one["verdict"] for one in steps
    }


def _names(step: Mapping[str, Any]) -> tuple[str, ...]:
    return (*step["path"], step["node"])


class _Lines:
    def __init__(self, view: ThreadView, preview: Mapping[str, Any], allowed: Collection[str]) -> None:
        self._preview, self._allowed = preview, allowed
        self._by_id = {call.id: call for call in view.calls}
        self._corrected = self._by_id.get((preview["call"] or {}).get("id", ""))
        self._fields = {*view.values, *(name for step in view.steps for name in written(step))}
        self._callers = {call.parent for call in view.calls}
        self._by_step: dict[str, list[Call]] = defaultdict(list)
        for call in view.calls:
            self._by_step[call.step].append(call)

    def lines(self) -> Iterator[Line]:
        for one in self._preview["steps"]:
            names, calls = _names(one["step"]), self._by_step.get(one["step"]["id"], ())
            if not calls and not words.is_middleware(names[-1]):
                yield Line(one["verdict"], words.place(names), _because(one["why"], self._fields))
            for call in calls:
                if call is not self._corrected and not call.superseded:
                    verdict, why = self._fate(call, one["verdict"])
                    yield Line(verdict, self._name(call), why)
            explains = (call.may_write or call.id in self._callers for call in calls)
            if calls and one["verdict"] == "ask" and not any(explains):
                yield Line("ask", words.place(names), "It may have a question for you again.")

    def _name(self, call: Call) -> str:
        outer = self._by_id.get(call.parent or "")
        place = words.label(outer.name) if outer else words.place(call.path)
        name = words.label(call.name)
        if call.kind == "model":
            is_generic = call.node in ("model", "agent", "call_model")
            name = "The model" if is_generic else f"The model of “{words.label(call.node)}”"
        return f"{name}, in {place}" if place else name

    def _fate(self, call: Call, verdict: str) -> tuple[str, str]:
        """A step that runs again repeats only the calls that have changed, which nobody can foresee."""
        if verdict == "reuse":
            return "reuse", "Its earlier result is used."
        if call.kind == "tool" and call.name in self._preview["tools"]:
            if call.name in self._allowed:
                return "maybe", "It acts again without asking, unless its earlier call still holds."
            return "ask", "It asks before it acts again, unless its earlier call still holds."
        if call.id in self._callers:
            return "rerun" if verdict == "rerun" else "maybe", "It keeps what has not changed."
        if self._is_beside_corrected(call):
            return "reuse", "Its earlier result is used."
        return "maybe", "It is asked again wherever what it is given has changed."

    def _is_beside_corrected(self, call: Call) -> bool:
        """Say whether a call of the same step was settled before the corrected result was known."""
        other = self._corrected
        if other is None or call.step != other.step:
            return False
        return call.at <= other.at or bool(call.tool_call_id and other.tool_call_id)


def _because(why: str, fields: Collection[str]) -> str:
    """Turn a reason such as “reads draft_text” into a sentence."""

    def named(found: re.Match[str]) -> str:
        return f"“{words.label(found[0])}”" if found[0] in fields or "_" in found[0] else found[0]

    text = re.sub(r"(?:(?<=reads )|(?<=read )|(?<=, ))\w+|\w+_\w+", named, why)
    return f"It {text}." if re.match(r"(?:is|may|[a-z]{3,}s) ", text) else f"{sentence(text)}."
