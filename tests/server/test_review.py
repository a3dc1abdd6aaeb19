"""The review routes, as reviewers with tokens use them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.desk import Desk


@pytest.fixture
def fin(server, thread):
    return Desk(server, thread, "fin", "reviewer", "finance")


def test_the_audit_names_the_credential_and_never_the_body(paused, ana):
    assert ana.get("editable") == {
        "topic": False,
        "facts": True,
        "draft": True,
        "amount": False,
        "verdict": False,
    }
    ana.post("edit", values={"draft": "Better"}, reason="tone", by="boss", expect=ana.head).raise_for_status()
    assert ana.answer(resume="yes")["draft"] == "Better"
    edit, answer = ana.get("audit")
    assert (edit["kind"], edit["by"], edit["reason"]) == ("edit", "ana", "tone")
    assert edit["changes"] == {"draft": {"before": "Draft: facts on tea", "after": "Better"}}
    assert (answer["by"], answer["answers"][0]["answer"]) == ("ana", "yes")


def test_a_thread_whose_assistant_was_deleted_says_how_to_go_on(client, thread, ana):
    id = client.assistants.create("refund")["assistant_id"]
    client.runs.wait(thread, id, input={"topic": "tea"})
    client.assistants.delete(id)

    refused = ana.post("answer", resume="yes", expect=ana.head)
    assert refused.status_code == 409 and "create an assistant with that id" in refused.text
    client.assistants.create("refund", assistant_id=id)
    assert ana.answer(resume="yes")["verdict"] == "yes"
    client.assistants.delete(id)


WAYS_IN = {
    "edit": lambda values: {"values": values},
    "state": lambda values: {"values": values},
    "correct": lambda values: {"step": "price", "values": values},
    "preview": lambda values: {"step": "price", "values": values},
    "runs": lambda values: {"assistant_id": "refund", "command": {"update": values}},
}


def test_every_way_in_obeys_the_policy(server, paused, ana, fin):
    head, boss = ana.head, Desk(server, paused, "boss", "admin")
    cases = [
        (ana, {"amount": 5}, {"roles": ["finance"]}, 403, "finance"),
        (boss, {"topic": "x"}, {}, 403, "not editable"),
        (fin, {"amount": 500}, {}, 422, "only go down"),
        (fin, {"amount": "5"}, {}, 422, "valid integer"),
        (boss, {"drafts": "x"}, {}, 422, "Did you mean"),
        (fin, {"amount": 5}, {"expected": "earlier"}, 422, "Did you mean 'expect'"),
        (fin, {"amount": 5}, {"expect": "earlier"}, 409, "moved on"),
        (Desk(server, "absent", "ana", "reviewer"), {"draft": "x"}, {}, 404, "no thread"),
    ]
    for path, body in WAYS_IN.items():
        for desk, values, extra, status, cause in cases:
            reply = desk.post(path, **body(values), **extra)
            assert (path, reply.status_code, cause in reply.json()["message"]) == (path, status, True), (
                reply.text
            )
    assert ana.post("edit", values={"drafts": "x"}).json()["field"] == "drafts"
    assert (ana.head, ana.get("audit")) == (head, [])


def test_a_correction_is_forecast_and_then_reuses_what_it_can(client, paused, ana):
    client.runs.wait(paused, "refund", command={"resume": "yes"})
    assert ana.post("answer", expect=ana.head).status_code == 409
    fix = {"step": ana.get("steps")[0]["id"], "values": {"facts": "the truth"}, "expect": ana.head}
    forecast = {s["step"]["node"]: s["verdict"] for s in ana.post("preview", **fix).json()["steps"]}
    assert (forecast["price"], forecast["write"]) == ("reuse", "rerun")
    ana.post("correct", **fix).raise_for_status()
    assert ana.post("correct", **fix).status_code == 409
    assert ana.answer()["__interrupt__"][0]["value"] == {"draft": "Draft: the truth"}
    assert [step["origin"] for step in ana.get("steps")] == ["corrected", "reused", "ran"]


def test_of_many_answers_one_is_accepted(paused, ana):
    def answer(number):
        return ana.post("runs/wait", assistant_id="refund", command={"resume": f"yes {number}"})

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(answer, range(6)))
    assert sorted(reply.status_code for reply in replies) == [200, *[409] * 5]
    assert answer(7).status_code == 409
    assert len(ana.get("audit")) == 1


def test_a_late_answer_never_reaches_the_next_question(client, thread, ana):
    [first] = client.runs.wait(thread, "twice", input={})["__interrupt__"]
    seen = ana.head
    ana.answer(resume="a")
    late = {"assistant_id": "twice", "command": {"resume": "late"}}
    assert ana.post("answer", resume="late", expect=seen).status_code == 409
    assert ana.post("runs", **late, checkpoint_id=seen).status_code == 409
    assert (
        ana.post("runs", assistant_id="twice", command={"resume": {first["id"]: "late"}}).status_code == 409
    )
    assert ana.answer(resume=False) == {"log": ["a", False]}


def test_a_late_answer_is_refused_after_the_first_made_its_node_fail(client, thread, ana, tmp_path):
    client.runs.wait(thread, "twice", input={"gate": str(tmp_path / "missing")})
    seen = ana.head
    assert ana.answer(resume="a")["__error__"]["error"] == "FileNotFoundError"
    assert ana.post("answer", resume="late", expect=seen).status_code == 409
    (tmp_path / "missing").mkdir()
    assert ana.answer()["__interrupt__"][0]["value"] == "two?"


def test_a_retried_answer_does_not_go_to_the_question_of_another_node(client, thread, ana, tmp_path):
    paused = client.runs.wait(thread, "paired", input={"gate": str(tmp_path / "missing")})
    ids = {question["value"]: question["id"] for question in paused["__interrupt__"]}
    assert ana.answer(resume={ids["one?"]: "a"})["__error__"]["error"] == "FileNotFoundError"
    (tmp_path / "missing").mkdir()
    retried = ana.post("runs/wait", assistant_id="paired", command={"resume": "a"}).json()
    assert {question["value"] for question in retried["__interrupt__"]} == {"two?", "beside?"}
    assert ana.answer(resume={ids["beside?"]: "b"})["log"] == ["b"]


def test_only_an_admin_forks(client, paused, ana):
    asked = client.threads.get_state(paused)["checkpoint"]
    ana.answer(resume="yes")
    assert ana.post("state", values={"draft": "x"}, checkpoint=asked).status_code == 409
    assert client.runs.wait(paused, "refund", command={"resume": "no"}, checkpoint=asked)["verdict"] == "no"


def test_an_approval_keeps_the_settings_and_breakpoints_of_its_run(client, thread, ana):
    client.runs.wait(thread, "gated", input={}, interrupt_before=["second", "third"])
    assert ana.answer() == {"log": ["first", "second"]}
    assert ana.post("edit", values={"log": []}).status_code == 403  # This graph declares no field.
    client.runs.wait(thread, "settings", input={}, context={"model": "big"}, interrupt_before="*")
    assert ana.post("runs", assistant_id="gated").status_code == 422
    assert ana.answer()["seen"]["model"] == "big"


def test_a_paused_subgraph_is_edited_in_place(client, thread, ana):
    client.runs.wait(thread, "nested", input={"topic": "tea"})
    inner = client.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]["checkpoint"]
    assert ana.post("edit", values={"facts": "x"}, checkpoint=inner).status_code == 403
    ana.post("edit", values={"draft": "Better"}, checkpoint=inner).raise_for_status()
    assert ana.post("edit", values={"draft": "Stale"}, checkpoint=inner).status_code == 409
    assert ana.answer(resume="yes")["draft"] == "Better"


def test_a_reviewer_can_do_nothing_else(paused, ana):
    for extra in (
        {"input": {"topic": "mine"}},
        {"command": {"goto": "price"}},
        {"config": {"configurable": {"model": "x"}}},
        {"config": {"recursion_limit": 1}},
        {"context": {"model": "x"}},
        {"metadata": {"owner": "me"}},
        {"interrupt_before": "*"},
        {"durability": "exit"},
        {"after_seconds": 5},
    ):
        assert ana.post("runs", assistant_id="refund", **extra).status_code == 403, extra
    assert ana.post("state", values={"draft": "x"}, as_node="approve").status_code == 403
    assert ana.post("correct", step="write", values={"draft": "x"}, goto="price").status_code == 403
    assert len(ana.get("runs")) == 1


@pytest.mark.parametrize(
    "body", [{"command": {"resume": False}}, {"approve": False}, {"values": {"amount": 1}}]
)
def test_an_answer_under_another_key_is_no_approval(paused, ana, body):
    reply = ana.post("answer", expect=ana.head, **body)
    assert (reply.status_code, next(iter(body)) in reply.text, ana.get("audit")) == (422, True, [])
