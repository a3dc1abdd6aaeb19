import gc
import os
import sys

import pytest

from redraft.engine.model.records import EMPTY

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
gc.set_threshold(100_000)  # With every library loaded, each look for cycles takes long.

pytest_plugins = ["tests.support.postgres", "tests.support.savers"]


@pytest.fixture(autouse=True)
def langgraph_stays_real():
    """The alias cannot be taken back, and later tests need the real LangGraph as their oracle."""
    yield
    assert "AliasFinder" not in [type(finder).__name__ for finder in sys.meta_path]


@pytest.fixture(autouse=True)
def the_shared_default_stays_empty():
    yield
    assert EMPTY == {}


@pytest.fixture
def anyio_backend():
    return "asyncio"
