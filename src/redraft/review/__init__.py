"""Who may edit what, the audit, and the correction of past steps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from redraft.review.policy import Editable

if TYPE_CHECKING:
    from redraft.checkpoint.threads import ThreadInfo
    from redraft.review.audit import AuditEntry
    from redraft.review.calls import Call
    from redraft.review.correction.preview import Forecast, Preview
    from redraft.review.steps import Step

__all__ = ["AuditEntry", "Call", "Editable", "Forecast", "Preview", "Step", "ThreadInfo"]

_HOMES = {
    "AuditEntry": "review.audit",
    "Call": "review.calls",
    "Forecast": "review.correction.preview",
    "Preview": "review.correction.preview",
    "Step": "review.steps",
    "ThreadInfo": "checkpoint.threads",
}


def __getattr__(name: str) -> Any:
    """These need the log and pydantic, which a graph that is only run never loads."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"redraft.{_HOMES[name]}"), name)
