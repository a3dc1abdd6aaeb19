"""The handles that version 3 streams return."""

from redraft._unsupported import StreamV3


class GraphRunStream(StreamV3): ...


class AsyncGraphRunStream(StreamV3): ...


class SubgraphRunStream(GraphRunStream): ...


class AsyncSubgraphRunStream(AsyncGraphRunStream): ...
