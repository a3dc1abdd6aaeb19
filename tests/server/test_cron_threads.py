"""What becomes of the threads that a cron makes, on both databases."""

from contextlib import contextmanager

import pytest

from tests.support.server import until


@contextmanager
def cron(client, graph, input):
    id = client.crons.create(graph, schedule="* * * * * *", input=input)["cron_id"]
    try:
        yield id
    finally:
        client.crons.delete(id)


def logged(server, event, cron_id):
    return [line for line in server.logged() if (line["event"], line.get("cron_id")) == (event, cron_id)]


@pytest.mark.parametrize(
    ("graph", "input", "status", "tab", "shown"),
    [
        ("refund", {"topic": "fail"}, "error", "failed", "no such topic"),
        ("refund", {"topic": "tea"}, "interrupted", "waiting", "Draft: facts on tea"),
    ],
)
def test_a_run_that_fails_or_pauses_stays_visible(server, client, graph, input, status, tab, shown):
    with cron(client, graph, input) as id:
        thread = until(lambda: logged(server, "run ended", id))[0]["thread_id"]
    found = client.threads.search(metadata={"cron_id": id}, status=status)
    assert thread in [one["thread_id"] for one in found]
    assert bool(logged(server, "run failed", id)) == (status == "error")
    assert f'{thread}" data-row' in server.http.get("/inbox", params={"tab": tab, "q": thread}).text
    page = server.http.get(f"/inbox/{thread}").text
    assert shown in page and "Started on a schedule" in page


def test_a_run_that_finishes_leaves_no_thread(server, client):
    with cron(client, "double", 1) as id:
        ended = until(lambda: logged(server, "run ended", id))[0]
    assert ended["status"] == "success"
    assert server.http.get(f"/threads/{ended['thread_id']}").status_code == 404
    assert client.threads.search(ids=[ended["thread_id"]]) == []
