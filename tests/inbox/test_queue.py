"""Working through a list of threads, in Chromium."""

import sqlite3
from contextlib import closing
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.inbox.test_pages import REFUND, becomes, box, press
from tests.support.server import until


@pytest.fixture
def team():
    """A value of the metadata that only this test's threads have."""
    return uuid4().hex


def fill_queue(office, team, count):
    return [office.run("two_stops", {"subject": f"Case {n}"}, metadata={"team": team}) for n in range(count)]


def opened(page, title):
    expect(page.locator("h1")).to_have_text(title)
    page.wait_for_load_state()


def test_next_keeps_the_list_and_goes_on_from_a_thread_that_has_left_it(office, visit, team):
    fill_queue(office, team, 2)
    office.run("refund", {**REFUND, "customer": "Case of another graph"}, metadata={"team": team})
    office.run("two_stops", {"subject": "Case of another team"})
    office.run("two_stops", {"subject": "Another word"}, metadata={"team": team})
    office.run("two_stops", {"subject": "Case 2"}, metadata={"team": team})
    page = visit("", by="root")
    page.keyboard.press("/")
    page.keyboard.type("case")
    page.get_by_label("Graph").select_option("Two stops")
    page.get_by_label("Metadata").fill(f"team={team}")
    titles = page.locator(".rows strong")
    expect(titles).to_have_text(["Case 0", "Case 1", "Case 2"])
    for key in ("Escape", "j", "j", "Enter"):
        page.keyboard.press(key)
    opened(page, "Case 1")
    press(page, "Approve and continue")
    expect(page.locator(".ask h2")).to_have_text("Review before “Post” runs")
    page.get_by_role("link", name="History").click()
    expect(page.locator(".audit")).to_be_visible()
    opened(page, "Case 1")
    page.keyboard.press("n")
    opened(page, "Case 2")
    page.keyboard.press("i")
    expect(titles).to_have_text(["Case 0", "Case 2", "Case 1"])
    expect(page.get_by_label("Search")).to_have_value("case")
    expect(page.get_by_role("link", name="Case 2")).to_be_focused()


def test_next_goes_on_past_the_first_hundred(office, visit, team):
    for number in range(103):
        office.api("/threads", {"metadata": {"team": team, "title": f"Case {number}"}})
    page = visit(f"?tab=finished&meta=team%3D{team}&page=5")
    page.get_by_role("link", name="Case 2").click()
    opened(page, "Case 2")
    page.keyboard.press("n")
    opened(page, "Case 1")


def test_saving_keeps_a_threads_place_and_the_focus_survives_a_refresh(office, visit, team):
    first, second, _ = fill_queue(office, team, 3)
    page = visit(f"/{first}", by="root")
    box(page, "Subject").fill("Edited")
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text("Saved.")
    page = visit(f"?meta=team%3D{team}")
    titles = page.locator(".rows strong")
    expect(titles).to_have_text(["Edited", "Case 1", "Case 2"])
    page.get_by_role("link", name="Case 1").focus()
    office.api(f"/threads/{second}/reject", {})
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # It refreshes at once.
    expect(titles).to_have_text(["Edited", "Case 2"])
    expect(page.get_by_role("link", name="Case 2")).to_be_focused()
    page.reload()
    expect(page.get_by_role("link", name="Case 2")).to_be_focused()


def test_a_taken_thread_shows_who_has_it_and_is_skipped_until_it_frees_itself(office, visit, team):
    _, second, _ = fill_queue(office, team, 3)
    page = visit(f"/{second}")
    page.keyboard.press("t")
    expect(page.locator(".holder")).to_contain_text("You have this")

    def next_after_the_first():
        visit(f"?meta=team%3D{team}", by="ben").get_by_role("link", name="Case 0").click()
        page.get_by_role("link", name="Next").click()

    expect(visit(f"?meta=team%3D{team}", by="ben").locator("[data-taken]")).to_have_text("ana")
    next_after_the_first()
    opened(page, "Case 2")
    with closing(sqlite3.connect(office.db)) as db, db:
        db.execute("UPDATE redraft_takes SET ends_at = ends_at - 15 * 60e6 WHERE thread_id = ?", [second])
    next_after_the_first()
    opened(page, "Case 1")
    press(page, "Take")
    expect(page.locator(".holder")).to_contain_text("You have this")
    expect(visit(f"/{second}").locator(".holder")).to_contain_text("ben has this")
    press(page, "Take over")
    expect(page.locator(".holder")).to_contain_text("You have this")
    press(page, "Approve and continue")
    expect(page.get_by_role("button", name="Take", exact=True)).to_be_visible()


def test_a_search_finds_the_end_of_a_long_field_and_the_newest_message(office, visit):
    word = f"w{uuid4().hex}"
    office.run("two_stops", {"subject": "Long " + "filler " * 3000 + word})
    said = [{"role": "user", "content": f"Chat {n} " * 200} for n in range(9)]
    office.run("assistant", {"messages": [*said, {"role": "user", "content": word.upper()}]})
    expect(visit(f"?q={word[:20]}").locator(".rows strong")).to_contain_text(["Long", "Chat 0"])


def test_cancelled_delayed_and_empty_threads_say_so(office, visit, team, tmp_path):
    (hold := tmp_path / "hold").touch()
    threads = [office.api("/threads", {"metadata": {"team": team}})["thread_id"] for _ in range(3)]
    empty, delayed, cancelled = threads
    story = {"assistant_id": "story", "input": {"topic": "Tower", "hold": str(hold)}}
    office.api(f"/threads/{delayed}/runs", {**story, "after_seconds": 7200})
    run = office.api(f"/threads/{cancelled}/runs", {**story, "stream_mode": "messages-tuple"})["run_id"]
    until(lambda: "facts" in office.values(cancelled))
    headers = {"x-api-key": office.tokens["root"]}
    office.http.post(f"/threads/{cancelled}/runs/{run}/cancel", headers=headers).raise_for_status()
    until(lambda: office.api(f"/threads/{cancelled}/runs/{run}")["status"] == "interrupted")

    for tab, pills in (("waiting", []), ("running", ["Scheduled"]), ("finished", ["Cancelled", "Empty"])):
        expect(visit(f"?tab={tab}&meta=team%3D{team}").locator(".where .pill")).to_have_text(pills)
    becomes(visit(f"/{empty}"), "Empty")
    assert [visit(f"/{empty}/{tab}").locator(".meta").count() for tab in ("steps", "history")] == [1, 1]
    expect(visit(f"/{delayed}").locator(".ask h2")).to_have_text("Its run starts in 2 hours")
    page = visit(f"/{cancelled}")
    becomes(page, "Cancelled")
    press(page, "Continue the run")
    becomes(page, "Running")
    hold.unlink()
    becomes(page, "Finished")
    assert office.values(cancelled)["text"].endswith("Finis")
