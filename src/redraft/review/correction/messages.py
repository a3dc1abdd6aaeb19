"""Messages that a node has written anew, and the old ones that they are versions of."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any, Final

from redraft.engine.model.fields import Writes
from redraft.review.fingerprints import form, same

_INCIDENTAL: Final = {"id": None, "response_metadata": None, "usage_metadata": None}


def is_message(value: Any) -> bool:
    return (
        type(value).__module__.startswith("langchain_core.messages")
        and getattr(value, "type", "remove") != "remove"
    )


def messages_in(value: Any) -> list[Any]:
    """Return the messages that a value is, or lists."""
    return [item for item in (value if type(value) is list else (value,)) if is_message(item)]


def ids_in(values: Iterable[Any]) -> set[str]:
    return {message.id for value in values for message in messages_in(value) if message.id}


def same_but_for_ids(one: Any, other: Any) -> bool:
    return same(_said(one), _said(other))


def _said(value: Any) -> Any:
    if type(value) is list:
        return [_said(item) for item in value]
    return (type(value).__name__, {**vars(value), **_INCIDENTAL}) if is_message(value) else value


def with_old_messages(new: Writes, old: Writes, known: Collection[str]) -> Writes:
    """Return writes in which a new message that says what an old one said is that one, id and all.

    An id that is `known` in the state, or that another write mentions, means something and stays.
    """
    kept = ids_in(value for _, value in new).union(known)
    free = [(name, m) for name, value in old for m in messages_in(value) if m.id is None or m.id not in kept]
    rest = repr(form([_said(value) for _, value in new])) if free else ""

    def earlier(name: str, item: Any) -> Any:
        if not is_message(item) or item.id in known or (item.id and item.id in rest):
            return item
        for place, (field, message) in enumerate(free):
            if field == name and same_but_for_ids(item, message):
                return free.pop(place)[1]
        return item

    return [
        (
            name,
            [earlier(name, item) for item in value]
            if type(value) is list and messages_in(value)
            else earlier(name, value),
        )
        for name, value in new
    ]


def with_old_ids(current: Any, base: Any, wanted: Collection[Any]) -> Any:
    """Return a conversation in which what took the place of each `wanted` message has that one's id."""
    if not wanted or any(type(each) is not list or each != messages_in(each) for each in (current, base)):
        return current
    renamed = list(current)
    for old, place in _successors(base, current):
        if old.id in wanted:
            renamed[place] = current[place].model_copy(update={"id": old.id})
    return renamed


def _successors(base: list[Any], current: list[Any]) -> Iterator[tuple[Any, int]]:
    """Pair the messages that are gone with those of the same kind in their place, from the last back."""
    matcher = SequenceMatcher(None, [m.id for m in base], [m.id for m in current], autojunk=False)
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        places = list(range(new_start, new_end)) if change == "replace" else []
        for old in reversed(base[start:end]):
            if alike := [place for place in places if current[place].type == old.type]:
                yield old, alike[-1]
                del places[places.index(alike[-1]) :]
