"""Whole checkpoints, in the shape that LangGraph's saver interface gives them.

What that shape has no place for goes under one private channel, and only where reading would go wrong
without it. So a plain checkpoint looks as LangGraph's would, and one that LangGraph made can be read.
"""
