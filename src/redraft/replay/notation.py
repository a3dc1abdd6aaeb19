"""Stored values as JSON, and back. Both ways work on the bytes alone, so no class is looked up or called.

What JSON lacks is an object whose first key begins with `$`, and a key that really does gets another. Each
message stands once, in a table.
"""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, Final

from msgspec import Raw, msgpack

from redraft._secrets import is_credential
from redraft.calls.hiding import HIDDEN
from redraft.checkpoint.codec import _format as codes
from redraft.checkpoint.codec._messages import LAYOUTS
from redraft.checkpoint.log.packing import DICT, LIST
from redraft.replay.case import Value

_LONG: Final = 16
"""A text of this length under the name of a credential is hardly anything else."""
_TAGS: Final = {
    codes.TUPLE: "$tuple",
    codes.SET: "$set",
    codes.FROZENSET: "$frozenset",
    codes.DICT: "$dict",
    codes.VALUE: "$value",
    codes.OBJECT: "$object",
    codes.DATACLASS: "$dataclass",
    codes.MODEL: "$model",
    codes.MODEL_V1: "$model_v1",
    codes.ENUM: "$enum",
    codes.NAMED_TUPLE: "$named_tuple",
    codes.SUBCLASS: "$subclass",
    codes.EXCEPTION: "$exception",
    codes.CLASS: "$class",
    codes.INTERRUPT: "$interrupt",
    codes.HUMAN_MESSAGE: "$human",
    codes.SYSTEM_MESSAGE: "$system",
    codes.AI_MESSAGE: "$ai",
    codes.TOOL_MESSAGE: "$tool",
}
_CODES: Final = {tag: code for code, tag in _TAGS.items()}
_UNNAMED: Final = (codes.TUPLE, codes.SET, codes.FROZENSET, codes.DICT, codes.INTERRUPT)
"""The first part of any other record names its class."""
_NOT_TEXT: Final = re.compile(
    r"int|Decimal|UUID|date|time|datetime|timezone|ZoneInfo|struct_time|Pattern|array|ndarray|generic|memoryview"
)
"""The library types whose parts only encode a number, a time or the like."""
_SURE_CREDENTIAL: Final = re.compile(
    r"(api|access|private|secret)[-_]?key|secret|passw|passphrase|authori[sz]ation|credential|cookie|jwt|bearer"
    r"|(access|api|auth|bot|id|refresh|session)[-_]?token",
    re.IGNORECASE,
)


def names_a_credential(name: str) -> bool:
    """Among a thread's data, a plain "key" or "token" is seldom one."""
    return _SURE_CREDENTIAL.search(name) is not None and is_credential(name)


def credentials_in(value: Any, shortest: int = 6) -> Iterator[str]:
    """Yield the texts to hide wherever they stand, of plain data that is named as a credential.

    A short one would hit ordinary words, and so would most of what a whole dict or list holds.
    """
    if type(value) in (list, dict):
        for item in value.values() if type(value) is dict else value:
            yield from credentials_in(item, _LONG)
    elif type(value) in (str, bytes) and len(value) >= shortest:
        yield value if type(value) is str else value.decode(errors="surrogateescape")


class Writer:
    """Turns the values of one case into JSON. `rewrite` is given each text in them."""

    def __init__(self, rewrite: Callable[[str], str]) -> None:
        self._rewrite = rewrite
        self._numbers: dict[tuple[int, bytes], int] = {}
        self.messages: dict[str, Any] = {}
        self.credentials: set[str] = set()
        """Those that it has hidden. They may stand elsewhere too, under no such name."""

    def write(self, value: Value) -> Any:
        tree = self._tree(msgpack.decode(value.whole()))
        return {"$none": None} if tree is None else tree  # A bare null stands for no value at all.

    def _tree(self, value: Any, *, is_text: bool = True) -> Any:
        kind = type(value)
        if kind is str:
            return self._rewrite(value) if is_text else value
        if kind is list:
            if len(value) > 1 and all(map(_is_message, value)):
                return {"$messages": _ranges(map(self._number, value))}
            return [self._tree(item, is_text=is_text) for item in value]
        if kind is dict:
            return self._object(value)
        if kind is bytes:
            text = value.decode(errors="surrogateescape")
            data = self._rewrite(text).encode(errors="surrogateescape") if is_text else value
            return {"$bytes": base64.b64encode(data).decode()}
        if kind is float and not math.isfinite(value):
            return {"$float": str(value)}
        if kind is not msgpack.Ext:
            return value
        return {"$message": self._number(value)} if _is_message(value) else self._record(value)

    def _object(self, value: dict[str, Any]) -> dict[str, Any]:
        shown = {}
        for key, item in value.items():
            if item and names_a_credential(key):
                self.credentials.update(credentials_in(item))
                item = HIDDEN if type(item) is str else HIDDEN.encode() if type(item) is bytes else item
            name = self._rewrite(key)
            name = f"${name}" if name.startswith("$") else name
            if name in shown:
                raise ValueError(f"two keys of one dict become {name!r}")
            shown[name] = self._tree(item)
        return shown

    def _record(self, value: msgpack.Ext) -> dict[str, Any]:
        parts, named = msgpack.decode(value.data), int(value.code not in _UNNAMED)
        is_text = not (value.code == codes.VALUE and _NOT_TEXT.fullmatch(parts[0]))
        return {_TAGS[value.code]: parts[:named] + [self._tree(p, is_text=is_text) for p in parts[named:]]}

    def _number(self, message: msgpack.Ext) -> int:
        key = message.code, bytes(message.data)
        if key not in self._numbers:
            names = (_TAGS[message.code], *LAYOUTS[message.code].positional[1:], "more")
            given, *parts = msgpack.decode(message.data)
            shown = {
                name: self._tree(part) for name, part in zip(names, parts, strict=False) if part is not None
            }
            self._numbers[key] = len(self._numbers) + 1
            self.messages[str(self._numbers[key])] = shown | {"given": given}
        return self._numbers[key]


def _is_message(value: Any) -> bool:
    return type(value) is msgpack.Ext and value.code in LAYOUTS


def _ranges(numbers: Iterable[int]) -> str:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return " ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


class Reader:
    """Turns the JSON of one case's values back into bytes."""

    def __init__(self, messages: dict[str, Any]) -> None:
        self._messages: dict[int, bytes] = {}
        for number, message in messages.items():
            self._messages[int(number)] = self._message(message)

    def read(self, tree: Any) -> Value:
        if type(tree) is dict and "$messages" in tree:
            return Value((LIST, list(self._listed(tree["$messages"]))))
        value = self._plain(tree)
        if type(value) is list:
            return Value((LIST, list(map(msgpack.encode, value))))
        if type(value) is dict:
            return Value((DICT, [msgpack.encode(part) for pair in value.items() for part in pair]))
        return Value(msgpack.encode(value))

    def _listed(self, ranges: str) -> Iterator[bytes]:
        for run in ranges.split():
            first, _, last = run.partition("-")
            yield from (self._messages[number] for number in range(int(first), int(last or first) + 1))

    def _plain(self, tree: Any) -> Any:
        if type(tree) is list:
            return [self._plain(item) for item in tree]
        if type(tree) is not dict:
            return tree
        tag = next(iter(tree), "")
        if not tag.startswith("$") or tag.startswith("$$"):
            return {key.removeprefix("$"): self._plain(item) for key, item in tree.items()}
        match tag:
            case "$message":
                return Raw(self._messages[tree[tag]])
            case "$messages":
                return list(map(Raw, self._listed(tree[tag])))
            case "$none":
                return None
            case "$bytes":
                return base64.b64decode(tree[tag])
            case "$float":
                return float(tree[tag])
        return msgpack.Ext(_CODES[tag], msgpack.encode(self._plain(tree[tag])))

    def _message(self, tree: dict[str, Any]) -> bytes:
        tag = next(iter(tree))
        names = (tag, *LAYOUTS[_CODES[tag]].positional[1:], *(["more"] if "more" in tree else ()))
        parts = [tree["given"], *(self._plain(tree.get(name)) for name in names)]
        return msgpack.encode(msgpack.Ext(_CODES[tag], msgpack.encode(parts)))
