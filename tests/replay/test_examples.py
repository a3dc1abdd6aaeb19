"""The examples replay on their own code, and so do the cases that come with `support`.

After a change of that example, `python -m tests.replay.test_examples` exports its cases again.
"""

import tempfile
from pathlib import Path
from typing import Annotated, TypedDict

import pytest

from examples.agency import graph as agency
from examples.chat import graph as chat
from examples.refund import graph as refund
from examples.research import graph as research
from examples.support import graph as support
from examples.support import shop
from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import add_messages
from redraft.replay.batch import stored_case
from redraft.replay.files import write_case
from redraft.testing import assert_replays
from redraft.types import Command
from tests.support.building import THREAD
from tests.support.commands import ROOT
from tests.support.providers import Provider

CASES = ROOT / "examples" / "support" / "cases"


class NewestFirst(TypedDict):
    messages: Annotated[list, lambda old, new: add_messages(new, old)]


def export_support_cases(folder):
    with tempfile.TemporaryDirectory() as scratch:
        graph = support.build(outbox=Path(scratch, "outbox"), checkpointer=InMemorySaver())
        requests = {"no-refund": "Please refund order B-23."} | dict.fromkeys(
            ["corrected", "declined", "rejected"], shop.REQUEST
        )
        for id, request in requests.items():
            config = {"configurable": {"thread_id": id}}
            graph.invoke({"messages": request}, config)
            if id != "no-refund":
                wrong, right = graph.find_origin(config, "120"), "The copper kettle costs 180 euros."
                why = {"by": "support", "reason": "The price list is out of date"}
                graph.correct_call(config, wrong.id, right, allow=["send_email"], **why)
                graph.invoke(None, config)
            if id == "rejected":
                graph.reject(config, by="support", reason="The rest was paid by hand")
            elif id != "no-refund":
                graph.invoke(Command(resume="rerun" if id == "corrected" else "keep"), config)
            write_case(stored_case(graph.checkpointer, id), folder)


@pytest.mark.parametrize("is_fresh", [False, True], ids=["committed", "fresh"])
def test_the_support_examples_cases_replay(tmp_path, is_fresh):
    if is_fresh:
        export_support_cases(tmp_path)

    reports = assert_replays(support.build(outbox=tmp_path / "outbox"), tmp_path if is_fresh else CASES)

    assert [len(report.corrections) for report in reports] == [1, 1, 0, 1]
    assert not (tmp_path / "outbox").exists()


@pytest.mark.parametrize(
    ("change", "headline"),
    [
        ((support, "CLERK", "You are a clerk."), "tools|clerk sends the model scripted other messages"),
        ((support, "tools_condition", lambda state: "__end__"), "agent leads to __end__ in place of tools"),
        ((support, "MessagesState", NewestFirst), "agent writes the same, but the reducer of messages"),
        (
            (shop.read_policy, "description", "Rules."),
            "tools|clerk calls the model scripted with other settings",
        ),
    ],
)
def test_a_change_of_the_support_example_fails_its_cases_at_that_place(monkeypatch, change, headline):
    monkeypatch.setattr(*change)

    with pytest.raises(AssertionError, match="4 of 4 cases failed") as failure:
        assert_replays(support.build(), CASES)

    assert str(failure.value).count(f".case.json: {headline}") == 4


def to_its_end(graph, input):
    graph.invoke(input, THREAD)
    while graph.get_state(THREAD).next:
        graph.invoke(None, THREAD)


def with_agency(graph):
    graph.invoke({"topic": "The ferry: passengers and route"}, THREAD)
    graph.correct_step(THREAD, "researcher", {"research": ["It carries 180."]}, by="ana")
    to_its_end(graph, None)


def with_refund(graph):
    graph.invoke({"customer": "Bo", "amount": 80}, THREAD)
    graph.edit_state(THREAD, {"amount": 40}, by="ana", roles=["finance"])
    graph.invoke(None, THREAD)
    graph.invoke({"customer": "Kim", "amount": 90}, THREAD)
    graph.reject(THREAD, by="ana")


def with_research(graph):
    graph.invoke({"question": "Moonmoths: what are their predators?"}, THREAD)
    graph.edit_state(THREAD, {"queries": ["moonmoths"]}, by="ana")
    to_its_end(graph, None)


def with_chat(graph):
    for message in ("My name is Ana", "Who am I?"):
        graph.invoke({"message": message}, THREAD)


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize(
    ("example", "use"),
    [(agency, with_agency), (refund, with_refund), (research, with_research), (chat, with_chat)],
)
def test_an_example_replays_with_no_request_and_no_difference(example, use, has_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provider = Provider()
    model = {"model": provider.openai()} if has_model and example is not refund else {}
    use(graph := example.build(checkpointer=InMemorySaver(), **model))
    sent = len(provider.requests)

    assert graph.replay(THREAD).failure() is None
    assert len(provider.requests) == sent and bool(sent) == bool(model)


def edited(example, old, new):
    """Return an example's `build`, with a piece of its source replaced."""
    source, scope = Path(example.__file__).read_text(), vars(example).copy()
    assert old in source
    exec(source.replace(old, new), scope)
    return scope["build"]


@pytest.mark.parametrize(
    ("example", "use", "old", "new", "kind", "node"),
    [
        (agency, with_agency, "Tighten this", "Shorten this", "request", "editor"),
        (agency, with_agency, '"researcher", "writer"', '"researcher", END', "route", "researcher"),
        (refund, with_refund, 'return "publish"', "return END", "route", "write"),
        (research, with_research, "leaves open", "lacks", "request", "critique"),
        (research, with_research, ">= MAX_ROUNDS", ">= 1", "route", "judge"),
        (research, with_research, "operator.add", "lambda old, new: new + old", "state", "search"),
        (chat, with_chat, "talking to", "writing to", "request", "respond"),
        (chat, with_chat, "    name: str", "    name: str\n    messages: list", "state", "respond"),
    ],
)
def test_a_change_of_an_example_is_reported_at_its_node(
    example, use, old, new, kind, node, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    parts = {"checkpointer": InMemorySaver()} | ({} if example is refund else {"model": Provider().openai()})
    use(example.build(**parts))

    first = edited(example, old, new)(**parts).replay(THREAD).differences[0]

    assert (first.kind, first.node) == (kind, node)


if __name__ == "__main__":
    export_support_cases(CASES)
