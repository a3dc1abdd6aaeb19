"""The shapes of what the `tools` stream mode gives. `redraft.types` exports them."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict


class _Started(TypedDict):
    event: Literal["tool-started"]
    tool_call_id: str
    tool_name: str
    input: NotRequired[dict[str, Any]]


class _OutputDelta(TypedDict):
    event: Literal["tool-output-delta"]
    tool_call_id: str
    delta: Any


class _Finished(TypedDict):
    event: Literal["tool-finished"]
    tool_call_id: str
    output: Any


class _Failed(TypedDict):
    event: Literal["tool-error"]
    tool_call_id: str
    message: str


ToolsPayload: TypeAlias = _Started | _OutputDelta | _Finished | _Failed


class ToolsStreamPart(TypedDict):
    type: Literal["tools"]
    ns: tuple[str, ...]
    data: ToolsPayload
