"""LangGraph's serializer interface, on Redraft's codec."""
