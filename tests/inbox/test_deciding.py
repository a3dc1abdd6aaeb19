"""Outdated questions, handed-over arguments and rejections, in Chromium."""

from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.inbox.test_pages import REFUND, becomes, box, press


@pytest.fixture
def ledger(tmp_path):
    """The file in which the graphs note each amount that they pay."""
    (path := tmp_path / "ledger").touch()
    return path


def fifty(ledger):
    return {"subject": f"Invoice {uuid4().hex}", "amount": 50, "ledger": str(ledger)}


def say_yes(page):
    page.get_by_role("radio", name="Yes").check()
    press(page, "Send answer")


def save_amount(page, amount):
    box(page, "Amount").fill(amount)
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text("Saved.")


def reject(page, reason):
    page.get_by_text("Reject this run").click()
    box(page, "Reason for rejecting").fill(reason)
    press(page, "Reject")


def test_a_question_from_before_an_edit_is_asked_again_before_it_is_answered(office, visit, ledger):
    given = fifty(ledger)
    thread, search = office.run("nested_payment", given), f"?q={given['subject'].split()[1]}"
    expect(visit(search).locator(".rows")).to_contain_text("Pay 50?")
    save_amount(visit(f"/{thread}", by="ben"), "5000")

    expect(visit(search).locator(".rows .what > span")).to_have_text(
        "Outdated question: ben changed the details after it was asked"
    )
    page = visit(f"/{thread}")
    card = page.locator("[data-outdated]")
    expect(card).to_contain_text("ben edited Amount")
    expect(card.locator("del, ins")).to_have_text(["50", "5000"])
    expect(page.locator("[data-question]")).to_have_count(0)
    assert office.audit(thread) == [("edit", "ben", None)]

    press(page, "Ask again")
    expect(page.locator(".question h2")).to_have_text("Pay 5000?")
    assert ledger.read_text() == ""
    say_yes(page)
    becomes(page, "Finished")
    assert ledger.read_text() == "5000\n"
    deeds = ["ana answered", "ana had the question asked again", "ben edited Amount"]
    expect(visit(f"/{thread}/history").locator(".audit .deed > span")).to_have_text(deeds)


def test_a_card_that_says_fifty_does_not_pay_what_was_saved_since(office, visit, ledger):
    thread = office.run("payment", fifty(ledger))
    page = visit(f"/{thread}")
    head = office.api(f"/threads/{thread}/edit", {"values": {"amount": 5000}}, by="ben")["checkpoint_id"]
    say_yes(page)
    expect(page.locator(".stale")).to_contain_text("ben edited Amount")
    # Nor does a form that names the latest version, as one made by hand could.
    page.locator("[data-thread]").evaluate(
        "(form, head) => form.dataset.base = form.dataset.expect = head", head
    )
    press(page, "Send answer")
    expect(page.locator(".problem")).to_contain_text("This question is outdated")
    press(page, "Show the latest")
    expect(page.locator("[data-outdated]")).to_contain_text("Pay 50?")
    assert ledger.read_text() == ""


def test_saving_never_lets_a_node_go_on_that_no_longer_asks(office, visit, ledger):
    page = visit(f"/{office.run('payment', fifty(ledger))}")
    box(page, "Amount").fill("5")
    expect(page.locator(".primary:visible")).to_have_text(["Save"])
    page.keyboard.press("Control+Enter")
    expect(page.locator("[data-outdated]")).to_be_visible()
    assert ledger.read_text() == ""
    press(page, "Ask again")
    becomes(page, "Finished")
    assert ledger.read_text() == "5\n"


def test_an_argument_that_no_edit_reaches_is_shown_as_handed_over(office, visit, ledger):
    page = visit(f"/{office.run('handed', fifty(ledger))}")
    save_amount(page, "5")
    card = page.locator("[data-handed-over]")
    expect(card.locator("h3")).to_have_text("To Office / Pay")
    expect(card.locator("dt:text-is('Amount') + dd")).to_have_text("50")
    press(page, "Approve and continue")
    becomes(page, "Finished")
    expect(card).to_have_count(0)
    assert ledger.read_text() == "50\n"


@pytest.mark.parametrize("graph", ["nested_payment", "handed"])
def test_a_question_or_a_breakpoint_is_rejected_with_a_reason(office, visit, ledger, graph):
    given = fifty(ledger)
    page = visit(f"/{(thread := office.run(graph, given))}")
    box(page, "Amount").fill("not a number")
    reject(page, "<b>Not</b> ours")
    becomes(page, "Rejected")
    expect(page.locator("[data-rejection] blockquote")).to_have_text("<b>Not</b> ours")
    assert (ledger.read_text(), office.values(thread)) == ("", given)
    assert office.audit(thread) == [("rejection", "ana", "<b>Not</b> ours")]
    listed = visit(f"?tab=finished&q={given['subject'].split()[1]}").locator(".rows")
    expect(listed).to_contain_text("Rejected by ana: <b>Not</b> ours")


def test_a_failed_run_is_dismissed(office, visit):
    thread = office.run("order", {"customer": "??"})
    page = visit(f"/{thread}")
    page.get_by_text("Dismiss this run").click()
    box(page, "Reason for dismissing").fill("no such customer")
    page.keyboard.press("Control+Enter")
    becomes(page, "Rejected")
    expect(page.locator(".error-text")).to_have_count(0)
    assert office.api(f"/threads/{thread}")["status"] == "idle"
    assert office.audit(thread) == [("rejection", "ana", "no such customer")]


def test_a_run_that_failed_before_its_first_step_is_dismissed(office, visit):
    thread = office.run("unbuildable", {"subject": "Budget"})
    page = visit(f"/{thread}")
    page.get_by_text("Dismiss this run").click()
    press(page, "Dismiss")
    expect(page.locator("[data-dismissal]")).to_have_text("ana dismissed it")
    expect(visit(f"?tab=failed&q={thread}").locator(".count")).to_have_text(["0", "0", "0", "1"])


def test_a_rejected_correction_lists_the_edits_that_it_left_behind(office, visit):
    thread = office.run("refund", REFUND)
    office.run("refund", thread=thread)
    office.api(f"/threads/{thread}/edit", {"values": {"draft": "By hand"}}, by="ben")
    first = office.api(f"/threads/{thread}/steps")[0]["id"]
    office.api(f"/threads/{thread}/correct", {"step": first, "values": {"draft": "Corrected"}})
    page = visit(f"/{thread}")
    reject(page, "")
    expect(page.locator("[data-rejection] [data-left-behind]")).to_contain_text("ben edited Draft")
    expect(page.locator("[data-late-edits]")).to_have_count(0)
    expect(visit(f"/{thread}/history").locator("[data-left-behind] ins")).to_contain_text(["By hand"])
