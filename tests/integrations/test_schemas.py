import dataclasses
import importlib
import operator
import typing
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, Literal, NotRequired, Protocol, Required, TypeVar

import pytest
import typing_extensions
from langchain_core.messages import AnyMessage
from pydantic import BaseModel, Field, ValidationError

from redraft.integrations.schemas import field_adapter, field_jsonschema

T = TypeVar("T")


class Client:
    pass


class Greeter(Protocol):
    def greet(self): ...


class Address(typing.TypedDict):
    street: str
    floor: NotRequired[Annotated[int, Field(ge=0)]]


class Tree(typing.TypedDict, total=False):
    label: "Required[str]"
    children: list["Tree"]


class Box(typing.TypedDict, Generic[T]):
    item: T


@dataclasses.dataclass(frozen=True)
class Customer:
    address: Address
    referrer: "Customer | None" = None


class Connected(typing_extensions.TypedDict):
    client: Client
    tries: int


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (int, 1, "one"),
        (NotRequired[Annotated[int, Field(gt=0)]], 1, 0),
        (Annotated[Required[int], Field(gt=0), operator.add], 1, 0),
        (Annotated[list[int], {"not": "hashable"}], [1], ["one"]),
        (Literal["yes", "no"], "yes", "maybe"),
        (Address, {"street": "High"}, {"street": "High", "floor": -1}),
        (dict[str, list[Address]] | None, {"home": [{"street": "High"}]}, {"home": [{}]}),
        (tuple[Address, ...], ({"street": "High"},), ({"street": 1},)),
        (Tree, {"label": "a", "children": [{"label": "b"}]}, {"label": "a", "children": [{}]}),
        (Box[int], {"item": 1}, {"item": "one"}),
        (Box[Address], {"item": {"street": "High"}}, {"item": {}}),
        (Customer, Customer({"street": "High"}), {"address": {}}),
        (Client, Client(), object()),
        (Connected, {"client": Client(), "tries": 1}, {"client": "text", "tries": 1}),
    ],
)
def test_a_field_adapter_keeps_good_values_and_refuses_bad_ones(annotation, good, bad):
    adapter = field_adapter(annotation)
    assert adapter.validate_python(good) == good
    with pytest.raises(ValidationError):
        adapter.validate_python(bad)
    assert field_adapter(annotation) is adapter


def test_a_dataclass_that_holds_a_typed_dict_is_built_as_itself():
    address = {"street": "High"}
    built = field_adapter(Customer).validate_python({"address": address, "referrer": {"address": address}})
    assert built == Customer(address, Customer(address))
    assert type(built) is type(built.referrer) is Customer


class Dangling(typing.TypedDict):
    value: "Missing"  # noqa: F821


@pytest.mark.parametrize("annotation", [Greeter, "Missing", list["Missing"], Dangling])  # noqa: F821
def test_a_type_that_cannot_be_checked_has_no_adapter_and_an_empty_schema(annotation):
    assert field_adapter(annotation) is None
    assert field_jsonschema(annotation) == {}


def test_a_field_schema_carries_constraints_and_leaves_open_what_json_cannot_describe():
    amount = NotRequired[Annotated[int, Field(gt=0, description="In cents"), operator.add]]
    assert field_jsonschema(amount) == {"type": "integer", "exclusiveMinimum": 0, "description": "In cents"}
    assert field_jsonschema(Address)["required"] == ["street"]
    assert field_jsonschema(Client) == field_jsonschema(Callable[[], int]) == {}
    assert field_jsonschema(Connected)["properties"] == {
        "client": {"title": "Client"},
        "tries": {"title": "Tries", "type": "integer"},
    }


# --- Whole graphs, against LangGraph ---


def order_schema(base):
    class Line(base):
        sku: str

    class Order(base):
        """An order."""

        lines: Annotated[list[Line], operator.add]
        first: Line | None
        amount: NotRequired[Annotated[int, Field(gt=0)]]

    return Order


Order = order_schema(typing_extensions.TypedDict)


class Chat(typing_extensions.TypedDict):
    messages: Annotated[Sequence[AnyMessage], operator.add]


@dataclasses.dataclass
class Draft:
    text: str
    note: str | None
    tone: str = "plain"
    tags: Annotated[list[str], operator.add] = dataclasses.field(default_factory=list)


class Settings(BaseModel):
    retries: int = Field(3, description="How often to try")


def library(name):
    graph, func = (importlib.import_module(f"{name}.{module}") for module in ("graph", "func"))
    return graph.StateGraph, func.entrypoint


def compiled(package, state, name=None, **schemas):
    builder = library(package)[0](state, **schemas)
    return builder.add_node("work", lambda state: state).set_entry_point("work").compile(name=name)


def described(graph):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        models = [graph.get_input_schema(), graph.get_output_schema(), graph.config_schema()]
        return {
            "models": [(model.__name__, model.model_json_schema()) for model in models],
            "input": graph.get_input_jsonschema(),
            "output": graph.get_output_jsonschema(),
            "context": graph.get_context_jsonschema(),
            "config": graph.get_config_jsonschema(include=["tags", "configurable", "recursion_limit"]),
        }


@pytest.mark.parametrize(
    ("state", "options"),
    [
        (Order, {"context_schema": Order}),
        (Chat, {"name": "Support"}),
        (Draft, {"context_schema": Draft, "name": "writer"}),
        (Settings, {"context_schema": Settings}),
        (Draft, {"input_schema": Settings, "output_schema": Order}),
        (dict, {}),
        (int, {}),
        (Annotated[list[int], operator.add], {}),
    ],
)
def test_a_graph_is_described_as_langgraph_describes_it(state, options):
    ours, theirs = (compiled(package, state, **options) for package in ("redraft", "langgraph"))
    assert described(ours) == described(theirs)


def test_the_standard_typed_dict_is_described_like_the_backported_one():
    standard = order_schema(typing.TypedDict)
    ours = compiled("redraft", standard, context_schema=standard)
    assert described(ours) == described(compiled("langgraph", Order, context_schema=Order))


def test_managed_values_are_not_part_of_the_output():
    from redraft.managed import RemainingSteps

    @dataclasses.dataclass
    class State:
        text: str
        left: RemainingSteps

    graph = compiled("redraft", State)
    assert list(graph.get_output_schema().model_fields) == ["text"]
    assert list(graph.get_output_jsonschema()["properties"]) == ["text"]


def test_a_field_that_json_cannot_describe_does_not_hide_the_others():
    assert list(compiled("redraft", Connected).get_input_jsonschema()["properties"]) == ["client", "tries"]


@pytest.mark.parametrize(
    "annotate",
    [
        lambda final: {},
        lambda final: {"value": int, "return": list[str]},
        lambda final: {"value": Draft, "return": final[Settings, int]},
        lambda final: {"value": Settings, "return": final},
        lambda final: {"value": Order, "return": Any},
    ],
)
def test_an_entrypoint_is_described_as_langgraph_describes_it(annotate):
    def flow(package):
        def function(value): ...

        entrypoint = library(package)[1]
        function.__annotations__ = annotate(entrypoint.final)
        return entrypoint(context_schema=Settings)(function)

    assert described(flow("redraft")) == described(flow("langgraph"))
