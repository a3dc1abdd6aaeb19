"""Each key is its owner's name, and each owner sees only their own."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(headers):
    name = headers.get(b"x-api-key", b"").decode()
    if not name:
        raise Auth.exceptions.HTTPException(401, "Who are you?")
    return {"identity": name, "permissions": ["reviewer"] if name == "rita" else [], "secret": "private"}


@auth.on
async def own(ctx, value):
    value.setdefault("metadata", {})["owner"] = ctx.user.identity
    return {"owner": ctx.user.identity}


@auth.on.store
async def confine(ctx, value):
    value["namespace"] = (ctx.user.identity, *(value["namespace"] or ()))
