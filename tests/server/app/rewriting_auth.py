"""Handlers that return no filter, and only change `value`. A key is the caller's name."""

import json

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(headers):
    return {
        "identity": headers[b"x-api-key"].decode(),
        "changes": json.loads(headers.get(b"x-changes", "{}")),
    }


@auth.on
async def rewrite(ctx, value):
    """Stamp the owner, and make the changes that the test lists for this action."""
    if ctx.user.identity.startswith("assigning"):
        value["metadata"] = {**value.get("metadata", {}), "owner": ctx.user.identity}
    elif ctx.user.identity.startswith("mutating"):
        value.setdefault("metadata", {})["owner"] = ctx.user.identity
    for path, new in ctx.user["changes"].get(f"{ctx.resource}.{ctx.action}", {}).items():
        *parents, name = path.split(".")
        holder = value
        for parent in parents:
            holder = holder[parent]
        holder[name] = new
