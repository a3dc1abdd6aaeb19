"""Reviewing and correcting tool-calling agents, in Chromium, with a model that streams from loopback."""

import pytest
from playwright.sync_api import expect

from tests.inbox.agency import TRIP, agency
from tests.inbox.test_once import lose_the_reply
from tests.inbox.test_pages import becomes, box, press

SELECT = """(element, text) => {
  const node = [...element.childNodes].find((child) => child.textContent.includes(text));
  const start = node.textContent.indexOf(text);
  getSelection().setBaseAndExtent(node, start, node, start + text.length);
}"""


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with agency(tmp_path_factory.mktemp("agency")) as server:
        yield server


def booked(seats):
    return ["book_ferry", {"seats": seats, "day": "Friday"}]


def mailed(seats):
    return ["send_email", {"to": "bo@example.com", "body": f"We have {seats} seats."}]


def decide(page, decision):
    page.get_by_role("radio", name=decision).check()
    press(page, "Send answer")


def correct_the_figure(office, visit):
    """The main path: from a wrong figure in the answer, to the search that gave it, to what acts again."""
    office.acts()
    page = visit("/-/new?graph=travel", by="root")
    press(page, "Start")
    expect(page.locator(".problem")).to_have_text("Write a message.")
    box(page, "User message").fill(TRIP["messages"][0]["content"])
    press(page, "Start")
    becomes(page, "Finished")
    thread = page.url.rpartition("/")[2]
    assert office.acts() == [booked(120), mailed(120)]
    page = visit(f"/{thread}")
    page.locator(".answer td").last.evaluate(SELECT, "120")
    page.get_by_role("link", name="Where did this come from?").click()
    expect(page.locator(".event.open .step-head strong")).to_have_text("Search")
    expect(box(page, "Returned")).to_be_focused()
    page.keyboard.type("180")

    forecast = page.locator("[data-forecast]")
    expect(forecast.locator(".allow label")).to_have_text(["Allow Book ferry", "Allow Send email"])
    again = ["Researcher", "The model \u00d7 2", "The model, in Researcher", "Book ferry", "Send email"]
    assert sorted(forecast.locator(".reasons strong").all_inner_texts()) == sorted(again)
    assert not any(word in forecast.inner_text() for word in ("iddleware", "call limit", "line ", "_"))
    page.get_by_label("Allow Send email").check()
    expect(forecast.locator('[data-verdict="ask"] strong')).to_have_text(["Book ferry"])
    press(page, "Confirm and run")

    expect(page.locator(".question h2")).to_have_text(["Call “Book ferry” again?"])
    expect(page.locator(".question .before dd")).to_have_text(["120", "Friday"])
    expect(page.locator(".question .after dd")).to_have_text(["180", "Friday"])
    assert office.acts() == [mailed(180)]
    decide(page, "Call it again")
    becomes(page, "Finished")
    assert office.acts() == [booked(180)]
    assert "180 people" in office.values(thread)["messages"][-1]["content"]
    assert office.provider.requests[-1].body["stream"]
    expect(page.locator("[data-superseded] li", has_text="Book ferry")).to_contain_text("Booked 120 seats")
    expect(page.locator("[data-superseded] li")).to_have_count(2)

    page.get_by_role("link", name="History", exact=True).click()
    expect(page.locator("[data-decision] h3")).to_have_text(["Allowed a repeat of “Book ferry”"])
    expect(page.locator(".audit .deed").last).to_contain_text("ana corrected the result of “Search”")
    expect(page.locator("[data-decision] dd")).to_have_text(["180", "Friday"])
    assert [entry[:2] for entry in office.audit(thread)] == [("correction", "ana"), ("answer", "ana")]


def test_a_wrong_figure_is_traced_and_corrected_and_a_tool_asks_before_it_acts_again(office, visit):
    correct_the_figure(office, visit)


def test_the_timeline_shows_what_was_said_and_done_and_folds_the_rest(office, visit):
    thread = office.run("travel", TRIP)
    page = visit(f"/{thread}/steps")
    titles = page.locator(".step-head > strong:visible")
    done = ["Model", "Book ferry", "Send email", "Model"]
    expect(titles).to_have_count(7)
    assert sorted(titles.all_inner_texts()) == sorted(["Input", "Model", "Researcher", *done])
    expect(page.locator(".event", has_text="Booked 120")).to_contain_text("Seats: 120")
    researcher = page.locator(".event:has(.fold)")
    expect(researcher.locator("small").first).to_contain_text("30 tokens")
    researcher.get_by_text("3 steps inside").click()
    expect(researcher.locator(".fold .step-head > strong")).to_have_text(["Model", "Search", "Model"])

    answer = page.locator(".markdown").last
    expect(answer.locator("strong")).to_have_text("booked")
    expect(answer.locator("a")).to_have_attribute("href", "https://example.com/times")
    expect(answer).to_contain_text('<b id="injected">')
    expect(page.locator("main img, #injected")).to_have_count(0)
    page.get_by_role("link", name="plumbing steps").click()
    expect(page.locator(".plumbing").first).to_contain_text("Model call limit: before model")
    expect(visit(f"/{thread}/origin?text=mermaids").locator("[data-missing]")).to_contain_text("“mermaids”")


def test_a_models_answer_is_corrected_in_place_and_only_an_admin_sees_its_request(office, visit):
    thread = office.run("travel", TRIP)
    address = f"/{thread}/origin?text=It+carries"
    expect(visit(address, by="root").locator(".request")).to_contain_text("code word plover")
    page = visit(address)
    assert "plover" not in page.content()
    expect(visit(f"/{thread}/steps?q=plover").locator(".event")).to_have_count(0)
    office.acts()
    box(visit(address), "Assistant message").fill("It carries 90 passengers.")
    press(page, "Confirm and run")
    expect(page.locator(".question h2")).to_have_count(2)
    assert sorted(page.locator(".question h2").all_inner_texts()) == [
        "Call “Book ferry” again?",
        "Call “Send email” again?",
    ]
    page.locator(".question", has_text="Send email").get_by_role("radio", name="Do not call it").check()
    page.locator(".question", has_text="Book ferry").get_by_role("radio", name="Always").check()
    press(page, "Send answers")
    becomes(page, "Finished")
    assert office.acts() == [booked(90)]
    expect(page.locator("[data-declined]")).to_contain_text("“Send email”")


def test_a_call_is_locked_for_one_who_may_not_change_what_its_step_wrote(office, visit):
    page = visit(f"/{office.run('locked', TRIP)}/origin?text=120")
    expect(page.locator(".event.open .lock")).to_contain_text("You may not change")
    expect(page.locator("textarea")).to_have_count(0)
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator("[data-all-locked]")).to_contain_text("editable")


def test_each_call_of_a_careful_agent_is_approved_edited_or_rejected(office, visit):
    def opened():
        office.acts()
        page = visit(f"/{office.run('careful', TRIP)}")
        assert office.acts() == [mailed(120)]
        return page

    page = opened()
    expect(page.locator(".choices b")).to_have_text(["Approve", "Edit", "Reject", "Respond"])
    page.get_by_role("radio", name="Reject").check()
    box(page, "Tell the assistant why (optional)").fill("Too many")
    press(page, "Send answer")
    becomes(page, "Finished")
    assert office.acts() == [] and "Too many" in office.provider.requests[-1].text

    opened().get_by_role("radio", name="Edit").check()
    box(page.locator(".question"), "Seats").fill("12")
    press(page, "Send answer")
    becomes(page, "Finished")
    assert office.acts() == [booked(12)]
    page.get_by_role("link", name="History", exact=True).click()
    expect(page.locator("[data-decision] > h3")).to_have_text("Edited and approved “Book ferry”")
    expect(page.locator("[data-decision] :is(del, ins)")).to_have_text(["120", "12"])

    decide(opened(), "Approve")
    becomes(page, "Finished")
    assert office.acts() == [booked(120)]

    # After a correction, the agent's own question stands in for the one about an effect.
    visit(page.url.partition("/inbox")[2] + "/origin?text=120")
    box(page, "Returned").fill("The Glimmer carries 60 passengers.")
    page.get_by_label("Allow Send email").check()
    press(page, "Confirm and run")
    expect(page.locator(".question .calls").locator("del, ins")).to_have_text(["120", "60"])
    decide(page, "Approve")
    becomes(page, "Finished")
    assert office.acts() == [booked(60), mailed(60)]


def test_a_subagent_asks_and_tools_with_typed_arguments_and_results_are_edited_as_forms(office, visit):
    office.acts()
    thread = office.run("expenses", {"messages": "Pay my hotel."})
    expect(visit(f"/{thread}").locator("[data-asker]")).to_contain_text("The subagent in “Audit”")
    page = visit(f"/{thread}/steps")
    expect(page.locator(".step-head > strong:visible")).to_have_text(["Input", "Model", "Audit", "Model"])
    decide(visit(f"/{thread}"), "Approve")

    expect(page.locator(".question h2")).to_have_text("Allow the tool “Pay”?")
    page.get_by_role("radio", name="Edit").check()
    box(page.locator(".question"), "On").fill("tomorrow")
    press(page, "Send answer")
    expect(page.locator(".problem")).to_contain_text("Enter a date")
    box(page.locator(".question"), "On").fill("20270201")
    page.get_by_role("combobox", name="By").select_option("Cash")
    press(page, "Send answer")
    becomes(page, "Finished")
    assert office.acts() == [["pay", {"amount": 1250.5, "on": "datetime.date(2027, 2, 1)", "by": "cash"}]]
    expect(page.locator('[data-speaker="Tool"] > .speaker')).to_have_text(
        ["Result of Audit", "Result of Pay"]
    )
    assert "Hitl" not in page.content() and "Jump to" not in page.content()

    page.locator(".answer strong").evaluate(SELECT, "1,250.50")
    page.get_by_role("link", name="Where did this come from?").click()
    expect(box(page, "Total")).to_be_focused()
    paid = page.locator(".event.tool", has_text="Transfer T-1")
    expect(paid.locator(".excerpt").last).to_have_text("Transfer T-1 is made. Paid: 1250.5")
    expect(page.locator(".event.step")).to_have_count(0)
    page.keyboard.type("980.25")
    expect(page.locator(".field-diff").locator("del, ins")).to_have_text(["1250.5", "980.25"])
    page.route("**/pulse", lambda route: route.abort())
    lose_the_reply(page, "correct")
    press(page, "Confirm and run")
    expect(page.locator(".problem")).to_be_visible()
    press(page, "Confirm and run")
    expect(page.locator(".toast")).to_have_text("Your change had been saved already.")
    page.unroute("**/pulse")
    expect(page.locator(".question .after dd")).to_contain_text(["980.25"])
    results = [request.last for request in office.provider.requests]
    assert '{"number": 12500, "vendor": "Hotel Fjord", "total": 980.25}' in results
    decide(page, "Approve")
    becomes(page, "Finished")
    assert office.acts() == [["pay", {"amount": 980.25, "on": "datetime.date(2027, 1, 16)", "by": "bank"}]]

    visit(f"/{thread}/origin?text=Transfer+T-1")
    expect(page.locator(".event.open textarea")).to_have_count(2)
    box(page, "Paid").fill("975.10")
    press(page, "Confirm and run")
    expect(page.locator("[data-outcome] .after ins")).to_have_text("975.10")
    assert (office.values(thread)["paid"], office.acts()) == ("975.10", [])

    visit(f"/{thread}/origin?text=Fjord").get_by_role("link", name="Edit it as text").click()
    box(page, "Returned").fill('{"total": 5}')
    expect(page.locator("[data-confirm]")).to_be_enabled()
    expect(page.locator(".field-diff ins")).to_have_text(["5"])


def test_a_failure_names_the_tool(office, visit):
    thread = office.run("expenses", {"messages": "Pay my hotel."})
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 1, "on": "1999-01-01"}}}
    for decision in ({"type": "approve"}, edit):
        resume = {"assistant_id": "expenses", "command": {"resume": {"decisions": [decision]}}}
        office.api(f"/threads/{thread}/runs/wait", resume)
    expect(visit(f"/{thread}").locator(".ask.failed h2")).to_have_text("“Pay” failed")
