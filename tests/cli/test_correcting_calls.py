"""`redraft correct` with a call's id, or with nothing but the wrong value."""

import json

import pytest

from tests.support.commands import GRAPHS, ROOT, converse, finish

SUPPORT = f"{ROOT / 'examples' / 'support' / 'graph.py'}:graph"
PRICE = ("correct", "t", "--replace", "120", "180")


@pytest.fixture
def done(redraft):
    """Refunds 120 euros, and returns a function that lists what the shop has done since."""
    redraft("run", SUPPORT, "--thread", "t", "--input", '{"messages": "A-17 is broken"}')
    outbox = redraft.folder / "support-outbox.jsonl"
    outbox.write_text("")
    return lambda: [line.get("amount", "mail") for line in map(json.loads, outbox.read_text().splitlines())]


def id_of(redraft, text):
    """Return the id of the first call whose result holds a text, other than the clerk's as a whole."""
    calls = [call for call in redraft.json("calls", "t") if call["name"] != "ask_clerk"]
    return next(call["id"] for call in calls if text in json.dumps(call["result"]))


def test_a_value_is_corrected_where_it_came_from_and_the_ending_counts_the_calls(redraft, done):
    shown = redraft(*PRICE, "--dry-run")
    assert 'the result of look_up_price(item="copper kettle")' in shown
    assert "+The copper kettle costs 180 euros." in shown and "called again: refund, send_email" in shown
    assert "Add --yes" in redraft.refused(*PRICE) and redraft.json("audit", "t") == []

    assert "Superseded" not in redraft(*PRICE, "--yes", "--allow", "send_email")
    assert done() == []
    ending = redraft("resume", "t", "--answer", "rerun").partition("The correction\n")[2]
    assert done() == [180, "mail"]
    assert 'the result of look_up_price(item="copper kettle")' in redraft("audit", "t")
    calls = redraft.json("calls", "t")
    saved = sum(call["tokens"] for call in calls if call["origin"] == "reused")
    assert "7 made (4 model, 3 tool), 5 reused (2 model, 3 tool)" in ending and f" {saved} model" in ending
    superseded = ending.partition("Superseded effects")[2]
    assert "amount=120" in superseded and "amount=180" not in superseded
    first = redraft.json("effects", "t")[0]
    assert first["superseded"] and "Refunded 120" in redraft("calls", "t", first["id"][:8])


def test_a_call_is_named_by_its_id_and_json_reports_it(redraft, done):
    wrong, allowed = id_of(redraft, "costs 120"), ["--allow", "refund", "--allow", "send_email"]
    report = redraft.json("correct", "t", wrong[:8], "result=Now 95 euros.", "--yes", *allowed)
    assert (report["call"]["id"], report["changes"]["result"]["after"]) == (wrong, "Now 95 euros.")
    assert [effect["name"] for effect in report["reuse"]["superseded"]] == ["refund", "send_email"]
    assert (len(report["reuse"]["calls_reused"]), report["warnings"], done()) == (5, [], [95, "mail"])


def test_a_models_reply_is_corrected_in_its_text_or_its_tool_calls(redraft, done):
    last = id_of(redraft, "was told")
    assert "+Sorted." in redraft("correct", "t", last, "result=Sorted.", "--yes")
    assert (redraft.values()["messages"][-1]["content"], done()) == ("Sorted.", [])
    asking = id_of(redraft, '"amount": 120')
    shown = redraft("correct", "t", asking, "--replace", "120", "60", "--yes", "--allow", "refund")
    assert '"amount": 60' in shown and "usage_metadata" not in shown and done() == [60]


def test_a_slip_is_named_and_changes_nothing(redraft, done):
    wrong = id_of(redraft, "costs 120")
    for arguments, cause in [
        ((), "Say what to correct"),
        (("--replace", "999", "1"), "No call of thread 't' returned '999'"),
        (("--replace", "", "1"), "some text"),
        ((wrong, "--replace", "999", "1"), f"{wrong[:8]}, look_up_price"),
        ((wrong, "messages=x"), "A call has no 'messages'"),
        ((wrong, "--goto", "agent"), "A call has no route"),
        ((wrong,), "Write result=VALUE"),
        (("0" * 8, "result=x"), "redraft calls t"),
    ]:
        assert cause in redraft.refused("correct", "t", *arguments, "--yes"), arguments
    assert "--allow names 'refnud'" in redraft(*PRICE, "--allow", "refnud", "--dry-run")
    assert redraft.json("audit", "t") == []


def test_a_call_of_an_earlier_run_needs_a_word_on_the_later_ones(redraft, done):
    redraft("run", SUPPORT, "--thread", "t", "--input", '{"messages": "Thanks"}')
    assert "--later-runs replay" in redraft.refused(*PRICE, "--yes")
    report = redraft.json(
        *PRICE, "--yes", "--later-runs", "replay", "--allow", "refund", "--allow", "send_email"
    )
    assert (report["values"]["messages"][-2]["content"], done()) == ("Thanks", [180, "mail"])


def test_a_value_that_no_call_returned_is_corrected_in_its_step(redraft):
    redraft.start("straight")
    report = redraft.json("correct", "t", "--replace", "14", "7", "--yes")
    assert (report["call"], report["nodes"], report["values"]["notes"]) == (
        None,
        ["publish"],
        ["takes 7 days"],
    )


def test_code_locations_come_only_on_request(redraft):
    redraft("run", f"{GRAPHS.with_name('agents.py')}:opaque", "--thread", "t")
    correct = ("correct", "t", "--replace", "first", "second", "--dry-run")
    assert "reads the conversation" in (plain := redraft(*correct)) and "line" not in plain
    assert "(dump, line " in redraft(*correct, "--details")


def test_a_command_is_edited_as_its_answer_and_a_question_names_the_stored_items(redraft, monkeypatch):
    redraft("run", f"{GRAPHS.with_name('agents.py')}:learning", "--thread", "t")
    monkeypatch.setattr("redraft.cli.revising.has_terminal", lambda: True)
    monkeypatch.setattr("click.edit", lambda text, **options: text.replace("tea", "rice"))
    shown = redraft("correct", "t", id_of(redraft, "likes tea"), "--yes")
    assert redraft.values()["messages"][-1]["content"] == "Bo likes rice"
    assert 'facts/Bo likes tea: {"sure": true}' in shown and "takes those items back" in shown
    assert 'tool remember(fact="Bo likes tea")' in redraft("resume", "t", "--answer", "rerun")
    [write] = [line for line in redraft("effects", "t").splitlines() if "facts/Bo likes tea" in line]
    assert "taken back" in write


def test_the_prompt_finds_and_corrects_a_value(redraft, done):
    redraft(*PRICE, "--yes")
    child = redraft.terminal("resume", "t", "--reason", "it was on sale")
    fix = [
        ("[l]eave: ", "f"),
        ("Wrong text", "180"),
        ("Replace it with", "150"),
        ("Apply this correction?", "y"),
    ]
    converse(child, *fix)
    assert "120      150" in converse(child, ("[l]eave: ", "a"), ("(rerun, always, keep;", "keep"))
    assert "has finished" in finish(child)
    assert done() == []


def test_an_equal_call_that_keeps_the_wrong_value_is_named(redraft):
    redraft("run", f"{GRAPHS.with_name('agents.py')}:repeating", "--thread", "t")
    first, second, other = (call["id"][:8] for call in redraft.json("calls", "t"))
    assert f"are not corrected: {second}." in redraft("correct", "t", first, "result=Paid 180", "--dry-run")
    assert "not corrected" not in redraft("correct", "t", other, "result=Paid 40", "--dry-run")
