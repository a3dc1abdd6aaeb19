import re
from pathlib import Path

import pytest

from tests.support.browser import chromium
from tests.support.server import Server

CONFIG = Path(__file__).parent / "app" / "langgraph.json"


class Office(Server):
    """A server that needs tokens, with an admin (root), two reviewers (ana, ben) and one in finance (fay)."""

    def __init__(self, folder, db=None, *options, target=CONFIG):
        super().__init__(folder, db, "--require-token", *options, target=target)
        roles = {"root": ["admin"], "ana": ["reviewer"], "ben": ["reviewer"], "fay": ["reviewer", "finance"]}
        self.tokens = {name: self.token(name, *held) for name, held in roles.items()}

    def api(self, path, body=None, by="root"):
        method = "GET" if body is None else "POST"
        reply = self.http.request(method, path, json=body, headers={"x-api-key": self.tokens[by]})
        return reply.raise_for_status().json()

    def run(self, graph, input=None, thread=None, metadata=None):
        thread = thread or self.api("/threads", {"metadata": metadata or {}})["thread_id"]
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


def sign_in(page, office, name):
    """Changes the cookie, as signing in from another tab does."""
    page.context.clear_cookies(name=f"redraft_token_{office.port}")
    if name is not None:
        cookie = {"name": f"redraft_token_{office.port}", "value": office.tokens[name]}
        page.context.add_cookies([{**cookie, "domain": "127.0.0.1", "path": "/inbox"}])


@pytest.fixture(scope="package")
def office(tmp_path_factory):
    with Office(tmp_path_factory.mktemp("inbox")) as server:
        yield server


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop running on this thread, so it must not outlive these tests."""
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
    yield page
    page.context.close()


@pytest.fixture
def visit(tab, office):
    """Opens a page as someone. A script error, or a breach of the content policy, fails the test."""

    def visit(path, by="ana"):
        sign_in(tab, office, by)
        tab.goto(f"/inbox{path}")
        return tab

    tab.faults.clear()
    yield visit
    tab.unroute_all()
    assert tab.faults == []
