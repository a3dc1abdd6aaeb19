"""A project's own app, its headers, and its calls to its own server."""

import asyncio
import json
from types import SimpleNamespace

import httpx
import pytest
from langgraph_sdk import Auth
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute

from redraft.graph import START, MessagesState, StateGraph
from redraft.server import Config, create_app
from redraft.server.headers import HeaderRule
from redraft.server.http.streamed import BrokenOff

GRAPH = StateGraph(MessagesState).add_node("a", lambda state: {}).add_edge(START, "a").compile()


def test_the_apps_routes_middleware_and_lifespan_are_served(project, sdk):
    assert project.http.get("/hello").json() == {"user": "local", "graphs": 9}
    assert project.http.get("/metrics").json() == "the project's"
    assert project.http.get("/anything/else").text == "front end"
    assert project.http.post("/threads/search", json={}).headers["x-stamp"] == "project"
    assert {"/hello", "/threads"} <= project.http.get("/openapi.json").json()["paths"].keys()
    assert sdk.runs.wait(None, "look", input={})["value"]["shares_loop"]


@pytest.mark.parametrize(
    ("method", "path", "caller", "status"),
    [
        ("GET", "/hello", {"x-api-key": "rdt_wrong"}, 401),
        ("GET", "/index.html", {"origin": "http://localhost:4000"}, 403),
        ("GET", "/index.html", {"origin": "http://localhost:3000"}, 200),
        ("GET", "/hello", "reviewer", 200),
        ("POST", "/calls", "reviewer", 403),
    ],
)
def test_the_apps_routes_are_under_the_same_access_rules(project, method, path, caller, status):
    headers = project.reviewer if caller == "reviewer" else caller
    assert project.http.request(method, path, headers=headers).status_code == status


def test_a_route_calls_the_server_with_just_its_callers_rights(project):
    assert project.http.get("/make-thread").json() == 200
    assert project.http.get("/make-thread", headers=project.reviewer).json() == 403


def test_a_node_streams_another_run_in_the_name_of_whoever_continued_its_own(project, sdk):
    thread = sdk.threads.create()["thread_id"]
    sdk.runs.wait(thread, "caller", input={})
    result = sdk.runs.wait(thread, "caller", command={"resume": "yes"}, headers=project.reviewer)
    other, events, name = result["value"]
    assert (events, name) == (["metadata", "updates", "updates", "end"], "ana")
    assert sdk.threads.get_state(other)["next"] == ["confirm"]


def test_listed_headers_reach_configurable_and_nothing_that_is_shown(project, sdk):
    thread = sdk.threads.create()["thread_id"]
    passed = {"team": "north", "x-shop-token": "made-up"}
    headers = {**passed, "x-internal-hop": "1", "x-api-key": "lsv2_key", "other": "1"}
    config = {"configurable": {"team": "forged", "tone": "dry"}}
    seen = sdk.runs.wait(thread, "look", input={}, config=config, headers=headers)["value"]
    assert seen["configurable"] == {**passed, "tone": "dry"}
    assert seen["context"] == config["configurable"]
    shown = [state["metadata"] for state in sdk.threads.get_history(thread)]
    shown += sdk.runs.list(thread, select=["kwargs", "metadata"])
    shown += sdk.threads.search(ids=[thread], select=["config", "context", "metadata"])
    assert "north" not in json.dumps(shown) and "made-up" not in json.dumps(shown)


@pytest.mark.parametrize(
    ("rule", "kept", "secret"),
    [
        (HeaderRule(), [], ["x-team", "x-shop-token"]),
        (HeaderRule(excludes=["*-TOKEN"]), [], ["x-team"]),
        (HeaderRule(["*"]), ["x-team", "x-request-id"], ["x-shop-token"]),
        (HeaderRule(["Authorization", "x-api-key"]), [], ["authorization"]),
        (HeaderRule([]), [], []),
    ],
)
def test_which_headers_pass_and_which_count_as_secrets(rule, kept, secret):
    headers = dict.fromkeys(("x-team", "x-shop-token", "x-request-id", "authorization", "cookie"), "a")
    found = rule.settings({**headers, "x-api-key": "rdt_own"})
    assert (list(found.get("headers", ())), list(found.get("secret_headers", ()))) == (kept, secret)


@pytest.fixture
def guarded_app(tmp_path):
    """Return a function that makes a server around an app, whose `Auth` handler reads the body."""
    auth, seen = Auth(), SimpleNamespace(middleware=0, handler=0)

    @auth.authenticate
    async def who(body: dict):
        seen.handler += 1
        assert body.get("name"), "no name"
        return body["name"]

    def counting(app):
        async def count(scope, receive, send):
            seen.middleware += 1
            await app(scope, receive, send)

        return count

    async def echo(request):
        return JSONResponse(await request.json())

    async def socket(websocket):
        await websocket.accept()

    def make(**options):
        routes = [Route("/echo", echo, methods=["POST"]), WebSocketRoute("/socket", socket)]
        own = Starlette(routes=routes, middleware=[Middleware(counting)])
        app = create_app(
            Config({"g": GRAPH}, auth=auth, app=own, mount_prefix="/v1", **options), tmp_path / "db"
        )
        return app, httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://host/v1"), seen

    return make


@pytest.mark.parametrize("is_auth_first", [False, True])
async def test_the_handler_is_asked_once_before_or_after_the_middleware(guarded_app, is_auth_first):
    app, http, seen = guarded_app(is_auth_first=is_auth_first)
    async with app.lifespan(), http:
        for path in ("/echo", "/threads/count"):
            assert (await http.post(path, json={})).status_code == 401
        assert seen.middleware == (0 if is_auth_first else 2)
        assert (await http.post("/echo", json={"name": "ana"})).json() == {"name": "ana"}
        assert (await http.post("/threads/count", json={"name": "ana"})).json() == 0
        assert (await http.get("/ok")).status_code == 200
        assert seen.handler == 4

        sent = []

        async def send(message):
            sent.append(message["type"])

        await app({"type": "websocket", "path": "/v1/socket", "headers": []}, None, send)
        assert sent == ["websocket.close"]


async def test_the_apps_routes_can_be_left_open_while_the_servers_are_not(guarded_app):
    app, http, _ = guarded_app(guards_app=False)
    async with app.lifespan(), http:
        assert (await http.post("/echo", json={})).status_code == 200
        assert (await http.post("/threads/count", json={})).status_code == 401


async def test_the_apps_middleware_does_not_end_a_wait_that_a_stop_broke_off(tmp_path):
    own = Starlette(middleware=[Middleware(BaseHTTPMiddleware, lambda request, call: call(request))])
    app = create_app(Config({"g": GRAPH}, app=own), tmp_path / "db", trust_loopback=True)
    sent, has_begun = [], asyncio.Event()

    async def watched(scope, receive, send):
        async def note(message):
            sent.append(message)
            has_begun.set()
            await send(message)

        await app(scope, receive, note)

    http = httpx.AsyncClient(transport=httpx.ASGITransport(watched), base_url="http://localhost")
    async with app.lifespan(), http:
        body = {"assistant_id": "g", "input": {}, "after_seconds": 600}
        waiting = asyncio.create_task(http.post("/runs/wait", json=body))
        await has_begun.wait()
        await app.service.drain()
        with pytest.raises(BrokenOff):
            await waiting
    assert all(message["more_body"] for message in sent[1:])
    assert "Join the run" in json.loads(b"".join(one["body"] for one in sent[1:]))["__error__"]["message"]
