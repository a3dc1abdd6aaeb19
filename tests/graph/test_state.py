import dataclasses
import operator
from typing import Annotated, Literal, NotRequired

import pytest
from pydantic import AfterValidator, BaseModel, Field, ValidationError, create_model
from typing_extensions import TypedDict

from redraft.errors import InvalidUpdateError, UnsupportedError
from redraft.graph import END, START, StateGraph
from redraft.managed import RemainingSteps
from redraft.pregel import NodeBuilder, Pregel
from redraft.types import Command
from tests.support.building import State, chain, mark


def goes_nowhere(state) -> Command[Literal["drfat"]]: ...


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: b.add_node("draft", mark("x")), "`draft` already present"),
        (lambda b: b.add_node(END, mark("x")), "reserved"),
        (lambda b: b.add_node("a:b", mark("x")), "':' is a reserved character"),
        (lambda b: b.add_node("a", mark("x"), rerun="never"), "rerun must be"),
        (lambda b: b.add_edge(END, "draft"), "END cannot be a start"),
        (lambda b: b.add_edge("draft", START), "START cannot be an end"),
        (lambda b: b.add_edge(["draft", "other"], "draft"), "add_node `other` first"),
        (lambda b: b.add_edge("Draft", END).compile(), "starting at unknown node 'Draft'.*mean 'draft'"),
        (lambda b: b.add_edge("draft", "drfat").compile(), "ending at unknown node `drfat`.*mean 'draft'"),
        (lambda b: b.add_node(goes_nowhere).compile(), "unknown node `drfat`"),
        (lambda b: b.add_conditional_edges("draft", len, ["x"]).compile(), "'len' branch.*target 'x'"),
        (lambda b: b.add_conditional_edges("draft", len).add_conditional_edges("draft", len), "already"),
        (lambda b: b.compile(interrupt_before=["drat"]), "`drat` not found.*mean 'draft'"),
        (lambda b: b.add_sequence([]), "at least one node"),
        (lambda b: StateGraph(State).add_node("a", mark("a")).compile(), "must have an entrypoint"),
    ],
)
def test_a_mistake_in_building_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(chain("draft"))


def test_a_node_or_saver_of_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match="`a` must be a function"):
        StateGraph(State).add_node("a", 3)
    with pytest.raises(TypeError, match="checkpointer"):
        chain("a").compile(checkpointer="runs.db")


def test_a_mistake_in_a_schema_is_named():
    with pytest.raises(ValueError, match="reducer signature for the field 'n'"):
        StateGraph(TypedDict("Bad", {"n": Annotated[int, lambda one: one]}))
    with pytest.raises(ValueError, match="'trail' already exists"):
        StateGraph(State, input_schema=TypedDict("Bad", {"trail": Annotated[list, operator.or_]}))
    with pytest.raises(ValueError, match=r"managed channels.*left"):
        StateGraph(State, output_schema=TypedDict("Bad", {"left": RemainingSteps}))


def test_raw_pregel_graphs_say_that_they_are_unsupported():
    for kind in (Pregel, NodeBuilder):
        with pytest.raises(UnsupportedError, match="StateGraph"):
            kind()


def test_older_spellings_build_the_same_graph():
    def first(state):
        return {"trail": ["first"]}

    builder = StateGraph(State).add_sequence([first, ("second", mark("second"))])
    builder.set_entry_point("first").set_finish_point("second")
    routed = StateGraph(State).add_node(first).set_conditional_entry_point(lambda s: 1, {1: "first"})

    assert builder.compile().invoke({}) == {"trail": ["first", "second"]}
    assert routed.compile().invoke({}) == {"trail": ["first"]}
    with pytest.warns(DeprecationWarning, match="use `output_schema`"):
        assert StateGraph(State, output=Answer).output_schema is Answer


class Typed(TypedDict):
    text: str
    notes: NotRequired[Annotated[list[str], operator.add]]


@dataclasses.dataclass
class Record:
    text: str
    notes: Annotated[list[str], operator.add] = dataclasses.field(default_factory=list)


class Model(BaseModel):
    text: str
    notes: Annotated[list[str], operator.add] = []


@pytest.mark.parametrize("schema", [Typed, Record, Model])
def test_nodes_take_and_may_return_the_schema_and_the_result_is_a_dict(schema):
    seen = []
    graph = chain(schema=schema, a=lambda s: schema(text="new", notes=["a"]), b=seen.append).compile()

    assert graph.invoke(schema(text="old", notes=["in"])) == {"text": "new", "notes": ["in", "a"]}
    assert seen == [schema(text="new", notes=["in", "a"])]


def test_a_model_validates_what_each_node_is_given():
    with pytest.raises(ValidationError, match="text"):
        chain(schema=Model, a=lambda state: None).compile().invoke({"text": 3})


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str


class Scratch(TypedDict):
    draft: str


def test_input_output_and_node_schemas_limit_what_each_side_sees():
    def finish(state: Scratch):
        return {"answer": f"from {state}"}

    class Whole(Question, Answer): ...

    builder = StateGraph(Whole, input_schema=Question, output_schema=Answer)
    builder.add_sequence([("think", lambda state: {"draft": sorted(state)}), finish]).add_edge(START, "think")

    result = builder.compile().invoke({"question": "?", "answer": "smuggled"})

    assert result == {"answer": "from {'draft': ['question']}"}


def test_the_state_may_be_one_bare_value():
    builder = chain(schema=Annotated[list, operator.add], count=lambda items: [len(items)])

    assert builder.compile().invoke(["a", "b"]) == ["a", "b", 2]


def test_a_declared_default_of_a_reducer_field_yields_to_the_input():
    @dataclasses.dataclass
    class Budget:
        name: str = ""
        left: Annotated[int, operator.add] = 10

    graph = chain(schema=Budget, spend=lambda state: {"left": -1}).compile()

    assert graph.invoke({"name": "a"})["left"] == 9
    assert graph.invoke({"left": 3})["left"] == 2


class Marker:
    def __init__(self, *options): ...


@pytest.mark.parametrize(
    "notes",
    [
        ["what happened"],
        [Field(description="what happened")],
        [AfterValidator(list)],
        [len],
        [Marker, "text"],
    ],
    ids=["text", "field", "validator", "function", "class"],
)
@pytest.mark.parametrize("kind", ["dict", "model"])
def test_a_reducer_may_be_followed_by_other_annotations(notes, kind):
    trail = Annotated[list, operator.add, *notes]
    schema = TypedDict("Log", {"trail": trail}) if kind == "dict" else create_model("Log", trail=trail)

    assert chain("a", "b", schema=schema).compile().invoke({"trail": []}) == {"trail": ["a", "b"]}


def test_an_unknown_key_is_ignored_with_one_warning():
    graph = chain(typo=lambda state: {"vaule": 1}).compile()

    with pytest.warns(UserWarning, match="'typo' sets 'vaule'.*mean 'value'") as caught:
        assert graph.invoke({}) == graph.invoke({}) == {"trail": []}
    assert len(caught) == 1


def test_a_result_that_is_no_update_is_refused():
    with pytest.raises(InvalidUpdateError, match="Expected dict, got 'done'"):
        chain(a=lambda state: "done").compile().invoke({})
