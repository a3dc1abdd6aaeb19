"""The interfaces that annotations name. Every graph here is a `Pregel`."""

from redraft._unsupported import Unsupported
from redraft.pregel import Pregel as PregelProtocol

__all__ = ["PregelProtocol", "StreamProtocol"]


class StreamProtocol(Unsupported):
    _advice = "It is a part of LangGraph's scheduler. To stream from a node, use get_stream_writer()."
