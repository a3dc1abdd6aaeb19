import os

import pytest

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")

pytest_plugins = ["tests.support.postgres", "tests.support.savers"]


@pytest.fixture
def anyio_backend():
    return "asyncio"
