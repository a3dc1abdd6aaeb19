"""Limits, and requests made up from the OpenAPI document. REDRAFT_FUZZ sets the examples per route."""

import os

import pytest

EXAMPLES = int(os.environ.get("REDRAFT_FUZZ", "3"))
IS_THOROUGH = "REDRAFT_FUZZ" in os.environ
ALWAYS = ("/reject", "/calls", "/calls/{call_id}", "/effects", "/versions", "/latest", "/prune", "}/stream")
ALWAYS += (
    "/origin",
    "/outcome",
    "/{call_id}/preview",
    "/{call_id}/correct",
    "/replay",
    "/steps",
    "/questions",
)


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b" " * 1_000_001, 413, "at most 1000000 bytes"),
        ([b" " * 600_000] * 2, 413, "at most 1000000 bytes"),
        (b'{"values":' + b'{"a":' * 64 + b"1" + b"}" * 65, 422, "at most 64 deep"),
        (b"[" * 200_000, 422, "at most 64 deep"),
        (b'{"limit": 1001}', 422, "at most 1000 items"),
        (b'{"limit": "many"}', 422, "Invalid limit"),
        (b'{"ids": ["\\u0000"]}', 422, "Invalid ids.0"),
        (b'{"metadata": {"a": "\\ud800"}}', 400, "not JSON"),
        (b'{"metadata": {"a": "\xff"}}', 400, "not JSON"),
        (b'{"offset": NaN}', 400, "not JSON"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_bad_body_is_refused_with_its_cause(sqlite_server, content, status, cause):
    reply = sqlite_server.http.post("/threads/search", content=content)
    assert (reply.status_code, cause in reply.json()["message"]) == (status, True), reply.text


def test_metrics_count_requests_by_route_and_runs_by_status(sqlite_server):
    sqlite_server.http.post("/runs/wait", json={"assistant_id": "double", "input": 1})
    sqlite_server.http.get("/threads/absent")
    metrics = sqlite_server.http.get("/metrics").text
    assert 'route="/threads/{thread_id}",status="404"' in metrics
    assert 'redraft_runs_total{graph="double",status="success"}' in metrics


@pytest.mark.parametrize("server", ["sqlite", "postgres"] if IS_THOROUGH else ["sqlite"], indirect=True)
def test_no_made_up_request_causes_a_server_error(server, client):
    import requests
    import schemathesis
    from hypothesis import HealthCheck, Phase, given, settings, strategies

    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    modes = list(schemathesis.GenerationMode) if IS_THOROUGH else [schemathesis.GenerationMode.POSITIVE]
    operations = [result.ok() for result in schema.get_all_operations()]
    if not IS_THOROUGH:
        chosen = [one for one in operations if one.path.endswith(ALWAYS) or one.method == "patch"]
        operations = [*chosen, *(one for one in operations[::6] if one not in chosen)]
    for operation in operations:
        # Made-up ids only ever find a 404, so half of the requests get real ones.
        thread = client.threads.create()["thread_id"]
        has_call = "{call_id}" in operation.path
        client.runs.wait(thread, "enquiry" if has_call else "refund", input={"topic": "tea"})
        real = {
            "thread_id": thread,
            "run_id": client.runs.list(thread)[0]["run_id"],
            "assistant_id": "refund",
        }
        if has_call:
            real["call_id"] = client.http.get(f"/threads/{thread}/calls")[0]["id"]
        if operation.method == "patch":
            real["assistant_id"] = client.assistants.create("refund")["assistant_id"]
        cases = strategies.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])

        @settings(
            max_examples=EXAMPLES,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(case=cases, is_made_up=strategies.booleans())
        def send(real, case, is_made_up):
            for part in () if is_made_up else (case.path_parameters, case.body):
                if isinstance(part, dict):
                    part.update({name: real[name] for name in real if name in part})
            if isinstance(case.body, dict) and case.path.endswith(("/wait", "/stream")):
                case.body.pop("after_seconds", None)  # The reply would rightly take that long.
            with requests.request(**case.as_transport_kwargs(base_url=server.url), stream=True) as reply:
                if case.path != "/threads/{thread_id}/stream":  # That one never ends.
                    assert reply.content is not None
            assert reply.status_code < 500, (case.method, case.path, case.body, server.logged()[-2])

        send(real)
