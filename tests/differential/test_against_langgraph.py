"""Random programs and users get the same results, streams and history from Redraft as from LangGraph.

DIFFERENTIAL_PROGRAMS sets how many seeds run, and DIFFERENTIAL_START the first. Each difference that is
on purpose has a comment where it is avoided or allowed for, and a row in docs/migration.md.
"""

import os

import pytest

from tests.differential.programs import Program
from tests.differential.scenarios import play

START = int(os.environ.get("DIFFERENTIAL_START", "0"))
PROGRAMS = int(os.environ.get("DIFFERENTIAL_PROGRAMS", "60"))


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
