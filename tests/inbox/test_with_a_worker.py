"""The inbox's main path on PostgreSQL, where another process executes the runs."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.inbox.agency import CONFIG, agency
from tests.inbox.test_agents import correct_the_figure
from tests.support.server import REDRAFT


@pytest.fixture(scope="module")
def office(tmp_path_factory, postgres_cluster):
    url, folder = postgres_cluster.create_database(), tmp_path_factory.mktemp("agency")
    command = [*REDRAFT, "worker", str(CONFIG), "--db", url]
    with (
        agency(folder, url, "--workers", "0") as server,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as worker,
    ):
        try:
            assert worker.stdout.readline().startswith("Executing")
            yield server
        finally:
            worker.kill()
    postgres_cluster.drop_database(url)


def test_a_thread_is_corrected_found_and_taken(office, visit):
    correct_the_figure(office, visit)
    page = visit("?tab=finished&q=180+people")
    page.locator("[data-row]").click()
    page.get_by_role("button", name="Take").click()
    expect(page.locator(".holder")).to_contain_text("You have this")
    expect(visit("?tab=finished", by="ben").locator("[data-taken]")).to_have_text("ana")
