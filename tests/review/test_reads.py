"""Listed nodes on a dict state. Each is analysed, then run to check the answer."""

import importlib.util
import random
import sys
from typing import TypedDict

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool

from redraft.review.reads import Reads, analyse, program
from tests.support.reads import counterexample, load, outcome

PRELUDE = """
import asyncio, builtins, contextlib, copy, enum, functools, inspect, json, operator, pickle, string, sys
import msgspec, orjson, pydantic, typing
from concurrent.futures import ThreadPoolExecutor
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.runnables import Runnable, RunnableLambda
from redraft.types import Command, Send

def pick(s, key='a'): return s[key]
def dump(s): return json.dumps(s)
def bare(f): return lambda *args, **kwargs: f(*args, **kwargs)
def wrapped(f): return functools.wraps(f)(bare(f))
def spying(f): return functools.wraps(f)(lambda s: (f(s), dump(s)))
class Box: pass
"""


def node_of(source):
    """A source that defines `node`, or the body of `node(s)`."""
    if "node" not in source:
        source = "def node(s):\n    " + source.replace("\n", "\n    ")
    return load(PRELUDE + source, model=FakeListChatModel(responses=["ok"])).node


def assert_holds(node, reads):
    assert reads.fields is not None, reads.why
    assert not isinstance(outcome(node, dict.fromkeys("abcd", 1))[1], type), "the node must work"
    assert counterexample(node, reads, random.Random(0)) is None


NARROW = {
    "nothing": ("", "return {'x': 1}"),
    "item, get and in": ("abc", "return {'x': (s['a'], s.get('b', 0), 'c' in s)}"),
    "alias": ("a", "t = u = s\nreturn t['a'], u['a']"),
    "alias by unpacking": ("a", "t, n = s, 1\nreturn t['a'] + n"),
    "alias in a dict": ("a", "d = {'s': s}\nreturn d['s']['a']"),
    "alias of get": ("a", "get = s.get\nreturn get('a')"),
    "rebound parameter": ("a", "s = s['a']\nreturn str(s)"),
    "is None": ("a", "return None if s is None else s['a']"),
    "cast": ("a", "return typing.cast(dict, s)['a']"),
    "closure": ("ab", "def f(): return s['a']\nreturn f() + (lambda: s['b'])()"),
    "all and tuple": ("ab", "return all(n < s['a'] for n in (1, 2)), tuple(s['b'] for _ in 'x')"),
    "annotated closure": ("a", "def f(key: str) -> int: return s[key]\nreturn f('a')"),
    "closure given to a library": ("a", "return sorted([1, 2], key=lambda n: n * s['a'])"),
    "closure in a thread": (
        "a",
        "with ThreadPoolExecutor(1) as p:\n    return p.submit(lambda: s['a']).result()",
    ),
    "nonlocal alias": ("b", "t = {}\ndef f():\n    nonlocal t\n    t = s\nf()\nreturn t['b']"),
    "factory": ("b", "node = (lambda key: lambda s: s[key])('b')"),
    "key built from constants": ("b", "node = (lambda k: lambda s: s[f'{k}' + ''])('b')"),
    "constant key": ("ab", "KEY, KEYS = 'a', ('b',)\ndef node(s): return s[KEY], [s[k] for k in KEYS]"),
    "enum key": ("b", "class K(str, enum.Enum): B = 'b'\ndef node(s): return s[K.B]"),
    "either key": ("abc", "return s['b' if s['a'] else 'c']"),
    "helper": ("ab", "return pick(s) + pick(key='b', s=s)"),
    "helper beside a frozen dataclass": (
        "a",
        "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass P:\n n: int\n"
        "def node(s): return P(pick(s)).n",
    ),
    "helper given a field": ("a", "return {'x': dump(s['a'])}"),
    "recursive helper": ("ab", "def f(s, n): return f(s, n - 1) if n else s['b']\nreturn f(s, s['a'])"),
    "decorator": ("a", "@bare\ndef node(s): return s['a']"),
    "decorators with wraps": ("a", "@wrapped\n@wrapped\ndef node(s): return s['a']"),
    "decorator that reads": ("ab", "node = functools.wraps(pick)(lambda s: pick(s) + s['b'])"),
    "partial": ("b", "node = functools.partial(pick, key='b')"),
    "partial by position": ("b", "node = functools.partial(lambda k, s: s[k], 'b')"),
    "method": (
        "a",
        "class A:\n def f(self, s): return self.g(s)\n def g(self, s): return s['a']\nnode = A().f",
    ),
    "class and static methods": (
        "a",
        "class A:\n g = staticmethod(pick)\n @classmethod\n def f(cls, s): return cls.g(s)\nnode = A.f",
    ),
    "overridden method": (
        "b",
        "class A:\n def f(self, s): return self.g(s)\n def g(self, s): return s['a']\n"
        "class B(A):\n def g(self, s): return s['b']\nnode = B().f",
    ),
    "callable object": ("a", "class A:\n def __call__(self, s): return s['a']\nnode = A()"),
    "list comprehension": ("ab", "return [s['a'] + n for n in range(s['b'])]"),
    "dict comprehension": ("ab", "return {k: s[k] for k in ['a', 'b']}"),
    "generator expression": ("abc", "return sum(s[k] for k in ('a', 'b', 'c'))"),
    "generator closure": ("a", "def g(): yield s['a']\nreturn list(g())"),
    "async": ("a", "async def node(s):\n await asyncio.sleep(0)\n return s['a']"),
    "async helpers": (
        "ab",
        "async def f(s, k): return s[k]\n"
        "async def node(s): return await asyncio.gather(f(s, 'a'), f(s, 'b'))",
    ),
    "async with and for": (
        "a",
        "async def g(): yield 1\nasync def node(s):\n async with contextlib.AsyncExitStack():\n"
        "  return [n + s['a'] async for n in g()]",
    ),
    "handlers": ("abc", "try: return 1 // s['a']\nexcept Exception: return s['b']\nfinally: s.get('c')"),
    "exception group": ("ab", "try: n = 1 // s['a']\nexcept* Exception: n = s.get('b')\nreturn n"),
    "match": ("ab", "match s:\n    case {'a': 1, 'b': n}: return n"),
    "f-string to a model": ("ab", "return {'x': model.invoke(f\"{s['a']!r} {s['b']:>3}\").content}"),
    "template of fields": ("a", "return PromptTemplate.from_template('{a}').invoke({'a': s['a']}).text"),
    "serializer of a field": ("a", "return orjson.dumps({'a': s['a']})"),
    "command": ("ab", "return Command(update={'x': s['a']}, goto='p' if s['b'] else 'q')"),
    "sends": ("a", "return Command(goto=[Send('w', {'n': n}) for n in range(s['a'])])"),
    "assignment": ("a", "s['b'] = s['a']\nreturn {'x': 1}"),
    "local import": ("a", "from math import sqrt\nreturn sqrt(s['a'])"),
    "RunnableLambda": ("a", "node = RunnableLambda(lambda s: {'x': s['a']})"),
    "own Runnable": (
        "a",
        "class R(Runnable):\n def invoke(self, s, config=None): return {'x': s['a']}\n"
        " async def ainvoke(self, s, config=None): return self.invoke(s)\nnode = R()",
    ),
}


@pytest.mark.parametrize(("fields", "source"), NARROW.values(), ids=NARROW)
def test_narrow_reads(fields, source):
    node = node_of(source)
    assert analyse(node) == Reads(frozenset(fields))
    assert_holds(node, analyse(node))


# Fields read, keys assigned, whether every entry is always forwarded.
FORWARDING = {
    "return": ("", "", True, "return s"),
    "spread": ("a", "ab", True, "return {**s, 'b': s['a']}"),
    "spread over a default": ("b", "b", True, "return {'b': 9, **s}"),
    "spread of unknown keys": ("a", None, True, "return {**s, **json.loads(dump({'b': s['a']}))}"),
    "or": ("", "b", True, "return s | {'b': 1}"),
    "dict": ("", "b", True, "return dict(s, b=1)"),
    "assignment": ("a", "ab", True, "s['b'] = s['a']\nreturn s"),
    "assignment on one path": ("a", "ab", True, "if s['a']: s['b'] = 1\nreturn s"),
    "assignment to any key": ("a", None, True, "s['abcd'[s['a']]] = 1\nreturn s"),
    "increment": ("a", "a", True, "s['a'] += 1\nreturn s"),
    "update": ("", "bcd", True, "s.update({'b': 1}, c=2)\ns |= {'d': 3}\nreturn s"),
    "setdefault": ("b", "b", True, "s.setdefault('b', 1)\nreturn s"),
    "copies": ("", "b", True, "t = copy.deepcopy(s.copy())\nt['b'] = 1\nreturn t"),
    "helper": ("", "b", True, "def f(t):\n    t['b'] = 1\n    return t\nreturn f(s)"),
    "command": ("a", "a", True, "return Command(update=s, goto='p' if s['a'] else 'q')"),
    "async": ("", "b", True, "async def node(s): return {**s, 'b': 1}"),
    "pop and del": ("ab", "ab", False, "s.pop('a', 0)\ndel s['b']\nreturn s"),
    "one path": ("a", "ab", False, "return s if s['a'] else {'b': 1}"),
    "or nothing": ("a", "a", False, "if s['a']: return s"),
}


@pytest.mark.parametrize(("fields", "assigned", "always", "source"), FORWARDING.values(), ids=FORWARDING)
def test_forwarding_the_state_is_not_reading_it(fields, assigned, always, source):
    node = node_of(source)
    keys = None if assigned is None else frozenset(assigned)
    assert analyse(node) == Reads(frozenset(fields), True, keys, always)
    assert_holds(node, analyse(node))


# Each result depends on `b`, which no narrow read names.
INDIRECT = {
    "computed key": "return s[chr(98)]",
    "key from a field": "return s['bbbb'[s.get('a', 0)]]",
    "key list that grows": "keys = ['a']\nkeys.append(chr(98))\nreturn [s[k] for k in keys]",
    "key list changed by a closure": "ks = ['a']\nlist(map(lambda k: ks.append(k), 'b'))\nreturn s[ks[-1]]",
    "global key that it assigns": "KEY = 'a'\ndef node(s):\n global KEY\n KEY = 'b'\n return s[KEY]",
    "global key set by name": "KEY = 'a'\ndef node(s):\n globals()['KEY'] = 'b'\n return s[KEY]",
    "module key set by name": "m = type(sys)('m')\nm.KEY = 'a'\n"
    "def node(s):\n setattr(m, 'key'.upper(), 'b')\n return s[m.KEY]",
    "key assigned from a table": "KEY = 'a'\ndef f():\n global KEY\n KEY = 'b'\nhooks = [f]\n"
    "def node(s):\n hooks[0]()\n return s[KEY]",
    "helper swapped": "def node(s):\n global pick\n pick = dump\n return pick(s)",
    "method swapped": "class A:\n def g(self, s): return 0\n def __call__(self, s):\n"
    "  self.g = dump\n  return self.g(s)\nnode = A()",
    "items": "return list(s.items())",
    "loop": "return [k for k in s]",
    "star": "return [*s]",
    "length": "return len(s)",
    "comparison": "return s == {**s, 'b': 1}",
    "unbound method": "return dict.get(s, 'b')",
    "get as a callback": "return list(map(s.get, 'b'))",
    "item getter": "node = operator.itemgetter('b')",
    "helper": "return dump(s)",
    "helper from a table": "return {'f': dump}['f'](s)",
    "closure": "return (lambda: dump(s))()",
    "closure that hands it out": "return dump(next(map(lambda _: s, [0])))",
    "closure cell": "return dump((lambda: s).__closure__[0].cell_contents)",
    "default argument": "return dump(inspect.signature(lambda t=s: 0).parameters['t'].default)",
    "constant slice": "return str((s, 1)[:1])",
    "tuple of a generator": "return str(tuple(s for _ in 'x'))",
    "annotation": "def f(x: s): pass\nreturn str(f.__annotations__)",
    "decorator with wraps": "@spying\ndef node(s): return 0",
    "decorator": "@bare\ndef node(s): return dump(s)",
    "library decorator": "node = functools.singledispatch(lambda s: 0)\nnode.register(dict, dump)",
    "partial": "node = functools.partial(json.dumps, indent=1)",
    "partial of the state": "return functools.partial(dump, s)()",
    "method": "class A:\n def f(self, s): return dump(s)\nnode = A().f",
    "super": "class A:\n def f(self, s): return dump(s)\n"
    "class B(A):\n def f(self, s): return super().f(s)\nnode = B().f",
    "constructor": "class A:\n def __init__(self, s): self.t = dump(s)\ndef node(s): return A(s).t",
    "operator of an object": "class A:\n def __ror__(self, s): return dump(s)\ndef node(s): return s | A()",
    "generator": "def g(t): yield from t.values()\nreturn list(g(s))",
    "generator that yields it": "return dump(next(s for _ in 'x'))",
    "async": "async def f(s): return s\nasync def node(s): return dump(await f(s))",
    "async task": "async def f(s): return s\nasync def node(s): return dump(await asyncio.gather(f(s)))",
    "thread": "async def node(s): return await asyncio.to_thread(dump, s)",
    "locals": "return dump(locals()['s'])",
    "locals renamed": "here = locals\ndef node(s): return dump(here()['s'])",
    "locals from builtins": "return dump(builtins.locals()['s'])",
    "vars": "return '{s}'.format(**vars())",
    "eval": "return eval('s[\"b\"]')",
    "frame": "def f(): return dump(sys._getframe(1).f_locals['s'])\ndef node(s): return f()",
    "frame from a table": "fs = {0: lambda: dump(sys._getframe(1).f_locals['s'])}\n"
    "def node(s): return fs[0]()",
    "frame from a template": "class M(dict):\n def __missing__(self, k):\n"
    "  return sys._getframe(1).f_locals[k]\ndef node(s): return '{s}'.format_map(M())",
    "traceback": "try: 1 // 0\nexcept Exception as e: return dump(e.__traceback__.tb_frame.f_locals['s'])",
    "exception": "try: raise ValueError(s)\nexcept ValueError as e: return str(e)",
    "keywords": "return (lambda b=0, **rest: b)(**s)",
    "format": "return '{b}'.format(**s)",
    "format_map": "return '{b}'.format_map(s)",
    "percent": "return '%(b)s' % s",
    "f-string": "return f'{s}'",
    "f-string of a copy": "t = {**s}\nreturn f'{t!r:9}'",
    "rest of a match": "match s:\n    case {'a': _, **rest}: return dump(rest)",
    "json": "return json.dumps({'state': [s]})",
    "orjson": "return orjson.dumps(s)",
    "msgspec": "return msgspec.json.encode(s)",
    "pickle": "return pickle.dumps(s)",
    "pydantic": "class M(pydantic.BaseModel):\n b: int\ndef node(s): return M.model_validate(s).b",
    "string template": "return string.Template('$b').substitute(s)",
    "prompt template": "return ChatPromptTemplate([('user', '{b}')]).invoke(s).to_string()",
    "prompt as the action": "node = PromptTemplate.from_template('{b}')",
    "returned Runnable": "node = RunnableLambda(lambda s: RunnableLambda(dump))",
    "stashed in a global": "def node(s):\n global last\n last = s\n return dump(last)",
    "stashed in an attribute": "box = Box()\ndef node(s):\n box.s = s\n return dump(box.s)",
    "stashed in a list": "seen = []\ndef node(s):\n seen.append(s)\n return dump(seen[-1])",
    "stashed in a cell": "def make(t=0):\n def get(): return dump(t)\n def f(s):\n  nonlocal t\n  t = s\n"
    "  return get()\n return f\nnode = make()",
    "stashed in a dict given away": "d = {}\nview = d.values()\nd['s'] = s\nreturn str(view)",
    "stashed in a class": "class A: t = s\nreturn dump(A.t)",
    "returned in a field": "return {'x': s}",
    "sent": "return Command(goto=Send('w', s))",
}


@pytest.mark.parametrize("source", INDIRECT.values(), ids=INDIRECT)
def test_an_indirect_reader_reads_everything(source):
    node = node_of(source)
    reads = analyse(node)
    assert reads.fields is None
    assert reads.why and "could not be analysed" not in reads.why
    assert counterexample(node, Reads(frozenset("acd")), random.Random(0), trials=60)


@pytest.mark.parametrize(
    "source",
    [
        "return bool(s) or not s",
        "return Command(update=s, graph=Command.PARENT)",
        "def node(s, config): return graph.get_state(config).values",
        "def node(s, config): return config['configurable']['__pregel_read']('b')",
        "from redraft._context import CURRENT as now\ndef node(s): return now.get().read()",
        "class ToolNode:\n def invoke(self, x): pass\nt = [ToolNode()]\ndef node(s): t[0].invoke(s['a'])",
        "chain = RunnableLambda(dump)\ndef node(s): return chain",
    ],
)
def test_other_ways_to_the_state_read_everything(source):
    assert analyse(node_of(source)).fields is None


def test_actions_that_cannot_be_followed_read_everything():
    @tool
    def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    chain = RunnableLambda(lambda s: s) | PromptTemplate.from_template("{b}")
    for action in (add, chain, RunnablePassthrough(), str, print, None, object()):
        assert analyse(action).fields is None


def test_the_reason_names_the_use_and_its_place():
    node = load("def write(s):\n    return f'{s}'\ndef node(s): return write(s)").node
    assert analyse(node).why == "formats the state (write, line 2)"


def test_a_typed_dict_is_a_dict():
    class State(TypedDict):
        a: int

    for schema in (State, dict, dict[str, int]):
        assert analyse(lambda s: s["a"], schema) == Reads(frozenset("a"))


def test_a_default_proves_nothing_about_an_injected_parameter():
    assert analyse(lambda s, previous="a": s[previous]).fields is None


def test_the_node_is_not_run():
    calls = []
    assert analyse(lambda s: calls.append(s["a"])).fields == {"a"}
    assert calls == []


def test_the_code_that_runs_counts_and_not_the_file(tmp_path):
    path = tmp_path / "app.py"
    path.write_text("def node(s):\n    return s['a']\n")
    spec = importlib.util.spec_from_file_location("app", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def node(s):\n    return s['b']\n")
    assert analyse(module.node).fields == {"a"}
    path.unlink()
    assert analyse(module.node).fields == {"a"}
    module.node.__code__ = (lambda s: s["c"]).__code__
    assert analyse(module.node).fields == {"c"}


def test_a_replaced_helper_is_seen():
    module = load("def helper(s): return s['a']\ndef node(s): return helper(s)")
    assert analyse(module.node).fields == {"a"}
    module.helper = lambda s: s["b"]
    assert analyse(module.node).fields == {"b"}


def test_a_long_function_stays_narrow():
    keys = [f"k{n}" for n in range(300)]
    body = "".join(f"    {key} = s['{key}']\n" for key in keys)
    reads = analyse(load(f"def node(s):\n{body}    t = s\n    return t['z']").node)
    assert reads.fields == {*keys, "z"}


def test_calls_too_deep_to_follow_read_everything():
    depth = sys.getrecursionlimit()
    source = "".join(f"def f{n}(s): return f{n + 1}(s)\n" for n in range(depth))
    assert analyse(load(source).f0).fields is None


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Template strings are new in 3.14")
def test_a_template_string_reads_what_it_holds():
    assert analyse(node_of("return t'{s[\"a\"]!r:>4} and more'.values")).fields == {"a"}
    assert analyse(node_of("return str(t'{s}'.values)")).fields is None


def test_an_unknown_python_reads_everything(monkeypatch):
    monkeypatch.setattr(program, "VERSION", (3, 99))
    reads = analyse(lambda s: s["a"])
    assert reads.fields is None
    assert "Python" in reads.why
