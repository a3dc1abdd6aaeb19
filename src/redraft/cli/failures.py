"""What a person is told when a command fails."""

from __future__ import annotations

import click

from redraft.errors import is_invalid_resume


def message_for(error: BaseException) -> str:
    """Redraft's own errors speak for themselves. Any other is named, with the user's line that raised it."""
    if isinstance(error, click.ClickException):
        return error.format_message()
    if is_invalid_resume(error):
        return f"The answer was refused, and the question is still open: {_problems(error)}"
    if type(error).__module__.partition(".")[0] == "redraft":
        return str(error)
    from redraft.compat.loading import explain

    return f"{explain(error)}\nSet REDRAFT_TRACEBACK=1 to see the traceback."


def _problems(error: BaseException) -> str:
    from pydantic import ValidationError

    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
