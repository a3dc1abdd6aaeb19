"""Redraft beside LangGraph. `docs/performance.md` gives the method and the figures."""
