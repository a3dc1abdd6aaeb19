import pytest

from tests.sql import released


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def empty(kind, request, tmp_path):
    return request.getfixturevalue("postgres_url") if kind == "postgres" else str(tmp_path / "redraft.db")


@pytest.fixture
def old(empty):
    """The location of a database that release 0.1.0 wrote."""
    return released.restore(empty)
