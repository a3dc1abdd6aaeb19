"""Who may call what: tokens, roles, loopback, and `Auth` handlers."""

import json
import re
from contextlib import closing

import httpx
import pytest
from click.testing import CliRunner

from redraft.cli import main
from tests.support.server import APP, Server

A, T = "/assistants/{assistant_id}", "/threads/{thread_id}"
R, C = T + "/runs/{run_id}", T + "/calls/{call_id}"
START = {"assistant_id": "refund", "input": {"topic": "tea"}}
RESUME = {"assistant_id": "refund", "command": {"resume": "yes"}}
FIX = {"step": "write", "values": {"draft": "x"}}
CRON = {**START, "schedule": "0 0 29 2 *"}
ITEM = {"namespace": ["a"], "key": "k", "value": {}}
# Each route, the least role that may call it, and a body with which it succeeds.
TABLE = [
    ("GET", "/ok", None, None),
    ("GET", "/info", "reviewer", None),
    ("GET", "/metrics", "reviewer", None),
    ("POST", "/assistants", "admin", {"graph_id": "refund"}),
    ("POST", "/assistants/search", "reviewer", {}),
    ("POST", "/assistants/count", "reviewer", {}),
    ("GET", A, "reviewer", None),
    ("PATCH", A, "admin", {"name": "x"}),
    ("DELETE", A, "admin", None),
    ("POST", A + "/versions", "reviewer", {}),
    ("POST", A + "/latest", "admin", {"version": 1}),
    ("GET", A + "/graph", "reviewer", None),
    ("GET", A + "/schemas", "reviewer", None),
    ("GET", A + "/subgraphs", "reviewer", None),
    ("GET", A + "/subgraphs/{namespace}", "reviewer", None),
    ("POST", "/threads", "admin", {}),
    ("POST", "/threads/search", "reviewer", {}),
    ("POST", "/threads/count", "reviewer", {}),
    ("POST", "/threads/prune", "admin", {"thread_ids": ["absent"]}),
    ("GET", T, "reviewer", None),
    ("GET", T + "/stream", "reviewer", None),
    ("PATCH", T + "/state", "admin", {"metadata": {"a": 1}}),
    ("PATCH", T, "admin", {}),
    ("DELETE", T, "admin", None),
    ("POST", T + "/copy", "admin", None),
    ("GET", T + "/state", "reviewer", None),
    ("POST", T + "/state", "reviewer", {"values": {"draft": "x"}}),
    ("POST", T + "/state/checkpoint", "reviewer", {}),
    ("GET", T + "/state/{checkpoint_id}", "reviewer", None),
    ("POST", T + "/history", "reviewer", {}),
    ("GET", T + "/editable", "reviewer", None),
    ("POST", T + "/edit", "reviewer", {"values": {"draft": "x"}}),
    ("POST", T + "/answer", "reviewer", {"resume": "yes", "expect": "{checkpoint_id}"}),
    ("POST", T + "/reject", "reviewer", {"reason": "no"}),
    ("GET", T + "/questions", "reviewer", None),
    ("GET", T + "/steps", "reviewer", None),
    ("GET", T + "/calls", "reviewer", None),
    ("GET", C, "reviewer", None),
    ("GET", T + "/effects", "reviewer", None),
    ("POST", T + "/preview", "reviewer", FIX),
    ("POST", T + "/correct", "reviewer", FIX),
    ("POST", T + "/origin", "reviewer", {"text": "facts"}),
    ("POST", C + "/preview", "reviewer", {"value": "x"}),
    ("POST", C + "/correct", "reviewer", {"value": "x", "allow": ["pay"]}),
    ("GET", T + "/outcome", "reviewer", None),
    ("POST", T + "/replay", "admin", {}),
    ("GET", T + "/audit", "reviewer", None),
    *(("POST", T + "/runs" + kind, "reviewer", RESUME) for kind in ("", "/stream", "/wait")),
    *(("POST", T + "/runs" + kind, "admin", START) for kind in ("", "/stream", "/wait")),
    ("GET", T + "/runs", "reviewer", None),
    ("GET", R, "reviewer", None),
    ("DELETE", R, "admin", None),
    ("GET", R + "/join", "reviewer", None),
    ("GET", R + "/stream", "reviewer", None),
    ("GET", "/runs/{run_id}/stream", "reviewer", None),
    ("POST", R + "/cancel", "admin", None),
    *(("POST", "/runs" + kind, "admin", START) for kind in ("", "/stream", "/wait")),
    ("POST", "/runs/batch", "admin", [START]),
    ("POST", "/runs/cancel", "admin", {"status": "pending"}),
    ("POST", "/runs/crons", "admin", CRON),
    ("POST", T + "/runs/crons", "admin", CRON),
    ("POST", "/runs/crons/search", "reviewer", {}),
    ("POST", "/runs/crons/count", "reviewer", {}),
    ("PATCH", "/runs/crons/{cron_id}", "admin", {"enabled": False}),
    ("DELETE", "/runs/crons/{cron_id}", "admin", None),
    ("PUT", "/store/items", "admin", ITEM),
    ("GET", "/store/items?namespace=a&key=k", "reviewer", None),
    ("DELETE", "/store/items", "admin", ITEM),
    ("POST", "/store/items/search", "reviewer", {}),
    ("POST", "/store/namespaces", "reviewer", {}),
]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("guarded"), None, "--require-token")
    server.keys = {
        role: {"authorization": f"Bearer {server.token(role, role)}"} for role in ("admin", "reviewer")
    }
    with server:
        yield server


def fresh_ids(server, path, owner):
    def post(path, body):
        return server.http.post(path, json=body, headers=owner).raise_for_status()

    ids = {"namespace": "inner"}
    if "{assistant_id}" in path:
        ids["assistant_id"] = post("/assistants", {"graph_id": "refund"}).json()["assistant_id"]
    if "{cron_id}" in path:
        ids["cron_id"] = post("/runs/crons", CRON).json()["cron_id"]
    if "{thread_id}" in path or "{run_id}" in path:
        location = post("/runs/wait", {**START, "on_completion": "keep"}).headers["content-location"]
        _, _, ids["thread_id"], _, ids["run_id"] = location.split("/")
        ids["checkpoint_id"] = post(f"/threads/{ids['thread_id']}/state/checkpoint", {}).json()[
            "checkpoint_id"
        ]
    if "{call_id}" in path:
        ids["thread_id"] = post("/threads", {}).json()["thread_id"]
        post(f"/threads/{ids['thread_id']}/runs/wait", {**START, "assistant_id": "enquiry"})
        ids["call_id"] = server.http.get(f"/threads/{ids['thread_id']}/calls", headers=owner).json()[0]["id"]
    if path.endswith("}/cancel"):
        ids["run_id"] = post(f"/threads/{ids['thread_id']}/runs", {**START, "after_seconds": 60}).json()[
            "run_id"
        ]
    return ids


def send(server, method, path, body, ids, headers):
    content = re.sub(r"{(\w+)}", lambda name: ids[name[1]], json.dumps(body)) if body is not None else None
    with server.http.stream(method, path.format(**ids), content=content, headers=headers) as reply:
        if path != T + "/stream" or reply.is_error:  # That one never ends.
            reply.read()
        return reply


def test_the_table_holds_every_route(guarded):
    paths = guarded.http.get("/openapi.json").json()["paths"]
    published = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    assert {(method, path.partition("?")[0]) for method, path, _, _ in TABLE} == published


@pytest.mark.parametrize(
    ("method", "path", "least", "body"), TABLE, ids=[f"{m} {p} {r}" for m, p, r, _ in TABLE]
)
def test_each_route_admits_just_its_roles(guarded, method, path, least, body):
    callers = {"nobody": {}, "stranger": {"x-api-key": "rdt_wrong"}, "reviewer": guarded.keys["reviewer"]}
    found, ids = {}, fresh_ids(guarded, path, guarded.keys["admin"])
    for name, headers in {**callers, "admin": guarded.keys["admin"]}.items():
        reply = send(guarded, method, path, body, ids, headers)
        found[name] = "ok" if reply.is_success else reply.status_code
        if name == "reviewer" and reply.is_success and method != "GET":
            ids = fresh_ids(guarded, path, guarded.keys["admin"])
    unknown = 401 if least else "ok"
    assert found == {
        "nobody": unknown,
        "stranger": unknown,
        "reviewer": 403 if least == "admin" else "ok",
        "admin": "ok",
    }


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({}, "No token was sent"),
        ({"x-api-key": "mistyped"}, "not a token of this server"),
        ({"authorization": "Bearer mistyped"}, "not a token of this server"),
        ({"authorization": "rdt_mistyped"}, "Bearer TOKEN"),
        ({"x-api-key": "rdt_mistyped"}, "unknown or was revoked"),
    ],
)
def test_a_wrong_token_is_told_from_none_and_never_quoted(guarded, headers, cause):
    reply = guarded.http.get("/info", headers=headers)
    assert reply.status_code == 401 and cause in reply.text and "mistyped" not in reply.text


def test_tokens_are_created_listed_revoked_and_never_kept_or_logged(guarded):
    def token(*arguments):
        return CliRunner().invoke(main, ["token", *arguments, "--db", guarded.db])

    secret = token("create", "zoë", "--role", "reviewer, finance").stdout.strip()
    assert "already" in token("create", "zoë").stderr
    assert "needs the role" in token("create", "bo", "--role", "finance").stderr
    assert "zoë  finance,reviewer" in token("list").stdout
    assert guarded.http.get("/info", headers={"x-api-key": secret}).json()["caller"]["name"] == "zoë"
    assert token("revoke", "zoë").exit_code == 0
    assert guarded.http.get(f"/info?key={secret}", headers={"x-api-key": secret}).status_code == 401
    assert not [file for file in guarded.folder.iterdir() if secret.encode() in file.read_bytes()]
    assert {"event": "request", "route": "/info", "status": 401}.items() <= guarded.logged()[-1].items()


def test_another_address_is_refused_without_authentication(tmp_path, monkeypatch):
    from redraft.server import Config
    from redraft.server.http import process

    monkeypatch.setattr("redraft.server.load_config", lambda target: Config({}))
    monkeypatch.setattr(process, "listen", lambda *address: pytest.fail("it went on to listen"))
    result = CliRunner().invoke(main, ["serve", "--host", "0.0.0.0", "--db", str(tmp_path / "db")])
    assert (result.exit_code, "without authentication" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"x-api-key": "lsv2_a_key_for_something_else"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"origin": "http://localhost:3000"}, 200),
        ({"origin": "http://localhost:3001"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "page.example", "origin": "http://page.example"}, 403),
        ({"host": "localhost.page.example"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"}, 403),
        ({"x-forwarded-for": "127.0.0.1"}, 403),
        ({"x-api-key": "rdt_revoked"}, 401),
    ],
)
def test_loopback_needs_no_token_but_no_web_page_can_drive_it(sqlite_server, headers, status):
    assert sqlite_server.http.post("/threads/count", headers=headers).status_code == status


def test_a_listed_origin_may_read_the_headers_that_clients_need(sqlite_server):
    origin = {"origin": "http://localhost:3000"}
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "x-auth-scheme"}
    assert sqlite_server.http.options("/threads", headers=origin | asking).status_code == 200
    assert (
        "Content-Location"
        in sqlite_server.http.get("/info", headers=origin).headers["access-control-expose-headers"]
    )


@pytest.fixture(scope="module")
def tenants(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("tenants"), target=APP / "with_auth.json") as server:
        yield server


OWNED = [row for row in TABLE if "{thread_id}" in row[1] or "{assistant_id}" in row[1]]


def test_an_auth_filter_hides_what_others_own_on_every_route(tenants):
    ids, of_call = (fresh_ids(tenants, path, {"x-api-key": "ana"}) for path in (A + R + "/cancel", C))
    for method, path, _, body in OWNED:
        reply = send(tenants, method, path, body, of_call if C in path else ids, {"x-api-key": "bo"})
        assert reply.status_code == 404, (method, path)
    with closing(tenants.client("ana")) as ana, closing(tenants.client("bo")) as bo:
        assert (ana.threads.count(), bo.threads.count()) == (3, 0)
        assert bo.threads.search(ids=[ids["thread_id"]]) == []
        bo.runs.cancel_many(status="all")
        assert ana.runs.get(ids["thread_id"], ids["run_id"])["status"] == "pending"
        with pytest.raises(httpx.HTTPStatusError, match="exists already"):
            bo.threads.create(thread_id=ids["thread_id"], if_exists="do_nothing")
        with pytest.raises(httpx.HTTPStatusError, match="404"):
            bo.runs.wait(ids["thread_id"], "refund", input={}, if_not_exists="create")


def test_auth_handlers_name_the_caller_and_confine_the_store(tenants):
    assert tenants.http.get("/info").json()["message"] == "Who are you?"
    assert tenants.http.post("/threads", headers={"x-api-key": "rita"}).status_code == 403
    with closing(tenants.client("cy")) as cy, closing(tenants.client("bo")) as bo:
        parts = list(cy.runs.stream(None, "settings", input={}, stream_mode=["values", "debug", "events"]))
        assert [part.data for part in parts if part.event == "values"][-1]["seen"]["user"] == "cy"
        assert "private" not in str(parts)
        cy.store.put_item(["notes"], "k", {"a": 1})
        assert (bo.store.get_item(["notes"], "k"), bo.store.search_items([])["items"]) == (None, [])
        assert cy.store.get_item(["notes"], "k")["namespace"] == ["cy", "notes"]
