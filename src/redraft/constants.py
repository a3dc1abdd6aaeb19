"""Names with a fixed meaning in every graph."""

from typing import Final

__all__ = ["END", "START", "TAG_HIDDEN", "TAG_NOSTREAM"]

START: Final = "__start__"
END: Final = "__end__"
TAG_NOSTREAM: Final = "nostream"
"""Tag a model with this to keep its tokens out of the `messages` stream."""
TAG_HIDDEN: Final = "langsmith:hidden"
"""Tag a node with this to keep it out of streams and traces."""

CONF: Final = "configurable"
CONFIG_KEY_CHECKPOINTER: Final = "__pregel_checkpointer"
CONFIG_KEY_READ: Final = "__pregel_read"
CONFIG_KEY_SEND: Final = "__pregel_send"
CONFIG_KEY_UNSTORED: Final = "__unstored"
"""Names the other keys of `configurable` that must stay out of a checkpoint's metadata."""
TASKS: Final = "__pregel_tasks"
INTERRUPT: Final = "__interrupt__"
ROOT: Final = "__root__"
PREVIOUS: Final = "__previous__"
RETURN: Final = "__return__"
