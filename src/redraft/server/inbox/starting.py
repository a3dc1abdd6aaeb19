"""Starting a run from a form."""

from __future__ import annotations

from typing import Any
from uuid import uuid4

from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from typing_extensions import is_typeddict

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import to_jsonable
from redraft.integrations.schemas import field_adapter
from redraft.pregel import Pregel
from redraft.review.needs import needed_input
from redraft.server import bodies
from redraft.server.http.replies import as_json
from redraft.server.inbox.entries import FormInput, Invalid, located, read
from redraft.server.inbox.live import STREAMED
from redraft.server.inbox.request import PageRequest
from redraft.server.inbox.widgets import Widget, build
from redraft.server.refusals import Refusal


class Start(BaseModel):
    """What the form sends."""

    graph: bodies.Id
    fields: dict[str, FormInput]
    id: bodies.Id | None = None
    """Of the new thread. The page is made with it, so that sending it twice starts one run."""


async def _open(request: PageRequest, graph_id: str) -> tuple[Pregel, dict[str, Widget]]:
    request.who.require_admin("start a run")
    schemas = await request.service.assistants.schemas(request.who, graph_id)
    _, graph = await request.service.assistants.graph(request.who, graph_id)
    schema, builder = schemas["input_schema"], graph.builder
    if "properties" in schema:  # The engine supplies managed values, whatever the input says.
        asked = {k: v for k, v in schema["properties"].items() if k not in graph.plan.fields.managed}
        schema = {**schema, "properties": asked}
    is_state = builder is not None and builder.input_schema is builder.state_schema
    if is_state and is_typeddict(builder.state_schema):
        switches = {name for name, kind in graph.plan.annotations.items() if kind is bool}
        schema = {**schema, "required": sorted(needed_input(graph) | switches)}
    widgets = {"input": build("Input", schema=schema, is_new=True, is_required=not is_state)}
    if schemas["context_schema"] is not None:
        is_needed = bool(schemas["context_schema"].get("required"))
        widgets["context"] = build(
            "Settings", schema=schemas["context_schema"], is_new=True, is_required=is_needed
        )
    return graph, widgets


async def form(request: PageRequest) -> Response:
    """Render the form for a graph's input and context."""
    site = request.service.site
    graph = request.query("graph") or next(iter(site.graphs))
    _, widgets = await _open(request, graph)
    about = site.config.descriptions.get(graph)
    return await request.respond(
        "start", graphs=list(site.graphs), graph=graph, widgets=widgets, about=about, id=uuid4()
    )


def _given(graph: Pregel, widgets: dict[str, Widget], entries: dict[str, FormInput]) -> dict[str, Any]:
    """Return the run's `input` and `context`, if the graph's own types take them."""
    if widgets.keys() != entries.keys():
        raise Refusal(422, "This form does not match the graph. Reload the page.")
    children = widgets["input"].children
    widgets["input"].is_required |= any(child.is_required or not child.is_absent for child in children)
    given = {name: read(widget, entries[name]) for name, widget in widgets.items()}
    given = {name: to_jsonable(value) for name, value in given.items() if value is not MISSING}
    if given.get("input") in (None, {}):
        raise Invalid(entries["input"], "Fill in at least one field.")
    schema, input = graph.builder.input_schema if graph.builder else None, given["input"]
    # Messages get their classes from the reducer.
    unchecked = {child.path[0] for child in children if child.is_conversation}
    if unchecked:
        input = {name: value for name, value in input.items() if name not in unchecked}
    checks: list[tuple[str, tuple[str, ...], Any, Any]] = [("input", (), schema, input)]
    if is_typeddict(schema):
        checks = [("input", (name,), graph.plan.annotations.get(name), input[name]) for name in input]
    if "context" in given:
        checks.append(("context", (), graph.context_schema, given["context"]))
    for part, place, annotation, value in checks:
        for problem in _problems(annotation, value):
            if unchecked.isdisjoint((where := (*place, *problem["loc"]))[:1]):
                raise located(widgets[part], entries[part], {**problem, "loc": where})
    return given


def _problems(annotation: Any, value: Any) -> list[Any]:
    try:
        if annotation is not None and (adapter := field_adapter(annotation)) is not None:
            adapter.validate_python(value)
    except ValidationError as error:  # A class that pydantic knows nothing of cannot be typed in.
        return [problem for problem in error.errors() if problem["type"] != "is_instance_of"]
    except Exception as error:  # The graph's own validators may raise anything.
        return [{"type": "value_error", "loc": (), "msg": str(error)}]
    return []


async def start(request: PageRequest) -> Response:
    """Start a run on a new thread."""
    body = await request.body(Start)
    graph, widgets = await _open(request, body.graph)
    given = await run_in_threadpool(_given, graph, widgets, body.fields)
    settings = {"assistant_id": body.graph, "if_not_exists": "create", **given, **STREAMED}
    run = bodies.RunCreate.model_validate(settings)
    thread_id, is_new = await request.service.queue.start(request.who, body.id or str(uuid4()), run)
    notice = "Started." if is_new else "This form had started a run already."
    return as_json({"go": request.url(thread_id), "notice": notice})
