"""Modules of `langgraph.pregel` that only give other names to things."""
