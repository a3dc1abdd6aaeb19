"""Importing threads that the real LangGraph wrote. What it does with them next is the oracle."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from redraft.checkpoint.check import check
from redraft.checkpoint.serde.encrypted import EncryptedSerializer
from redraft.checkpoint.urls import open_saver, open_store
from redraft.cli import main
from redraft.compat.importer import import_database
from redraft.errors import StorageError
from tests.support.commands import redraft as redraft

PROGRAM = Path(__file__).parent / "programs" / "to_import.py"
GRAPH = f"{PROGRAM}:rich"
ALIASED = (
    "import sys, redraft.compat; redraft.compat.install(); sys.path[0] = sys.argv.pop(1); "
    "import to_import; to_import.main(*sys.argv[1:])"
)


def run(*arguments):
    done = subprocess.run([sys.executable, "-B", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("langgraph") / "source.db"
    run(PROGRAM, "start", path)
    return path


@pytest.fixture
def source(written, tmp_path):
    return shutil.copy(written, tmp_path / "source.db")


def require_same_future(location):
    report = import_database(location, location, graph=GRAPH)
    assert list(report.refused) == ["tasks"] and "@task" in report.refused["tasks"]
    assert (len(report.imported), report.items) == (13, 2)
    with open_saver(location) as saver, open_store(location) as store:
        assert check(saver).ok
        assert saver.get_thread("finished").status == "idle"
        assert [question.value for question in saver.get_thread("nested").interrupts] == ["second"]
        assert saver.get_tuple({"configurable": {"thread_id": "finished"}}).metadata["user"] == "ann"
        assert store.get(("users", "ann"), "likes").value == {"tea": True}
        with pytest.raises(StorageError, match="redraft import"):
            saver.get_tuple({"configurable": {"thread_id": "tasks"}})
    ours = run("-c", ALIASED, PROGRAM.parent, "observe", location)
    assert ours == run(PROGRAM, "observe", location)


def test_sqlite_threads_have_their_history_and_continue_as_on_langgraph(source):
    require_same_future(str(source))


def test_postgres_threads_have_their_history_and_continue_as_on_langgraph(postgres_url):
    run(PROGRAM, "start", postgres_url)
    require_same_future(postgres_url)


def test_the_command_names_the_threads_that_need_the_graph_and_leaves_the_source(source, tmp_path):
    before = source.read_bytes()
    result = CliRunner().invoke(main, ["import", str(source), "--db", str(tmp_path / "new.db")])
    assert result.exit_code == 1 and "Threads imported: 10" in result.stdout
    assert "no embeddings" in result.stdout
    reasons = {line.split("'")[1]: line for line in result.stderr.splitlines()}
    assert reasons.keys() == {"classes", "deltas", "updated", "tasks"}
    assert "Parcel" in reasons["classes"] and "DeltaChannel" in reasons["deltas"]
    assert all("--graph" in reasons[name] for name in ("classes", "deltas", "updated"))
    assert source.read_bytes() == before


def test_the_command_embeds_items_with_the_projects_index(redraft, source):
    Path("vectors.py").write_text("def embed(texts):\n    return [[1.0, 0.0] for _ in texts]\n")
    Path("langgraph.json").write_text('{"store": {"index": {"dims": 2, "embed": "./vectors.py:embed"}}}')
    assert "no embeddings" not in redraft.attempt("import", source).stdout
    with open_store("redraft.db", index={"dims": 2, "embed": lambda texts: [[1.0, 0.0]]}) as store:
        assert [item.key for item in store.search(("users", "ann"), query="tea") if item.score] == ["likes"]


def test_with_the_sources_key_set_commands_write_no_plain_text_and_read_the_copy(source, tmp_path):
    target, runner = tmp_path / "new.db", CliRunner(env={"LANGGRAPH_AES_KEY": "k" * 16})
    runner.invoke(main, ["import", str(source), "--db", str(target)])
    with closing(sqlite3.connect(target)) as conn:
        bodies = [body for (body,) in conn.execute("SELECT body FROM redraft_log")]
    assert bodies and not any(b"second" in body for body in bodies)
    assert "second" in runner.invoke(main, ["show", "nested", "--db", str(target)]).stdout
    assert runner.invoke(main, ["check", "--db", str(target)]).exit_code == 0


def test_importing_again_takes_what_is_new_and_overwrites_no_change(source, tmp_path):
    target, serde = tmp_path / "new.db", EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    progress = []
    import_database(source, target, serde=serde, progress=lambda *told: progress.append(told))
    assert progress == [(done, 14) for done in range(1, 15)]
    with open_saver(target, serde=serde) as saver:
        for name in ("finished", "breakpoint"):
            saved = saver.get_tuple({"configurable": {"thread_id": name}})
            saver.put_writes(saved.config, [("log", ["here"])], "task")
    run(PROGRAM, "observe", source)
    report = import_database(source, target, serde=serde)
    assert (report.present, report.items) == (["finished", "forked"], 0)
    assert "other changes" in report.refused["breakpoint"] and "questions" in report.imported
    with closing(sqlite3.connect(target)) as conn:
        assert not any(b"first" in body for (body,) in conn.execute("SELECT body FROM redraft_log"))


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no database"), (b"", "none of LangGraph's"), (b"text" * 99, "not a database")],
)
def test_a_wrong_source_is_named_and_creates_no_target(tmp_path, content, message):
    if content is not None:
        (tmp_path / "source.db").write_bytes(content)
    with pytest.raises(StorageError, match=message):
        import_database(tmp_path / "source.db", tmp_path / "new.db")
    assert not (tmp_path / "new.db").exists()
