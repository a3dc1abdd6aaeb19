"""The keys under which the results of nodes and task functions are cached."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any

from redraft.checkpoint.codec import encode
from redraft.engine.model.plan import Node
from redraft.engine.task import Task
from redraft.errors import UnstorableValueError
from redraft.types import default_cache_key


def namespace_of(node: Node) -> tuple[str, ...]:
    source = node.action.source if node.action else None
    function = getattr(source, "func", None) or source
    qualified = getattr(function, "__qualname__", type(function).__qualname__)
    return ("__pregel_ns_writes", f"{getattr(function, '__module__', '')}.{qualified}", node.name)


def cache_key(task: Task, argument: Any) -> tuple[tuple[str, ...], str]:
    policy = task.node.cache
    assert policy is not None
    args, kwargs = argument if task.caller else ((argument,), {})
    key = policy.key_func(*args, **kwargs)
    try:
        blob = encode(_sorted(key) if policy.key_func is default_cache_key else key)
    except UnstorableValueError as error:
        message = f"Cannot make a cache key for {task.name!r}. Give its CachePolicy a key_func. {error}"
        raise UnstorableValueError(message) from None
    return namespace_of(task.node), blake2b(blob, digest_size=16).hexdigest()


def _sorted(value: Any) -> Any:
    """Make the order of a dict's keys count for nothing."""
    if type(value) is dict:
        return {key: _sorted(value[key]) for key in sorted(value, key=repr)}
    return type(value)(map(_sorted, value)) if type(value) in (list, tuple) else value
