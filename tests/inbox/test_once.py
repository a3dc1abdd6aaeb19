"""Each thing that a person does happens once, in their name, and beside what others did. In Chromium."""

from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.inbox.conftest import sign_in
from tests.inbox.test_pages import REFUND, becomes, box, press
from tests.support.server import until


def lose_the_reply(page, action):
    """The server gets the next such request, and the page an error."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(f"**/{action}", lose, times=1)


def test_a_key_that_is_held_approves_one_breakpoint(office, visit):
    thread = office.run("two_stops", {"subject": "Letter"})
    page = visit(f"/{thread}")
    page.keyboard.down("Control")
    page.keyboard.down("Enter")
    expect(page.locator(".ask h2")).to_have_text("Review before “Post” runs")
    for _ in range(5):
        page.keyboard.down("Enter")
    assert page.locator("form[inert]").count() == 0
    page.keyboard.up("Enter")
    page.keyboard.up("Control")
    assert (office.values(thread)["done"], office.audit(thread)) == ("sign", [("answer", "ana", None)])


def test_a_start_form_that_is_sent_twice_starts_one_run(office, visit):
    page, subject = visit("/-/new?graph=two_stops", by="root"), uuid4().hex
    box(page, "Subject").fill(subject)
    held = []
    page.route("**/new", lambda route: held.append(route))
    page.get_by_role("button", name="Start").dblclick()
    page.keyboard.press("Control+Enter")
    until(lambda: page.title() and held)  # Playwright handles a route only while it is asked for something.
    [slow] = held
    slow.fetch()
    slow.abort()
    page.unroute("**/new")
    expect(page.locator(".problem")).to_contain_text("safe to send it again")
    press(page, "Start")
    expect(page.locator(".toast")).to_have_text("This form had started a run already.")
    becomes(page, "Waiting")
    [thread] = office.api("/threads/search", {"values": {"subject": subject}})
    assert len(office.api(f"/threads/{thread['thread_id']}/runs")) == 1


def test_a_page_does_nothing_in_a_name_that_it_does_not_show(office, visit):
    thread = office.run("refund", REFUND)
    page = visit(f"/{thread}")
    sign_in(page, office, "ben")
    press(page, "Approve and continue")
    expect(page.locator(".problem")).to_contain_text(
        "opened as ana, but this browser is now signed in as ben"
    )
    assert office.audit(thread) == []


def test_a_save_or_an_approval_whose_reply_was_lost_is_the_persons_own(office, visit):
    thread = office.run("two_stops", {"subject": "Letter"})
    page = visit(f"/{thread}", by="root")
    page.route("**/pulse", lambda route: route.abort())
    box(page, "Subject").fill("Parcel")
    lose_the_reply(page, "save")
    press(page, "Save")
    expect(page.locator(".problem")).to_be_visible()
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text("Your change had been saved already.")
    lose_the_reply(page, "continue")
    press(page, "Approve and continue")
    expect(page.locator(".problem")).to_be_visible()
    press(page, "Approve and continue")
    expect(page.locator(".toast")).to_have_text("You had continued it already.")
    page.unroute("**/pulse")
    expect(page.locator(".ask h2")).to_have_text("Review before “Post” runs")
    assert office.audit(thread) == [("edit", "root", None), ("answer", "root", None)]


def edit_as_ana(office, thread, change):
    state = office.api(f"/threads/{thread}/state?subgraphs=true")
    state = state["tasks"][0]["state"] or state
    values = {name: state["values"][name] for name in ("customer", "voyage")}
    change(values)
    place = {"checkpoint_ns": state["checkpoint"]["checkpoint_ns"]}
    office.api(f"/threads/{thread}/edit", {"values": values, "checkpoint": place}, by="ana")


@pytest.mark.parametrize("graph", ["booking", "nested_booking"])
def test_two_peoples_changes_merge_by_member_and_item(office, visit, graph):
    def change(values):
        values["customer"]["name"] = "Bob"
        values["voyage"]["stops"] = [{"port": "Mull"}, {"port": "Coll"}]

    thread = office.run(graph, {"subject": "Trip"})
    page = visit(f"/{thread}", by="root")
    box(page, "Street").first.fill("Pier 3")
    box(page, "Day").nth(1).fill("2027-01-18")
    edit_as_ana(office, thread, change)
    press(page, "Save")
    expect(page.locator(".stale")).to_contain_text("Saving it keeps these changes too.")
    press(page, "Save my changes too")
    press(page, "Approve and continue")
    becomes(page, "Finished")
    values = office.values(thread)
    assert (values["customer"]["name"], values["customer"]["street"]) == ("Bob", "Pier 3")
    assert values["voyage"]["stops"] == [{"port": "Mull", "day": "2027-01-18"}, {"port": "Coll", "day": None}]


def test_starting_on_what_another_changed_warns_even_after_the_banner(office, visit):
    thread = office.run("booking", {"subject": "Trip"})
    page = visit(f"/{thread}", by="ben")
    edit_as_ana(office, thread, lambda values: values["customer"].update(name="Bob"))
    box(page, "Street").first.fill("Pier 3")
    expect(page.locator(".stale")).to_contain_text("Saving it keeps these changes too.")
    page.route("**/{diff,pulse}", lambda route: route.abort())  # He is quicker than the banner.
    box(page, "Name").fill("Boris")
    press(page, "Save my changes too")
    expect(page.locator(".stale")).to_contain_text("replaces their version of Customer → Name")
    assert office.values(thread)["customer"]["name"] == "Bob"
    press(page, "Save my changes too")
    expect(page.locator(".toast")).to_have_text("Saved.")
    assert office.values(thread)["customer"]["name"] == "Boris"
