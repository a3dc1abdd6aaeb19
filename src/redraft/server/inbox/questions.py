"""The form in which each kind of pause is answered."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.review import Call
from redraft.review.thread import question_kind
from redraft.server.inbox import diffs, entries
from redraft.server.inbox.widgets import Option, Schema, Widget, alternatives, build, constant
from redraft.server.inbox.words import label, line, prose
from redraft.types import Interrupt

_WORDING = ("question", "prompt", "message", "title", "task", "description", "text")
_HEADLINE, _MOST_EARLIER = 160, 20


@dataclass
class Earlier:
    """A call that was made before, beside the one that is asked about."""

    arguments: list[diffs.Change]
    """Each argument, from what it was to what it would be now."""
    result: Any
    error: str | None = None
    """What it failed with. It may have acted all the same."""

    @property
    def is_shortened(self) -> bool:
        """Whether part of a long argument is left out."""
        return any(piece.kind == "skipped" for _, pieces in self.arguments for piece in pieces)

    @classmethod
    def of(cls, before: Mapping[str, Any], now: Mapping[str, Any], result: Any, error: str | None) -> Earlier:
        pairs = {name: (prose(before.get(name)), prose(now.get(name))) for name in {**now, **before}}
        return cls([diffs.Change(name, diffs.diff(*pair)) for name, pair in pairs.items()], result, error)


@dataclass
class Part:
    """One thing to decide."""

    widget: Widget
    title: str = ""
    text: str = ""
    details: Widget | None = None
    call: tuple[str, Mapping[str, Any]] | None = None
    """The name and the arguments of the tool call that it is about."""
    earlier: list[Earlier] = field(default_factory=list)


@dataclass
class Question:
    """A question as a page shows it."""

    title: str
    parts: list[Part]
    text: str = ""
    details: Widget | None = None
    changes: list[diffs.Change] = field(default_factory=list)
    combine: Callable[[list[Any]], Any] = lambda answers: answers[0]

    def answer(self, entry: entries.FormInput) -> Any:
        """Return what the node gets for what was entered."""
        given = [*entry.children, *[entry] * len(self.parts)]
        return self.combine([entries.read(p.widget, e) for p, e in zip(self.parts, given, strict=False)])


def question_of(
    interrupt: Interrupt, earlier: Sequence[Call] = (), schemas: Mapping[str, Schema] | None = None
) -> Question:
    """Return the form for a question, given any earlier calls and schemas of the tools that it is about."""
    question = _form(interrupt, schemas or {})
    for part in question.parts:
        if part.call is not None:
            name, now = part.call
            calls = [call for call in reversed(earlier) if call.name == name][:_MOST_EARLIER]
            part.earlier = [Earlier.of(call.request or {}, now, call.result, call.error) for call in calls]
    return question


def _form(interrupt: Interrupt, schemas: Mapping[str, Schema]) -> Question:
    value = to_jsonable(interrupt.value)
    forms: dict[str, Callable[[Any], Question]] = {
        "tool_call": partial(_one_tool_call, schema=interrupt.response_schema),
        "tool_calls": partial(_tool_calls, schemas=schemas),
        "older_tool_calls": _older_tool_calls,
        "effect": _effect,
        "conflict": _conflict,
    }
    form = forms.get(question_kind(value))
    if form is not None:
        # Any node may ask anything, so a value that only resembles a known format gets the general form.
        with suppress(KeyError, TypeError, AttributeError):
            found = form(value)
            if found.parts and all(part.widget.options for part in found.parts):
                return found
    return _general(value, interrupt.response_schema)


def _options(*options: Option, selected: int | None = None) -> Widget:
    return Widget("options", "Your decision", options=list(options), selected=selected)


def _text(name: str, *, is_needed: bool = False) -> Widget:
    return build(name, schema={"type": "string"}, is_required=is_needed)


def _tools_title(names: list[str]) -> str:
    tools = ", ".join(f"“{label(name)}”" for name in dict.fromkeys(names))
    return f"Allow the tool {tools}?" if len(names) == 1 else f"Allow {len(names)} tool calls: {tools}?"


def _tool_calls(value: Any, schemas: Mapping[str, Schema]) -> Question:
    configs = {config["action_name"]: config for config in value["review_configs"]}
    configs = {name: {"args_schema": schemas.get(name), **config} for name, config in configs.items()}
    requests = value["action_requests"]
    parts = [_tool_call(request, configs[request["name"]]) for request in requests]
    title = _tools_title([request["name"] for request in requests])
    return Question(title, parts, combine=lambda decisions: {"decisions": decisions})


def _one_tool_call(value: Any, schema: Any) -> Question:
    """Read the decisions from the schema, which is where `interrupt_mode="per_call"` gives them."""
    offered = {one["properties"]["type"]["const"]: one["properties"] for one in alternatives(schema, schema)}
    config: dict[str, Any] = {"allowed_decisions": offered}
    if "edit" in offered:
        action = alternatives(schema, offered["edit"]["edited_action"])[0]
        config["args_schema"] = {**action["properties"]["args"], "$defs": schema.get("$defs", {})}
    return Question(_tools_title([value["name"]]), [_tool_call(value, config)])


def _tool_call(request: Any, config: Any) -> Part:
    name, args = request["name"], request["args"]
    known = {
        "approve": Option("Approve", constant({"type": "approve"}), "Run it as shown"),
        "edit": Option(
            "Edit",
            lambda edited: {"type": "edit", "edited_action": {"name": name, "args": edited}},
            "Change it, then run it",
            build("", args, config.get("args_schema")),
        ),
        "reject": Option(
            "Reject",
            lambda why: {"type": "reject", **({"message": why} if why else {})},
            "Do not run it",
            _text("Tell the assistant why (optional)"),
        ),
        "respond": Option(
            "Respond",
            lambda text: {"type": "respond", "message": text},
            "Answer in place of the tool",
            _text("Your response", is_needed=True),
        ),
    }
    allowed = [option for kind, option in known.items() if kind in config["allowed_decisions"]]
    # LangChain's default description says only what the heading does, and then repeats the call as Python.
    text = prose(request.get("description")).partition(f"\n\nTool: {name}\nArgs: ")[0]
    text = "" if text == "Tool execution requires approval" else text
    return Part(_options(*allowed), label(name), text, build("", args), (name, args))


def _older_tool_calls(value: Any) -> Question:
    requests = value if isinstance(value, list) else [value]
    title = _tools_title([request["action_request"]["action"] for request in requests])
    return Question(title, [_older_tool_call(request) for request in requests], combine=list)


def _older_tool_call(request: Any) -> Part:
    call = request["action_request"]
    known = {
        "allow_accept": Option("Approve", constant({"type": "accept", "args": call}), "Run it as shown"),
        "allow_edit": Option(
            "Edit",
            lambda edited: {"type": "edit", "args": {**call, "args": edited}},
            "Change it, then run it",
            build("", call["args"]),
        ),
        "allow_respond": Option(
            "Respond",
            lambda text: {"type": "response", "args": text},
            "Reply instead of running it",
            _text("Your response", is_needed=True),
        ),
        "allow_ignore": Option("Reject", constant({"type": "ignore", "args": None}), "Do not run it"),
    }
    allowed = [option for flag, option in known.items() if request["config"].get(flag)]
    text = prose(request.get("description"))
    return Part(_options(*allowed), label(call["action"]), text, build("", call["args"]))


def _effect(value: Any) -> Question:
    items: dict[str, dict[str, Any]] = {}
    for item in value.get("items", ()):
        heading = (
            "Taken back from the store" if item.get("taken_back") else "In the store, to be taken back first"
        )
        items.setdefault(heading, {})["/".join([*item["namespace"], item["key"]])] = item["value"]
    details = build("", items) if items else None
    if "tool" not in value:
        choices = _options(
            Option("Keep the earlier result", constant("keep"), "Nothing is done twice"),
            Option("Run it again", constant("rerun"), "It acts a second time, on the corrected values"),
        )
        text = "This step ran before the correction, and what it did outside the thread has not been undone."
        return Question(f"Run “{label(value['node'])}” again?", [Part(choices)], text, details)
    choices = _options(
        Option("Do not call it", constant("keep"), "What was done before stands"),
        Option("Call it again", constant("rerun"), "It acts a second time"),
        Option("Always", constant("always"), "Ask no more about this tool in this correction"),
    )
    earlier = [
        Earlier.of(each["args"], value["args"], each["result"], each.get("error"))
        for each in value["earlier"]
    ]
    part = Part(choices, details=build("", value["args"]), earlier=earlier)
    text = "This tool has acted already, and calling it again does not undo that."
    if value["earlier"] and value["earlier"][0]["args"] == value["args"]:
        text += " The arguments are the same, but other things have changed since."
    if value.get("holds_correction"):
        text += " The correction is inside this call, so it is dropped unless the call is made."
    return Question(f"Call “{label(value['tool'])}” again?", [part], text, details)


def _conflict(value: Any) -> Question:
    name = value["field"]
    if "call" in value:
        choices = _options(
            Option("Keep the corrected result", constant("keep"), "The call is not made"),
            Option("Make the call", constant("discard"), "Its new result replaces the corrected one"),
        )
        shown = {
            "Corrected result": value["edited"],
            **({"Now given": value["args"]} if "args" in value else {}),
        }
        text = "Someone corrected what this call returned, and it is now asked something else."
        return Question(
            f"Keep the corrected result of “{label(name)}”?", [Part(choices)], text, build("", shown)
        )
    choices = _options(
        Option("Keep the edit", constant("keep"), line(prose(value["edited"]))),
        Option("Use the new result", constant("discard"), line(prose(value["current"]))),
    )
    text = "Someone edited this by hand, and the correction has now changed it too. From edit to new result:"
    changes = diffs.changes({name: (value["edited"], value["current"])})
    return Question(f"Keep the earlier edit of “{label(name)}”?", [Part(choices)], text, changes=changes)


def _general(value: Any, schema: Any) -> Question:
    wording, rest = (value, None) if isinstance(value, str) else ("", value)
    if isinstance(value, dict) and (key := next((k for k in _WORDING if type(value.get(k)) is str), None)):
        wording, rest = value[key], {name: item for name, item in value.items() if name != key}
    title, _, text = wording.strip().partition("\n")
    if len(title) > _HEADLINE:
        title, text = "", wording
    details = None if rest in (None, {}, []) else build("", rest)
    return Question(title or "An answer is needed", [Part(_answer(schema))], text.strip(), details)


def _answer(schema: Any) -> Widget:
    yes, no = Option("Yes", constant(True)), Option("No", constant(False))
    widget = build("Your answer", schema=schema, is_new=True, is_required=True)
    if not schema:
        written = Option("Write an answer", str, widget=_text("Your answer", is_needed=True))
        return _options(written, yes, no, Option("Data (JSON)", lambda data: data, widget=widget), selected=0)
    if widget.kind == "switch":
        return _options(yes, no)
    if widget.kind == "choice" and len(widget.options) <= 6:
        return _options(*widget.options, selected=widget.selected)
    widget.label = "" if widget.kind == "object" else widget.label
    return widget
