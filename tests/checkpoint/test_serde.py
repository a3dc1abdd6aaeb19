"""The serializers that savers are given."""

import datetime as dt
import json
import subprocess
import sys

import msgspec
import pydantic
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage

from redraft.checkpoint.serde.base import maybe_add_typed_methods
from redraft.checkpoint.serde.encrypted import EncryptedSerializer
from redraft.checkpoint.serde.event_hooks import register_serde_event_listener
from redraft.checkpoint.serde.jsonplus import JsonPlusSerializer
from redraft.errors import DamagedRecordError, StorageError, UnsupportedError
from redraft.types import Send

serde = JsonPlusSerializer()
TAGGED = [
    ("null", None),
    ("bytes", b"a"),
    ("bytearray", bytearray(b"a")),
    ("msgpack", {"a": (Send("n", 1),)}),
]


class Visit(pydantic.BaseModel):
    day: dt.date


@pytest.fixture
def aes():
    pytest.importorskip("Crypto")
    return EncryptedSerializer.from_pycryptodome_aes


@pytest.mark.parametrize(("tag", "value"), TAGGED)
def test_a_value_comes_back_under_its_tag(tag, value):
    stored = serde.dumps_typed(value)
    assert stored[0] == tag
    assert repr(serde.loads_typed(stored)) == repr(value)


def test_langgraphs_rows_are_read_exactly_or_refused_by_naming_the_importer():
    theirs = pytest.importorskip("langgraph.checkpoint.serde.jsonplus").JsonPlusSerializer()
    assert serde.loads_typed(theirs.dumps_typed({"a": [1, "b"]})) == {"a": [1, "b"]}
    envelope = b'{"lc": 2, "type": "constructor", "id": ["decimal", "Decimal"], "args": ["1"]}'
    rows = [theirs.dumps_typed({"a": [value]}) for value in ({1}, AIMessage("a"), dt.datetime(2020, 1, 1))]
    for row in (*rows, ("pickle", b"N."), ("json", envelope)):
        with pytest.raises(StorageError, match="redraft import"):
            serde.loads_typed(row)


def test_json_envelopes_revive_messages_documents_and_loaded_models():
    values = [AIMessage("a", tool_calls=[{"name": "f", "args": {}, "id": "c"}]), Document("d")]
    assert serde.loads_typed(("json", json.dumps([value.to_json() for value in values]).encode())) == values
    serde.with_msgpack_allowlist([Visit])
    visit = {"lc": 2, "type": "constructor", "id": [__name__, "Visit"], "kwargs": {"day": "2020-01-02"}}
    assert serde._reviver(visit) == Visit(day=dt.date(2020, 1, 2))
    function = {"lc": 2, "type": "constructor", "id": ["builtins", "print"], "kwargs": {}}
    assert serde._reviver(function) is function


def test_bad_rows_and_options_get_clear_errors():
    for row in (("json", b"{"), ("msgpack", b"\xc1")):
        with pytest.raises(DamagedRecordError):
            serde.loads_typed(row)
    with pytest.raises(UnsupportedError, match="yaml"):
        serde.loads_typed(("yaml", b""))
    with pytest.raises(UnsupportedError, match="pickle_fallback"):
        JsonPlusSerializer(pickle_fallback=True)


def test_listeners_hear_of_an_unknown_class_until_removed():
    pack, events = msgspec.msgpack.encode, []
    row = "msgpack", pack(msgspec.msgpack.Ext(73, pack(["gone.away:Thing", {}, {}])))
    remove = register_serde_event_listener(events.append)
    serde.loads_typed(row)
    remove()
    serde.loads_typed(row)
    assert events == [{"kind": "msgpack_blocked", "module": "gone.away", "name": "Thing"}]


def test_an_untyped_serializer_is_wrapped():
    wrapped = maybe_add_typed_methods(json)
    assert wrapped.loads_typed(wrapped.dumps_typed([1])) == [1]
    assert maybe_add_typed_methods(serde) is serde


@pytest.mark.parametrize(("tag", "value"), TAGGED)
def test_encrypted_values_come_back(aes, tag, value):
    secure = aes(key=b"k" * 16)
    stored = secure.dumps_typed(value)
    assert stored[0] == f"{tag}+aes"
    assert stored != secure.dumps_typed(value)
    assert secure.loads_typed(stored) == secure.loads_typed(serde.dumps_typed(value)) == value


def test_a_wrong_or_missing_key_is_named(aes, monkeypatch):
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "k" * 32)
    stored = aes().dumps_typed(b"account number")
    assert b"account" not in stored[1]
    with pytest.raises(StorageError, match="key is wrong"):
        aes(key=b"x" * 32).loads_typed(stored)
    with pytest.raises(StorageError, match="is encrypted"):
        serde.loads_typed(stored)
    with pytest.raises(ValueError, match="16, 24 or 32"):
        aes(key=b"short")
    monkeypatch.delenv("LANGGRAPH_AES_KEY")
    with pytest.raises(ValueError, match="LANGGRAPH_AES_KEY"):
        aes()


def test_the_protocols_import_without_the_codec():
    code = "import sys, redraft.checkpoint.serde.base, redraft.checkpoint.serde.types; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"msgspec", "pydantic", "langchain_core", "asyncio"} & set(loaded.split())
