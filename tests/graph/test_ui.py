from typing import Annotated, TypedDict

import pytest

from redraft.graph import START, StateGraph
from redraft.graph.ui import delete_ui_message, push_ui_message, ui_message_reducer


class Screen(TypedDict):
    ui: Annotated[list, ui_message_reducer]


def test_components_stream_as_pushed_and_the_state_holds_what_is_left():
    def draw(state):
        push_ui_message("card", {"title": "Rain"}, id="card")
        push_ui_message("spinner", {}, id="spinner")
        push_ui_message("card", {"mm": 4}, id="card", merge=True, message={"id": "m1"})
        push_ui_message("toast", {}, id="toast", state_key=None)
        delete_ui_message("spinner")

    graph = StateGraph(Screen).add_node(draw).add_edge(START, "draw").compile()
    streamed = [event["id"] for event in graph.stream({"ui": []}, stream_mode="custom")]
    assert streamed == ["card", "spinner", "card", "toast", "spinner"]
    (card,) = graph.invoke({"ui": []})["ui"]
    assert (card["props"], card["metadata"]["message_id"]) == ({"title": "Rain", "mm": 4}, "m1")


def test_removing_an_unknown_component_names_it():
    with pytest.raises(ValueError, match="'ghost'"):
        ui_message_reducer([], {"type": "remove-ui", "id": "ghost"})
