"""`POST /threads/{id}/replay`, on the support example."""

from contextlib import closing

from examples.support.shop import REQUEST
from tests.support.commands import ROOT
from tests.support.desk import Desk
from tests.support.server import Server


def test_an_admin_replays_a_corrected_thread_and_nothing_changes(redraft, tmp_path):
    target = f"{ROOT / 'examples' / 'support' / 'graph.py'}:graph"
    with Server(tmp_path, target=target) as server, closing(server.client()) as client:
        thread = client.threads.create()["thread_id"]
        ana, boss = Desk(server, thread, "ana", "reviewer"), Desk(server, thread, "boss", "admin")
        assert boss.post("replay").status_code == 409
        client.runs.wait(thread, "graph", input={"messages": REQUEST})
        wrong = next(call for call in ana.get("calls") if call["name"] == "look_up_price")
        ana.post(f"calls/{wrong['id']}/correct", value="It costs 180 euros.").raise_for_status()
        ana.answer()
        before = ana.head, (tmp_path / "support-outbox.jsonl").read_text()

        report = boss.post("replay").raise_for_status().json()

        assert (report["status"], report["differences"]) == ("same", [])
        [fix] = report["corrections"]
        assert (fix["tool"], fix["by"], fix["still_needed"]) == ("look_up_price", "ana", True)
        assert before == (ana.head, (tmp_path / "support-outbox.jsonl").read_text())
        assert (ana.post("replay").status_code, boss.post("replay", ignore=["("]).status_code) == (403, 422)
        assert boss.post("replay", checkpoint_id="absent").status_code == 404
        assert f"{thread}: same" in redraft("replay", "--corrected", "--db", server.db, "--graph", target)
