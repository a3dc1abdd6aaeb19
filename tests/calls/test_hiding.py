"""No key and no header reaches the database."""

import contextlib
from dataclasses import dataclass

import httpx
import pytest
from langchain_core.tools import tool
from pydantic import BaseModel, SecretStr

from redraft.func import task
from tests.calls.nodes import approved, driven, stored_bytes
from tests.support.building import THREAD
from tests.support.providers import API_KEY, Provider

pytestmark = pytest.mark.parametrize("saver_kind", ["sqlite"])
HEADER = "made-up-header-77aa"


def assert_clean(location):
    stored = stored_bytes(location)
    assert [secret for secret in (API_KEY, HEADER, "made-up-cookie") if secret.encode() in stored] == []
    return stored


def test_a_models_settings_and_its_responses_headers_are_not_stored(client, provider, saver, saver_location):
    model = client(provider, default_headers={"x-tenant": HEADER})
    if "include_response_headers" in type(model).model_fields:
        model.include_response_headers = True

    def node(state):
        first = model.invoke("Hi", extra_headers={"x-more": HEADER})
        chunks = list(model.stream(["Hi", first, "More"]))
        model.invoke(["Hi", chunks[0] + chunks[1:], "More"])

    driven(node, saver).invoke({}, THREAD)

    assert all(HEADER in request.headers.values() for request in provider.requests)
    assert b"Reply 2" in assert_clean(saver_location)


@pytest.mark.parametrize("handling", ["none", "caught", "handler"])
@pytest.mark.parametrize("call", [lambda m: m.invoke("Hi"), lambda m: list(m.stream("Hi"))])
def test_an_error_that_quotes_the_key_is_stored_without_it(call, handling, client, saver, saver_location):
    model = client(Provider(lambda request: 401), default_headers={"x-tenant": HEADER})

    def node(state):
        try:
            call(model)
        except Exception as error:
            if handling != "caught":
                raise
            return {"value": str(error)}

    graph = driven((node, {"error_handler": lambda state: None} if handling == "handler" else {}), saver)
    with pytest.raises(Exception, match="Incorrect") if handling == "none" else contextlib.nullcontext():
        graph.invoke({}, THREAD)

    assert_clean(saver_location)
    assert "Incorrect API key: [hidden]" in graph.get_calls(THREAD)[0].error


def test_a_tools_failed_request_is_stored_without_its_key(new_saver, saver_location):
    @tool
    def fetch() -> str:
        """Fetch."""
        request = httpx.Request("GET", f"http://127.0.0.1/?api_key={API_KEY}", headers={"x-tenant": HEADER})
        httpx.Response(
            403, text=f"Not {API_KEY}", headers={"x-id": HEADER}, request=request
        ).raise_for_status()

    def make():
        with pytest.raises(httpx.HTTPStatusError) as caught:
            fetch.invoke({})
        return str(caught.value)

    assert "api_key=[hidden]" in approved(make, new_saver)
    assert_clean(saver_location)


@dataclass
class Login:
    user: str
    password: str


class Settings(BaseModel):
    region: str
    signing: SecretStr


@pytest.mark.parametrize("kind", ["task", "tool"])
def test_credentials_that_code_passes_as_arguments_are_hidden(kind, provider, saver, saver_location):
    def work(topic, api_key, options):
        """Work."""
        return topic

    options = {
        "headers": {"Authorization": f"Bearer {API_KEY}"},
        "others": [Login("ann", API_KEY), Settings(region="eu", signing=API_KEY), SecretStr(API_KEY)],
        "model": provider.anthropic(default_headers={"x-tenant": HEADER}),
    }
    arguments = {"topic": "ferries", "api_key": API_KEY, "options": options}
    make = (
        (lambda: task(work)(**arguments).result()) if kind == "task" else lambda: tool(work).invoke(arguments)
    )
    graph = driven(lambda state: {"value": make()}, saver)
    graph.invoke({}, THREAD)

    assert_clean(saver_location)
    request = graph.get_calls(THREAD)[0].request
    assert (request["topic"], request["api_key"]) == ("ferries", "[hidden]")
    assert request["options"]["others"][0] == {"user": "ann", "password": "[hidden]"}
