import json
import shlex
import shutil
import sys

import pytest

from tests.support.commands import GRAPHS, converse, finish

MENU = "[l]eave: "


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """Set $EDITOR to a program that makes one of these replacements each time, and saves as Notepad does."""

    def install(*replacements):
        (tmp_path / "todo.json").write_text(json.dumps(replacements))
        (tmp_path / "editor.py").write_text(
            "import json, pathlib, sys\n"
            "todo, file = pathlib.Path('todo.json'), pathlib.Path(sys.argv[1])\n"
            "first, *rest = json.loads(todo.read_text())\n"
            "todo.write_text(json.dumps(rest))\n"
            "file.write_text(file.read_text().replace(*first), encoding='utf-8-sig', newline='\\r\\n')\n"
        )
        monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "editor.py"]))

    return install


def test_long_text_is_edited_in_the_editor_with_a_diff(redraft, editor):
    editor(("14", "7"))
    text = json.dumps({"text": "Dear \x1b[2JBo,\nit takes 14 days"})
    child = redraft.terminal("run", f"{GRAPHS}:review", "--thread", "t", "--input", text)
    shown = converse(child, (MENU, ""), (MENU, "e"), ("go back): ", "text"), ("Save this edit?", "y"))
    assert "-it takes 14 days" in shown and "+it takes 7 days" in shown
    assert "\x1b[2J" not in shown and "locked " not in shown.partition("FIELD")[2]
    converse(child, ("Reason", "policy"), (MENU, "A"))
    assert "has finished" in finish(child)
    assert redraft.values()["notes"] == ["Dear \x1b[2JBo,\nit takes 7 days"]
    assert [(e["kind"], e["reason"]) for e in redraft.json("audit", "t")] == [
        ("edit", "policy"),
        ("answer", None),
    ]


def test_a_refused_or_declined_edit_returns_to_the_prompt_and_leaving_keeps_the_pause(redraft):
    before = redraft.start("review")["checkpoint_id"]
    child = redraft.terminal("resume", "t", "--review", "--role", "finance", "--reason", "why")
    edit = [(MENU, "edit"), ("go back): ", "count")]
    converse(child, *edit, ("New value", "lots"), ("Save this edit?", "y"))
    assert "valid integer" in converse(
        child, *edit, ("New value", "5"), ("Save this edit?", "n"), (MENU, "l")
    )
    assert f"redraft resume t --expect {before}" in finish(child)
    assert redraft.calls() == ["write"]


def test_a_slip_in_the_editor_loses_no_work(redraft, editor):
    editor(("[]", '["a long note"'), ('note"', 'note"]'))
    redraft.start("nested")
    child = redraft.terminal("resume", "t", "--review", "--reason", "why")
    converse(child, (MENU, "e"), ("go back): ", "inner|notes"), ("New value", ""), ("again?", ""))
    converse(child, ("Save this edit?", "y"), (MENU, "a"))
    finish(child)
    assert redraft.values()["notes"] == ["a long note", "takes 14 days"]


def test_a_bad_answer_is_asked_for_again(redraft):
    child = redraft.terminal("run", f"{GRAPHS}:choice", "--thread", "t")
    shown = converse(child, (MENU, "a"), ("Answer", "gin"), (MENU, "a"), ("Answer", "tea"))
    assert "takes: tea or coffee" in shown and "still open" in shown
    assert "text: tea" in finish(child)


def test_a_step_is_corrected_at_the_prompt_of_an_async_graph(redraft):
    child = redraft.terminal("run", f"{GRAPHS}:review_async", "--thread", "t")
    converse(child, (MENU, "c"), ("Step (", "write"), ("Field (", "1"), ("New value", "takes 7 days"))
    assert "+takes 7 days" in converse(child, ("Apply this correction?", "y"), ("Reason", ""), (MENU, "a"))
    assert "ran:    publish" in finish(child)
    assert redraft.values()["notes"] == ["takes 7 days"]


def test_an_approval_is_of_the_state_that_was_shown(redraft):
    child = redraft.terminal("run", f"{GRAPHS}:review", "--thread", "t")
    child.expect_exact(MENU)
    redraft("edit", "t", "text=changed meanwhile", "--by", "bo")
    child.sendline("a")
    child.expect_exact(MENU)
    assert "has moved on" in child.before and "changed meanwhile" in child.before
    child.sendeof()
    assert "To continue" in finish(child)
    assert redraft.calls() == ["write"]


def test_correct_asks_about_unknown_code_and_then_before_it_acts(redraft, editor, tmp_path):
    editor(("14", "7"))
    redraft.start("straight")
    shutil.rmtree(tmp_path / "settings")
    child = redraft.terminal("correct", "t", "write", "text")
    shown = converse(child, ("Run that code?", "y"), ("Apply this correction?", ""))
    assert f"{GRAPHS}:straight" in shown and "+takes 7 days" in shown
    finish(child, status=1)
    assert redraft.json("audit", "t") == []


def test_control_c_keeps_the_finished_steps(redraft, tmp_path):
    child = redraft.terminal("run", f"{GRAPHS}:hanging", "--thread", "t")
    child.expect_exact("stuck")
    assert "* write" in child.before
    assert "is running" in redraft("show", "t")
    redraft.refused("resume", "t")
    child.sendintr()
    assert "redraft resume t" in finish(child, status=1)
    (tmp_path / "mended").touch()
    assert redraft.json("resume", "t")["status"] == "idle"
    assert redraft.calls() == ["write"]


def test_a_second_control_c_does_not_wait_for_a_node_on_another_thread(redraft, tmp_path):
    child = redraft.terminal("run", f"{GRAPHS}:hanging_inside", "--thread", "t")
    for text in ("stuck", "again to stop now"):
        child.expect_exact(text)
        child.sendintr()
    finish(child, status=None)
    (tmp_path / "mended").touch()
    assert redraft.json("resume", "t")["status"] == "idle"
    assert redraft.calls() == ["write"]


def test_text_from_the_editor_outlives_a_refusal(redraft, editor, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    editor(("1", "2"))
    redraft.start("review")
    output = finish(redraft.terminal("edit", "t", "count", "--yes"), status=1)
    redraft("edit", "t", output.partition("give ")[2].split()[0], "--role", "finance")
    assert redraft.values()["count"] == 2
