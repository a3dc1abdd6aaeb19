"""What is typed into a form reaches the next step with its declared class, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.inbox.test_pages import becomes, box, press


def group(page, name):
    return page.get_by_role("group", name=name, exact=True)


def test_members_that_were_none_and_new_items_get_their_classes(office, visit):
    thread = office.run("booking", {"subject": "Trip"})
    page = visit(f"/{thread}")
    box(page, "Born").fill("1990-02-03")
    page.get_by_role("combobox", name="Size").select_option("Large")
    box(page, "Credit").fill("10.50")
    page.get_by_role("combobox", name="Is member").select_option("No")
    page.get_by_label("Leave Billing empty").uncheck()
    box(page, "Street").nth(1).fill("Pier 3")
    box(page, "Since").first.fill("20200102")
    page.get_by_label("Leave Shipping empty").check()
    box(page, "First").fill("2027-01-16")
    box(page, "Last").fill("2027-01-20")
    for name, field, port in (("Stops", "Voyage", "Skye"), ("Loose", "Loose", "Rum")):
        press(page, f"Add to {name}")
        box(group(page, field), "Port").last.fill(port)
        box(group(page, field), "Day").last.fill("2027-01-18")
    expect(box(page, "Leaves")).to_have_value("2027-01-15 09:30 Europe/Paris")
    box(page, "Leaves").fill("2027-07-15 11:00")
    press(page, "Save and continue")
    becomes(page, "Finished")
    assert office.values(thread)["seen"] == (
        "[Customer(name='Bo', street='Quay 1', born=datetime.date(1990, 2, 3), size=<Size.LARGE: 'large'>, "
        "credit=Decimal('10.50'), is_member=False, "
        "billing=Address(street='Pier 3', since=datetime.date(2020, 1, 2)), shipping=None), "
        "Voyage(first=datetime.date(2027, 1, 16), last=datetime.date(2027, 1, 20), "
        "stops=[Stop(port='Oban', day=None), Stop(port='Mull', day=None), "
        "Stop(port='Skye', day=datetime.date(2027, 1, 18))]), "
        "datetime.datetime(2027, 7, 15, 11, 0, tzinfo=zoneinfo.ZoneInfo(key='Europe/Paris')), "
        "[Stop(port='Iona', day=None), Stop(port='Rum', day=datetime.date(2027, 1, 18))]]"
    )


def test_eight_digits_are_a_day_in_the_old_zone(office, visit):
    thread = office.run("booking", {"subject": "Trip"})
    box(page := visit(f"/{thread}"), "Leaves").fill("20270116")
    press(page, "Save and continue")
    becomes(page, "Finished")
    assert (
        "(2027, 1, 16, 0, 0, tzinfo=zoneinfo.ZoneInfo(key='Europe/Paris'))" in office.values(thread)["seen"]
    )


def test_a_refusal_is_in_plain_words_beside_the_member(office, visit):
    thread = office.run("booking", {"subject": "Trip"})
    page = visit(f"/{thread}")
    for name, text, words in (
        ("Name", "bo", "A name begins with a capital"),
        ("Credit", "1.234", "Enter at most 2 digits after the point."),
        ("Credit", "ten", "Enter a number, such as 1200 or 12.5."),
        ("Born", "1990-02-30", "Enter a date that exists, written like 2027-01-16."),
    ):
        box(page, name).fill(text)
        press(page, "Save")
        expect(page.locator(".problem")).to_have_text(words)
        expect(box(page, name)).to_have_attribute("aria-invalid", "true")
        press(page, "Undo changes to Customer")
    assert office.audit(thread) == []


@pytest.mark.parametrize(("graph", "seen"), [("signup", "Bo"), ("reminder", "Dear Bo")])
def test_the_start_form_takes_only_what_the_graph_can_start_with(office, visit, graph, seen):
    page = visit(f"/-/new?graph={graph}", by="root")
    for name, day, refused, words in (
        (" ", "2027-01-16", "Name", "Fill this in."),
        ("Bo", "", "Day", "Fill this in."),
        ("Bo", "16 Jan", "Day", "Enter a date that exists, written like 2027-01-16."),
    ):
        box(page, "Name").fill(name)
        box(page, "Day").fill(day)
        press(page, "Start")
        expect(page.locator(".problem")).to_have_text(words)
        expect(box(page, refused)).to_be_focused()
    box(page, "Day").fill("20270116")
    press(page, "Start")
    becomes(page, "Finished")
    [thread] = office.api("/threads/search", {"metadata": {"graph_id": graph}})
    assert thread["values"]["seen"] == f"{seen}, 16 January 2027"
