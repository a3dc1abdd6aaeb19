"""What feeds a version 3 stream's transformers."""

from collections.abc import Callable

from redraft._unsupported import StreamV3
from redraft.compat.stream._types import StreamTransformer

TransformerFactory = Callable[[tuple[str, ...]], StreamTransformer]


class StreamMux(StreamV3): ...
