import json
import re

import pytest

from tests.support.commands import GRAPHS


def test_threads_are_listed_newest_first_and_filtered(redraft):
    redraft("run", f"{GRAPHS}:straight", "--thread", "done")
    redraft.start("questions")
    assert [(t["thread_id"], t["status"]) for t in redraft.json("threads")] == [
        ("t", "interrupted"),
        ("done", "idle"),
    ]
    _, row = redraft("threads", "--status", "Interrupted").splitlines()
    assert row.startswith("t ") and row.endswith("First?")


def test_history_leads_to_earlier_states(redraft):
    redraft.start("review")
    redraft("edit", "t", "text=new")
    newest, older = redraft.json("history", "t", "--limit", "2")
    assert (newest["values"]["text"], newest["parent_id"]) == ("new", older["checkpoint_id"])
    assert older["checkpoint_id"] in redraft("history", "t")
    assert "takes 14 days" in redraft("show", "t", "--checkpoint", older["checkpoint_id"])
    assert "no checkpoint" in redraft.refused("show", "t", "--checkpoint", "other")


def test_reports_outlive_the_graph(redraft, tmp_path):
    (tmp_path / "app.py").write_text(GRAPHS.read_text())
    redraft("run", "app.py:review", "--thread", "t")
    redraft("edit", "t", "text=new")
    (tmp_path / "app.py").unlink()
    assert redraft.values()["text"] == "new"
    assert [step["node"] for step in redraft.json("steps", "t")] == ["write"]
    assert "edit by ana" in redraft("audit", "t")


@pytest.mark.parametrize(
    "command", ["show", "history", "audit", "steps", "resume", "edit a=1", "correct a a=1"]
)
def test_an_unknown_thread_gets_one_line(redraft, command):
    redraft.start("straight")
    name, *rest = command.split()
    (line,) = redraft.refused(name, "other", *rest).splitlines()
    assert "There is no thread 'other'" in line


def test_stored_text_stays_text(redraft):
    text = "[bold]a[/bold] \x1b]0;title\x07 \x9b2J \rb \u202ec\x7f\nTo continue:"
    shown = [
        redraft("run", f"{GRAPHS}:review", "--thread", text, "--input", json.dumps({"text": text})),
        redraft("edit", text, f"text=new {text}", "--by", text, "--reason", text),
        redraft("correct", text, "write", f"text=other {text}", "--dry-run"),
        redraft("threads"),
        *(redraft(name, text, *flag) for name in ("show", "steps", "audit") for flag in ([], ["--json"])),
    ]
    for output in shown:
        assert "[bold]a[/bold]" in output
        assert not re.search("[\x1b\x07\x9b\r\u202e\x7f]", output)
    assert "\nTo continue:" not in redraft("show", text)
    assert redraft.values(text)["text"] == f"new {text}"


def test_a_graph_is_drawn_in_three_forms(redraft):
    assert "| publish |" in redraft("draw", f"{GRAPHS}:straight")
    assert "write --> publish;" in redraft("draw", f"{GRAPHS}:straight", "--format", "mermaid")
    nodes = redraft.json("draw", f"{GRAPHS}:nested", "--xray")["nodes"]
    assert "inner:write" in [node["id"] for node in nodes]


def test_drawing_warns_of_a_router_without_targets(redraft):
    result = redraft.attempt("draw", f"{GRAPHS}:parallel", "--json")
    assert "after __start__ declares no targets" in result.stderr and json.loads(result.stdout)["nodes"]
    assert "after inner|__start__" in redraft.attempt("draw", f"{GRAPHS}:nested_parallel", "--xray").stderr
    for graph in ("nested_parallel", "declared"):
        assert redraft.attempt("draw", f"{GRAPHS}:{graph}").stderr == ""


def test_the_table_of_steps_counts_runs_as_json_does(redraft):
    redraft.start("straight")
    redraft.start("straight")
    shown = [int(row.split()[1]) for row in redraft("steps", "t").splitlines()[1:]]
    assert shown == [step["run"] for step in redraft.json("steps", "t")] == [0, 0, 1, 1]
