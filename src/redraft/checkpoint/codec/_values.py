"""The fixed table of library types that are stored as a name and a few plain parts."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from importlib import import_module
from types import MappingProxyType, NoneType
from typing import Any, NamedTuple

from redraft.checkpoint.codec._format import MAX_BYTES, TOO_LARGE, OverLimit, Refused, Unresolved
from redraft.checkpoint.codec._opaque import Opaque


class Form(NamedTuple):
    """How a value of one well-known type is taken apart and rebuilt."""

    module: str
    split: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]
    """Takes the class and the parts."""
    parts: tuple[Any, ...]
    """The type of each part. Checked first, since `bytearray(10**12)` is a call too."""


_FACTORIES = (list, dict, set, frozenset, tuple, int, float, complex, bool, str, bytes, bytearray)
BUILTINS: dict[str, type] = {
    cls.__name__: cls for cls in (*_FACTORIES, Counter, OrderedDict, defaultdict, deque)
}
_FACTORY_NAMES = {id(cls): name for name, cls in BUILTINS.items()}
_ZONE = (dt.tzinfo, NoneType)


def _call(cls: Any, *parts: Any) -> Any:
    return cls(*parts)


def _text(module: str) -> Form:
    return Form(module, lambda value: (str(value),), _call, (str,))


def _split_clock(value: dt.datetime | dt.time) -> Sequence[Any]:
    zone = value.tzinfo
    if type(zone).__module__.startswith("dateutil."):
        zone = _same_zone(value) or zone
    if zone is not None and (name_of(type(zone)) is None or getattr(zone, "key", "") is None):
        # A zone of another library, or one read from a file: keep the moment, its offset and its name.
        offset, name = value.utcoffset(), value.tzname()
        if offset is None:
            raise Refused(type(zone), "it gives no offset")
        zone = dt.timezone(offset) if name is None else dt.timezone(offset, name)
    return value.replace(tzinfo=None).isoformat(), zone, value.fold


def _same_zone(value: dt.datetime | dt.time) -> dt.tzinfo | None:
    """Return the `ZoneInfo` for a named zone of dateutil's, so that adding to the time follows its rules."""
    from zoneinfo import ZoneInfo

    try:
        zone = ZoneInfo(getattr(value.tzinfo, "_filename", "").rpartition("zoneinfo/")[2])
    except (KeyError, ValueError):
        return None
    return zone if value.replace(tzinfo=zone).utcoffset() == value.utcoffset() else None


def _build_clock(cls: Any, text: str, zone: dt.tzinfo | None, fold: int) -> Any:
    return cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _split_timezone(zone: Any) -> Sequence[Any]:
    offset, *name = zone.__getinitargs__()
    return offset // dt.timedelta.resolution, name[0] if name else None


def _build_timezone(cls: Any, microseconds: int, name: str | None) -> Any:
    offset = dt.timedelta(microseconds=microseconds)
    return cls(offset) if name is None else cls(offset, name)


def _split_zone(zone: Any) -> Sequence[Any]:
    if zone.key is None:
        raise Refused(type(zone), "it has no key")
    return (zone.key,)


def _build_zone(cls: Any, key: str) -> Any:
    try:
        return cls(key)
    except KeyError:
        raise Unresolved from None


def _build_url(cls: Any, text: str) -> Any:
    url = cls(text)
    return url if str(url) == text else cls(text, preserve_empty_path=True)


def _build_view(cls: Any, data: bytes, format: Any, shape: list[int]) -> Any:
    return cls(data).cast(format, shape) if data else cls(data)


def _split_ndarray(array: Any) -> Sequence[Any]:
    if array.nbytes > MAX_BYTES:
        raise OverLimit(TOO_LARGE)
    if array.dtype.kind == "O":
        return "O", list(array.shape), list(array.flat)
    if array.dtype.hasobject or not array.dtype.itemsize:
        raise Refused(type(array), f"dtype {array.dtype}")
    return import_module("numpy.lib.format").dtype_to_descr(array.dtype), list(array.shape), array.tobytes()


def _build_ndarray(_cls: Any, descr: Any, shape: list[int], data: bytes | list[Any]) -> Any:
    numpy = import_module("numpy")
    if isinstance(data, list):
        return numpy.fromiter(data, object, len(data)).reshape(shape)
    dtype = import_module("numpy.lib.format").descr_to_dtype(descr)
    return numpy.frombuffer(data, dtype).reshape(shape).copy()


_NDARRAY = ((str, list), list, (bytes, list))
_PATHS = ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath")
_ADDRESSES = (f"IPv{version}{kind}" for version in "46" for kind in ("Address", "Network", "Interface"))

FORMS: dict[str, Form] = {
    "int": Form(
        "builtins",
        lambda value: (value.to_bytes(value.bit_length() // 8 + 1, signed=True),),
        lambda cls, data: cls.from_bytes(data, signed=True),
        (bytes,),
    ),
    "str": Form(
        "builtins",
        lambda value: (value.encode(errors="surrogatepass"),),
        lambda _, data: data.decode(errors="surrogatepass"),
        (bytes,),
    ),
    "bytearray": Form("builtins", lambda value: (bytes(value),), _call, (bytes,)),
    "memoryview": Form(
        "builtins", lambda v: (v.tobytes(), v.format, list(v.shape)), _build_view, (bytes, str, list)
    ),
    "complex": Form("builtins", lambda value: (value.real, value.imag), _call, (float, float)),
    "range": Form("builtins", lambda v: (v.start, v.stop, v.step), _call, (int, int, int)),
    "slice": Form("builtins", lambda v: (v.start, v.stop, v.step), _call, (object, object, object)),
    "ellipsis": Form("builtins", lambda _: (), lambda _: ..., ()),
    "mappingproxy": Form("builtins", lambda v: (dict(v),), lambda _, items: MappingProxyType(items), (dict,)),
    "OrderedDict": Form("collections", lambda value: (dict(value),), _call, (dict,)),
    "Counter": Form("collections", lambda value: (dict(value),), _call, (dict,)),
    "defaultdict": Form(
        "collections",
        lambda value: (dict(value), _FACTORY_NAMES.get(id(value.default_factory))),
        lambda cls, items, factory: cls(None if factory is None else BUILTINS[factory], items),
        (dict, (str, NoneType)),
    ),
    "deque": Form("collections", lambda value: (list(value), value.maxlen), _call, (list, (int, NoneType))),
    "array": Form("array", lambda value: (value.typecode, value.tolist()), _call, (str, list)),
    "Decimal": _text("decimal"),
    "Fraction": Form("fractions", lambda value: value.as_integer_ratio(), _call, (int, int)),
    "UUID": Form("uuid", lambda value: (value.bytes,), lambda cls, data: cls(bytes=data), (bytes,)),
    "datetime": Form("datetime", _split_clock, _build_clock, (str, _ZONE, int)),
    "time": Form("datetime", _split_clock, _build_clock, (str, _ZONE, int)),
    "date": Form("datetime", lambda v: (v.isoformat(),), lambda cls, text: cls.fromisoformat(text), (str,)),
    "timedelta": Form("datetime", lambda v: (v.days, v.seconds, v.microseconds), _call, (int, int, int)),
    "timezone": Form("datetime", _split_timezone, _build_timezone, (int, (str, NoneType))),
    "ZoneInfo": Form("zoneinfo", _split_zone, _build_zone, (str,)),
    "struct_time": Form("time", lambda v: ([*v, v.tm_zone, v.tm_gmtoff],), _call, (list,)),
    "Pattern": Form(
        "re",
        lambda value: (value.pattern, value.flags & ~re.DEBUG.value),
        lambda _, pattern, flags: re.compile(pattern, flags & ~re.DEBUG.value),
        ((str, bytes), int),
    ),
    **dict.fromkeys(_PATHS, _text("pathlib")),
    **dict.fromkeys(_ADDRESSES, _text("ipaddress")),
    **dict.fromkeys(("Url", "MultiHostUrl"), _text("pydantic_core")._replace(build=_build_url)),
    "TzInfo": Form("pydantic_core", lambda v: (int(v.utcoffset(None).total_seconds()),), _call, (int,)),
    "ndarray": Form("numpy", _split_ndarray, _build_ndarray, _NDARRAY),
    "generic": Form(
        "numpy",
        lambda value: _split_ndarray(import_module("numpy").asarray(value)),
        lambda *parts: _build_ndarray(*parts)[()],
        _NDARRAY,
    ),
}
_classes: dict[str, Any] = {}


def name_of(cls: type) -> str | None:
    """Return the table's name for exactly this class, if it has one."""
    package = str(cls.__module__).partition(".")[0]
    if package == "numpy" and issubclass(cls, import_module("numpy").generic):
        return "generic"
    form = FORMS.get(cls.__qualname__)
    return cls.__qualname__ if form is not None and form.module == package else None


def build(name: str, *parts: Any) -> Any:
    """Rebuild a value of a well-known type, or raise `Unresolved` if this process lacks the type."""
    form = FORMS[name]
    if len(parts) != len(form.parts) or not all(map(isinstance, parts, form.parts)):
        if any(type(part) is Opaque for part in parts):
            raise Unresolved
        raise ValueError(f"wrong parts for a {name}")
    try:
        if name not in _classes:
            _classes[name] = getattr(import_module(form.module), name, None)
        return form.build(_classes[name], *parts)
    except (ImportError, NotImplementedError):  # No numpy here, or the path of another operating system.
        raise Unresolved from None
