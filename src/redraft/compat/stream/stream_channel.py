"""The queue of a version 3 stream."""

from redraft._unsupported import StreamV3


class StreamChannel(StreamV3): ...
