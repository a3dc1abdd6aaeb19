from tests.support.commands import redraft  # noqa: F401
