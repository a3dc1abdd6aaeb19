"""A digest of what a node's code is set to: its prompts, its models, and its other constants."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any, Final

from redraft._secrets import is_credential
from redraft.engine.fingerprint import reach
from redraft.engine.model.plan import Node, is_graph
from redraft.review.node_data import data_of

SIZE: Final = 5
"""Odd, so that the fingerprint of a record from before format 4, which lacks this part, can be told."""


def settings_print(node: Node, *, calls_graphs: bool, around: tuple[int, ...] = ()) -> bytes:
    """Return the digest for a node and, if it `calls_graphs`, for the graphs that it is or refers to.

    `around` has the ids of the nodes that led here, since a graph may call itself.
    """
    if id(node) in around:
        return bytes(SIZE)
    if calls_graphs not in node.settings_prints:
        text = repr(_settings(node, calls_graphs, (*around, id(node)))).encode(errors="surrogatepass")
        node.settings_prints.setdefault(calls_graphs, blake2b(text, digest_size=SIZE).digest())
    return node.settings_prints[calls_graphs]


def _settings(node: Node, calls_graphs: bool, around: tuple[int, ...]) -> list[Any]:
    if node.action is None:
        return []
    source, found = node.action.source, []
    try:
        for name, value in () if node.is_graph else data_of(source):
            if not is_credential(name) and (form := _form(value)) is not None:
                found.append(form)
        graphs: list[Any] = (
            [source]
            if node.is_graph
            else list(filter(is_graph, reach(source).values))
            if calls_graphs
            else []
        )
    except Exception:  # The fingerprint of its code is then random, so it matches no record anyway.
        return []
    inner = [node for graph in graphs for node in graph.plan.nodes.values()]
    inner += [node.handler] if node.handler else []
    return [*found, *(settings_print(each, calls_graphs=calls_graphs, around=around) for each in inner)]


def _form(value: Any) -> Any:
    """Return what counts of a value. A run may change other objects, so only LangChain's are looked into."""
    if type(value) is str:
        return value
    homes = [str(base.__module__) for base in type(value).__mro__]
    if not any(home.startswith("langchain_core.") for home in homes):
        return None
    from redraft.calls import keys

    if keys.is_model(value) or any(home.startswith("langchain_core.messages") for home in homes):
        return keys.digest(value)
    if any(home.startswith("langchain_core.prompts") for home in homes):
        return keys.digest(value)
    own = vars(value)
    return keys.digest([own.get("kwargs"), own.get("description")])
