import json
import shutil

import pytest

from redraft.checkpoint.sqlite import SqliteSaver
from tests.cli import graphs
from tests.support.commands import GRAPHS


@pytest.mark.parametrize("graph", ["review", "review_async"])
def test_a_pause_prints_the_command_that_continues(redraft, graph):
    output = redraft("run", f"{GRAPHS}:{graph}", "--thread", "my thread", "--db", "my threads.db")
    assert "* write" in output and "paused before publish" in output
    output = redraft(*redraft.printed(output))
    assert "has finished" in output and "notes: takes 14 days" in output


def test_another_process_in_another_folder_needs_only_the_thread(redraft, tmp_path):
    redraft.start("review")
    (tmp_path / "elsewhere").mkdir()
    done = redraft.process("resume", "t", "--db", "../redraft.db", "--json", cwd="elsewhere")
    assert json.loads(done.stdout)["values"]["notes"] == ["takes 14 days"]
    assert "a node's own output" in done.stderr


def test_a_late_approval_does_not_approve_the_next_pause(redraft):
    command = redraft.printed(redraft("run", f"{GRAPHS}:twice", "--thread", "t"))
    redraft(*command)
    assert "has moved on" in redraft.refused(*command)
    assert redraft.json("show", "t")["next"] == ["again"]


def test_a_late_answer_does_not_reach_the_next_question(redraft):
    first = redraft.start("questions")["interrupts"][0]["id"]
    redraft("resume", "t", "--answer-to", first, "one")
    assert "no open question" in redraft.refused("resume", "t", "--answer-to", first, "late")
    assert redraft.json("resume", "t", "--answer", "two")["values"]["notes"] == ["'one'", "'two'"]


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("yes please", "yes please"),
        ("False", False),
        ("null", None),
        ('"7"', "7"),
        ("{}", {}),
        ("@@ana", "@ana"),
    ],
)
def test_an_answer_is_json_or_else_text(redraft, typed, answer):
    redraft.start("questions")
    redraft("resume", "t", "--answer", typed)
    assert redraft.json("resume", "t", "--answer", "2")["values"]["notes"] == [repr(answer), "2"]


def test_a_bad_answer_leaves_the_question_open(redraft):
    redraft.start("choice")
    assert "--answer-to" in redraft.refused("resume", "t")
    assert "still open: Input should be 'tea' or 'coffee'" in redraft.refused(
        "resume", "t", "--answer", "gin"
    )
    assert redraft.json("resume", "t", "--retry")["status"] == "interrupted"
    assert redraft.json("resume", "t", "--answer", "tea")["values"]["text"] == "tea"


def test_parallel_questions_are_answered_by_id(redraft):
    a, b = (question["id"] for question in redraft.start("parallel")["interrupts"])
    assert "has 2" in redraft.refused("resume", "t", "--answer", "x")
    assert "not valid JSON" in redraft.refused("resume", "t", "--answer-to", b, "{broken")
    assert len(redraft.json("resume", "t", "--answer-to", b, "2")["interrupts"]) == 1
    assert redraft.json("resume", "t", "--answer-to", a, "1")["values"]["notes"] == ["a=1", "b=2"]


def test_an_async_entrypoint_takes_any_json(redraft):
    redraft.start("functional", "--input", "20")
    assert redraft.json("resume", "t", "--answer", "2")["values"] == 42


def test_a_failure_names_the_node_and_its_line_and_can_be_retried(redraft, tmp_path):
    message = redraft.refused("run", f"{GRAPHS}:failing", "--thread", "t")
    assert "fragile failed" in message and r"OSError: the \x1b[2Jprinter" in message
    assert f"({GRAPHS}, line " in message
    assert "printer is on fire" in redraft("show", "t")
    (tmp_path / "mended").touch()
    assert redraft.json("resume", "t")["status"] == "idle"
    assert redraft.calls() == ["write"]
    assert "nothing to resume" in redraft.refused("resume", "t")


def test_the_recursion_limit_outlasts_the_command(redraft):
    redraft.refused("run", f"{GRAPHS}:endless", "--thread", "t", "--recursion-limit", "3")
    assert "limit of 3" in redraft.refused("resume", "t")


def test_context_is_not_stored_and_must_be_given_again(redraft, tmp_path):
    settings = ["--context", '{"greeting": "hush-hush"}', "--config", '{"name": "Bo"}']
    assert "hush-hush" not in redraft.start("greeting", *settings)["resume"]
    redraft("edit", "t", "count=5")
    assert not any(b"hush-hush" in file.read_bytes() for file in tmp_path.glob("redraft.db*"))
    assert "--context and --config" in redraft.refused("resume", "t")
    assert redraft.json("resume", "t", *settings)["values"]["text"] == "hush-hush Bo"


def test_nodes_get_a_store_in_the_same_database(redraft):
    redraft.start("remembering", "--input", '{"text": "a"}')
    assert redraft.start("remembering", "--input", '{"text": "b"}')["values"]["count"] == 2


def test_an_input_file_may_have_a_bom_and_crlf(redraft, tmp_path):
    (tmp_path / "in.json").write_bytes('\ufeff{\r\n"text": "café"\r\n}\r\n'.encode())
    assert redraft.start("straight", "--input", "@in.json")["values"]["notes"] == ["café"]
    (tmp_path / "in.json").write_text("{}", encoding="utf-16")
    assert "not UTF-8" in redraft.refused("run", f"{GRAPHS}:straight", "--input", "@in.json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere.py:graph"], "There is no file"),
        (["run", GRAPHS], "does not name a graph"),
        (["run", f"{GRAPHS}:reviwe"], "Its graphs: review"),
        (["run", f"{GRAPHS}:POLICY"], "gives a dict, not a graph"),
        (["run", f"{GRAPHS}:review", "--input", "{text: 1}"], "not valid JSON"),
        (["run", f"{GRAPHS}:review", "--input", "[" * 100_000], "nested too deeply"),
        (["run", f"{GRAPHS}:review", "--input", "@gone.json"], "Cannot read gone.json"),
        (["run", f"{GRAPHS}:review", "--input", '{"txet": ""}'], "takes no input 'txet'"),
        (["run", f"{GRAPHS}:review", "--input", "[]"], "must be a JSON object"),
        (["resume", "t"], "There is no database"),
        (["threads"], "There is no database"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_database(redraft, tmp_path, arguments, message):
    (line,) = redraft.refused(*arguments).splitlines()
    assert message in line
    assert not list(tmp_path.glob("*.db"))


def test_a_file_that_is_no_database_is_named(redraft, tmp_path):
    (tmp_path / "notes.db").write_text("These are my notes, and no database. " * 10)
    (line,) = redraft.refused("threads", "--db", "notes.db").splitlines()
    assert "notes.db" in line


def test_code_that_only_the_database_names_is_not_loaded(redraft, tmp_path):
    (tmp_path / "app.py").write_text(f"open('loaded', 'w').close()\n{GRAPHS.read_text()}")
    redraft("run", "app.py:review", "--thread", "t")
    shutil.rmtree(tmp_path / "settings")
    (tmp_path / "loaded").unlink()
    assert "takes 14 days" in redraft.process("show", "t").stdout
    assert f"--graph {tmp_path}/app.py:review" in redraft.process("resume", "t").stderr
    assert not (tmp_path / "loaded").exists()
    assert redraft.json("resume", "t", "--graph", "app.py:review")["status"] == "idle"


def test_a_thread_from_a_program_needs_its_graph_named_once(redraft):
    with SqliteSaver.from_conn_string("redraft.db") as saver:
        graphs.review.copy({"checkpointer": saver}).invoke({}, {"configurable": {"thread_id": "t"}})
    assert "--graph" in redraft.refused("resume", "t")
    redraft("edit", "t", "text=new", "--graph", f"{GRAPHS}:review")
    assert redraft.json("resume", "t")["values"]["notes"] == ["new"]


def test_postgres_serves_too_and_its_password_is_not_printed(redraft, postgres_url):
    url = postgres_url.replace("postgres@", "postgres:sesame@")
    assert "sesame" not in redraft("run", f"{GRAPHS}:review", "--thread", "t", "--db", url)
    redraft("correct", "t", "write", "text=new", "--yes", "--db", url)
    assert redraft.json("resume", "t", "--db", url)["values"]["notes"] == ["new"]


def test_exec_passes_on_arguments_and_status(redraft, tmp_path):
    (tmp_path / "app.py").write_text(
        "import sys\nfrom langgraph.graph import StateGraph\n"
        "print(StateGraph.__module__.split('.')[0], sys.argv[1:])\nsys.exit(7)"
    )
    done = redraft.process("exec", "app.py", "--help", "--", "-x")
    assert (done.stdout, done.returncode) == ("redraft ['--help', '--', '-x']\n", 7)
