import gc
import os
import sys
from pathlib import Path

import pytest

from redraft.engine.model.records import EMPTY
from tests.support.startup import sitecustomize

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.environ.get("PYTHONPATH"), str(Path(sitecustomize.__file__).parent)])
)

pytest_plugins = ["tests.support.postgres", "tests.support.savers"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file in one process, and each package too, since its tests share servers."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group((item.getparent(pytest.Package) or item.parent).name))
    gc.freeze()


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
