"""A journal's life: it reads, opens, claims and ends, and never goes back."""

import pytest

from redraft.checkpoint.journals import journal_for
from redraft.drivers.blocking import serve
from redraft.engine.model.records import AuditRecord
from redraft.errors import ConflictError
from tests.support.stored_graphs import counter, on, reviewed


def opened(saver):
    journal = journal_for(saver, "t", on())
    serve(journal.open())
    return journal


def commit(journal):
    if (effect := journal.commit(False)) is not None:
        effect[1](*effect[3])


def test_the_status_is_the_one_that_opening_found(saver):
    assert opened(saver).status is None
    reviewed(saver, []).invoke({"topic": "a"}, on())
    commit(journal := opened(saver))
    assert (journal.status, saver.get_thread("t").status) == ("interrupted", "busy")
    journal.drop()
    assert opened(saver).status == "error"


def test_a_journal_that_is_dropped_while_it_claims_stores_nothing_more(saver, monkeypatch):
    graph = counter(saver, 0)
    graph.invoke({}, on())
    journal, swap = opened(saver), saver._log.backend.swap
    with monkeypatch.context() as patch:
        patch.setattr(saver._log.backend, "swap", lambda *arguments: journal.drop() or swap(*arguments))
        commit(journal)
    journal.audit(AuditRecord("edit", "ann", None, "id"))

    with pytest.raises(ConflictError):
        commit(journal)
    with pytest.raises(ConflictError):
        serve(journal.close("idle", (), ()))
    assert (saver.get_thread("t").status, graph.get_audit(on())) == ("error", [])
