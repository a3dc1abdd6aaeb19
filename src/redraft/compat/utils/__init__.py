"""Where older releases of LangGraph kept their helpers."""
