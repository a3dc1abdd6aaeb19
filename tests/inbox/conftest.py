import re
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.browser import chromium
from tests.support.server import Server

CONFIG = Path(__file__).parent / "app" / "langgraph.json"


class Office(Server):
    """A server that needs tokens, with an admin (root), two reviewers (ana, ben) and one in finance (fay)."""

    def __init__(self, folder):
        super().__init__(folder, None, "--require-token", target=CONFIG)
        roles = {"root": ["admin"], "ana": ["reviewer"], "ben": ["reviewer"], "fay": ["reviewer", "finance"]}
        self.tokens = {name: self.token(name, *held) for name, held in roles.items()}

    def api(self, path, body=None, by="root"):
        method = "GET" if body is None else "POST"
        reply = self.http.request(method, path, json=body, headers={"x-api-key": self.tokens[by]})
        return reply.raise_for_status().json()

    def run(self, graph, input=None, thread=None):
        thread = thread or str(uuid4())
        self.api(
            f"/threads/{thread}/runs/wait", {"assistant_id": graph, "input": input, "if_not_exists": "create"}
        )
        return thread

    def values(self, thread):
        return self.api(f"/threads/{thread}/state")["values"]

    def audit(self, thread):
        return [
            (entry["kind"], entry["by"], entry["reason"]) for entry in self.api(f"/threads/{thread}/audit")
        ]


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with Office(tmp_path_factory.mktemp("inbox")) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running on this thread, so it must not outlive the module."""
    with chromium() as browser:
        from playwright.sync_api import expect

        expect.set_options(timeout=20_000)
        yield browser


@pytest.fixture(scope="module")
def tab(browser, office):
    """One tab serves all the tests, as opening one takes longer than most of them."""
    page = browser.new_context(base_url=office.url).new_page()
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on(
        "console", lambda said: re.search("Content.Security", said.text) and page.faults.append(said.text)
    )
    page.on("dialog", lambda dialog: dialog.accept())
    return page


@pytest.fixture
def visit(tab, office):
    """Opens a page as someone. A script error, or a breach of the content policy, fails the test."""

    def visit(path, by="ana"):
        tab.context.clear_cookies()
        if by is not None:
            cookie = {"name": f"redraft_token_{office.port}", "value": office.tokens[by]}
            tab.context.add_cookies([{**cookie, "domain": "127.0.0.1", "path": "/inbox"}])
        tab.goto(f"/inbox{path}")
        return tab

    tab.faults.clear()
    yield visit
    assert tab.faults == []
