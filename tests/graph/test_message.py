import subprocess
import sys
from typing import Annotated, TypedDict
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage
from langgraph.graph import message as oracle

from redraft.channels import DeltaChannel
from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, MessageGraph, MessagesState, StateGraph
from redraft.graph.message import (
    REMOVE_ALL_MESSAGES,
    _messages_delta_reducer,
    add_messages,
    give_message_ids,
    input_message_id,
    push_message,
)
from redraft.types import Overwrite

THREAD = {"configurable": {"thread_id": "1"}}


def said(text, id=None):
    return HumanMessage(text, id=id or text)


def shown(messages):
    return [(message.id, message.content) for message in messages]


def conversation(length=20):
    """A list that the reducer itself returned."""
    return add_messages([], [said(f"m{n}") for n in range(length)])


def test_strings_pairs_dicts_and_chunks_become_messages_with_ids():
    entries = [("ai", "b"), {"role": "system", "content": "c"}, AIMessageChunk("d")]
    merged = add_messages("a", entries)
    assert [(m.type, m.content) for m in merged] == [
        ("human", "a"),
        ("ai", "b"),
        ("system", "c"),
        ("ai", "d"),
    ]
    assert len({m.id for m in merged} - {None}) == 4


def test_a_known_id_replaces_in_place_and_other_messages_keep_their_identity():
    left = conversation()
    merged = add_messages(left, [said("new", "m3"), said("end")])
    assert shown(merged[3:4] + merged[-1:]) == [("m3", "new"), ("end", "end")]
    assert [a is b for a, b in zip(left, merged, strict=False)] == [n != 3 for n in range(20)]


def test_the_left_side_is_never_changed():
    unnamed = HumanMessage("a", id=None)
    left = [unnamed]
    merged = add_messages(left, "b")
    assert left == [unnamed] and unnamed.id is None and merged[0].id


def test_removing_an_unknown_id_names_it():
    with pytest.raises(ValueError, match="'ghost'"):
        add_messages([said("a")], RemoveMessage("ghost"))


def test_remove_all_keeps_only_what_follows_it():
    merged = add_messages(conversation(), [said("a"), RemoveMessage(REMOVE_ALL_MESSAGES), said("b")])
    assert shown(merged) == [("b", "b")]


def test_a_write_of_none_says_what_to_write_instead():
    with pytest.raises(ValueError, match="empty list"):
        add_messages([], None)


def test_the_openai_format_rewrites_content_blocks():
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    (message,) = add_messages(format="langchain-openai")([], HumanMessage([picture]))
    assert message.content == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]


def test_the_openai_format_keeps_ids_so_that_messages_can_be_replaced_and_removed():
    fold = add_messages(format="langchain-openai")
    result = {"type": "tool_result", "tool_use_id": "call", "content": "42"}
    both = HumanMessage([result, {"type": "text", "text": "thanks"}], id="two")

    messages = fold([AIMessage("a", id="one")], both)
    assert [(m.type, m.id) for m in messages] == [("ai", "one"), ("human", "two"), ("tool", "two-1")]

    messages = fold(messages, [both, AIMessage("b", id="one"), RemoveMessage(id="two")])
    assert [(m.content, m.id) for m in messages] == [("b", "one"), ("42", "two-1")]


def test_an_unknown_format_is_refused():
    with pytest.raises(ValueError, match="'xml'"):
        add_messages(format="xml")


@pytest.mark.parametrize("write", ["a", ("ai", "a"), ["a", {"role": "user", "content": "b"}]])
def test_a_prepared_write_folds_to_the_same_ids_every_time(write):
    prepared = add_messages.prepare(write)
    assert shown(add_messages([], prepared)) == shown(add_messages([], prepared))


@pytest.mark.parametrize("write", [None, Overwrite(["a"]), {"__overwrite__": ["a"]}])
def test_preparing_leaves_what_is_not_a_message(write):
    assert add_messages.prepare(write) is write


def test_a_list_changed_in_place_is_looked_at_again():
    left = conversation()
    left[5] = said("swapped")
    assert shown(add_messages(left, said("again", "swapped")))[5:7] == [("swapped", "again"), ("m6", "m6")]


def test_a_message_written_again_under_a_new_id_is_not_doubled():
    left = conversation()
    left[5].id = "renamed"
    assert len(add_messages(left, left[5])) == 20


def test_a_message_whose_id_was_changed_in_place_is_replaced_under_its_new_id():
    left = conversation()
    left[3].id = "renamed"
    merged = add_messages(left, [said("new", "renamed"), said("other", "m3")])
    assert (len(merged), shown([merged[3], merged[-1]])) == (21, [("renamed", "new"), ("m3", "other")])
    assert len(add_messages(left, [said("new", "renamed")])) == 20


def test_messages_that_compare_equal_are_told_apart_by_id():
    first, twin = add_messages(conversation(), HumanMessage("hi")), HumanMessage("hi")
    second = [*first[:-1], twin]
    assert first == second  # LangChain's comparison ignores generated ids.
    assert len(add_messages(second, twin)) == 21


ids = st.sampled_from(["m0", "m19", *"abcdef"])
changes = st.lists(st.tuples(ids, st.sampled_from(["x", "y", "z", None])), max_size=3)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 3), changes), max_size=12))
def test_any_tree_of_writes_folds_as_in_langgraph(steps):
    versions = [conversation()]
    for back, write in steps:
        left = versions[max(0, len(versions) - 1 - back)]
        right = [RemoveMessage(id) if text is None else said(text, id) for id, text in write]
        try:
            expected = oracle.add_messages(left, right)
        except ValueError:
            with pytest.raises(ValueError):
                add_messages(left, right)
        else:
            versions.append(add_messages(left, right))
            assert shown(versions[-1]) == shown(expected)


def test_the_batch_reducer_folds_several_writes_and_ignores_a_needless_removal():
    writes = [said("b"), [said("A", "a"), RemoveMessage("ghost")]]
    assert shown(_messages_delta_reducer([said("a")], writes)) == [("a", "A"), ("b", "b")]


def test_only_the_messages_among_a_batch_reducer_s_writes_get_ids():
    others = ["text", {"content": "file"}, {"role": "chef", "content": "soup"}, 3]
    *rest, given, unnamed = give_message_ids(
        [*others, {"role": "user", "content": "a"}, AIMessage("b", id=None)]
    )
    assert rest == others and given.id and unnamed.id
    assert give_message_ids({"role": "user", "content": "a"}).keys() == {"role", "content", "id"}


def test_input_ids_are_those_of_langgraph():
    run = UUID(int=7)
    assert input_message_id(str(run), "messages", 2) == oracle.input_message_id(run, "messages", 2)


@pytest.mark.parametrize("reducer", [add_messages, DeltaChannel(_messages_delta_reducer)])
def test_a_router_the_result_and_the_thread_agree_on_ids(reducer):
    class Chat(TypedDict):
        messages: Annotated[list, reducer]

    seen = []
    builder = StateGraph(Chat).add_node("reply", lambda state: {"messages": ("ai", "hello")})
    builder.add_edge(START, "reply").add_conditional_edges(
        "reply", lambda s: seen.extend(s["messages"]) or []
    )
    graph = builder.compile(InMemorySaver())
    result = graph.invoke({"messages": "hi"}, THREAD)["messages"]
    assert shown(seen) == shown(result) == shown(graph.get_state(THREAD).values["messages"])


def test_pushed_messages_stream_once_and_reach_the_state_unless_told_not_to():
    def speak(state):
        push_message(AIMessage("aside", id="1"), state_key=None)
        push_message(AIMessage("kept", id="2"))

    graph = StateGraph(MessagesState).add_node(speak).add_edge(START, "speak").compile()
    chunks = list(graph.stream({"messages": []}, stream_mode="messages"))
    assert [(m.content, about["langgraph_node"]) for m, about in chunks] == [
        ("aside", "speak"),
        ("kept", "speak"),
    ]
    assert shown(graph.invoke({"messages": []})["messages"]) == [("2", "kept")]


def test_a_message_graph_has_the_list_as_its_state():
    builder = MessageGraph().add_node("count", lambda messages: ("ai", str(len(messages))))
    result = builder.add_edge(START, "count").compile().invoke(["a", "b"])
    assert [message.content for message in result] == ["a", "b", "2"]


def test_importing_the_reducer_does_not_load_langchain():
    code = "import sys; from redraft.graph import add_messages; sys.exit('langchain_core' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
