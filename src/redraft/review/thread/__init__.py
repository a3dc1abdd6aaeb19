"""A stored thread as people read it. The command line, the server and the inbox all read through this."""

from redraft.review.graphs import graphs_along
from redraft.review.thread.graphs import Graph, GraphFields, has_async_code, undeclared_routers
from redraft.review.thread.log import CheckpointInfo, ThreadStatus, nodes_of
from redraft.review.thread.outcome import Outcome
from redraft.review.thread.reports import (
    audit_json,
    call_json,
    changes_json,
    outcome_json,
    preview_json,
    step_name,
)
from redraft.review.thread.shapes import (
    RequestedCall,
    allowed_decisions,
    is_message_model,
    question_kind,
    requested_calls,
    role_of,
    text_of,
)
from redraft.review.thread.view import PausedGraph, ThreadView, fields_of, head_of

__all__ = [
    "CheckpointInfo",
    "Graph",
    "GraphFields",
    "Outcome",
    "PausedGraph",
    "RequestedCall",
    "allowed_decisions",
    "call_json",
    "requested_calls",
    "ThreadStatus",
    "ThreadView",
    "audit_json",
    "changes_json",
    "fields_of",
    "graphs_along",
    "has_async_code",
    "head_of",
    "is_message_model",
    "nodes_of",
    "outcome_json",
    "preview_json",
    "question_kind",
    "role_of",
    "step_name",
    "text_of",
    "undeclared_routers",
]
