"""Failures, a run that is cut off, long names and small screens, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.inbox.test_pages import becomes

STICKING_OUT = """() => [...document.querySelectorAll(".top .wrap > *, .tabs a, .bar button, .filters > *")]
  .filter((element) => element.checkVisibility())
  .filter((element) => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    const next = element.nextElementSibling?.getBoundingClientRect();
    const overlaps = next?.width && next.left < right - 1 && next.top < bottom - 1 && next.bottom > top;
    return left < 0 || right > innerWidth || overlaps;
  }).map((element) => element.textContent)"""
OVERFLOWING = """(nodes) => nodes.filter((node) => {
  const [box, name] = ["rect", ".title"].map((part) => node.querySelector(part).getBoundingClientRect());
  return name.left < box.left || name.right > box.right || name.top < box.top || name.bottom > box.bottom;
}).map((node) => node.dataset.node)"""


def test_a_failure_shows_its_message(office, visit):
    thread = office.run("quota", {"subject": "Budget"})
    expect(visit(f"/{thread}").locator(".error-text")).to_have_text("The monthly quota is used up (Quota)")
    expect(visit(f"?tab=failed&q=monthly+{thread}").locator(".rows")).to_contain_text(
        "monthly quota is used up"
    )


def test_node_names_are_words_that_stay_in_their_boxes(office, visit):
    nodes = visit(f"/{office.run('long_names', {'subject': 'Names'})}").locator(".node:not(.end)")
    names = ["Human in the loop: after model", "W" * 16, "確認して送信するまでの手順", "PII filter"]
    expect(nodes.locator(".title")).to_have_text(names)
    assert nodes.evaluate_all(OVERFLOWING) == []


@pytest.fixture
def phone(tab):
    size = tab.viewport_size
    tab.set_viewport_size({"width": 320, "height": 640})
    yield
    tab.set_viewport_size(size)


def test_every_page_fits_320_pixels(office, visit, phone):
    thread = office.run("agency", {"topic": "The Glimmer ferry: " + "unbroken" * 30})
    step = office.api(f"/threads/{thread}/steps")[0]["id"]
    for path in ("", "/-/new", *(f"/{thread}{tab}" for tab in ("", "/steps", f"/steps/{step}", "/history"))):
        page = visit(path, by="root")
        assert (page.evaluate(STICKING_OUT), page.locator("html").evaluate("e => e.scrollWidth")) == ([], 320)


def test_after_a_restart_the_live_view_shows_the_new_attempt_alone(office, visit, tmp_path):
    (hold := tmp_path / "hold").touch()
    page = visit("/-/new?graph=story", by="root")
    page.get_by_label("Hold").fill(str(hold))
    page.get_by_role("button", name="Start").click()
    output = page.locator(".live li:not(.done) .prose")
    expect(output).to_have_text("The lighthouse is 30 metres tall.")
    output.evaluate("element => element.dataset.attempt = 1")
    office.kill()
    office.start()
    expect(page.locator(".live li:not(.done) .prose:not([data-attempt])")).to_contain_text("tall.")
    expect(output).to_have_text("The lighthouse is 30 metres tall.")
    hold.unlink()
    becomes(page, "Finished")
