"""Which fields a graph cannot start without, where its schema does not say."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from redraft.constants import START
from redraft.engine.model.plan import Plan

_STRAIGHT = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)
_DEFERRING = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def first_needs(plan: Plan) -> set[str]:
    """Return the fields that the first nodes and routers always take with `state["name"]`.

    A `TypedDict` that is the whole state calls every field required, though the nodes fill in most.
    """
    start = plan.nodes[START]
    actions = [plan.nodes[name].action for name in start.edges if name in plan.nodes]
    needed: set[str] = set()
    for action in filter(None, [*actions, *(router.action for router in start.routers)]):
        needed.update(first_needs(action.source.plan) if action.is_graph else _subscripts(action.source))
    return {name for name in needed if name in plan.fields.overwritten}  # A reducer's field begins empty.


def _subscripts(function: Any) -> Iterator[str]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):  # It has no source of its own, so nothing is known.
        return
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return
    names = [argument.arg for argument in definition.args.args][inspect.ismethod(function) :]
    for statement in definition.body if names else ():
        if isinstance(statement, (*_STRAIGHT, ast.Return, ast.If)):
            yield from _keys(getattr(statement, "test", statement), names[0])
        if not isinstance(statement, _STRAIGHT):
            return


def _keys(node: ast.AST, state: str) -> Iterator[str]:
    """Yield the keys that evaluating a node takes from the state, whichever way it goes."""
    match node:
        case ast.Subscript(ast.Name(name), ast.Constant(str(key)), ast.Load()) if name == state:
            yield key
        case ast.IfExp(test=first) | ast.BoolOp(values=[first, *_]):
            yield from _keys(first, state)
        case _ if not isinstance(node, _DEFERRING):
            for child in ast.iter_child_nodes(node):
                yield from _keys(child, state)
