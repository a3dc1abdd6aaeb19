"""The queue's index on both databases: what it finds, what it holds, and what Next does with it."""

import html
import re
from contextlib import closing, contextmanager
from typing import Any, TypedDict

import pytest
from starlette.testclient import TestClient

from redraft.checkpoint.serde.encrypted import EncryptedSerializer
from redraft.checkpoint.urls import open_saver
from redraft.graph import START, StateGraph
from redraft.server import Config, create_app
from redraft.server.storage.database import ServerDatabase
from tests.sql import released
from tests.support.server import until

WORDS = "SELECT CAST(words AS TEXT) FROM redraft_words"
LINES = "SELECT line FROM redraft_inbox WHERE line IS NOT NULL"


class Note(TypedDict):
    body: Any


graph = StateGraph(Note).add_node("send", dict).add_edge(START, "send").compile(interrupt_before=["send"])


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "db")


def write(db, bodies, **options):
    """Another program pauses a thread for each body."""
    with open_saver(db, **options) as saver:
        writer = graph.copy({"checkpointer": saver})
        for id, body in bodies.items():
            writer.invoke({"body": body}, {"configurable": {"thread_id": id}})


@contextmanager
def serving(db, serde=None):
    app = create_app(Config({"notes": graph}), db, trust_loopback=True)
    if serde is not None:
        app.service.site.saver.serde = serde
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as client:
        yield client


def listing(client, **query):
    return until(lambda: "data-unindexed" not in (text := client.get("/inbox", params=query).text) and text)


def found(client, **query):
    return [html.unescape(id) for id in re.findall('data-key="([^"]*)" data-row', listing(client, **query))]


def indexed(db):
    with closing(ServerDatabase(db)) as server, server.transaction(write=False) as tx:
        return " ".join(words for (words,) in tx.rows(f"{WORDS} UNION ALL {LINES}"))


def test_any_text_of_the_present_state_is_found(db):
    bodies = {
        "accents": "Café Größe ΟΔΟΣ",
        "deep": {"files": {"plan.md": [{"price": 1234.5}]}},
        "japanese": "東京から大阪までの切符",
        "many": " ".join(f"word{n:060}"[::-1] for n in range(25_000)) + " lastly",
        "odd": 'it\'s \x00 "quoted" 50% a:b (c) NEAR * \\ \ud83d',
    }
    write(db, bodies)
    expected = {
        "CAFE grosse οδος": ["accents"],
        "cafe 1234": [],
        "plan.md 1234.5": ["deep"],
        "大阪": ["japanese"],
        "符": ["japanese"],
        "last 10000": ["many"],
        "it's \"quoted 50% a:b (c NEAR * \\": ["odd"],
        "' OR 1=1 --": [],
    }
    with serving(db) as client:
        assert {q: found(client, q=q) for q in expected} == expected
        client.post("/threads/accents/edit", json={"values": {"body": "Tea"}}).raise_for_status()
        assert (found(client, q="cafe"), found(client, q="tea")) == ([], ["accents"])
        assert ">Tea<" in listing(client) and "Café" not in listing(client)
        assert "at most 32 words" in client.get("/inbox", params={"q": " ".join(map(str, range(40)))}).text


def test_a_thread_that_another_program_deletes_leaves_no_words(db):
    write(db, {"gone": "confidential", "kept": "public"})
    with serving(db) as client:
        assert found(client, q="confidential") == ["gone"]
    with open_saver(db) as saver:
        saver.delete_thread("gone")
    assert "public" in indexed(db) and "confidential" not in indexed(db)


class Reversing:
    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]

    def decrypt(self, name, ciphertext):
        return ciphertext[::-1]


def test_with_a_cipher_no_state_is_indexed_and_the_page_says_so(db):
    write(db, {"earlier": "confidential"})
    with serving(db) as client:
        assert found(client, q="confidential") == ["earlier"]
    write(db, {"sealed": "confidential"}, serde=(serde := EncryptedSerializer(Reversing())))
    with serving(db, serde) as client:
        assert (found(client, q="confidential"), found(client, q="sealed")) == ([], ["sealed"])
        assert "only at their ids, graphs and metadata" in listing(client, q="confidential")
    assert "confidential" not in indexed(db)


def test_the_threads_of_the_last_release_are_found(db):
    with serving(released.restore(db)) as client:
        assert (found(client, q="owls"), found(client, q="better")) == (["served"], ["question"])


def test_next_goes_through_a_filtered_list_of_over_a_hundred(db):
    ids = [f"t{n:03}" for n in range(120)]
    write(db, dict.fromkeys(ids, "text"))
    with serving(db) as client:
        for id, tier in (("t003", 2), ("t050", 20), ("t110", "2"), ("t119", [1, 2])):
            client.patch(f"/threads/{id}", json={"metadata": {"tier": tier}}).raise_for_status()

        def after(id, within=""):
            reply = client.get("/inbox/-/next", params={"after": id, "list": within}, follow_redirects=False)
            return reply.headers["location"].partition("?")[0].removeprefix("/inbox")

        assert found(client, q="text", page=5) == ids[100:]
        assert [after("t105"), after("t119")] == ["/t106", "#end"]
        assert found(client, meta="tier=2") == ["t003", "t110", "t119"]
        assert after("t003", "meta=tier%3D2") == "/t110"
        assert "as name=value" in client.get("/inbox?meta=tier").text
