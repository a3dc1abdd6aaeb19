"""Connections, placeholders and migrations, under the log, the store, the cache and the server."""
