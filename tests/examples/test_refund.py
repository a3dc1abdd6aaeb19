import pytest

from examples.refund.graph import build
from tests.support.commands import ROOT

RUN = ["run", f"{ROOT}/examples/refund/graph.py:graph", "--thread", "t", "--input"]


def test_the_draft_is_edited_but_not_the_counter_or_the_flag(redraft):
    redraft(*RUN, '{"customer": "bo", "amount": 80}')
    for change in ("retries=5", "guard_passed=false"):
        assert "not editable" in redraft.refused("edit", "t", change)
    assert "finance" in redraft.refused("edit", "t", "amount=40")
    assert "only be lowered" in redraft.refused("edit", "t", "amount=90", "--role", "finance")
    redraft("edit", "t", "amount=40", "draft", "--replace", "14", "7", "--role", "finance")
    published = redraft.json("resume", "t")["values"]["published"]
    assert published == "Dear Bo, we are sorry. Refunds take 7 days. Amount: 40."


def test_the_guard_stops_a_large_refund(redraft):
    result = redraft.json(*RUN, '{"customer": "bo", "amount": 9000}')
    assert (result["status"], result["values"]["published"]) == ("idle", "")
    assert "not editable" in redraft.refused("correct", "t", "guard", "guard_passed=true", "--yes")


@pytest.mark.parametrize(("outages", "retries", "has_draft"), [(2, 2, True), (9, 3, False)])
def test_a_failed_look_up_is_retried_twice(outages, retries, has_draft):
    failures = iter(range(outages))

    def look_up(name):
        for _ in failures:
            raise ConnectionError
        return name

    state = build(look_up).invoke({"customer": "Bo", "amount": 5})
    assert (state["retries"], bool(state["draft"])) == (retries, has_draft)
