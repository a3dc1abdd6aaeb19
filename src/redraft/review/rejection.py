"""Ending a paused or failed run without running what is due."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from uuid import uuid4

from redraft.channels import LastValue
from redraft.engine import branches, edits, snapshot
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import inside, remembers
from redraft.engine.model.fields import Fields, Values, are_equal
from redraft.engine.model.notes import Details
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import DONE, Checkpoint, Record
from redraft.engine.writer import Writer
from redraft.errors import ConflictError
from redraft.review.audit import require_name
from redraft.review.correction.layers import left_behind


def reject(writer: Writer) -> Steps[None]:
    """End the thread's run at its head, and audit that."""
    head, journal, actor = writer.head, writer.journal, writer.actor
    assert journal is not None
    require_name(actor.by)
    if not snapshot.unfinished(writer.plan, head) and journal.status != "error":
        raise ConflictError(
            f"Thread {writer.thread_id!r} has no paused or failed run to reject. Read it again."
        )
    details = Details()
    if head.is_correcting and journal.is_log:
        details["left_behind"] = yield from left_behind(journal, head)
    writer.leave_correction()
    yield from end_run(writer, refusal(writer, actor.by, actor.reason), details)


def refusal(writer: Writer, by: str | None, reason: str | None) -> str:
    """Return what the model is told of a rejected tool call. A failure or a crash may have cut it short."""
    was_killed = writer.journal is not None and writer.journal.status == "error"
    text = f"This call was not completed: {by} rejected it."
    if was_killed or any(record.error for record in writer.head.tasks.values()):
        text = f"This call has no result: the run failed, and {by} rejected it. It may have begun."
    return f"{text} Reason: {reason}" if reason else text


def end_run(writer: Writer, text: str, details: Details, source: str | None = None) -> Steps[None]:
    """End a run, and answer the tool calls that it leaves open: with their results, or with `text`."""
    before = snapshot.overlaid(writer.plan, writer.head)
    answered = yield from _close(writer, writer.ns, writer.head, before, {}, text)
    details = edits.details_at(writer.head) | details
    edits.end_run(writer, answered)
    edits.audit(writer, "rejection", before, edits.Change(answered, source=source), details)


def _close(
    outer: Writer, ns: str, head: Checkpoint, values: Values, results: dict[str, Any], text: str
) -> Steps[Values]:
    """Return the conversations of one graph that had open tool calls, answered. End the memories inside it.

    A subgraph that was carrying one on brings what it had added. `results` gathers those of finished calls.
    """
    assert outer.journal is not None
    continued: Values = {}
    for child in _unfinished_subgraphs(ns, head):
        inner, _ = yield from branches.visible(outer.journal, child, outer.notes.get("gaps", ()))
        if inner is None:
            continue
        results |= _results_among(inner.values.values())
        answered = yield from _close(outer, child, inner, inner.values, results, text)
        for name, messages in answered.items():
            own = values.get(name)
            if type(own) is list and are_equal(messages[: len(own)], own) and _is_settled(own):
                continued[name] = continued.get(name, own) + messages[len(own) :]
        if remembers(child) and inner.frontier.has_tasks:
            _end_memory(outer, child, inner, answered)
    for record in head.node_records():
        results |= _results_among([*record.tool_results, *(value for _, value in record.writes)])
    return _answered(values, results, text) | continued


def _unfinished_subgraphs(ns: str, head: Checkpoint) -> list[str]:
    """Return the namespaces of the graphs that a head's unfinished tasks may have called."""
    found: list[str] = []
    for key, name in head.frontier.entries():
        record = head.tasks.get(key) or Record(key, name)
        if record.status != DONE:
            found += record.children or [inside(ns, name, head.task_id(ns, key))]
    return list(dict.fromkeys(filter(None, found)))


def _is_settled(messages: list[Any]) -> bool:
    return not _answered({"": messages}, {}, "")


def _end_memory(outer: Writer, ns: str, head: Checkpoint, answered: Values) -> None:
    """A subgraph in a tool may not be found from the code, so this goes by the stored values alone."""
    fields = Fields({name: LastValue(Any, name) for name in head.values}, {})
    writer = Writer(Plan(fields, {}, "", (), fields.names, fields.names), outer.journal, ns, notes=head.notes)
    writer.adopt(head)
    head.tasks = {}
    edits.end_run(writer, answered)


def _results_among(values: Iterable[Any]) -> dict[str, Any]:
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return {id: item for item in items if (id := _part(item, "tool_call_id")) is not None}


def _answered(values: Values, results: Mapping[str, Any], text: str) -> Values:
    """Return the conversations whose last request for tools lacks an answer, each with those answers."""
    changes = {}
    for name, messages in values.items():
        asking = (
            [at for at, message in enumerate(messages) if _calls_of(message)]
            if type(messages) is list
            else []
        )
        if not asking:
            continue
        request, end = messages[asking[-1]], asking[-1] + 1
        while end < len(messages) and _part(messages[end], "tool_call_id") is not None:
            end += 1
        given = _results_among(messages[asking[-1] :])
        missing = [call for call in _calls_of(request) if call["id"] not in given]
        if missing and not any(map(_is_from_model, messages[end:])):
            changes[name] = [*messages[:end], *_answers(request, missing, results, text), *messages[end:]]
    return changes


def _answers(request: Any, calls: list[Any], results: Mapping[str, Any], text: str) -> Iterator[Any]:
    for call in calls:
        if isinstance(request, Mapping):
            content = _part(results[call["id"]], "content") if call["id"] in results else text
            yield {"role": "tool", "tool_call_id": call["id"], "content": content}
            continue
        from langchain_core.messages import ToolMessage

        result = results.get(call["id"])
        if not isinstance(result, ToolMessage):
            result = ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")
        yield result if result.id else result.model_copy(update={"id": str(uuid4())})


def _part(message: Any, name: str) -> Any:
    """Return a member of a message, which may be LangChain's or a plain dict."""
    return message.get(name) if isinstance(message, Mapping) else getattr(message, name, None)


def _is_from_model(message: Any) -> bool:
    return _part(message, "type") in ("ai", "AIMessageChunk") or _part(message, "role") == "assistant"


def _calls_of(message: Any) -> list[Any]:
    calls = _part(message, "tool_calls") if _is_from_model(message) else None
    return [call for call in calls or () if isinstance(call, Mapping) and call.get("id")]
