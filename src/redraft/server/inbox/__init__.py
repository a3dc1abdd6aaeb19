"""The pages on which people answer, edit and correct threads."""

from redraft.server.inbox.routes import pages

__all__ = ["pages"]
