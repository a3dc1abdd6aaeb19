"""Random programs and users get the same results, streams and history from Redraft as from LangGraph.

DIFFERENTIAL_PROGRAMS sets how many seeds run, and DIFFERENTIAL_START the first. Each difference that is
on purpose has a comment where it is avoided or allowed for, and a row in docs/migration.md.
"""

import os

import pytest

from tests.differential.conversations import KINDS, Conversation
from tests.differential.listening import WAYS, Speaker
from tests.differential.observing import first_difference
from tests.differential.programs import Program
from tests.differential.scenarios import play

START = int(os.environ.get("DIFFERENTIAL_START", "0"))
PROGRAMS = int(os.environ.get("DIFFERENTIAL_PROGRAMS", "60"))
CONVERSATIONS = range(START, START + PROGRAMS // 3)


@pytest.mark.parametrize("seed", range(START, START + PROGRAMS))
def test_a_random_program_behaves_as_on_langgraph(seed):
    assert play(seed).done


def test_the_default_seeds_cover_every_feature():
    programs = [Program("redraft", seed) for seed in range(60)]

    for is_async in (False, True):
        assert set().union(*(program.traits for program in programs if program.is_async == is_async)) >= {
            *("router", "goto", "send", "join", "defer", "breakpoint", "question", "question in task"),
            *("task", "workflow", "subgraph", "forgetful", "remembering", "parent command"),
        }


@pytest.mark.filterwarnings("ignore:create_react_agent")
@pytest.mark.parametrize("seed", CONVERSATIONS)
def test_a_random_conversation_is_streamed_and_traced_as_on_langgraph(seed):
    for way in WAYS:
        ours, theirs = Speaker("redraft", seed), Speaker("langgraph", seed)

        difference = first_difference(ours.converse(way), theirs.converse(way))

        assert difference is None, f"{way} of {ours.outline}"


def test_the_default_conversations_cover_every_kind_of_node():
    programs = [Conversation("redraft", seed) for seed in range(20)]

    assert set().union(*(program.traits for program in programs)) == {*KINDS, "router"}
    assert {program.is_async for program in programs} == {False, True}
