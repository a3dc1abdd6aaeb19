"""What the pages tell a person about the state of things, and about what their buttons do."""

import pytest
from playwright.sync_api import expect

from tests.inbox.test_pages import FERRY, becomes, box, press

IS_UNCOVERED = """element => {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  const shown = [top + 2, bottom - 2].map((y) => document.elementFromPoint((left + right) / 2, y));
  return shown.every((found) => element.contains(found));
}"""


def raise_the_figure(page):
    box(page, "Research 1").fill(box(page, "Research 1").input_value().replace("120", "180"))
    expect(page.locator(".field-diff ins")).to_have_text("180")


@pytest.fixture
def finished(office):
    return office.run("agency", thread=office.run("agency", FERRY))


@pytest.fixture
def laptop(tab):
    size = tab.viewport_size
    tab.set_viewport_size({"width": 1280, "height": 800})
    yield
    tab.set_viewport_size(size)


def test_an_edit_of_a_finished_thread_is_flagged_until_its_step_is_corrected(office, visit, finished):
    page = visit(f"/{finished}")
    notice = page.locator("[data-late-edits]")
    raise_the_figure(page)
    press(page, "Save")
    expect(notice).to_be_in_viewport()
    expect(visit(f"/{finished}", by="ben").locator("main")).to_contain_text("Nothing ran again")
    page.get_by_role("link", name="Correct what “Researcher” wrote").click()
    raise_the_figure(page)
    press(page, "Confirm and run")
    press(page, "Approve and continue")
    becomes(page, "Finished")
    expect(notice).to_have_count(0)
    assert "120" not in str(office.values(finished))


def test_an_edit_that_later_steps_used_or_that_was_taken_back_is_not_flagged(office, visit):
    thread = office.run("agency", FERRY)
    office.api(f"/threads/{thread}/edit", {"values": {"headline": "Used"}})
    office.run("agency", thread=thread)
    for headline, notices in (("Used", 0), ("Late", 1), ("Used", 0)):
        office.api(f"/threads/{thread}/edit", {"values": {"headline": headline}})
        expect(visit(f"/{thread}").locator("[data-late-edits]")).to_have_count(notices)


def test_a_late_edit_of_the_input_offers_no_step(office, visit):
    thread = office.run("order", thread=office.run("order", {"customer": "Bo"}))
    office.api(f"/threads/{thread}/edit", {"values": {"customer": "Cy"}})
    expect(visit(f"/{thread}").locator("[data-late-edits]")).to_contain_text("only a new run")


@pytest.mark.parametrize(
    ("graph", "input", "options", "step", "values", "expected"),
    [
        ("agency", FERRY, {}, "researcher", {"research": ["New"]}, ["before writer"]),
        ("nested", {"topic": "A"}, {}, "take_notes", {"notes": "New"}, ["before drafting/compose"]),
        ("story", {"hold": "none"}, {}, "research", {"facts": "New"}, []),
        (
            "story",
            {"hold": "none"},
            {"interrupt_after": "*"},
            "research",
            {"facts": "New"},
            ["after research", "after write"],
        ),
    ],
)
def test_a_preview_names_the_breakpoints_ahead(office, graph, input, options, step, values, expected):
    path = f"/threads/{office.api('/threads', {})['thread_id']}"
    office.api(f"{path}/runs/wait", {"assistant_id": graph, "input": input, **options})
    id = next(one["id"] for one in office.api(f"{path}/steps") if one["node"] == step)
    found = office.api(f"{path}/preview", {"step": id, "values": values})["breakpoints"]
    assert [f"{one['when']} {'/'.join([*one['path'], one['node']])}" for one in found] == expected


def test_a_breakpoint_behind_the_corrected_step_is_not_forecast(office, finished):
    fix = {"step": "writer", "values": {"draft": ["New"]}}
    assert office.api(f"/threads/{finished}/preview", fix)["breakpoints"] == []


def test_on_a_laptop_the_diff_and_one_main_button_are_in_sight(office, visit, laptop):
    page = visit(f"/{office.run('agency', FERRY)}")
    raise_the_figure(page)
    main = page.locator(".primary:visible")
    expect(main).to_have_text(["Save and continue"])
    expect(page.locator(".bar")).to_contain_text("Save leaves the thread waiting")
    assert page.locator(".field-diff .diff").evaluate(IS_UNCOVERED) and main.evaluate(IS_UNCOVERED)
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    assert main.evaluate(IS_UNCOVERED)


def test_a_refused_token_is_told_from_none(visit):
    page = visit("", by=None)
    expect(page.locator("main")).not_to_contain_text("no longer accepted")
    visit("")
    [cookie] = [cookie for cookie in page.context.cookies() if "token" in cookie["name"]]
    page.context.add_cookies([{**cookie, "value": "rdt_revoked"}])
    page.reload()
    expect(page.locator("main")).to_contain_text("Your token is no longer accepted")
