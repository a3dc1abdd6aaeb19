import json
import os
import subprocess
import sys

import httpx
import pytest

from examples.support.graph import build
from examples.support.shop import REQUEST
from redraft.checkpoint.memory import InMemorySaver
from redraft.types import Command
from tests.support.commands import ROOT
from tests.support.providers import Provider

THREAD = {"configurable": {"thread_id": "t"}}


def done(outbox):
    return [line.get("amount") or line["text"] for line in map(json.loads, outbox.read_text().splitlines())]


def mail(amount):
    return f"We are sorry about order A-17, and have refunded {amount} euros."


@pytest.mark.parametrize(("answer", "more"), [("rerun", [180, mail(180)]), ("keep", [])])
def test_the_clerks_other_work_is_reused_and_the_second_refund_waits(tmp_path, answer, more):
    graph = build(outbox=(outbox := tmp_path / "outbox"), checkpointer=InMemorySaver())
    graph.invoke({"messages": REQUEST}, THREAD)
    wrong = graph.find_origin(THREAD, "120")
    graph.correct_call(THREAD, wrong.id, "It costs 180 euros.", by="ana", allow=["send_email"])
    (question,) = graph.invoke(None, THREAD)["__interrupt__"]
    assert (question.value["args"]["amount"], done(outbox)) == (180, [120, mail(120)])
    lookups = {
        call.name: call.origin for call in graph.get_calls(THREAD) if call.path and call.kind == "tool"
    }
    reused = dict.fromkeys(["find_order", "track_parcel", "read_policy"], "reused")
    assert lookups == {**reused, "look_up_price": "corrected"}

    reply = graph.invoke(Command(resume=answer), THREAD)["messages"][-1].text
    assert (done(outbox)[2:], "was not made" in reply) == (more, answer == "keep")


@pytest.mark.parametrize(
    ("request_", "reply"),
    [("Refund B-23", "No refund is due"), ("Refund Z-9", "There is no order Z-9"), ("Hello", "Which order")],
)
def test_the_script_refunds_only_damaged_orders(tmp_path, request_, reply):
    assert reply in build(outbox=tmp_path / "outbox").invoke({"messages": request_})["messages"][-1].text
    assert not (tmp_path / "outbox").exists()


def test_any_chat_model_can_take_the_scripts_place(redraft):
    def brain(request):
        if "find_order" in request.tools:
            return request.last if request.turn else [("look_up_price", {"item": "tea tray"})]
        turns = [[("ask_clerk", {"order": "B-23"})], [("refund", {"order": "B-23", "amount": 35})], "Done"]
        return turns[request.turn]

    provider, outbox = Provider(brain), redraft.folder / "outbox"
    options = ["--model", provider.name, "--base-url", f"{provider.address[0]}/v1", "--outbox", outbox]
    command = [sys.executable, "-m", "examples.support", *options, "--db", redraft.folder / "redraft.db"]
    subprocess.run(command, cwd=ROOT, check=True, stdin=subprocess.DEVNULL)
    assert (done(outbox), provider.prompts[3]) == ([35], "The tea tray costs 35 euros.")


def test_the_terminal_demo_tells_its_story(redraft):
    command = [sys.executable, ROOT / "examples" / "demo.py", "support"]
    output = subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)
    assert output.count("Call it again?") == 1 and "Superseded effects" in output
    really = [json.loads(line) for line in output.splitlines() if line.startswith('  {"action"')]
    assert [line.get("amount") or line["text"] for line in really] == [120, mail(120), 180, mail(180)]


def test_the_inbox_demo_has_a_thread_waiting_and_one_to_correct_of_each_graph():
    command = [sys.executable, "-m", "examples.inbox", "--no-browser"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = demo.stdout.readline().split()[-1]
            with httpx.Client(base_url=url.removesuffix("/inbox"), trust_env=False, timeout=30) as client:
                assert "Approve and continue" in client.get("/inbox/waiting").text
                assert "120 passengers" in client.get("/inbox/wrong-figure").text
                assert "120 euros" in client.get("/inbox/wrong-price").text
                origin = client.post("/threads/wrong-price/origin", json={"text": "120"}).json()
                call = f"/threads/wrong-price/calls/{origin['call']['id']}"
                client.post(f"{call}/correct", json={"value": "180 euros"}).raise_for_status()
        finally:
            demo.terminate()
    assert demo.returncode == 0


def test_a_model_that_refunds_again_and_again_is_stopped(redraft):
    provider = Provider(lambda request: [("refund", {"order": "A-17", "amount": 1000})])
    outbox = redraft.folder / "outbox"
    options = ["--model", provider.name, "--base-url", f"{provider.address[0]}/v1", "--outbox", outbox]
    command = [sys.executable, "-m", "examples.support", "--db", redraft.folder / "db", *options]
    env = {**os.environ, "XDG_CONFIG_HOME": str(redraft.folder), "no_proxy": "127.0.0.1"}

    ended = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=120)

    assert (ended.returncode, len(done(outbox))) == (1, 10), ended.stderr
