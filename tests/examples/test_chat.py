import json

from langchain_core.language_models import FakeListChatModel

from examples.chat.graph import build
from tests.support.commands import ROOT


def test_the_chat_is_remembered_across_restarts(redraft):
    run = ["run", f"{ROOT}/examples/chat/graph.py:graph", "--thread", "t", "--input"]
    redraft(*run, json.dumps({"message": "My name is Ana"}))
    ending = redraft.process(*run, json.dumps({"message": "Who am I?"})).stdout.partition("has finished.")[2]
    assert ending.strip() == "reply: Hello, Ana. That was message 2. (No model is set.)"
    assert "- human: Who am I?" in redraft("show", "t")


def test_a_message_is_corrected_as_a_message(redraft):
    redraft(
        "run",
        f"{ROOT}/examples/chat/graph.py:graph",
        "--thread",
        "t",
        "--input",
        '{"message": "My name is Ann"}',
    )
    values = redraft.json("correct", "t", "listen", "--replace", "Ann", "Ana", "--yes")["values"]
    assert [m["content"][:14] for m in values["messages"]] == ["My name is Ana", "Hello, Ana. Th"]


def test_a_caller_sees_only_the_reply():
    graph = build(FakeListChatModel(responses=["Hi"]))
    assert graph.invoke({"message": "Hello"}) == {"reply": "Hi"}
    assert list(graph.get_input_jsonschema()["properties"]) == ["message"]
