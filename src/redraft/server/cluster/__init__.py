"""Servers and workers that share one PostgreSQL database. It needs the extra `postgres`."""
