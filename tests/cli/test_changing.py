import pytest

from tests.support.commands import GRAPHS


@pytest.mark.parametrize(
    ("change", "field", "value"),
    [
        (["text=42"], "text", "42"),
        (["text=a=b"], "text", "a=b"),
        (['text:="a\\nb"'], "text", "a\nb"),
        (["count=42"], "count", 42),
        (['notes=["a"]'], "notes", ["a"]),
        (['{"text": "x"}'], "text", "x"),
        (["text=@new.txt"], "text", "one\ntwo"),
        (["--replace", "14", "7"], "text", "takes 7 days"),
    ],
)
def test_each_form_of_change(redraft, tmp_path, change, field, value):
    (tmp_path / "new.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    redraft.start("review")
    redraft("edit", "t", *change, "--role", "finance")
    assert redraft.values()[field] == value


def test_an_edit_is_shown_audited_and_used(redraft):
    redraft.start("review")
    output = redraft("edit", "t", "text=takes 7 days", "--by", "bo", "--reason", "new policy")
    assert "-takes 14 days" in output and "+takes 7 days" in output
    redraft(*redraft.printed(output))
    assert redraft.values()["notes"] == ["takes 7 days"]
    edit, approval = redraft.json("audit", "t")
    assert (edit["kind"], edit["by"], edit["reason"]) == ("edit", "bo", "new policy")
    assert edit["changes"] == {"text": {"before": "takes 14 days", "after": "takes 7 days"}}
    assert (approval["kind"], approval["by"]) == ("answer", "ana")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["text=x", "locked=false"], "not editable"),
        (["count=2"], "finance"),
        (["count=many", "--role", "finance"], "valid integer"),
        (["txet=x"], "'text'"),
        (["notes=[oops"], "not valid JSON"),
        (["text"], "no terminal"),
        (["new text"], "no field 'new text'"),
        (["--replace", "15", "7"], "no '15' to replace"),
        (["text=x", "--expect", "earlier"], "has moved on"),
        (["text=x", "--subgraph", "inner"], "no paused subgraph"),
    ],
)
def test_a_refused_edit_stores_nothing(redraft, change, message):
    before = redraft.start("review")["checkpoint_id"]
    (line,) = redraft.refused("edit", "t", *change).splitlines()
    assert message in line
    assert redraft.json("show", "t")["checkpoint_id"] == before


def test_a_paused_subgraph_is_shown_and_edited(redraft):
    assert redraft.start("nested")["subgraphs"]["inner"]["values"]["text"] == "takes 14 days"
    assert "not editable" in redraft.refused("edit", "t", "locked=false", "--subgraph", "inner")
    output = redraft(*redraft.printed(redraft("edit", "t", "text=new", "--subgraph", "inner")))
    assert "* inner|publish" in output
    assert redraft.values()["notes"] == ["new"]


def test_a_correction_waits_for_yes(redraft):
    before = redraft.start("straight")["checkpoint_id"]
    output = redraft("correct", "t", "write", "text=new", "--dry-run")
    assert "+new" in output and "publish  runs again  reads text" in output
    (forecast,) = redraft.json("correct", "t", "write", "text=new", "--dry-run")["forecast"]
    assert (forecast["node"], forecast["verdict"]) == ("publish", "rerun")
    assert "--yes" in redraft.refused("correct", "t", "write", "text=new")
    assert redraft.json("show", "t")["checkpoint_id"] == before


def test_a_correction_tells_what_ran_and_what_was_reused(redraft):
    redraft.start("straight")
    output = redraft("correct", "t", "write", "count=2", "--yes")
    assert "* publish (reused)" in output and "ran:    nothing" in output and "reused: publish" in output
    step = redraft.json("steps", "t")[0]["id"][:8]
    result = redraft.json("correct", "t", step, "--replace", "14", "7", "--yes")
    assert (result["reuse"]["ran"], result["values"]["notes"]) == (["publish"], ["takes 7 days"])
    assert redraft.calls() == ["write", "publish", "publish"]
    assert [entry["kind"] for entry in redraft.json("audit", "t")] == ["correction"] * 2


@pytest.mark.parametrize(("graph", "step"), [("review_async", "write"), ("nested", "inner|write")])
def test_async_graphs_and_subgraphs_are_corrected(redraft, graph, step):
    redraft.start(graph)
    redraft("resume", "t")
    assert redraft.json("correct", "t", step, "text=new", "--yes")["status"] == "interrupted"
    assert redraft.json("resume", "t")["values"]["notes"] == ["new"]


def test_a_side_effect_is_not_repeated_unasked(redraft):
    redraft.start("effect")
    assert "publish  may ask first" in redraft("correct", "t", "write", "text=new", "--dry-run")
    assert "takes: rerun or keep" in redraft("correct", "t", "write", "text=new", "--yes")
    assert redraft.json("resume", "t", "--answer", "keep")["reuse"]["reused"] == ["publish"]
    assert redraft.calls() == ["write", "publish"]


def test_a_route_is_warned_of_and_can_be_replaced(redraft):
    redraft.start("routed")
    assert "Warning: route chose its own route" in redraft("correct", "t", "route", "text=x", "--dry-run")
    assert redraft.json("correct", "t", "route", "--goto", "publish", "--yes")["values"]["notes"] == [
        "routed"
    ]


def test_an_earlier_run_needs_a_word_on_the_later_ones(redraft):
    redraft.start("straight")
    redraft.start("straight", "--input", '{"text": "second"}')
    correct = ["correct", "t", redraft.json("steps", "t")[0]["id"], "text=first", "--yes"]
    assert "--later-runs replay" in redraft.refused(*correct)
    assert redraft.json(*correct, "--later-runs", "replay")["values"]["notes"] == ["first", "second"]
    assert redraft.start("straight")["reuse"] is None


def test_an_unknown_or_ambiguous_step_points_to_the_list(redraft):
    redraft.refused("run", f"{GRAPHS}:endless", "--thread", "t", "--recursion-limit", "2")
    assert "'write' is ambiguous" in redraft.refused("correct", "t", "write", "text=x")
    assert "redraft steps t" in redraft.refused("correct", "t", "wirte", "text=x")


def test_a_node_that_ran_only_in_an_earlier_run_must_be_named_by_its_id(redraft):
    redraft.start("review")
    redraft("resume", "t")
    redraft.start("review")
    refusal = redraft.refused("correct", "t", "publish", "notes=[]", "--later-runs", "drop", "--yes")
    assert "only in an earlier run" in refusal and "--later-runs replay or drop" in refusal


def test_a_pruned_step_is_said_to_be_beyond_correction(redraft):
    redraft.start("straight")
    assert "pruned" not in redraft.refused("correct", "t", "other", "text=x")
    redraft("prune", "--keep-last", "1")
    assert "pruned steps cannot be corrected" in redraft.refused("correct", "t", "write", "text=x")


def test_a_step_beyond_an_unfinished_correction_says_to_continue_first(redraft):
    redraft.start("effect")
    redraft("correct", "t", "write", "text=new", "--yes")
    assert "continue first with: redraft resume t" in redraft.refused("correct", "t", "publish", "notes=[]")
    redraft("resume", "t", "--answer", "keep")
    assert "continue first" not in redraft.refused("correct", "t", "other", "notes=[]")


@pytest.mark.parametrize(("graph", "name"), [("effect", "publish"), ("nested_effect", "inner|publish")])
def test_a_side_effect_question_shows_the_earlier_result_and_what_each_answer_does(redraft, graph, name):
    redraft.start(graph)
    for output in (redraft("correct", "t", "write", "text=new", "--yes"), redraft("show", "t")):
        assert f"{name} wrote:\n    notes: takes 14 days\n" in output
        assert f"rerun: runs {name} again" in output and "keep: repeats nothing" in output
