"""The warning about a key that is no field goes only to someone who can correct the key."""

import runpy
import warnings
from types import SimpleNamespace

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

from redraft.graph import MessagesState
from redraft.prebuilt import ToolNode
from redraft.types import Command
from tests.support.building import both_drivers, chain
from tests.support.models import call, calling

LIBRARY = '''
from functools import wraps
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from redraft.types import Command

def node(state):
    return {"theirs": 1}

@tool
def lookup():
    """Look something up."""
    return Command(update={"theirs": 1, "messages": [ToolMessage("", tool_call_id="lookup")]})

def logged(function):
    @wraps(function)
    def wrapper(state):
        return function(state)
    return wrapper

def run(graph):
    return graph.invoke({"theirs": 1})
'''


@pytest.fixture
def library(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (file := tmp_path / "site-packages" / "library.py").write_text(LIBRARY)
    return SimpleNamespace(**runpy.run_path(str(file)))


@pytest.fixture
def warned():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [(str(each.message).partition(",")[0], each.filename) for each in caught]


@both_drivers
def test_a_librarys_node_is_not_warned_of_but_one_that_it_wraps_is(via, library, warned):
    graph = chain(theirs=library.node, mine=library.logged(lambda state: {"vaule": 1})).compile()

    via(graph).invoke({})

    assert [text for text, _ in warned()] == ["Node 'mine' sets 'vaule'"]


def test_of_the_tools_in_one_node_only_the_users_is_warned_of(library, warned):
    @tool
    def note():
        """Take a note."""
        return Command(update={"mine": 1, "messages": [ToolMessage("", tool_call_id="note")]})

    graph = chain(schema=MessagesState, tools=ToolNode([library.lookup, note])).compile()

    graph.invoke({"messages": [calling(call("lookup"), call("note"))]})

    assert [text for text, _ in warned()] == ["Node 'tools' sets 'mine'"]


def test_input_is_warned_of_at_the_users_call_and_not_at_a_librarys(library, warned):
    graph = chain("a").compile()

    library.run(graph)
    assert warned() == []

    graph.invoke({"theirs": 1})
    assert warned() == [("The input sets 'theirs'", __file__)]
