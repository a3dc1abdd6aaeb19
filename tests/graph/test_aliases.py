import operator
from typing import Annotated

import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, dataclasses
from pydantic.alias_generators import to_camel

from redraft.errors import EditDeniedError, InvalidEditError
from redraft.types import Command
from tests.support.building import THREAD, both_drivers, chain, saved

pytestmark = pytest.mark.filterwarnings("error")


class Guest(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    guest_name: str = "nobody"
    said_so_far: Annotated[list, operator.add] = []


class Either(Guest):
    model_config = ConfigDict(validate_by_name=True)


@dataclasses.dataclass
class Record:
    guest_name: str = Field(default="nobody", alias="guestName")
    said_so_far: Annotated[list, operator.add] = Field(default_factory=list, alias="saidSoFar")


def greet(state):
    return {"said_so_far": [f"Hello {state.guest_name}"]}


@both_drivers
@pytest.mark.parametrize("key", ["guestName", "guest_name"])
@pytest.mark.parametrize("schema", [Guest, Either, Record])
def test_a_field_is_given_by_its_alias_or_its_name(via, schema, key):
    graph = via(chain(schema=schema, greet=greet).compile())

    assert graph.invoke({key: "Ida"}) == {"guest_name": "Ida", "said_so_far": ["Hello Ida"]}
    assert graph.invoke({key: "Ida"}, version="v2").value.guest_name == "Ida"


@pytest.mark.parametrize(
    "result",
    [{"saidSoFar": ["hi"]}, Command(update={"saidSoFar": ["hi"]}), Command(update=[("saidSoFar", ["hi"])])],
)
def test_a_node_may_write_by_alias(result):
    graph = chain(schema=Guest, say=lambda state: result, greet=greet).compile()

    assert graph.invoke(Guest(guestName="Ida"))["said_so_far"] == ["hi", "Hello Ida"]


@pytest.mark.parametrize("given", [{"names": ["Ida", "Lee"]}, {"who": "Ida"}, {"guest_name": "Ida"}])
def test_choices_and_paths_of_aliases_are_followed(given):
    class Listed(BaseModel):
        guest_name: str = Field("nobody", validation_alias=AliasChoices(AliasPath("names", 0), "who"))
        said_so_far: list = []

    assert chain(schema=Listed, greet=greet).compile().invoke(given)["said_so_far"] == ["Hello Ida"]


def test_a_key_that_names_a_field_is_that_field():
    class Swapped(BaseModel):
        guest_name: str = Field("nobody", alias="host")
        host: str = Field("nobody", alias="hostName")
        said_so_far: list = []

    result = chain(schema=Swapped, greet=greet).compile().invoke({"host": "Lee", "guest_name": "Ida"})

    assert (result["host"], result["said_so_far"]) == ("Lee", ["Hello Ida"])


def test_an_update_by_alias_is_held_to_the_policy_and_the_schema():
    graph = saved(chain(schema=Guest, greet=greet), interrupt_before=["greet"], editable=["guest_name"])
    graph.invoke({"guestName": "Ida"}, THREAD)

    with pytest.raises(EditDeniedError, match="said_so_far"):
        graph.update_state(THREAD, {"saidSoFar": ["forged"]})
    with pytest.raises(InvalidEditError, match="'guest_name' is not valid"):
        graph.update_state(THREAD, {"guestName": 7})
    graph.update_state(THREAD, {"guestName": "Lee"})

    assert graph.invoke(None, THREAD)["said_so_far"] == ["Hello Lee"]
