"""The rows of the log, and the checksum around each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, NamedTuple, TypeAlias
from zlib import crc32

from msgspec import DecodeError, Struct
from msgspec.msgpack import Decoder, Encoder

from redraft.checkpoint.log.packing import Patch
from redraft.errors import DamagedRecordError, StorageError

SNAPSHOT: Final = 0
"""A checkpoint that stands alone."""
WHOLE: Final = 1
"""A checkpoint that was given to `put`. It stands alone too."""
DIFF: Final = 2
"""A checkpoint, as its difference from the one before it."""
TASK: Final = 3
AMEND: Final = 4
"""A change to a checkpoint whose step had not ended."""
WRITES: Final = 5
"""What was given to `put_writes`."""
AUDIT: Final = 6
CALL: Final = 7
"""A call that a task made."""

AUDIT_NS: Final = ":audit"
"""No subgraph can have this namespace, since no node's name is empty."""
LAST: Final = "\U0010ffff"
"""Sorts after every checkpoint id."""

Row: TypeAlias = tuple[str, str, int, bytes]
"""Namespace, checkpoint id, kind and body."""


def just_after(checkpoint_id: str) -> str:
    """Return a bound that is above this id and below every later one."""
    return checkpoint_id + "\x01"


class ThreadRow(NamedTuple):
    """The one row of a thread that is ever replaced."""

    thread_id: str
    version: int
    """Random, and new whenever a writer takes the thread or leaves it."""
    status: str
    updated_at: int
    """Microseconds since the epoch."""
    summary: bytes
    """The due nodes, the open questions and the head's id, for listing."""


class TaskRow(Struct, array_like=True, omit_defaults=True, gc=False):
    """The body of a TASK. Its attributes are stored by position."""

    key: str
    status: int
    writes: list[tuple[str, Patch]]
    """Each against the parts of the field, then those of the input under the same name."""
    fingerprint: bytes
    microseconds: int
    routes: Sequence[Any] = ()
    """None stands for the next Send of the write to `__pregel_tasks`, which holds those of `goto` first."""
    name: str = ""
    goto: Sequence[Any] = ()
    extra: bytes = b""
    """The record's other attributes, encoded as a dict."""


class StepRow(Struct, array_like=True, omit_defaults=True, gc=False):
    """The body of a SNAPSHOT, DIFF or AMEND."""

    parent: str | None
    step: int
    source: str
    at: int
    fields: dict[str, Patch]
    """Each against the field's old parts, then those of the step's writes. Sends are a field here."""
    due: dict[str, int]
    ran: Sequence[str]
    finished: list[TaskRow]
    """Tasks of the parent that have no row of their own."""
    siblings: int = 0
    """How many TASK, CALL and AMEND rows the parent has, so that the loss of one is noticed."""
    extra: dict[str, Any] = {}
    """The frontier's extras, `anchor`, `mutated`, `skipped`, `bare`, `pool`."""
    input: dict[str, Patch] | None = None
    notes: bytes | None = None
    """Left out where they are the parent's."""


_encode = Encoder().encode
_envelope = Decoder(tuple[str, bytes])
ANY: Final = Decoder()
TASKS: Final = Decoder(TaskRow)
STEPS: Final = Decoder(StepRow)
_PLAIN, _WRAPPED = b"\x00", b"\x01"


class Sealer:
    """Adds a checksum to each body, after passing it through the saver's `serde`, such as a cipher."""

    def __init__(self, serde: Any = None) -> None:
        self.serde = serde

    def seal(self, checkpoint_id: str, content: Any) -> bytes:
        """Return the body of a row. Its checksum covers the id too, so a row cannot pass for another's."""
        if self.serde is None:
            body = _PLAIN + _encode(content)
        else:
            body = _WRAPPED + _encode(self.serde.dumps_typed(_encode(content)))
        return body + crc32(checkpoint_id.encode() + body).to_bytes(4)

    def open(self, checkpoint_id: str, body: bytes, decoder: Decoder[Any]) -> Any:
        """Return the content of a body, or raise `DamagedRecordError`."""
        if not isinstance(body, bytes) or crc32(checkpoint_id.encode() + body[:-4]).to_bytes(4) != body[-4:]:
            raise damaged(checkpoint_id, "its checksum does not match")
        try:
            if body[:1] == _PLAIN:
                return decoder.decode(body[1:-4])
            if self.serde is None:
                raise StorageError(
                    f"Checkpoint {checkpoint_id} was stored through a `serde`, such as a cipher. "
                    "Give the saver the same one."
                )
            return decoder.decode(self.serde.loads_typed(_envelope.decode(body[1:-4])))
        except DecodeError as error:
            raise damaged(checkpoint_id, str(error)) from error


def damaged(checkpoint_id: str, cause: str) -> DamagedRecordError:
    """Return the error for a row that cannot be read."""
    return DamagedRecordError(
        f"A record of checkpoint {checkpoint_id} is damaged: {cause}. "
        "Run `redraft check` on the database, or restore a backup."
    )
