"""The inbox under a prefix, behind an `Auth`, and switched off."""

import re

import pytest
from langgraph_sdk import Auth
from pydantic import BaseModel
from starlette.testclient import TestClient

from redraft.func import entrypoint, task
from redraft.graph import START, StateGraph
from redraft.prebuilt.chat_agent_executor import AgentState
from redraft.server import Config, create_app
from redraft.types import interrupt
from tests.support.whole_savers import DictSaver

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


def test_the_form_for_a_new_run_asks_for_no_managed_value(tmp_path):
    graph = StateGraph(AgentState).add_node("idle", lambda state: None).add_edge(START, "idle").compile()
    app = create_app(Config({"g": graph}), tmp_path / "db", trust_loopback=True)
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as client:
        form = client.get("/inbox/-/new").text
    assert "User message" in form and "Remaining steps" not in form


@pytest.mark.parametrize("group", ["inbox", "threads", "runs"])
def test_the_inbox_goes_with_the_routes_that_it_stands_for(tmp_path, group):
    with TestClient(
        create_app(Config({"g": workflow}, disabled=frozenset([group])), tmp_path / "db")
    ) as client:
        assert client.get("/inbox").status_code == 404


def test_with_a_saver_of_whole_checkpoints_a_thread_is_edited_answered_and_rejected(tmp_path):
    app = create_app(Config({"g": model_graph}, own_saver=DictSaver), tmp_path / "db", trust_loopback=True)
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as client:

        def shown(path):
            client.get(f"{path}/tokens")  # It ends with the run.
            return client.get(path).raise_for_status().text

        def send(path, action, **form):
            page = shown(path)
            version = dict(re.findall(r'data-(base|expect|seen|run)="(.*?)"', page))
            client.headers["x-csrf"] = re.search(r'name="csrf" content="(.+?)"', page)[1]
            client.post(f"{path}/{action}", json=version | form).raise_for_status()
            return shown(path)

        for thread in ("a", "b"):
            run = {"assistant_id": "g", "input": {"text": "hello"}, "if_not_exists": "create"}
            client.post(f"/threads/{thread}/runs/wait", json=run).raise_for_status()
        assert "HELLO" in client.get("/inbox?q=hello").text and "data-no-log" in shown("/inbox/a")
        assert "Outdated question" in send("/inbox/a", "save", fields={"text": {"text": "bye"}})
        question = re.search('data-question="(.*?)"', send("/inbox/a", "ask-again"))[1]
        answer = {"children": [{"children": [{"text": "Signed"}]}]}
        assert "data-status>Finished" in send("/inbox/a", "continue", answers={question: answer})
        assert client.get("/threads/a/state").json()["values"]["text"] == "Signed"
        send("/inbox/b", "reject")
        assert client.get("/threads/b").json()["status"] == "idle"
