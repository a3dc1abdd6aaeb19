import functools
import json
import os
import subprocess
import sys
import types

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from redraft.engine.fingerprint import fingerprint


def load(source, name="app", file="app.py", **names):
    module = types.ModuleType(name)
    vars(module).update(functools=functools, RunnableLambda=RunnableLambda, tool=tool, **names)
    exec(compile(source, file, "exec"), vars(module))
    return module


HELPER = "def helper(s):\n    return {'n': s['n'] + X}\n"
CLASS = "class A:\n    def step(self, s): return X\n"
# Each source gives a different node when X is 1 and when it is 2.
VARIANTS = {
    "constant": "def node(s): return X",
    "lambda": "node = lambda s: X",
    "attribute name": "def node(s): return s.aX",
    "set constant": "def node(s): return s in {'a', 'b', X}",
    "nested function": "def node(s): return [(lambda: X)() for _ in s]",
    "nested class": "def node(s):\n    class A:\n        n = X\n    return A",
    "default": "def node(s, n=X): return n",
    "keyword default": "def node(s, *, n=('a', X)): return n",
    "cell": "node = (lambda n: lambda s: n)(X)",
    "enum cell": "import enum\nE = enum.Enum('E', 'a b')\nnode = (lambda n: lambda s: n)(E(X))",
    "decimal cell": "import decimal\nnode = (lambda n: lambda s: n)(decimal.Decimal(X))",
    "frozen dataclass cell": "import dataclasses as d\nC = d.make_dataclass('C', ['n'], frozen=True)\n"
    "node = (lambda c: lambda s: c.n)(C(X))",
    "builtin cell": "node = (lambda f: lambda s: f(s))([0, min, max][X])",
    "partial argument": "node = functools.partial(lambda n, s: n, X)",
    "partial keyword": "node = functools.partial(lambda s, n: n, n=X)",
    "item getter": "import operator\nnode = operator.itemgetter(X)",
    "global helper": HELPER + "def node(s): return helper(s)",
    "helper of a helper": HELPER + "def mid(s): return helper(s)\ndef node(s): return [mid(x) for x in s]",
    "closure helper": HELPER + "node = (lambda f: lambda s: f(s))(helper)",
    "cached helper": "@functools.cache\n" + HELPER + "def node(s): return helper(s)",
    "context manager": "import contextlib\n@contextlib.contextmanager\ndef c(): yield X\n"
    "def node(s):\n    with c() as n: return n",
    "module helper": HELPER
    + "import types\nm = types.ModuleType('m')\nm.go = helper\nnode = lambda s: m.go(s)",
    "bound method": CLASS + "node = A().step",
    "method on self": CLASS + "    def run(self, s): return self.step(s)\nnode = A().run",
    "callable object": CLASS + "    def __call__(self, s): return self.step(s)\nnode = A()",
    "super": CLASS + "class B(A):\n    def step(self, s): return super().step(s)\nnode = B().step",
    "method of a new object": CLASS + "def node(s): return A().step(s)",
    "method of a member": CLASS + "class B:\n    def __init__(self): self.a = A()\n"
    "    def __call__(self, s): return self.a.step(s)\nnode = B()",
    "static method": "class A:\n    @staticmethod\n    def f(): return X\ndef node(s): return A.f()",
    "property": "class A:\n    @property\n    def p(self): return X\n"
    "    def __call__(self, s): return self.p\nnode = A()",
    "decorated": HELPER + "node = functools.wraps(helper)(lambda s: helper(s))",
    "decorator": "def f(s): return 0\nnode = functools.wraps(f)(lambda s: f(s) + X)",
    "runnable": HELPER + "node = RunnableLambda(helper)",
    "async runnable": "async def f(s): return X\nnode = RunnableLambda(f)",
    "sequence": HELPER + "node = RunnableLambda(str) | helper",
    "parallel": HELPER + "node = RunnableLambda(str) | {'a': helper}",
    "retrying runnable": HELPER + "node = RunnableLambda(helper).with_retry()",
    "tools": "import types\n@tool\ndef t(a: int):\n    'Add.'\n    return a + X\n"
    "node = types.SimpleNamespace(tools_by_name={'t': t})",
    "recursion": "def a(s): return node(s) + X\ndef node(s): return a(s)",
}


@pytest.mark.parametrize("source", VARIANTS.values(), ids=VARIANTS)
def test_follows_the_code_and_not_its_place(source):
    one = fingerprint(load(source.replace("X", "1")).node)
    moved = load("# A comment.\n\n" + source.replace("X", "1"), "__main__", "elsewhere/main.py")
    assert len(one) == 8
    assert one == fingerprint(moved.node)
    assert one != fingerprint(load(source.replace("X", "2")).node)


def test_equal_constants_of_different_types_differ():
    prints = {fingerprint(load(f"def node(s): return {x}").node) for x in ("1", "1.0", "True", "'1'", "(1,)")}
    assert len(prints) == 5


def test_docstrings_and_comments_do_not_count():
    source = "def node(s):\n    DOC\n    if s is None:\n        return 'a'\n    print(s, 2)"
    docs = ("", "# Why.", "'One.'", "'''Two\n    lines.'''", "'a'")
    assert len({fingerprint(load(source.replace("DOC", doc)).node) for doc in docs}) == 1


CHANGED_BY_A_RUN = {
    "list": "def make():\n    calls = []\n    return lambda s: calls.append(s)\nnode = make()",
    "default list": "def node(s, calls=[]): calls.append(s)",
    "partial list": "node = functools.partial(lambda calls, s: calls.append(s), [])",
    "list in a tuple": "node = functools.partial(lambda box, s: box[0].append(s), ([], 1))",
    "nonlocal": "def make(n=0):\n    def node(s):\n        nonlocal n\n        n += 1\n"
    "    return node\nnode = make()",
    "nonlocal in a helper": "def make(n=0):\n    def tick():\n        nonlocal n\n        n += 1\n"
    "    return lambda s: (n, tick())\nnode = make()",
    "global": "n = 0\ndef node(s):\n    global n\n    n += 1",
    "attribute": "class A:\n    n = 0\n    def __call__(self, s): self.n += 1\nnode = A()",
    "lazy global client": "class C:\n    def ask(self): pass\nc = None\n"
    "def node(s):\n    global c\n    c = c or C()\n    c.ask()",
    "lazy member client": "class C:\n    def ask(self): pass\n"
    "class A:\n    def __call__(self, s):\n        self.c = C()\n        self.c.ask()\nnode = A()",
    "cached client": "class C:\n    def ask(self): pass\nclass A:\n    @functools.cached_property\n"
    "    def c(self): return (lambda: 1)\n    def __call__(self, s): self.c()\nnode = A()",
    "mock": "from unittest.mock import Mock\nm = Mock()\ndef node(s): m.invoke(s), m(s)",
}


@pytest.mark.parametrize("source", CHANGED_BY_A_RUN.values(), ids=CHANGED_BY_A_RUN)
def test_running_a_node_does_not_change_it(source):
    node = load(source).node
    before = fingerprint(node)
    for _ in range(30):  # Enough for the interpreter to specialise the code.
        node({})
    assert fingerprint(node) == before


def test_global_data_does_not_count():
    assert len({fingerprint(load("def node(s): return PROMPT", PROMPT=p).node) for p in "ab"}) == 1


def test_installed_helpers_do_not_count_but_an_installed_node_does():
    file = os.path.join(os.sep, "lib", "site-packages", "lib.py")
    helpers = [load(HELPER.replace("X", x), file=file).helper for x in "12"]
    assert len({fingerprint(load("def node(s): return f(s)", f=f).node) for f in helpers}) == 1
    assert len({fingerprint(f) for f in helpers}) == 2


def test_is_the_same_under_every_hash_seed():
    script = (
        "from redraft.engine.fingerprint import fingerprint\n"
        "class A:\n    def a(self): pass\n    def b(self): return 1\n"
        "    def __call__(self, s, k=frozenset('abcdef')): return s in {'x', 'y', 'z'}, self.a(), self.b()\n"
        "print(fingerprint(A()).hex())"
    )
    runs = (
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "123"
    )
    assert len(set(runs)) == 1


def test_odd_objects_get_a_steady_fingerprint():
    class Proxy:
        def __getattr__(self, name):
            raise RuntimeError(name)

    def make():
        proxy, huge = Proxy(), 10**5000

        def node(s):
            return proxy.ask(huge, unset, "\ud800")

        return node
        unset = 1

    loop = types.SimpleNamespace()
    loop.steps = [loop]
    for action in (None, 3, dict, len, json.dumps, Proxy(), make(), loop):
        assert fingerprint(action) == fingerprint(action)


def test_a_node_that_cannot_be_inspected_matches_nothing():
    class Broken:
        @property
        def func(self):
            raise RuntimeError

    assert fingerprint(Broken()) != fingerprint(Broken())
