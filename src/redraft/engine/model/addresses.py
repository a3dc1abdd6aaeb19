"""How tasks and subgraphs are named: keys, ids, paths and namespaces.

A task's key is unique within its step. It is the node's name, `:3` for a Send, or `key|0` for the first task
function that the task `key` called.

A namespace lists the tasks that a subgraph runs inside of, as `desk:ID|writer:ID`. A bare number after a task
tells apart the graphs that it calls. A subgraph that remembers across calls has a namespace without ids.
"""

from __future__ import annotations

from typing import Any, Final
from zlib import crc32

from redraft._hashing import hashlib

PULL: Final = "__pregel_pull"
PUSH: Final = "__pregel_push"


def send_key(number: int) -> str:
    return f":{number}"


def is_sent(key: str) -> bool:
    """Say whether a task came from a Send."""
    return key.startswith(":")


def is_call(key: str) -> bool:
    """Say whether a task is a task function, which a node called."""
    return "|" in key


def node_key(key: str) -> str:
    """Return the key of the node's task that a task is, or that called it."""
    return key.partition("|")[0]


def path_of(key: str) -> tuple[Any, ...]:
    """Return a task's key in the form of LangGraph's `path`."""
    outer, _, index = key.rpartition("|")
    if outer:
        return (PUSH, path_of(outer), int(index), True)
    return (PUSH, int(key[1:]), False) if is_sent(key) else (PULL, key)


def task_id(anchor: str, ns: str, key: str) -> str:
    """Return the id of a task in the step that began at the checkpoint `anchor`."""
    place = f"{anchor} {ns} {key}".encode("utf-8", "surrogatepass")
    text = hashlib().md5(place, usedforsecurity=False).hexdigest()
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


def inside(ns: str, node: str, id: str) -> str:
    """Return the namespace of a task of the graph at `ns`."""
    return f"{ns}|{node}:{id}" if ns else f"{node}:{id}"


def call_suffix(scope: str, index: int) -> str:
    """Return what tells apart the graphs that one task calls. Those of parallel tool calls go by the call."""
    if not scope:
        return f"|{index}" if index else ""
    return f"|{crc32(scope.encode(errors='surrogatepass'))}{index:03d}"


def parts_of(ns: str) -> tuple[str, ...]:
    return tuple(ns.split("|")) if ns else ()


def shape_of(ns: str) -> str:
    """Return a namespace without its task ids, which is the same on every branch."""
    return "|".join(part.partition(":")[0] for part in parts_of(ns))


def nodes_of(ns: str) -> tuple[str, ...]:
    """Return the nodes that a namespace is inside of, from the outermost in."""
    return tuple(part.partition(":")[0] for part in parts_of(ns) if not part.isdigit())


def without_ids(ns: str) -> str:
    return "|".join(nodes_of(ns))


def remembers(ns: str) -> bool:
    """Say whether a namespace is that of a subgraph which keeps its state across calls."""
    return bool(ns) and ":" not in ns
