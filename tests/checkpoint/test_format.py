"""Every database in fixtures/ was written by `write`, once, in the format that it is named for.

They are never written again. To add one when a format is released: python -m tests.checkpoint.test_format
"""

import shutil
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

from redraft.checkpoint.check import check
from redraft.checkpoint.urls import open_saver, open_store
from redraft.sql import migrations
from redraft.types import Command
from tests.support.stored_graphs import counter, nested, on, reviewed, step_of

FIXTURES = Path(__file__).parent / "fixtures"
VALUES = [(1, 2), {3}, Decimal("1.50"), date(2020, 1, 2), 2**70, b"\0", AIMessage("Hello", id="1")]


def write(path):
    with open_saver(path) as saver, open_store(path) as store:
        counter(saver, 3).invoke({"log": VALUES}, on("ended"))
        nested(saver, []).invoke({}, on("nested"))
        graph = reviewed(saver, [])
        graph.invoke({"topic": "Cats"}, on("edited"))
        graph.edit_state(on("edited"), {"draft": "Better"}, by="ann", reason="Too short")
        graph.invoke({"topic": "Cats"}, config := on("corrected"))
        graph.correct_step(config, step_of(graph, config, "choose"), {"topic": "dogs"}, by="bob")
        store.put(("users", "ann"), "likes", {"animal": "cats"})


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.glob("*.sqlite")))
def test_a_database_of_each_format_reads_and_continues(name, tmp_path):
    path = shutil.copy(FIXTURES / name, tmp_path)
    with open_saver(path) as saver, open_store(path) as store:
        assert check(saver).problems == []
        assert [(thread.thread_id, thread.next) for thread in saver.list_threads("interrupted")] == [
            ("corrected", ("choose",)),
            ("edited", ("ask",)),
            ("nested", ("inner",)),
        ]
        history = [state.values["log"] for state in counter(saver, 3).get_state_history(on("ended"))]
        assert history == [[*VALUES, 1, 2, 3], [*VALUES, 1, 2], [*VALUES, 1], VALUES, []]
        graph = reviewed(saver, calls := [])
        [edit] = graph.get_audit(on("edited"))
        assert (edit.by, edit.reason, edit.changes) == (
            "ann",
            "Too short",
            {"draft": ("About cats", "Better")},
        )
        assert graph.invoke(Command(resume=1), on("edited"))["log"] == ["aside", 1, "sent Better"]
        assert nested(saver, calls).invoke(Command(resume="x"), on("nested"))["draft"] == "x after 1"
        assert calls == ["send"]
        assert graph.invoke(None, on("corrected"))["draft"] == "About dogs"
        assert store.get(("users", "ann"), "likes").value == {"animal": "cats"}
        assert saver.database.execute("SELECT * FROM redraft_log_format") == [(migrations.newest(),)]
        assert saver.database.execute("SELECT 1 FROM sqlite_master WHERE name LIKE '%by_time'") == []


if __name__ == "__main__":
    target = FIXTURES / f"format-{migrations.newest()}.sqlite"
    target.touch(exist_ok=False)
    write(target)
