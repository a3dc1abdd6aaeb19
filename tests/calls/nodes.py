"""What the tests of calls share: nodes that draft and ask, and tools that note what they do."""

import asyncio
import inspect
import sqlite3
from contextlib import closing

from langchain_core.tools import tool

from redraft.checkpoint.memory import InMemorySaver
from redraft.types import Command, RetryPolicy, interrupt
from tests.support.building import THREAD, Awaited, chain

RETRYING = {"retry_policy": RetryPolicy(initial_interval=0.001, jitter=False, retry_on=Exception)}


def noting(name, made, **metadata):
    """A tool that appends its argument to `made`, and never returns the same twice."""

    def function(q: str) -> str:
        made.append(q)
        return f"{name} {q} #{len(made)}"

    made_tool = tool(name, description=name)(function)
    made_tool.metadata = metadata or None
    return made_tool


def drafting(make):
    """A node that shows what `make()` gives, and writes that once someone has answered."""

    def node(state):
        interrupt(draft := make())
        return {"value": draft}

    async def anode(state):
        interrupt(draft := await make())
        return {"value": draft}

    return anode if inspect.iscoroutinefunction(make) else node


def driven(node, saver=None, **options):
    """Return the graph of one node, with sync methods even if the node is async."""
    graph = chain(work=node).compile(InMemorySaver() if saver is None else saver, **options)
    action = node[0] if isinstance(node, tuple) else node
    return Awaited(graph) if inspect.iscoroutinefunction(action) else graph


def answer(graph, value=True, **options):
    return graph.invoke(Command(resume=value), THREAD, **options)


def question_of(result):
    (question,) = result["__interrupt__"]
    return question.value


def approved(make, new_saver=None, **options):
    """Run a drafting node to its end. Return the draft, which must be both the one shown and the one sent."""
    graph = driven(drafting(make), new_saver and new_saver())
    shown = question_of(graph.invoke({}, THREAD, **options))
    graph = driven(drafting(make), new_saver()) if new_saver else graph
    result = answer(graph, **options)
    assert result == {"trail": [], "value": shown}, (shown, result)
    return shown


async def gathered(calls):
    return await asyncio.gather(*calls)


def stored_bytes(path):
    """Return all the rows of a SQLite log, as one value."""
    with closing(sqlite3.connect(path)) as db:
        rows = db.execute("SELECT body FROM redraft_log UNION ALL SELECT summary FROM redraft_threads")
        return b"".join(body for (body,) in rows)
