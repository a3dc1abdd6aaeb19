"""The requests that Agent Chat UI sends from a browser, as recorded from it."""

import json
from uuid import uuid4

import pytest

ORIGIN = {"origin": "http://localhost:3000"}
TYPED = {"stream_subgraphs": True, "stream_resumable": True, "on_disconnect": "continue"}
CLICKED = {"input": {}, "stream_resumable": False, "on_disconnect": "cancel"}


class Chat:
    """Like the page, it names the checkpoint that it shows in each run, and reads the history afterwards."""

    def __init__(self, server):
        self.http, self.headers, self.history = server.http, ORIGIN, []
        self.id = self.post("/threads", {"metadata": {}}).json()["thread_id"]

    def post(self, path, body):
        reply = self.http.post(path, json=body, headers=self.headers).raise_for_status()
        assert reply.headers["access-control-allow-origin"] == ORIGIN["origin"]
        assert "x-ignored-parameters" not in reply.headers
        return reply

    def run(self, body, at=None):
        if at := at or (self.history and self.history[0]["checkpoint"]):
            body = {**body, "checkpoint": {name: at[name] for name in at if name != "thread_id"}}
        modes = ["values", "messages-tuple", "custom"]
        reply = self.post(
            f"/threads/{self.id}/runs/stream", {**body, "stream_mode": modes, "assistant_id": "agent"}
        )
        assert json.loads(reply.text.rpartition("data: ")[2])["status"] == "success"
        self.history = self.post(f"/threads/{self.id}/history", {"limit": 10}).json()
        return self.history[0]["values"]["messages"]

    def say(self, text):
        message = {"id": str(uuid4()), "type": "human", "content": [{"type": "text", "text": text}]}
        return self.run({"input": {"messages": [message]}, **TYPED})

    def before(self, message):
        """Return the checkpoint before the first that has a message."""
        having = [s for s in self.history if message["id"] in [m["id"] for m in s["values"]["messages"]]]
        return having[-1]["parent_checkpoint"]


EDITED = {"type": "edit", "edited_action": {"name": "send", "args": {"text": "two"}}}


@pytest.mark.parametrize("is_reviewer", [False, True])
@pytest.mark.parametrize(
    ("decision", "result"),
    [
        ({"type": "approve"}, "sent one"),
        (EDITED, "sent two"),
        ({"type": "reject", "message": "not now"}, "not now"),
    ],
)
def test_a_tool_call_is_approved_edited_or_rejected(project, decision, result, is_reviewer):
    chat = Chat(project)
    chat.say('send {"text": "one"}')
    [question] = chat.history[0]["tasks"][0]["interrupts"]
    assert question["value"]["action_requests"][0]["args"] == {"text": "one"}
    chat.headers = ORIGIN | (project.reviewer if is_reviewer else {})
    *_, tool, reply = chat.run({"command": {"resume": {"decisions": [decision]}}, **CLICKED})
    assert result in tool["content"] and ("sent" in tool["content"]) == (decision["type"] != "reject")
    assert reply["content"].startswith("echo") and chat.history[0]["next"] == []


def test_a_message_is_edited_a_reply_regenerated_and_the_page_reloaded(project):
    chat = Chat(project)
    chat.say("first")
    *_, second, _ = chat.say("second")
    edit = {"input": {"messages": [{"type": "human", "content": "other"}]}, **TYPED}
    *kept, reply = chat.run(edit, chat.before(second))
    assert [one["content"] for one in (*kept[1:], reply)] == ["echo first", "other", "echo other"]
    *same, again = chat.run(TYPED, chat.before(reply))
    assert (same, again["content"]) == (kept, "echo other") and again["id"] != reply["id"]

    listed = chat.post(
        "/threads/search", {"metadata": {"graph_id": "agent"}, "limit": 100, "offset": 0}
    ).json()
    assert (listed[0]["thread_id"], listed[0]["values"]["messages"][-1]) == (chat.id, again)
    assert project.http.get("/info", headers=ORIGIN).json()["flags"]["stream_lifecycle"]
