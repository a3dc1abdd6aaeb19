import pytest
from langchain_core.language_models import FakeListChatModel

from examples.research.graph import build, is_sufficient
from redraft.checkpoint.memory import InMemorySaver
from tests.support.commands import ROOT


@pytest.mark.parametrize("verdict", ["sufficient", "Sufficient.", "**SUFFICIENT**", "Verdict: sufficient\n"])
def test_sufficient(verdict):
    assert is_sufficient(verdict)


@pytest.mark.parametrize(
    "verdict", ["insufficient", "INSUFFICIENT.", "not sufficient", "Sufficient? No.", ""]
)
def test_insufficient(verdict):
    assert not is_sufficient(verdict)


def test_each_search_is_approved_and_the_log_is_saved(redraft, tmp_path):
    question = '{"question": "Moonmoths: what are their predators?"}'
    first = redraft.json(
        "run", f"{ROOT}/examples/research/graph.py:graph", "--thread", "a/b", "--input", question
    )
    assert (first["next"], first["values"]["findings"]) == (["search"], [])
    assert redraft.json("resume", "a/b")["values"]["queries"] == ["predators"]
    values = redraft.json("resume", "a/b")["values"]
    assert values["sufficient"] and "glass owls" in values["answer"]
    log = (tmp_path / "research-logs" / "a%2Fb.txt").read_text()
    assert "Critique: Nothing yet on: predators." in log and "Verdict: sufficient" in log


def test_a_judge_who_is_never_content_gets_three_rounds_without_repeats(tmp_path):
    model = FakeListChatModel(responses=["one\ntwo", "An answer", "Too thin", "insufficient"])
    graph = build(model, lambda query: ["the same", query], tmp_path, InMemorySaver())
    config, approvals = {"configurable": {"thread_id": "t"}}, 0
    state = graph.invoke({"question": "Why?"}, config)
    while graph.get_state(config).next:
        state, approvals = graph.invoke(None, config), approvals + 1
    assert (approvals, state["sufficient"]) == (3, False)
    assert state["findings"] == ["the same", "one", "two"]
