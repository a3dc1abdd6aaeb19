"""LangGraph's beta channel for long conversations, which Redraft does not offer."""

from redraft._unsupported import Unsupported

__all__ = ["TranscriptChannel"]


class TranscriptChannel(Unsupported):
    _advice = "Use Annotated[list, add_messages]: each step stores only the messages that it adds."
