"""Graphs over HTTP, for LangGraph's clients and for reviewers."""

from redraft.server.config import Config, ConfigError, Limits, load_config
from redraft.server.http.app import create_app
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.service import Service
from redraft.server.webhooks import Webhook

__all__ = [
    "Config",
    "ConfigError",
    "Identity",
    "Limits",
    "Refusal",
    "Service",
    "Webhook",
    "create_app",
    "load_config",
]
