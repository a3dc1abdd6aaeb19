"""Ways to look into a decoded value: for an `Opaque`, and as JSON."""

from __future__ import annotations

import base64
import dataclasses
import datetime as dt
import enum
import math
import re
from collections import UserList, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from redraft.checkpoint.codec import _format as codes
from redraft.checkpoint.codec._attributes import attributes
from redraft.checkpoint.codec._format import MAX_DEPTH
from redraft.checkpoint.codec._opaque import Opaque
from redraft.checkpoint.codec._records import kind_of, plain_copy
from redraft.checkpoint.codec._values import name_of

_LEAVES = frozenset((str, int, float, bool, bytes, type(None)))
_SEQUENCES = (list, tuple, deque, UserList)
_MASK = "**********"
_LONGEST_DECIMAL = 14_000
"""In bits. Python refuses to write an integer of more than 4,300 digits."""


def find_opaque(value: Any) -> Opaque | None:
    """Return an `Opaque` that the value is or holds at any depth, if there is one."""
    seen: dict[int, Any] = {}
    pending = [value]
    while pending:
        item = pending.pop()
        if type(item) is Opaque:
            return item
        if type(item) not in _LEAVES and id(item) not in seen:
            seen[id(item)] = item
            pending += _children(item)
    return None


def _children(value: Any) -> Iterable[Any]:
    cls: type = type(value)
    if isinstance(value, Mapping):
        yield from value.keys()
        yield from value.values()
    elif isinstance(value, (*_SEQUENCES, set, frozenset)):
        yield from value
    elif isinstance(value, BaseException):
        yield from value.args
    elif isinstance(value, slice):
        yield from (value.start, value.stop, value.step)
    elif name_of(cls) == "ndarray" and value.dtype.kind == "O":
        yield from value.flat
    if kind_of(cls) not in (None, codes.ENUM):
        yield from attributes(value).values()


def to_jsonable(value: Any) -> Any:
    """Return a view of any value that strict JSON can hold, with secrets masked. It is for display only."""
    return _view(value, set())


def _view(value: Any, above: set[int]) -> Any:
    cls = type(value)
    if cls in _LEAVES:
        return _leaf(value)
    if id(value) in above or len(above) > MAX_DEPTH:
        return "..."
    above.add(id(value))
    try:
        simple = _simplify(value)
        if type(simple) is dict:
            return _object(simple, above)
        if type(simple) is list:
            items = [_view(item, above) for item in simple]
            return _in_order(items) if isinstance(value, set | frozenset) else items
        return _view(simple, above)
    except Exception:
        return f"<{cls.__qualname__}>"
    finally:
        above.discard(id(value))


def _leaf(value: Any) -> Any:
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if type(value) is bytes:
        return base64.b64encode(value).decode()
    if type(value) is float and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return hex(value) if type(value) is int and value.bit_length() > _LONGEST_DECIMAL else value


def _in_order(items: list[Any]) -> list[Any]:
    with suppress(TypeError):
        return sorted(items)
    return sorted(items, key=repr)


def _object(mapping: dict[Any, Any], above: set[int]) -> dict[str, Any]:
    shown = {}
    for key, item in mapping.items():
        name = str(_view(key, above))
        while name in shown or (not isinstance(key, str) and name in mapping):  # Both 1 and "1" are keys.
            name += "'"
        shown[name] = _view(item, above)
    return shown


def _simplify(value: Any) -> Any:
    """Take one step towards plain data."""
    cls: type = type(value)
    if cls is dict or cls is list:
        return value
    if cls is Opaque:
        fields = value.fields
        return _MASK if "_secret_value" in fields else fields
    if isinstance(value, type):
        return value.__qualname__
    if hasattr(cls, "get_secret_value"):
        return _MASK
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, BaseException):
        return f"{cls.__name__}: {value}"
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (*_SEQUENCES, set, frozenset)):
        return list(value)
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, re.Pattern):
        return value.pattern
    if (name := name_of(cls)) in ("ndarray", "generic", "array"):
        return str(value) if type(plain := value.tolist()) is cls else plain
    return str(value) if name is not None else _simplify_record(value, kind_of(cls))


def _simplify_record(value: Any, kind: int | None) -> Any:
    if kind in (codes.MODEL, codes.MODEL_V1):
        # Not model_dump: a class's own serializers may raise, warn, or reveal its secrets.
        declared = getattr(type(value), "__pydantic_fields__", None)
        if declared is None:
            return vars(value).get("__root__", dict(value))
        if value.__pydantic_root_model__:
            return value.root
        return {name: item for name, item in value if name not in declared or not declared[name].exclude}
    if kind == codes.DATACLASS:
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if hasattr(value, f.name)}
    if kind == codes.SUBCLASS:
        return plain_copy(value)
    if kind == codes.OBJECT:
        has_text = any("__str__" in vars(base) for base in type(value).__mro__[:-1])
        return str(value) if has_text else attributes(value)
    return repr(value)
