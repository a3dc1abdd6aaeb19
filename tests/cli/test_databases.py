import pytest

from redraft.checkpoint.postgres import PostgresSaver
from redraft.cli.databases import note_other_database
from tests.support.commands import GRAPHS

OWN = """
from redraft.checkpoint.sqlite import SqliteSaver
own = chain(write, checkpointer=SqliteSaver.from_conn_string("own.db"))
"""


def test_a_graph_with_another_database_gets_one_notice(redraft, tmp_path):
    (tmp_path / "app.py").write_text(GRAPHS.read_text() + OWN)
    (notice,) = (s for s in redraft.attempt("run", "app.py:own").stderr.splitlines() if "--db" in s)
    assert str(tmp_path.resolve() / "redraft.db") in notice
    assert redraft.attempt("run", "app.py:own", "--thread", "t", "--db", "sqlite:///./own.db").stderr == ""
    assert redraft.attempt("run", "app.py:straight").stderr == ""
    assert "not the graph's own" in redraft.refused("resume", "t", "--graph", "app.py:own")


@pytest.mark.parametrize("name", ["own", "other"])
def test_postgres_is_compared_and_named_without_its_password(name, tmp_path, capsys):
    with PostgresSaver.from_conn_string(f"host={tmp_path} port=5432 dbname=own") as saver:
        note_other_database(saver, f"postgresql://ana:secret@/{name}?host={tmp_path}")
    notice = capsys.readouterr().err
    assert ("dbname=other" in notice if name == "other" else not notice) and "secret" not in notice
