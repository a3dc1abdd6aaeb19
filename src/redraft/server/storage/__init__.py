"""The tables of the server, the same on SQLite and PostgreSQL."""
