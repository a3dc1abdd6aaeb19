"""The parts of `langgraph._internal` that libraries import."""
