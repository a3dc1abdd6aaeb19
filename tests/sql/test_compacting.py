from contextlib import closing

from redraft.checkpoint.urls import open_saver


def test_compacting_erases_the_indexed_words_of_what_was_deleted(tmp_path):
    with closing(open_saver(str(file := tmp_path / "db"))) as saver:
        saver.setup()
        for statement in (
            "CREATE VIRTUAL TABLE redraft_words USING fts5(words)",
            "INSERT INTO redraft_words VALUES ('aubergine'), ('zucchini')",
            "DELETE FROM redraft_words WHERE words = 'zucchini'",
        ):
            saver.database.execute(statement)

        saver.database.compact(thorough=True)

    assert b"aubergine" in file.read_bytes() and b"zucchini" not in file.read_bytes()
