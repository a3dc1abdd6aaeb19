"""A quick way to copy a long list in a thread's cached head, and to see that it has not changed.

Each turn of a conversation needs messages of its own, and ends by comparing them with what is stored.
Copies share a model's immutable fields, which are then compared by identity. The rest goes through
`marshal`, which works in C, keeps exact types and order, and takes plain data only. An image never leaves
the process that made it.
"""

from __future__ import annotations

import gc
import marshal
from collections import deque
from functools import cache, lru_cache
from itertools import compress, repeat, starmap
from operator import add, attrgetter, is_, not_
from typing import Any, Final, NamedTuple

from redraft.checkpoint.codec import encode_all
from redraft.checkpoint.log.packing import IMMUTABLE, LIST, Live, Packed

SHORTEST: Final = 16
_VERSION: Final = 2
"""The last without back references, which would make the bytes depend on reference counts."""
_HEADER: Final = 5
"""The bytes with which `marshal` begins a list: a tag and the length."""
_SLOTS: Final = ("__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__")
_dict_of, _extra_of = map(attrgetter, _SLOTS[:2])


class Outline(NamedTuple):
    """Pydantic models without their mutable fields, which are its holes. Outlines add up column by column."""

    classes: list[type]
    given: list[frozenset[str]]
    """The fields that each model was given."""
    has_extras: list[bool]
    """Whether it has an empty dict of extras, rather than None."""
    templates: list[dict[str, Any]]
    hole_owners: list[int]
    hole_names: list[str]
    shared: list[Any]
    is_shared: bytes
    """For every field of every model. `is_hole` is its opposite."""
    is_hole: bytes

    def build(self, holes: list[Any]) -> list[Any]:
        dicts = list(map(dict.copy, self.templates))
        for owner, name, hole in zip(self.hole_owners, self.hole_names, holes, strict=True):
            dicts[owner][name] = hole
        models: list[Any] = list(map(object.__new__, self.classes))
        extras: list[Any] = [{} if has_extras else None for has_extras in self.has_extras]
        columns = dicts, extras, map(set, self.given), repeat(None)
        for set_slot, column in zip(_slot_setters(), columns, strict=True):
            deque(starmap(set_slot, zip(models, column, strict=False)), 0)
        return models


@cache
def _slot_setters() -> list[Any]:
    from pydantic import BaseModel

    return [vars(BaseModel)[slot].__set__ for slot in _SLOTS]


class Image(NamedTuple):
    packed: Packed
    """What it is an image of."""
    data: bytes
    """The holes of the outline. Without one, the items."""
    outline: Outline | None
    size: int
    """The bytes in `packed`."""

    def copy(self) -> list[Any]:
        contents: list[Any] = marshal.loads(self.data)
        return contents if self.outline is None else self.outline.build(contents)


def _is_simple_model(cls: type) -> bool:
    return getattr(cls, "__private_attributes__", None) == {} and hasattr(cls, "__pydantic_fields__")


@lru_cache(maxsize=256)
def _interned(names: frozenset[str]) -> frozenset[str]:
    return names


def _outline(models: list[Any]) -> tuple[Outline, list[Any]]:
    """Return the outline and the holes of some models."""
    given, has_extras, templates, owners, names, holes, shared, flags = [], [], [], [], [], [], [], []
    for place, model in enumerate(models):
        given.append(_interned(frozenset(model.__pydantic_fields_set__)))
        has_extras.append(_extra_of(model) is not None)
        templates.append(template := model.__dict__.copy())
        for name, value in template.items():
            flags.append(is_shared := type(value) in IMMUTABLE)
            if is_shared:
                shared.append(value)
            else:
                template[name] = None
                owners.append(place)
                names.append(name)
                holes.append(value)
    masks = bytes(flags), bytes(map(not_, flags))
    classes: list[type] = list(map(type, models))
    return Outline(classes, given, has_extras, templates, owners, names, shared, *masks), holes


def confirm(live: Live, earlier: Image | None) -> Image | None:
    """Return an image of a list that is still what was packed. None leaves that question open."""
    items, (kind, parts) = live.value, live.packed
    assert isinstance(parts, list) and live.items is not None
    if kind != LIST or len(items) != len(parts) or not all(map(is_, items, live.items)):
        return None
    are_models = all(map(_is_simple_model, set(map(type, items))))
    if are_models and any(map(_extra_of, items)):
        return None
    try:
        if earlier is None or not _begins_with(items, parts, are_models, earlier):
            image = _image_of(live.packed, items, parts, are_models)
            added, known = image, 0
        else:
            known = len(earlier.packed[1])  # type: ignore[arg-type]
            added = _image_of(live.packed, items[known:], parts[known:], are_models)
            image = _joined(earlier, added)
        # The copies are what is checked, since marshal turns anything with a buffer into bytes.
        return image if encode_all(added.copy()) == parts[known:] else None
    except (ValueError, TypeError):
        return None


def _image_of(packed: Packed, items: list[Any], parts: list[bytes], are_models: bool) -> Image:
    outline, contents = _outline(items) if are_models else (None, items)
    return Image(packed, marshal.dumps(contents, _VERSION), outline, sum(map(len, parts)))


def _begins_with(items: list[Any], parts: list[bytes], are_models: bool, image: Image) -> bool:
    """Say whether the leading items are as an earlier image has them."""
    old, outline = image.packed[1], image.outline
    assert isinstance(old, list)
    if parts[: len(old)] != old or are_models != (outline is not None):
        return False
    contents = items[: len(old)]
    if outline is not None:
        # The quickest way to the values of many dicts. If it gave more, or another order, none would match.
        values = gc.get_referents(*map(_dict_of, contents))
        if len(values) != len(outline.is_shared):
            return False
        if not all(map(is_, compress(values, outline.is_shared), outline.shared)):
            return False
        contents = list(compress(values, outline.is_hole))
    return marshal.dumps(contents, _VERSION) == image.data


def _joined(first: Image, second: Image) -> Image:
    length = sum(int.from_bytes(image.data[1:_HEADER], "little") for image in (first, second))
    data = b"".join(
        (first.data[:1], length.to_bytes(4, "little"), first.data[_HEADER:], second.data[_HEADER:])
    )
    if first.outline is None or second.outline is None:
        return Image(second.packed, data, None, first.size + second.size)
    owners = [place + len(first.outline.classes) for place in second.outline.hole_owners]
    columns = map(add, first.outline, second.outline._replace(hole_owners=owners))
    return Image(second.packed, data, Outline(*columns), first.size + second.size)
