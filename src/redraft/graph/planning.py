"""Turning a builder into the plan that the scheduler follows."""

from __future__ import annotations

from collections import defaultdict
from inspect import isasyncgenfunction, isgeneratorfunction
from typing import TYPE_CHECKING, Any

from redraft.channels import DeltaChannel
from redraft.constants import END, START
from redraft.engine.model.fields import Fields, View
from redraft.engine.model.plan import Action, Join, Node, Plan, Router, as_policies
from redraft.graph.schemas import declared_defaults

if TYPE_CHECKING:
    from redraft.graph.state import StateGraph, StateNodeSpec


def make_plan(builder: StateGraph) -> tuple[Plan, View, View]:
    """Return the plan, and the views that build the state's and the output's schema."""
    fields = Fields(builder.channels, dict(builder.managed), builder.schemas)
    for name, channel in builder.channels.items():
        if isinstance(channel, DeltaChannel):
            from redraft.graph.message import give_message_ids

            fields.prepared.setdefault(name, give_message_ids)
    views = {schema: View(fields, channels, schema) for schema, channels in builder.schemas.items()}
    for schema in builder.schemas:
        for name, make in declared_defaults(schema).items():
            if name in fields.by_name:
                fields.declare_default(name, make)
    nodes = {START: Node(START, None, triggers=(START,))}
    for name, spec in builder.nodes.items():
        nodes[name] = _node(builder, name, spec, views, len(nodes))
    edges = defaultdict(list)
    for start, end in builder.edges:
        if end != END:
            edges[start].append(end)
    for start, ends in edges.items():
        nodes[start].edges = tuple(sorted(ends))
    joins = {}
    for starts, end in sorted(builder.waiting_edges):
        if end != END:
            join = Join(f"join:{'+'.join(starts)}:{end}", frozenset(starts), end)
            joins[join.name] = join
            nodes[end].triggers += (join.name,)
            for start in join.sources:
                nodes[start].joins += (join,)
    for source, branches in builder.branches.items():
        own = builder.nodes[source].input_schema if source in builder.nodes else builder.state_schema
        nodes[source].routers = tuple(
            Router(name, _action(branch.path), views[branch.input_schema or own], branch.ends)
            for name, branch in branches.items()
        )
    output = views[builder.output_schema]
    everything = View(fields, fields.names).keys
    inputs = views[builder.input_schema].names & fields.by_name.keys()
    plan = Plan(
        fields, nodes, START, inputs, output.keys, everything, joins, dict(builder.annotations), list(views)
    )
    return plan, views[builder.state_schema], output


def _node(builder: StateGraph, name: str, spec: StateNodeSpec, views: dict[Any, View], order: int) -> Node:
    view, action = views[spec.input_schema], _action(spec.runnable)
    timeout = spec.timeout or builder.timeout
    handler = None
    if (handling := spec.error_handler or builder.error_handler) is not None:
        handler = Node(
            handler_name(name, spec), _action(handling), view, retry=as_policies(builder.retry_policy)
        )
    return Node(
        name,
        action,
        view,
        order,
        triggers=(f"branch:to:{name}",),
        defer=spec.defer,
        retry=as_policies(spec.retry_policy or builder.retry_policy),
        timeout=timeout,
        cache=spec.cache_policy or builder.cache_policy,
        handler=handler,
        trace=spec.trace_policy,
        metadata=spec.metadata,
        rerun=spec.rerun,
        version=spec.version,
    )


def handler_name(name: str, spec: StateNodeSpec) -> str:
    """Return the name of the node that handles this node's errors: its own, or the graph's default."""
    return f"__error_handler__{name}" if spec.error_handler else "__default_error_handler__"


def _action(source: Any) -> Action:
    if isinstance(source, dict) or isgeneratorfunction(source) or isasyncgenfunction(source):
        from redraft.integrations.runnable import as_runnable

        source = as_runnable(source)
    return Action(source)
