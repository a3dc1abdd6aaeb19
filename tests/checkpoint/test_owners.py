"""The file beside a SQLite database that shows which runs are alive."""

import os
import subprocess
import sys

import psutil

from redraft.checkpoint.sqlite import SqliteSaver
from tests.support.stored_graphs import counter, on

STATUS = """
import sys
from redraft.checkpoint.sqlite import SqliteSaver
print(SqliteSaver.from_conn_string(sys.argv[1]).get_thread("t").status, end="")
"""


def status_elsewhere(path):
    return subprocess.run([sys.executable, "-c", STATUS, path], capture_output=True, text=True).stdout


def open_files(folder):
    paths = (file.path for file in psutil.Process().open_files())
    return [os.path.basename(path) for path in paths if path.startswith(str(folder)) and "-runs" in path]


def test_a_run_is_seen_alive_after_the_file_was_deleted_between_runs(tmp_path):
    with SqliteSaver.from_conn_string(path := tmp_path / "db") as saver:
        counter(saver, 1).invoke({}, on("first"))
        os.remove(f"{path}-runs")
        seen = []
        counter(saver, 1, lambda n: seen.append(status_elsewhere(path))).invoke({}, on())
    assert seen == ["busy"]


def test_closing_one_saver_leaves_the_run_of_another_alive(tmp_path):
    def look(n):
        other.close()
        seen.append(status_elsewhere(path))

    other, seen = SqliteSaver.from_conn_string(path := tmp_path / "db"), []
    counter(other, 1).invoke({}, on("first"))
    with SqliteSaver.from_conn_string(path) as saver:
        counter(saver, 1, look).invoke({}, on())
    assert seen == ["busy"]


def test_the_file_is_open_only_during_a_run(tmp_path):
    with SqliteSaver.from_conn_string(tmp_path / "db") as saver:
        seen = []
        counter(saver, 1, lambda n: seen.extend(open_files(tmp_path))).invoke({}, on())
        assert (seen, open_files(tmp_path)) == (["db-runs"], [])
