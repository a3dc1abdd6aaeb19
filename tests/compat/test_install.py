import subprocess
import sys
from textwrap import dedent

INSTALL = "import sys, redraft.compat; redraft.compat.install()\n"


def printed(code, *, prelude=INSTALL, cwd=None):
    done = subprocess.run(
        [sys.executable, "-c", prelude + dedent(code)], capture_output=True, text=True, cwd=cwd
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_both_names_give_one_module_whichever_is_imported_first():
    assert printed("""
        redraft.compat.install()
        import redraft.types, langgraph.types, langgraph.checkpoint.memory, redraft.checkpoint.memory
        from langgraph import errors
        print(langgraph is redraft, errors is sys.modules["redraft.errors"])
        for name in ("types", "checkpoint.memory"):
            module = sys.modules[f"langgraph.{name}"]
            print(module is sys.modules[f"redraft.{name}"], module.__spec__.name)
    """) == ["True True", "True redraft.types", "True redraft.checkpoint.memory"]


def test_installing_loads_neither_the_engine_nor_langchain():
    assert printed("print({'redraft.engine', 'langchain_core', 'asyncio'} & set(sys.modules))") == ["set()"]


def test_installing_too_late_says_what_to_do():
    (message,) = printed(
        """
        try:
            redraft.compat.install()
        except RuntimeError as error:
            print(error)
        """,
        prelude="import langgraph.version, redraft.compat\n",
    )
    assert "already imported" in message and "redraft exec" in message


def test_langgraph_s_own_files_are_never_mixed_in():
    assert printed("""
        for name in ("langgraph.pregel._loop", "langgraph._internal._scratchpad", "langgraph.nothing"):
            try:
                __import__(name)
            except ModuleNotFoundError as error:
                print(error.name)
    """) == ["langgraph.pregel._loop", "langgraph._internal._scratchpad", "langgraph.nothing"]


def test_packages_installed_into_the_namespace_load_and_build_on_redraft(tmp_path):
    for folder in ("langgraph/store/acme", "langgraph/middleware/acme"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "__init__.py").write_text("from .parts import Send")
        (tmp_path / folder / "parts.py").write_text("from langgraph.types import Send")
    code = """
        from langgraph.store import acme
        from langgraph.middleware.acme import Send
        print(acme.__name__, acme.Send is Send, Send.__module__)
    """
    assert printed(code, cwd=tmp_path) == ["langgraph.store.acme True redraft.types"]


def test_the_private_names_of_libraries_resolve_and_reach_the_state():
    assert printed("""
        import operator
        from typing import Annotated, TypedDict
        from langgraph._internal._constants import CONFIG_KEY_READ
        from langgraph.constants import CONFIG_KEY_SEND, START, Send
        from langgraph.graph import StateGraph

        class State(TypedDict):
            log: Annotated[list, operator.add]

        def node(state, config):
            config["configurable"][CONFIG_KEY_SEND]([("log", ["sent"])])
            read = config["configurable"][CONFIG_KEY_READ]
            print(read("log"), read(["log"], True))

        print(StateGraph(State).add_node(node).add_edge(START, "node").compile().invoke({"log": ["in"]}))
    """) == ["['in'] {'log': ['in', 'sent']}", "{'log': ['in', 'sent']}"]
