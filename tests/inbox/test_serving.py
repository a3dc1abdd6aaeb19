"""The inbox under a prefix, behind an `Auth`, and switched off."""

import re

import pytest
from langgraph_sdk import Auth
from pydantic import BaseModel
from starlette.testclient import TestClient

from redraft.func import entrypoint, task
from redraft.graph import START, StateGraph
from redraft.server import Config, create_app
from redraft.types import interrupt

auth = Auth()


@auth.authenticate
async def authenticate(authorization):
    if authorization not in ("Bearer ana", "Bearer ben"):
        raise Auth.exceptions.HTTPException(401)
    return authorization.split()[1]


@auth.on.threads
async def own_threads(ctx, value):
    value.setdefault("metadata", {})["owner"] = ctx.user.identity
    return {"owner": ctx.user.identity}


class Letter(BaseModel):
    text: str
    copies: int = 1


@task
def shout(text):
    return text.upper()


@entrypoint()
def workflow(text: str):
    return interrupt(shout(text).result())


def sign(state: Letter):
    return {"text": interrupt(state.text.upper())}


model_graph = StateGraph(Letter).add_node(sign).add_edge(START, "sign").compile()


def sign_in(client, token):
    csrf = re.search(r'name="csrf" content="(.+?)"', client.get("/at/inbox").text)[1]
    client.headers["x-csrf"] = csrf
    return client.post("/at/inbox/-/sign-in", json={"token": token, "next": "//elsewhere.test/"})


@pytest.mark.parametrize(
    ("graph", "entered"),
    [(workflow, {"text": "secret"}), (model_graph, {"children": [{"text": "secret"}, {}]})],
    ids=["entrypoint", "pydantic state"],
)
def test_under_a_prefix_people_see_only_what_the_auth_handlers_allow(tmp_path, graph, entered):
    with TestClient(
        create_app(Config({"g": graph}, auth=auth, mount_prefix="/at"), tmp_path / "db")
    ) as client:
        assert sign_in(client, "nobody").status_code == 401
        assert sign_in(client, "ana").json() == {"go": "/at/inbox"}
        page = client.post("/at/inbox/-/new", json={"graph": "g", "fields": {"input": entered}}).json()["go"]
        client.get(f"{page}/tokens")  # It ends with the run.
        assert all("SECRET" in client.get(path).text for path in ("/at/inbox", page))
        assert [client.get(f"{page}/{tab}").status_code for tab in ("steps", "history")] == [200, 200]
        sign_in(client, "ben")
        assert "SECRET" not in client.get("/at/inbox?q=secret").text
        assert {client.get(page + end).status_code for end in ("", "/steps", "/pulse", "/tokens")} == {404}


@pytest.mark.parametrize("group", ["inbox", "threads", "runs"])
def test_the_inbox_goes_with_the_routes_that_it_stands_for(tmp_path, group):
    with TestClient(
        create_app(Config({"g": workflow}, disabled=frozenset([group])), tmp_path / "db")
    ) as client:
        assert client.get("/inbox").status_code == 404
