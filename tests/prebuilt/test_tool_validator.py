import pytest
from pydantic import BaseModel

from redraft.prebuilt import ValidationNode
from tests.support.models import call, calling


class Pick(BaseModel):
    n: int


def launch(target: str):
    raise AssertionError("validation must not run the tool")


def test_each_call_is_answered_with_its_arguments_or_its_error():
    reply = calling(call("Pick", "1", n="3"), call("Pick", "2", n="x"), call("launch", target="moon"))
    good, bad, function = ValidationNode([Pick, launch]).invoke({"messages": [reply]})["messages"]
    assert (good.content, function.content) == ('{"n":3}', '{"target":"moon"}')
    assert (good.additional_kwargs, bad.additional_kwargs) == ({}, {"is_error": True})
    assert "valid integer" in bad.content


def test_the_wording_of_errors_can_be_chosen():
    node = ValidationNode([Pick], format_error=lambda error, call, schema: f"bad {schema.__name__}")
    assert node.invoke([calling(call("Pick"))])[0].content == "bad Pick"


def test_a_call_with_no_schema_is_named():
    with pytest.raises(KeyError, match=r"'Drop'.*Pick"):
        ValidationNode([Pick]).invoke([calling(call("Drop"))])
