"""Finding, creating and migrating the tables of the log, the store, the cache or the server."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, NamedTuple

from redraft.errors import StorageError
from redraft.sql import migrations, search_path
from redraft.sql.base import SqlDatabase, Transaction, WriteDeniedError
from redraft.sql.step import Part

_CONTENTS: Final[dict[Part, str]] = {
    "log": "threads",
    "store": "the store",
    "cache": "the cache",
    "server": "the server",
}


class Found(NamedTuple):
    """What a database holds of one part."""

    format: int
    """0 if the tables do not exist."""
    has_foreign: bool
    """Whether LangGraph's tables for the same purpose are there."""


class Tables:
    """The tables of one part. Call `look` before each read, and `prepare` before each write.

    Once the tables are current, neither needs a lock or a right to change the schema.
    """

    def __init__(
        self, db: SqlDatabase, part: Part, has_foreign: Callable[[Transaction], bool] = lambda tx: False
    ) -> None:
        self._db, self._part, self._has_foreign = db, part, has_foreign
        self._current: dict[str, Found] = {}

    def look(self) -> Found:
        """Return what is there, changing nothing.

        Raises `StorageError` for a newer format, or if only a later schema of the path has the tables.
        """
        return self._look(ignore_later_schemas=False)

    def prepare(self) -> None:
        """Create the tables or migrate them, unless `look` refuses."""
        self._bring_up(self.look())

    def setup(self) -> None:
        """Create the tables or migrate them, whatever a later schema has.

        Tables that this user may not migrate are left as they are, since programs that only read call it too.
        """
        found = self._look(ignore_later_schemas=True)
        try:
            self._bring_up(found)
        except WriteDeniedError:
            if not found.format:
                raise

    def _look(self, *, ignore_later_schemas: bool) -> Found:
        scope = self._db.scope()
        if scope in self._current:
            return self._current[scope]
        with self._db.transaction(write=False) as tx:
            if tx.is_postgres and ignore_later_schemas:
                search_path.first_schema(tx)
            elif tx.is_postgres:
                search_path.refuse_later_schema(tx, _format_table(self._part), _CONTENTS[self._part])
            found = Found(self._format(tx, self._part), self._has_foreign(tx))
        # A rollback of the user's transaction may take the tables with it.
        if found.format == migrations.newest() and not self._db.is_in_users_transaction:
            self._current[scope] = found
        return found

    def _format(self, tx: Transaction, part: Part) -> int:
        table, newest = _format_table(part), migrations.newest()
        if not tx.tables(table):
            return 0
        [(number,)] = tx.rows(f"SELECT max(version) FROM {table}")
        if number in range(1, newest + 1):
            return int(number)
        is_newer = isinstance(number, int) and number > newest
        raise StorageError(
            f"The tables for {_CONTENTS[part]} in {self._db.name} have format {number}, and this Redraft "
            f"reads up to {newest}. "
            + ("A newer Redraft wrote them: upgrade." if is_newer else "They are damaged: restore a backup.")
        )

    def _bring_up(self, found: Found) -> None:
        if found.format == migrations.newest():
            return
        try:
            with self._db.transaction(write=True, sync=False) as tx:  # Whatever is synced later covers this.
                self._migrate(tx)
        except WriteDeniedError as error:
            if found.format:
                raise WriteDeniedError(
                    f"{error} The tables still have format {found.format}, which can be read but not "
                    "written. `redraft migrate` upgrades them, given a user who may change them."
                ) from error
            raise WriteDeniedError(
                f"{error} The tables for {_CONTENTS[self._part]} do not exist yet. "
                "A user who may create them can do so with `redraft migrate`, or with setup()."
            ) from error

    def _migrate(self, tx: Transaction) -> None:
        """Bring this part, and every other that the database has, to the newest format."""
        tx.lock("tables")
        formats = {part: number for part in _CONTENTS if (number := self._format(tx, part))}
        if self._part not in formats:
            tx.change(f"CREATE TABLE {_format_table(self._part)} (version INTEGER NOT NULL)")
            tx.change(f"INSERT INTO {_format_table(self._part)} VALUES (0)")
            formats[self._part] = 0
        for number, steps in enumerate(migrations.MIGRATIONS, 1):
            due = [part for part in formats if formats[part] < number]
            for step in steps:
                if step.part in due:
                    step.apply(tx)
            for part in due:
                tx.change(f"UPDATE {_format_table(part)} SET version = ?", number)


def _format_table(part: Part) -> str:
    return f"redraft_{part}_format"
