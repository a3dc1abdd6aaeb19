"""The inbox in Chromium, against a real server."""

import re
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect

FERRY = {"topic": "The Glimmer ferry: passengers, timetable and fares"}
REFUND = {"customer": "Bo", "amount": 80}
MARKUP = '</textarea><b id="injected">bold</b><script>document.title = "ran"</script> {{ 7 * 7 }} &amp;'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def box(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def becomes(page, status):
    expect(page.locator("[data-status]")).to_have_text(status)


def test_an_edit_shows_its_diff_and_is_saved_with_the_approval(office, visit):
    thread = office.run("refund", REFUND)
    page = visit(f"/{thread}")
    expect(page.locator('[data-node="publish"]')).to_contain_text("Up next")
    box(page, "Draft").fill("Dear Bo, we are sorry. Refunds take 7 days.")
    expect(page.locator("del")).to_have_text("14")
    expect(page.locator("ins")).to_have_text("7")
    box(page, "Reason").fill("policy changed")
    press(page, "Save and continue")
    becomes(page, "Finished")
    assert office.values(thread)["published"] == "Dear Bo, we are sorry. Refunds take 7 days. Amount: 80."
    assert office.audit(thread) == [("edit", "ana", "policy changed"), ("answer", "ana", "policy changed")]


def test_a_finished_run_is_corrected_previewed_and_compared(office, visit):
    thread = office.run("agency", thread=office.run("agency", FERRY))
    page = visit(f"/{thread}")
    page.get_by_role("link", name="Correct a step").click()
    page.get_by_role("link", name="Researcher").click()
    box(page, "Research 1").fill(box(page, "Research 1").input_value().replace("120", "180"))
    expect(page.locator('[data-node="writer"]')).to_contain_text("Runs again")
    expect(page.locator('[data-node="headliner"]')).to_contain_text("Reused")
    expect(page.locator("[data-breakpoints]")).to_contain_text("will pause for approval before “Writer”,")
    assert "120" in office.values(thread)["final"]
    press(page, "Confirm and run")
    press(page, "Approve and continue")
    expect(page.locator("[data-outcome] .before del")).to_have_text(["120"] * 3)
    expect(page.locator("[data-outcome] .after ins")).to_have_text(["180"] * 3)
    assert "120" not in str(office.values(thread))

    page.get_by_role("link", name="History").click()
    deeds = ["ana let it continue", "ana corrected Research", "root let it continue"]
    expect(page.locator(".audit .deed > span")).to_have_text(deeds)
    expect(page.locator("[data-decision] h3")).to_have_text(["Approved “Writer” to run"] * 2)
    page.get_by_role("link", name="Compare with current").click()
    page.get_by_role("link", name="Earlier timeline").click()
    expect(page.locator(".timeline")).to_contain_text("120 passengers")


def test_tokens_appear_while_a_correction_runs(office, visit, tmp_path):
    hold = tmp_path / "hold"
    page = visit(f"/{office.run('story', {'topic': 'Lighthouse', 'hold': str(hold)})}/steps")
    hold.touch()
    page.get_by_role("link", name="Correct Research").click()
    box(page, "Facts").fill("It is <i>42</i> metres tall.")
    press(page, "Confirm and run")
    expect(page.locator(".live .prose").last).to_have_text("It is <i>42</i> metres tall.")
    expect(page.locator('[data-node="write"]')).to_contain_text("Running")
    hold.unlink()
    expect(box(page, "Text")).to_have_value("It is <i>42</i> metres tall. Finis")


def test_a_correction_asks_before_it_repeats_a_side_effect(office, visit):
    thread = office.run("refund", thread=office.run("refund", REFUND))
    page = visit(f"/{thread}/steps?q=sorry")
    page.get_by_role("link", name="Write").click()
    box(page, "Draft").fill("Dear Bo.")
    expect(page.locator('[data-node="publish"]')).to_contain_text("May ask first")
    press(page, "Confirm and run")
    press(page, "Approve and continue")
    page.get_by_role("radio", name="Run it again").check()
    press(page, "Send answer")
    becomes(page, "Finished")
    assert office.values(thread)["published"] == "Dear Bo. Amount: 80."


def test_a_field_is_locked_for_those_who_may_not_change_it(office, visit):
    thread = office.run("refund", REFUND)
    page = visit(f"/{thread}")
    expect(page.locator('[data-field="amount"]')).to_contain_text("Only finance can edit")
    expect(page.locator('[data-field="guard_passed"]')).to_contain_text("Locked")
    expect(page.locator("[data-field] :is(input, textarea)")).to_have_count(1)

    head = page.locator("[data-base]").get_attribute("data-base")
    form = {"base": head, "expect": head, "fields": {"amount": {"text": "1"}}}
    csrf = page.locator("meta[name=csrf]").get_attribute("content")
    assert page.request.post(f"/inbox/{thread}/save", data=form, headers={"x-csrf": csrf}).status == 403
    assert office.values(thread)["amount"] == 80


def test_an_error_appears_beside_its_field_and_keeps_what_was_typed(office, visit):
    thread = office.run("refund", REFUND)
    page = visit(f"/{thread}", by="fay")
    box(page, "Draft").fill("Mine")
    box(page, "Amount").fill("1,5")
    problem = page.locator('[data-field="amount"] .problem')
    expect(problem).to_contain_text("Enter a whole number")
    box(page, "Amount").fill("900")
    box(page, "Amount").press("Enter")
    press(page, "Save")
    expect(problem).to_have_text("A refund can only be lowered, to between 1 and 80")
    expect(box(page, "Amount")).to_be_focused()
    assert office.audit(thread) == []
    box(page, "Amount").fill(" 40 ")
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text("Saved.")
    becomes(page, "Waiting")
    assert [office.values(thread)[name] for name in ("draft", "amount")] == ["Mine", 40]


def test_a_stale_save_shows_who_changed_what_and_loses_nothing(office, visit):
    thread = office.run("refund", REFUND)
    page = visit(f"/{thread}", by="ben")
    box(page, "Draft").fill("Ben's words")
    edit = {
        "values": {"draft": "Dear Bo, we are sorry. Refunds take 9 days.", "amount": 50},
        "reason": "rules",
    }
    office.api(f"/threads/{thread}/edit", edit, by="fay")
    press(page, "Save and continue")
    news = page.locator(".stale")
    expect(news).to_contain_text("fay edited Draft, Amount: “rules”")
    expect(news.locator("ins")).to_have_text(["50", "9"])
    expect(news).to_contain_text("replaces their version of Draft")
    expect(box(page, "Draft")).to_have_value("Ben's words")
    press(page, "Save my changes too")
    expect(news).to_have_count(0)
    assert [office.values(thread)[name] for name in ("draft", "amount", "published")] == [
        "Ben's words",
        50,
        "",
    ]


def test_a_stale_correction_is_previewed_again_and_later_runs_are_replayed(office, visit):
    thread = office.run("story", {"topic": "One", "hold": "none"})
    office.run("story", {"topic": "Two"}, thread)
    page = visit(f"/{thread}/steps")
    page.get_by_role("link", name="Research").first.click()
    expect(page.get_by_role("radio")).to_have_count(1)
    office.api(f"/threads/{thread}/edit", {"values": {"text": "By hand"}}, by="ben")
    box(page, "Facts").fill("It is 42 metres tall.")
    expect(page.locator(".stale")).to_contain_text("ben edited Text")
    press(page, "Preview mine on the latest version")
    press(page, "Confirm and run")
    expect(page.locator("[data-outcome]")).to_contain_text("ana corrected Facts")
    assert [office.values(thread)[name] for name in ("topic", "text")] == ["Two", "By hand"]
    office.run("story", {"topic": "Three"}, thread)
    expect(visit(f"/{thread}").locator("[data-outcome]")).to_have_count(0)


def test_a_late_approval_is_refused(office, visit):
    thread = office.run("refund", REFUND)
    page = visit(f"/{thread}")
    office.api(f"/threads/{thread}/edit", {"values": {"draft": "Other"}}, by="ben")
    press(page, "Approve and continue")
    press(page, "Show the latest")
    expect(box(page, "Draft")).to_have_value("Other")
    assert office.audit(thread) == [("edit", "ben", None)]


def test_each_kind_of_control_keeps_its_type(office, visit):
    thread = office.run("order", {"customer": "Café\r\nHarbour"})
    page = visit(f"/{thread}")
    page.get_by_role("combobox", name="Priority").select_option("Urgent")
    page.get_by_role("switch", name="Gift wrap").check()
    box(page, "Discount").fill("7")
    box(page, "Due").fill("2031-06-01")
    press(page, "Remove Lines 1")
    press(page, "Add to Lines")
    box(page, "Product").last.fill("Cups")
    box(page, "Value").fill("3")
    box(page, "Customer").fill("Oops")
    press(page, "Undo changes to Customer")
    page.get_by_text("Empty: Extra").click()
    box(page, "Extra").fill('{"a": [1]}')
    page.keyboard.press("Control+Enter")
    becomes(page, "Finished")
    assert office.values(thread)["shipped"] == (
        "['Café\\r\\nHarbour', 'urgent', True, 7.0, datetime.date(2031, 6, 1), "
        "[Line(product='Teapot', quantity=1), Line(product='Cups', quantity=1)], {'fragile': 3}, {'a': [1]}]"
    )


def test_a_tool_call_is_rejected_with_a_message(office, visit):
    thread = office.run("assistant", {"messages": [{"role": "user", "content": "Write to Bo"}]})
    question = (page := visit(f"/{thread}")).locator(".question")
    expect(question).to_contain_text("bo@example.com")
    question.get_by_role("radio", name="Reject").check()
    box(question, "Tell the assistant why (optional)").fill("later")
    press(page, "Send answer")
    becomes(page, "Finished")
    assert office.values(thread)["messages"][-1]["content"] == "Not sent: later"


def test_a_long_conversation_is_edited_at_its_end(office, visit):
    said = [{"role": "user", "content": f"Message {number}"} for number in range(70)]
    thread = office.run("assistant", {"messages": said})
    page, before = visit(f"/{thread}"), office.values(thread)["messages"]
    expect(page.get_by_role("link", name="Show 21 earlier items")).to_be_visible()
    press(page, "Edit this assistant message")
    box(page, "Assistant message").fill("I shall write.")
    press(page, "Add to Messages")
    page.keyboard.type("Thanks")
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text("Saved.")
    *kept, edited, added = office.values(thread)["messages"]
    assert [*kept, edited] == [*before[:-1], {**before[-1], "content": "I shall write."}]
    assert (added["type"], added["content"]) == ("human", "Thanks")


def test_a_tool_call_in_the_older_format_is_answered_with_a_list(office, visit):
    call = {"action": "book", "args": {"seats": 2}}
    request = {"action_request": call, "config": {"allow_accept": True, "allow_edit": True}}
    thread = office.run("ask", {"subject": "Trip", "questions": [[request]]})
    page = visit(f"/{thread}")
    expect(page.get_by_role("radio")).to_have_count(2)
    press(page, "Send answer")
    expect(page.locator(".question .problem")).to_have_text("Choose one.")
    page.get_by_role("radio", name="Edit").check()
    box(page, "Seats").fill("3")
    press(page, "Send answer")
    becomes(page, "Finished")
    assert office.values(thread)["answers"] == [[{"type": "edit", "args": {**call, "args": {"seats": 3}}}]]


def test_a_response_schema_becomes_a_form_that_survives_a_save(office, visit):
    properties = {"ok": {"type": "boolean"}, "budget": {"type": "integer"}, "note": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": ["ok", "budget"]}
    thread = office.run("ask", {"subject": "Ads", "questions": ["Go?", "And this?"], "schema": schema})
    page = visit(f"/{thread}")
    first = page.locator(".question", has_text="Go?")
    box(first, "Budget").fill("12")
    box(page, "Subject").fill("Posters")
    press(page, "Save")
    expect(page.locator(".toast")).to_have_text("Saved.")
    press(page, "Ask again")
    press(page, "Send answers")
    expect(page.locator(".question h2")).to_have_text(["And this?"])
    assert office.values(thread)["answers"] == [{"ok": False, "budget": 12}]


def test_a_paused_subgraph_is_edited_from_inside(office, visit):
    thread = office.run("nested", {"topic": "Invoice"})
    page = visit(f"/{thread}", by="root")
    expect(page.locator(".ask h2")).to_have_text("Review before “Compose” runs")
    box(page, "Notes").fill("Due on Friday")
    press(page, "Save and continue")
    becomes(page, "Finished")
    assert office.values(thread)["letter"] == "Reminder: Due on Friday"


def test_markup_stays_text_on_every_page(office, visit):
    def is_inert(page):
        expect(page.locator("main")).to_contain_text(MARKUP)
        return page.locator("#injected, main script").count() == 0 and page.title() != "ran"

    thread = office.run("ask", {"subject": MARKUP, "questions": [MARKUP]}, thread=quote("<i>?#é"))
    assert is_inert(visit("?q=injected"))
    page = visit(f"/{thread}")
    assert is_inert(page)
    expect(box(page, "Subject")).to_have_value(MARKUP)
    box(page, "Subject").fill(MARKUP * 2)
    expect(page.locator("ins")).to_contain_text("<script>")
    box(page, "Your answer").first.fill(MARKUP)
    box(page, "Reason").fill(MARKUP)
    press(page, "Save")
    expect(page.locator("[data-outdated] blockquote")).to_have_text(MARKUP)
    assert is_inert(page)
    press(page, "Ask again")
    press(page, "Send answer")
    becomes(page, "Finished")
    assert all(is_inert(visit(f"/{thread}{path}")) for path in ("", "/steps", "/history"))


def test_a_thousand_steps_and_a_megabyte_can_be_paged_and_edited(office, visit):
    thread = office.run("long", {"topic": "Book"})
    book = office.values(thread)["book"]
    assert len(book) > 1_000_000
    page = visit(f"/{thread}/steps")
    expect(page.locator(".timeline > li")).to_have_count(50)
    page.get_by_role("link", name="Last", exact=True).click()
    expect(page.locator(".event").last).to_contain_text("1000")

    page = visit(f"/{thread}")
    page.locator(".parts summary").nth(40).click()
    passage = box(page, "Book, part 41")
    line = passage.input_value().partition("\n")[0]
    passage.press("Control+Home")
    page.keyboard.type("New ")
    expect(page.locator("ins")).to_have_text("New")
    page.locator(".bar [data-saves]").click()
    expect(page.locator(".toast")).to_have_text("Saved.")
    assert office.values(thread)["book"] == book.replace(line, f"New {line}")


def test_an_admin_starts_a_run_and_a_failed_one_is_retried(office, visit):
    expect(visit("/-/new").locator("main")).to_contain_text("Only an admin may start a run")
    page = visit("/-/new?graph=order", by="root")
    box(page, "Customer").fill("??")
    press(page, "Start")
    expect(page.locator(".error-text")).to_have_text("There is no customer named '??' (LookupError)")
    page = visit(page.url.partition("/inbox")[2])
    box(page, "Customer").fill("Bo")
    press(page, "Save and retry")
    becomes(page, "Waiting")


def test_signing_in_leads_back_to_the_page_and_signing_out_ends_it(office, visit):
    thread = office.run("refund", REFUND)
    page = visit(f"/{thread}", by=None)
    page.get_by_label("Access token").fill("rdt_mistyped")
    press(page, "Sign in")
    expect(page.locator(".problem")).to_contain_text("unknown or was revoked")
    page.get_by_label("Access token").fill(f" {office.tokens['ana']} ")
    page.keyboard.press("Enter")
    becomes(page, "Waiting")
    assert {(cookie["httpOnly"], cookie["sameSite"]) for cookie in page.context.cookies()} == {(True, "Lax")}
    press(page, "Sign out")
    expect(page).to_have_url(re.compile("sign-in$"))
    page.goto("/inbox")
    expect(page.locator("h1")).to_have_text("Sign in")


@pytest.fixture
def client(office):
    cookies = {f"redraft_token_{office.port}": office.tokens["ana"], f"redraft_csrf_{office.port}": "secret"}
    with httpx.Client(base_url=f"{office.url}/inbox", cookies=cookies, trust_env=False) as client:
        yield client


def test_a_change_needs_the_pages_own_secret_and_origin(office, client):
    thread = office.run("refund", REFUND)
    head = office.api(f"/threads/{thread}/state")["checkpoint_id"]
    form = {"base": head, "expect": head, "fields": {"draft": {"text": "New"}}}

    def status(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return client.post(f"/{thread}/save", json=form, headers=named).status_code

    assert [status(), status(x_csrf="other")] == [403, 403]
    assert status(x_csrf="secret", origin="http://127.0.0.1:1") == 403
    assert status(x_csrf="secret", sec_fetch_site="same-site") == 403
    assert office.audit(thread) == []
    assert status(x_csrf="secret", origin=office.url) == 200
    assert "default-src 'none'" in client.get(f"/{thread}").headers["content-security-policy"]
    assert client.get(f"{office.url}/threads/{thread}/state").status_code == 401


def test_without_a_token_no_route_tells_of_a_thread(office):
    thread = office.run("refund", REFUND)
    pages = [
        f"/{thread}{path}" for path in ("", "/steps", "/steps/x", "/history", "/compare", "/origin?text=a")
    ]
    assert {office.http.get(f"/inbox{path}").status_code for path in ("", "/-/new", "/-/next", *pages)} == {
        303
    }
    feeds = ("-/list/pulse", f"{thread}/pulse", f"{thread}/tokens")
    assert {office.http.get(f"/inbox/{path}").status_code for path in feeds} == {401}
    actions = ("diff", "news", "save", "continue", "preview", "correct", "take", "release")
    assert {office.http.post(f"/inbox/{thread}/{action}").status_code for action in actions} == {401}


def test_a_mistyped_address_gets_a_page_and_no_crash(office, client):
    thread = office.run("refund", REFUND)
    expected = {
        "/nobody": 404,
        f"/{thread}/steps/none": 404,
        f"/{thread}/steps?at=none": 404,
        f"/{thread}/steps?call=none": 404,
        f"/{thread}/steps?inside=none": 404,
        f"/{thread}?list=at%3Dx%26page%3D-1%26meta%3D%2500": 200,
        f"/{thread}/compare?with=%00x": 404,
        f"/{thread}/steps?page=-3": 200,
        f"/{thread}/history?page=99": 200,
        "/-/list/pulse?tab=other&page=9999999": 200,
        "/-/static/0/missing.css": 404,
    }
    assert {path: client.get(path).status_code for path in expected} == expected
