"""Giving clients only the parts of a reply that they name."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any, Final

from redraft.server.refusals import Refusal

PATH: Final = r"^\w+(\.[^.\[\]]+|\[-?[0-9]{1,9}\])*$"
"""Such as `values.messages[-1].content`."""
_PART: Final = re.compile(r"\[(-?[0-9]+)\]|([^.\[\]]+)")


def selected(item: dict[str, Any], names: Collection[str] | None) -> dict[str, Any]:
    """Return the named keys of an item, or all. `values.KEY` names one key of its `values`."""
    if not names:
        return item
    for name in names:
        _require_key(item, "values" if name.startswith("values.") else name, "select")
    chosen = {name: value for name, value in item.items() if name in names}
    keys = [name.removeprefix("values.") for name in names if name.startswith("values.")]
    if keys and "values" not in chosen:
        values = item["values"] if isinstance(item["values"], dict) else {}
        chosen["values"] = {key: values[key] for key in keys if key in values}
    return chosen


def root_of(path: str) -> str:
    """Return the key of an item with which a path begins."""
    return re.split(r"[.\[]", path, maxsplit=1)[0]


def extracted(item: Mapping[str, Any], path: str) -> Any:
    """Return what a `PATH` leads to in an item, or None if it leads nowhere."""
    _require_key(item, root_of(path), "extract")
    value: Any = item
    for index, key in _PART.findall(path):
        if key:
            value = value.get(key) if isinstance(value, Mapping) else None
        elif isinstance(value, list) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        else:
            return None
    return value


def _require_key(item: Mapping[str, Any], name: str, verb: str) -> None:
    if name not in item:
        raise Refusal(422, f"Cannot {verb} {name[:60]!r}. Choose from: {', '.join(item)}.")
