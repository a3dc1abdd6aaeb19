"""The HTTP API: a table of routes over the service."""
