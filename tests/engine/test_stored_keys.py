"""The keys under which records and frontiers are stored are part of the format."""

from redraft.engine.model.frontier import Frontier
from redraft.engine.model.records import EXTRAS, Record

RELEASED = (
    "spent interrupts answers asked error caught handled origin source read_all read_store wrote_store "
    "tokens children replaced rerouted repeated untracked must_enter by_hand held"
)


def test_a_record_reads_and_writes_every_released_key():
    stored = {key: f"the {key}" for key in RELEASED.split()}
    record = Record("node", "node")
    record.take_extras(stored)
    assert record.extras() == stored


def test_every_optional_attribute_of_a_record_has_a_stored_key():
    assert set(EXTRAS) == set(Record.__annotations__) - set(Record.__slots__)


def test_a_frontier_reads_and_writes_every_released_key():
    stored = {"commanded": [0], "joins": {"join:a+b:c": ["a"]}, "deferred": {"late": 1}}
    frontier = Frontier({})
    frontier.take_extras(stored)
    assert frontier.extras() == stored
