"""The OpenAPI document, made from the table of routes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from redraft import __version__
from redraft.server.bodies import Id
from redraft.server.http.routes import Endpoint
from redraft.server.refusals import adapter

_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "No valid credential.",
    "403": "The caller's roles or the field policy forbid it.",
    "404": "No such thread, run, assistant or checkpoint.",
    "409": "The thread is busy or has moved on.",
    "413": "The body is too large.",
    "422": "A value is not valid.",
    "424": "The graph's factory failed.",
    "429": "Too many runs are queued.",
    "503": "The server is stopping, or cannot reach its database.",
}
_REFUSAL = {
    "type": "object",
    "required": ["message"],
    "properties": {name: {"type": "string"} for name in ("message", "detail", "field")},
}


def document(endpoints: Sequence[Endpoint], root: str, own: Mapping[str, Any]) -> dict[str, Any]:
    """Describe the endpoints, and the routes in the document of the project's `own` app."""
    models: Any = [(e.body, "validation", adapter(e.body)) for e in endpoints if e.body]
    schemas, shared = TypeAdapter.json_schemas(models, ref_template="#/components/schemas/{model}")
    paths: dict[str, Any] = {
        "/ok": {
            "get": {"summary": "Health", "security": [], "responses": {"200": {"description": "It is up."}}}
        }
    }
    for endpoint in endpoints:
        operation = _operation(endpoint)
        if endpoint.body:
            content = {"application/json": {"schema": schemas[endpoint.body, "validation"]}}
            operation["requestBody"] = {"required": True, "content": content}
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation
    for path, operations in own.get("paths", {}).items():
        paths[path] = paths.get(path, {}) | operations
    others = own.get("components", {}).get("schemas", {})
    refusal = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Redraft", "version": __version__},
        "servers": [{"url": root or "/"}],
        "security": [{"key": []}, {"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": {**others, **shared.get("$defs", {}), "Refusal": _REFUSAL},
            "responses": {
                status: {"description": why, "content": refusal} for status, why in _REFUSALS.items()
            },
            "securitySchemes": {
                "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
                "bearer": {"type": "http", "scheme": "bearer"},
            },
        },
    }


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": adapter(Id).json_schema()}
        for name in re.findall(r"{(\w+)}", endpoint.path)
    ]
    query = endpoint.query.model_json_schema() if endpoint.query else {"properties": {}}
    for name, schema in query["properties"].items():
        parameters.append(
            {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
        )
    content: dict[str, Any] = {} if endpoint.status == 204 else {"content": {endpoint.media_type: {}}}
    return {
        "summary": endpoint.summary,
        "tags": [endpoint.group],
        "parameters": parameters,
        "responses": {
            str(endpoint.status): {"description": "Done.", **content},
            **{status: {"$ref": f"#/components/responses/{status}"} for status in _REFUSALS},
        },
    }
