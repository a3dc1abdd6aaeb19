"""Which of a SQLite saver's commits are synced to disk, and so survive a power cut."""

import pytest

from redraft.sql.sqlite import SqliteDatabase
from redraft.types import Command
from tests.support.stored_graphs import counter, on, reviewed

NORMAL, FULL = 1, 2


@pytest.fixture
def saver_kind():
    return "sqlite"


@pytest.fixture
def modes(monkeypatch):
    """The mode that SQLite itself reports for each commit."""
    seen, write = [], SqliteDatabase.write

    def watched(database, *arguments):
        result = write(database, *arguments)
        seen.append(database.execute("PRAGMA synchronous")[0][0])
        return result

    monkeypatch.setattr(SqliteDatabase, "write", watched)
    return seen


@pytest.mark.parametrize(
    ("durability", "expected"),
    [("async", [NORMAL] * 3 + [FULL]), ("sync", [FULL] * 4), ("exit", [NORMAL, FULL])],
)
def test_the_end_of_a_run_is_synced_and_its_steps_only_if_asked(saver, modes, durability, expected):
    for thread_id in "ab":
        counter(saver, 3).invoke({}, on(thread_id), durability=durability)
    assert modes == expected * 2


def test_a_pause_an_update_and_a_failure_are_synced(saver, modes):
    graph = reviewed(saver, [])
    graph.invoke({"topic": "Tea"}, on())
    assert modes[-2:] == [NORMAL, FULL]

    modes.clear()
    graph.update_state(on(), {"draft": "Better"}, as_node="write")
    assert modes == [FULL]

    graph.invoke(Command(resume="yes"), on())
    assert modes[-2:] == [NORMAL, FULL]

    with pytest.raises(ZeroDivisionError):
        counter(saver, 3, lambda n: 1 / (2 - n)).invoke({}, on("other"))
    assert modes[-2:] == [NORMAL, FULL]
