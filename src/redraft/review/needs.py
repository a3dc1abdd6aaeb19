"""Which fields a graph cannot start without, where its schema does not say."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from redraft.constants import START
from redraft.engine.model.plan import Action

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_STRAIGHT = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)
_DEFERRING = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def needed_input(graph: Any) -> set[str]:
    """Return the fields that a node is sure to take with `state["name"]` before anything can have set them.

    A `TypedDict` that is the whole state calls every field required, though the nodes fill in most. This
    follows the graph while its way is certain: up to a router, a breakpoint, or writes that are not plain.
    """
    plan, needed, written, seen = graph.plan, set[str](), set[str](), {START}
    step = [plan.nodes[START]]
    for router in step[0].routers:
        needed |= _taken(router.action)
    while step := [plan.nodes[name] for node in step for name in node.edges if name in plan.nodes]:
        names = {node.name for node in step}
        if names & seen or _stops_at(graph.interrupt_before_nodes, names):
            break
        for node in step:
            needed |= _taken(node.action) - written
        writes = [_written(node.action) for node in step]
        may_branch = any(node.routers for node in (*step, plan.nodes[START]))
        if may_branch or None in writes or _stops_at(graph.interrupt_after_nodes, names):
            break
        written.update(*filter(None, writes))
        seen |= names
    return {name for name in needed if name in plan.fields.overwritten}  # A reducer's field begins empty.


def _stops_at(breakpoints: Any, names: set[str]) -> bool:
    """There a person may fill in a field."""
    return breakpoints == "*" or not names.isdisjoint(breakpoints or ())


def _definition(action: Action | None) -> _Function | None:
    if action is None or not (inspect.isfunction(action.source) or inspect.ismethod(action.source)):
        return None
    try:
        found = ast.parse(textwrap.dedent(inspect.getsource(action.source))).body[0]
    except (OSError, SyntaxError):  # It has no source of its own, so nothing is known.
        return None
    return found if isinstance(found, _Function) and not found.decorator_list else None


def _taken(action: Action | None) -> set[str]:
    if action is not None and action.is_graph:
        return needed_input(action.source)
    definition = _definition(action)
    if action is None or definition is None:
        return set()
    names = [argument.arg for argument in definition.args.args][inspect.ismethod(action.source) :]
    taken = set[str]()
    for statement in definition.body if names else ():
        if isinstance(statement, (*_STRAIGHT, ast.Return, ast.If)):
            taken.update(_keys(getattr(statement, "test", statement), names[0], ast.Load))
        if not isinstance(statement, _STRAIGHT):
            break
    return taken - set(_keys(definition, names[0], ast.Store)) if names else taken


def _keys(node: ast.AST, state: str, use: type[ast.expr_context]) -> Iterator[str]:
    """Yield the keys of the state that evaluating a node loads or stores, whichever way it goes."""
    match node:
        case ast.Subscript(ast.Name(name), ast.Constant(str(key)), how) if name == state:
            yield from [key] * isinstance(how, use)
        case ast.IfExp(test=first) | ast.BoolOp(values=[first, *_]):
            yield from _keys(first, state, use)
        case _ if not isinstance(node, _DEFERRING):
            for child in ast.iter_child_nodes(node):
                yield from _keys(child, state, use)


def _written(action: Action | None) -> set[str] | None:
    """Return the fields that a node may write, if each `return` spells them out."""
    if (definition := _definition(action)) is None:
        return None
    written = set[str]()
    for node in ast.walk(definition):
        if isinstance(node, ast.Return) and node.value is not None:
            keys = node.value.keys if isinstance(node.value, ast.Dict) else [None]
            if not all(isinstance(key, ast.Constant) for key in keys):
                return None
            written.update(str(key.value) for key in keys if isinstance(key, ast.Constant))
    return written
