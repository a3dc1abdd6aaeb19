"""The event and transformer types of version 3 streams."""

from typing import Any, TypedDict

from redraft._unsupported import StreamV3


class ProtocolEvent(TypedDict, total=False):
    type: str
    event_id: str
    seq: int
    method: str
    params: dict[str, Any]


class StreamTransformer(StreamV3): ...
