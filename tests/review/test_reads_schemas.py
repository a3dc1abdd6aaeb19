"""States that are dataclasses or pydantic models, whose own code can read fields."""

import random

import pytest

from redraft.review.reads import Reads, analyse
from tests.support.reads import counterexample, load, outcome

PRELUDE = "import copy, dataclasses, functools, msgspec, orjson, pydantic\n"
HEADS = {
    "dataclass": "@dataclasses.dataclass\nclass State:",
    "slots": "@dataclasses.dataclass(slots=True)\nclass State:",
    "pydantic dataclass": "@pydantic.dataclasses.dataclass\nclass State:",
    "pydantic": "class State(pydantic.BaseModel):",
}
FIELDS = "a: int = 0\nb: int = 0\nc: int = 0\nd: int = 0\n"


def build(kind, body, members=""):
    source = f"{HEADS[kind]}\n{FIELDS}{members}".replace("\n", "\n ").replace(
        "\n class State", "\nclass State"
    )
    module = load(f"{PRELUDE}{source}\ndef node(s):\n " + body.replace("\n", "\n "))
    assert not isinstance(outcome(module.node, dict.fromkeys("abcd", 1), module.State)[1], type)
    return module.node, module.State


def assert_reads(node, schema, expected):
    assert analyse(node, schema) == expected
    assert counterexample(node, expected, random.Random(0), schema) is None


def assert_reads_everything(node, schema):
    assert analyse(node, schema).fields is None
    assert counterexample(node, Reads(frozenset("acd")), random.Random(0), schema)


def forwarding(fields, assigned):
    return Reads(frozenset(fields), True, frozenset(assigned), True)


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return {'x': f'{s.a} {s.b}'}", Reads(frozenset("ab"))),
        ("return getattr(s, 'a', 0), hasattr(s, 'b'), isinstance(s, State)", Reads(frozenset("ab"))),
        ("match s:\n case State(a=n): return n", Reads(frozenset("a"))),
        ("return s", forwarding("", "")),
        ("s.b = s.a\nreturn s", forwarding("a", "ab")),
        ("setattr(s, 'b', 1)\nreturn s", forwarding("", "b")),
        ("t = copy.deepcopy(s)\nt.b = 1\nreturn t", forwarding("", "b")),
    ],
)
def test_fields_are_narrow_beside_unused_members(kind, body, expected):
    node, schema = build(kind, body, "@property\ndef total(self): return self.c + self.d")
    assert_reads(node, schema, expected)


@pytest.mark.parametrize(
    ("kind", "made"),
    [
        ("dataclass", "dataclasses.replace(s, b=s.a)"),
        ("slots", "dataclasses.replace(s, b=s.a)"),
        ("pydantic", "s.model_copy(update={'b': s.a})"),
    ],
)
def test_a_changed_copy_forwards(kind, made):
    assert_reads(*build(kind, f"return {made}"), forwarding("a", "ab"))


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize(
    ("body", "members"),
    [
        ("return s.p", "@property\ndef p(self): return self.b"),
        ("return getattr(s, 'p')", "@property\ndef p(self): return self.b"),
        ("match s:\n case State(p=n): return n", "@property\ndef p(self): return self.b"),
        ("return s.m()", "def m(self): return self.b"),
        ("return s.get('a')", "def get(self, key): return self.b"),
        ("return s['a']", "def __getitem__(self, key): return self.b"),
        ("return 'a' in s", "def __contains__(self, key): return self.b"),
        ("return 1 if s else 0", "def __bool__(self): return self.b > 1"),
        ("return s.z", "def __getattr__(self, n): return self.b if n == 'z' else getattr(object, n)"),
        (
            "return s.a",
            "def __getattribute__(self, n): return object.__getattribute__(self, {'a': 'b'}.get(n, n))",
        ),
        ("return copy.copy(s).a", "def __copy__(self): return State(a=self.b)"),
        ("return str(s)", ""),
        ("return s == State(s.a, 1, s.c, s.d) if dataclasses.is_dataclass(s) else s.model_dump()", ""),
        ("return pydantic.TypeAdapter(State).dump_json(s)", ""),
    ],
)
def test_the_states_own_code_reads_everything(kind, body, members):
    assert_reads_everything(*build(kind, body, members))


@pytest.mark.parametrize(
    ("kind", "body", "members"),
    [
        ("dataclass", "return orjson.dumps(s)", ""),
        ("dataclass", "return msgspec.json.encode(s)", ""),
        ("dataclass", "return dataclasses.asdict(s)['b']", ""),
        ("dataclass", "return s.__dict__['b']", ""),
        ("dataclass", "match s:\n case State(_, n): return n", ""),
        ("dataclass", "return s.x", "def __post_init__(self): self.x = self.b"),
        (
            "dataclass",
            "return dataclasses.replace(s, a=9).c",
            "def __post_init__(self):\n if self.a == 9: self.c = self.b",
        ),
        (
            "dataclass",
            "s.a = 9\nreturn s.c",
            "def __setattr__(self, k, v): vars(self).update({'c': self.b} if v == 9 else {k: v})",
        ),
        ("pydantic", "return s.model_dump_json()", ""),
        ("pydantic", "return dict(s)['b']", ""),
        ("pydantic", "return ('b', 1) in s", ""),
        (
            "pydantic",
            "return s.p",
            "@pydantic.computed_field\n@functools.cached_property\ndef p(s) -> int: return s.b",
        ),
        ("pydantic", "return s._x", "_x: int = 0\ndef model_post_init(self, _): self._x = self.b"),
        (
            "pydantic",
            "s.a = 9\nreturn s.c",
            "model_config = {'validate_assignment': True}\n@pydantic.model_validator(mode='after')\n"
            "def derive(self):\n if self.a == 9: vars(self)['c'] = self.b\n return self",
        ),
    ],
)
def test_serializers_hooks_and_validators_read_everything(kind, body, members):
    assert_reads_everything(*build(kind, body, members))


def test_a_derived_field_is_read_as_it_stands_after_validation():
    members = "@pydantic.model_validator(mode='after')\ndef derive(self):\n self.a = self.b\n return self"
    node, schema = build("pydantic", "return s.a", members)
    assert analyse(node, schema) == Reads(frozenset("a"))


def test_a_property_that_overrides_a_field_reads_everything():
    node, base = build("dataclass", "return s.a")
    schema = type("Derived", (base,), {"a": property(lambda self: self.b, lambda self, value: None)})
    assert_reads_everything(node, schema)


@pytest.mark.parametrize("schema", [list, list[str], type("Plain", (), {}), type("Own", (dict,), {})])
def test_any_other_schema_reads_everything(schema):
    assert analyse(lambda s: s["a"], schema).fields is None
