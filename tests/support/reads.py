"""Checks a `Reads` against what its node really does."""

import asyncio
import copy
import dataclasses
import inspect
import types

from redraft.types import Command

KEYS = "abcd"


def load(source, **names):
    """Run source text as a module that has no file."""
    module = types.ModuleType("app")
    vars(module).update(names)
    exec(compile(source, "app.py", "exec"), vars(module))
    return module


def outcome(node, values, schema=None):
    """Run a node. Return its writes, and whatever else it gave or raised."""
    values = copy.deepcopy(values)
    try:
        result = getattr(node, "invoke", node)(schema(**values) if schema else values)
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
    except Exception as error:
        return {}, type(error)
    result, rest = (result.update, result.goto) if isinstance(result, Command) else (result, None)
    if schema and isinstance(result, schema):
        result = dataclasses.asdict(result) if dataclasses.is_dataclass(result) else dict(result)
    return (result, rest) if isinstance(result, dict) else ({}, (result, rest))


def forecast(reads, old, writes, new):
    """Return the writes that `Reads` promises for the state `new`, or None where the node must run."""
    if not reads.forwards:
        return writes
    gained = {key: new[key] for key in new.keys() - old.keys()}
    if gained and not reads.always_forwards:
        return None
    kept = {key: value for key, value in writes.items() if reads.assigned is None or key in reads.assigned}
    return gained | {key: new[key] for key in writes if key in new} | kept


def counterexample(node, reads, rng, schema=None, trials=20):
    """Look for two states that differ only in unread fields, and on which the node disagrees."""

    def draw():
        return {key: rng.randrange(4) for key in KEYS if schema or rng.random() < 0.9}

    for _ in range(trials):
        old, other = draw(), draw()
        writes, rest = outcome(node, old, schema)
        if isinstance(rest, type) and reads.forwards:
            continue  # A task that failed leaves no writes to forward.
        read = set(reads.fields)
        if reads.forwards:
            assigned = KEYS if reads.assigned is None else reads.assigned
            read |= {key for key in assigned if key in old and key in writes and writes[key] == old[key]}
        new = {k: v for k, v in other.items() if k not in read} | {k: v for k, v in old.items() if k in read}
        expected = forecast(reads, old, writes, new)
        if expected is not None and outcome(node, new, schema) != (expected, rest):
            return old, new
    return None
