"""The rows of calls. A request refers to the state and to earlier calls, so a message is stored once."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count, repeat
from typing import Any, Final, TypeAlias

from msgspec import Struct, structs
from msgspec.msgpack import Decoder

from redraft.checkpoint.log.packing import WORTH_SHARING, Packed, Patch, parts_of
from redraft.checkpoint.log.pool import Pool, nearest, resolve

Turn: TypeAlias = tuple[str, int]
"""One part of a lane: its name, and its group. Different turns of one group, but not 0, run side by side."""


class CallRow(Struct, array_like=True, omit_defaults=True, gc=False):
    """The body of a CALL. Its attributes are stored by position, and `docs/format.md` lists them."""

    id: str
    kind: str
    name: str
    step: str
    """The id of the stored task that made it."""
    node: str
    """The path of nodes that leads to its task, joined by `|`."""
    lane: tuple[Turn, ...]
    """Where in its task's code it was made."""
    at: int
    """When it began, in microseconds since the epoch."""
    microseconds: int = 0
    code: bytes = b""
    """The fingerprint of its node and context."""
    key: bytes = b""
    """A digest of a model's settings, or of another call's arguments. Empty if it has none."""
    request: list[Any] | None = None
    """Encoded parts, `[field, start, count]` runs of the state's, and references to the pool."""
    result: bytes | None = None
    tokens: int = 0
    acts: bool = False
    """Whether it is an effect."""
    parent: str = ""
    """The id of the call that it was made in."""
    within: str = ""
    """Which task made it, where that is a task function or part of a graph that keeps no checkpoints."""
    origin: str = "ran"
    source: str = ""
    """For a call that was reused or corrected: the id of the one that ran."""
    extra: bytes = b""
    """Its rarer attributes, encoded as a dict."""


CALLS: Final = Decoder(CallRow)


class StoredCall(Struct, eq=False, gc=False):
    """A call's row, with what its request refers to."""

    row: CallRow
    checkpoint_id: str
    fields: Mapping[str, Packed]
    """The state when it was stored."""
    pool: Sequence[bytes]

    def request(self) -> list[bytes] | None:
        """Return the encoded parts of its request, or None if that could not be stored."""
        if self.row.request is None:
            return None
        parts: list[bytes] = []
        for piece in self.row.request:
            if isinstance(piece, bytes):
                parts.append(piece)
            elif isinstance(piece, dict):
                parts += resolve(piece, self.pool)
            else:
                parts += parts_of(self.fields[piece[0]])[piece[1] : piece[1] + piece[2]]
        return parts

    def standing_alone(self) -> CallRow:
        """Return its row with a request that refers to nothing."""
        return structs.replace(self.row, request=self.request())


def new_parts(row: CallRow, pool: Sequence[bytes]) -> list[bytes]:
    """Return what a row adds to the pool: the parts of its request that were in neither, and its result."""
    parts: list[bytes] = []
    for piece in row.request or ():
        if isinstance(piece, dict) and not isinstance(next(iter(piece.values())), int):
            parts += resolve(piece, pool)
        elif isinstance(piece, bytes) and len(piece) >= WORTH_SHARING:
            parts.append(piece)
    return parts if row.result is None else [*parts, row.result]


class StateParts:
    """Finds a part among the fields of one checkpoint."""

    def __init__(self, fields: Mapping[str, Packed]) -> None:
        self.fields = fields
        self.starts = {parts[0]: (name, 0) for name, field in fields.items() if (parts := parts_of(field))}
        """The first part of each, with which most requests begin."""

    @cached_property
    def places(self) -> dict[bytes, tuple[str, int]]:
        places: dict[bytes, tuple[str, int]] = {}
        for name, packed in self.fields.items():
            places.update(zip(parts_of(packed), zip(repeat(name), count()), strict=False))
        return places


def shared(parts: list[bytes], state: StateParts, pool: Pool, sources: Sequence[int]) -> list[Any]:
    """Return the pieces of a request. `sources` are the places in the pool that a new part may resemble."""
    pieces: list[Any] = []
    at = 0
    while at < len(parts):
        part, size = parts[at], 1
        if len(part) < WORTH_SHARING:
            pieces.append(part)
        elif (found := _in_state(part, state, is_pooled_prompt=not at and part in pool.places)) is not None:
            size = _run(parts, at, parts_of(state.fields[found[0]]), found[1])
            pieces.append([*found, size])
        elif (place := pool.places.get(part)) is not None:
            size = _run(parts, at, pool.parts, place)
            pieces.append({place: size})
        else:
            pieces.append(pool.refer(part, sources))
        at += size
    return pieces


def _in_state(part: bytes, state: StateParts, *, is_pooled_prompt: bool) -> tuple[str, int] | None:
    return state.starts.get(part) or (None if is_pooled_prompt else state.places.get(part))


def _run(parts: list[bytes], at: int, source: list[bytes], place: int) -> int:
    most = min(len(parts) - at, len(source) - place)
    if parts[at : at + most] == source[place : place + most]:
        return most
    return next(size for size in range(most) if parts[at + size] != source[place + size])


def with_references(patch: Patch, pool: Pool, sources: deque[int]) -> Patch:
    """Return the patch of a task's write, with references to what its calls returned."""
    if isinstance(patch, list):
        return [_referring(piece, pool, sources) if isinstance(piece, bytes) else piece for piece in patch]
    return _referring(patch, pool, sources) if isinstance(patch, bytes) else patch


def _referring(part: bytes, pool: Pool, sources: deque[int]) -> Patch:
    piece: Patch = pool.refer(part, sources)
    if isinstance(piece, dict) and len(sources) > 1 and (place := next(iter(piece))) in nearest(sources):
        sources.remove(place)  # Writes mostly come in the order of their calls.
    return piece


def without_references(patch: Patch, pool: Sequence[bytes]) -> Patch:
    """Undo `with_references`."""
    if isinstance(patch, list):
        return [resolve(piece, pool)[0] if isinstance(piece, dict) else piece for piece in patch]
    return resolve(patch, pool)[0] if isinstance(patch, dict) else patch


def once_each(calls: Iterable[StoredCall]) -> list[StoredCall]:
    """Return calls in the order in which they began. One that several checkpoints hold comes once."""
    return sorted({call.row.id: call for call in calls}.values(), key=lambda call: call.row.at)
