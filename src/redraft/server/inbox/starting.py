"""Starting a run from a form."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

from redraft.channels.base import MISSING
from redraft.server import bodies
from redraft.server.http.replies import as_json
from redraft.server.inbox.entries import FormInput, Invalid, read
from redraft.server.inbox.live import STREAMED
from redraft.server.inbox.request import PageRequest
from redraft.server.inbox.widgets import Widget, build
from redraft.server.refusals import Refusal


class Start(BaseModel):
    graph: bodies.Id
    fields: dict[str, FormInput]


async def _widgets(request: PageRequest, graph_id: str) -> dict[str, Widget]:
    request.who.require_admin("start a run")
    schemas = await request.service.assistants.schemas(request.who, graph_id)
    given = build("Input", schema=schemas["input_schema"], is_new=True)
    builder = request.service.site.graph(schemas["graph_id"]).builder
    if builder and not hasattr(builder.input_schema, "__pydantic_fields__"):
        # Such a schema is often the whole state, most of which the nodes fill in. A switch is never blank.
        for child in given.children:
            child.is_required &= child.kind == "switch"
    if schemas["context_schema"] is None:
        return {"input": given}
    return {"input": given, "context": build("Settings", schema=schemas["context_schema"], is_new=True)}


async def form(request: PageRequest) -> Response:
    """Render the form for a graph's input and context."""
    site = request.service.site
    graph = request.query("graph") or next(iter(site.graphs))
    widgets, about = await _widgets(request, graph), site.config.descriptions.get(graph)
    return await request.respond("start", graphs=list(site.graphs), graph=graph, widgets=widgets, about=about)


async def start(request: PageRequest) -> Response:
    """Start a run on a new thread."""
    body, service = await request.body(Start), request.service
    widgets = await _widgets(request, body.graph)
    if widgets.keys() != body.fields.keys():
        raise Refusal(422, "This form does not match the graph. Reload the page.")
    given: dict[str, Any] = {name: read(widget, body.fields[name]) for name, widget in widgets.items()}
    given = {name: value for name, value in given.items() if value is not MISSING}
    if given.get("input") is None:
        children = widgets["input"].children
        if not children or any(child.value is MISSING for child in children):
            raise Invalid(body.fields["input"], "Fill in at least one field.")
        given["input"] = {child.path[0]: child.value for child in children}
    settings = {"assistant_id": body.graph, "on_completion": "keep", **given, **STREAMED}
    run = await service.runs.accept(request.who, None, bodies.RunCreate.model_validate(settings))
    return as_json({"go": request.url(run.thread_id), "notice": "Started."})
