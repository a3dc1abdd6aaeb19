"""How stored classes are found again: in other processes, under other names, and after they change."""

import dataclasses
import enum
import os
import subprocess
import sys
import typing

import msgspec
import pydantic
import pytest

from redraft.checkpoint.codec import (
    Opaque,
    decode,
    encode,
    find_opaque,
    opaque_count,
    register_types,
    to_jsonable,
)
from redraft.types import Send

APP = """
from __future__ import annotations
import dataclasses, enum, sys, typing
from redraft.checkpoint.codec import *

class Size(enum.Enum):
    BIG = 2

@dataclasses.dataclass
class Order:
    size: Size
    tags: set[str]

class State(typing.TypedDict):
    other: OnlyForTheTypeChecker
    orders: typing.Annotated[list[Order | None], "reducer"]

ORDER = Order(Size.BIG, {"a", "b", "c", "d"})
if __name__ == "__main__":
    if sys.argv[1:]:
        assert decode(bytes.fromhex(sys.argv[1])) == ORDER
    assert not {"pydantic", "langchain_core", "numpy"} & set(sys.modules)
    print(encode(ORDER).hex())
"""
LOADER = """
import importlib.util, sys
from redraft.checkpoint.codec import *
spec = importlib.util.spec_from_file_location("loaded_by_path", sys.argv[1])
app = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(app)
register_types(app.State)
assert decode(bytes.fromhex(sys.argv[2])) == app.ORDER
print(encode(app.ORDER).hex())
"""


def python(*args, seed="0"):
    env = {**os.environ, "PYTHONHASHSEED": seed}
    done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    path = tmp_path_factory.mktemp("app") / "codec_shop.py"
    path.write_text(APP)
    return path, python(path)


def record(code, *parts):
    return msgspec.msgpack.encode(msgspec.msgpack.Ext(code, msgspec.msgpack.encode(parts)))


def test_a_script_and_the_same_file_loaded_by_path_write_the_same_bytes(app):
    path, stored = app
    assert python("-c", LOADER, path, stored, seed="1") == stored
    assert python(path, stored, seed="2") == stored


def test_a_registered_class_of_the_same_name_stands_in_when_its_file_has_moved(app):
    path, stored = app
    moved = path.with_name("renamed.py")
    moved.write_text(APP)
    assert python("-c", LOADER, moved, stored) != stored


def test_an_unknown_class_stays_opaque_and_imports_nothing(app, monkeypatch):
    path, _ = app
    monkeypatch.syspath_prepend(path.parent)
    size = msgspec.Raw(record(76, "codec_shop:ShopSize", "BIG", 2))
    blob = record(73, "codec_shop:ShopOrder", {"size": size, "n": 1}, {})
    before = opaque_count()
    value = decode(blob)
    assert opaque_count() > before
    assert "codec_shop" not in sys.modules
    assert value.class_name == "codec_shop.ShopOrder"
    assert repr(value).startswith("<Opaque codec_shop.ShopOrder(size=<Opaque codec_shop.ShopSize(name='BIG'")
    assert to_jsonable(value) == {"size": {"name": "BIG", "value": 2}, "n": 1}
    value.fields["n"] = 2
    assert encode(value) == blob
    assert value == decode(blob)
    for holder in ([{"a": (value,)}], {value: 1}, Send("n", value), pydantic.RootModel[typing.Any](value)):
        assert find_opaque(decode(encode(holder))) == value
    assert find_opaque([Send("n", {1})]) is None


def test_messages_load_in_a_process_that_has_not_imported_them():
    from langchain_core.messages import HumanMessage, RemoveMessage

    blob = encode([RemoveMessage("1"), HumanMessage("hi"), pydantic.SecretStr("s")])
    code = f"from redraft.checkpoint.codec import *; print([type(v).__name__ for v in decode({blob!r})])"
    assert python("-c", code) == "['RemoveMessage', 'HumanMessage', 'SecretStr']"


@pytest.mark.parametrize("ref", ["subprocess:Popen", "builtins:print", "builtins:type", "os:environ"])
def test_a_record_resolves_only_to_its_own_kind_of_class(ref):
    for blob in (record(72, ref, {}), record(73, ref, {}, {}), record(79, ref, [], {}), record(80, ref)):
        assert type(decode(blob)) is Opaque


def test_two_registered_namesakes_are_not_guessed_between():
    blob = record(73, "gone:CodecTwin", {}, {})
    first, second = (dataclasses.make_dataclass("CodecTwin", []) for _ in range(2))
    first.__module__, second.__module__ = "one", "two"
    register_types(dict[str, first])
    assert type(decode(blob)) is first
    register_types(second | None)
    assert type(decode(blob)) is Opaque


@pytest.mark.parametrize(
    ("base", "decorate"),
    [
        (object, dataclasses.dataclass),
        (object, dataclasses.dataclass(slots=True, frozen=True)),
        (object, pydantic.dataclasses.dataclass),
        (pydantic.BaseModel, lambda cls: cls),
        (typing.NamedTuple, lambda cls: cls),
    ],
)
def test_an_added_field_gets_its_default_and_a_removed_one_is_dropped(base, decorate):
    @decorate
    class Item(base):
        kept: int
        removed: int

    blob = encode(Item(kept=1, removed=2))

    @decorate
    class Item(base):
        kept: int
        added: str = "new"

    register_types(Item)
    assert decode(blob) == Item(kept=1)
    assert not hasattr(decode(blob), "removed")


def test_a_renamed_enum_member_is_found_by_value_and_a_removed_one_is_opaque():
    old = enum.Enum("CodecStage", {"DRAFT": 1, "GONE": 2})
    blob = encode(list(old))
    register_types(new := enum.Enum("CodecStage", {"OPEN": 1}))
    renamed, removed = decode(blob)
    assert renamed is new.OPEN
    assert removed.fields == {"name": "GONE", "value": 2}
