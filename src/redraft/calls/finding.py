"""Looking up a task's unused records by position, by key and by likeness, without going through them all."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Final

from redraft.calls.earlier import Earlier
from redraft.calls.keys import MessageKeys
from redraft.calls.lanes import position
from redraft.checkpoint.codec import decode
from redraft.checkpoint.log.calls import StoredCall

if TYPE_CHECKING:
    from redraft.calls.open_call import OpenCall

_Index = dict[Hashable, list[StoredCall]]
_MOST_COMPARED: Final = 16
_WORD: Final = re.compile(rb"[\w\x80-\xff]+(?:[-.:][0-9a-f]+\b)*")
_CLOCK: Final = re.compile(rb"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?|\b\d{10}\.\d+")


class Finder:
    """Indexes of one ledger's records, each made when first needed. The ledger's lock guards it."""

    def __init__(self, earlier: Earlier, unused: Mapping[str, StoredCall], keys: MessageKeys) -> None:
        self._earlier, self._unused, self._keys = earlier, unused, keys

    def _index(self, labels: Callable[[StoredCall], Iterable[Hashable]]) -> _Index:
        index: _Index = {}
        for call in self._unused.values():
            for label in labels(call):
                index.setdefault((call.row.kind, call.row.name, label), []).append(call)
        return index

    def _get(self, index: _Index, call: OpenCall, label: Hashable) -> list[StoredCall]:
        found = index.get((call.kind, call.name, label), [])
        found[:] = [each for each in found if each.row.id in self._unused]
        return found

    def here(self, call: OpenCall) -> list[StoredCall]:
        """Return the records in a call's position, the latest first. A task function's is its number."""
        place = call.position[-1:] if call.kind == "task" else call.position
        return self._get(self._by_position, call, place)[::-1]

    @cached_property
    def _by_position(self) -> _Index:
        def place(call: StoredCall) -> list[Hashable]:
            is_task = call.row.kind == "task"
            return [position(call.row.lane[-1:] if is_task else self._earlier.lane_of(call))]

        return self._index(place)

    def keyed(self, call: OpenCall) -> list[StoredCall]:
        """Return the records that may have a call's key, in the order in which they began."""
        messages = self._keys.hint(call.request or ()) if call.kind == "model" else None
        return self._get(self._by_key, call, (call.key, messages))

    @cached_property
    def _by_key(self) -> _Index:
        def key(call: StoredCall) -> list[Hashable]:
            return [
                (call.row.key, self._keys.hint(call.request() or ()) if call.row.kind == "model" else None)
            ]

        return self._index(key)

    def with_inner(self, record: StoredCall) -> list[StoredCall]:
        """Return a record, and those of the calls that were made inside it, which it stands for too."""
        found = [record]
        for outer in found:
            found += self._by_parent.get(outer.row.id, ())
        return found

    @cached_property
    def _by_parent(self) -> _Index:
        index: _Index = {}
        for call in self._unused.values():
            index.setdefault(call.row.parent, []).append(call)
        return index

    def effects(self, call: OpenCall) -> list[StoredCall]:
        """Return the records of a call's tool that changed the world."""
        return self._get(self._by_effect, call, True)

    @cached_property
    def _by_effect(self) -> _Index:
        return self._index(lambda call: [call.row.acts])

    def resembling(self, call: OpenCall) -> list[StoredCall]:
        """Return a few settled records of a call's model: those with its rarest words, if any."""
        key = call.key
        found: list[StoredCall] = []
        for word in _words((call.request or ())[-_MOST_COMPARED:]):
            if len(self._by_word.get((call.kind, call.name, (key, word)), ())) <= _MOST_COMPARED:
                found += self._get(self._by_word, call, (key, word))
        others = self._by_word.get((call.kind, call.name, (key, None)), [])
        front = others[: 2 * _MOST_COMPARED]
        while used := [each for each in front if each.row.id not in self._unused]:
            others[: len(front)] = [each for each in front if each not in used]
            front = others[: 2 * _MOST_COMPARED]
        return list(dict.fromkeys([*front[:_MOST_COMPARED], *found]))

    @cached_property
    def _by_word(self) -> _Index:
        def words(call: StoredCall) -> list[Hashable]:
            if call.row.kind != "model" or call.row.id not in self._earlier.settled:
                return []
            key = call.row.key
            return [(key, word) for word in (None, *_words((call.request() or ())[-_MOST_COMPARED:]))]

        return self._index(words)

    def was_taken(self, call: OpenCall) -> bool:
        """Say whether a call had finished or paused in this one's position. Its record may be used by now."""
        return call.position in self._positions or call.position in self._begun

    @cached_property
    def _positions(self) -> set[tuple[str, ...]]:
        return {position(self._earlier.lane_of(call)) for call in self._earlier.standing()}

    def has_begun(self, call: OpenCall) -> bool:
        """Say whether this very call was begun in its position before, and paused or was dropped."""
        return any(
            each.row.key == call.key and (not each.row.id or call.equals(each, has_same_state=True))
            for each in self._begun.get(call.position, ())
        )

    @cached_property
    def _begun(self) -> _Index:
        earlier, index = self._earlier, _Index()
        paused = (notes[-1] for id, notes in earlier.numbers.items() if id not in earlier.calls)
        for each in (*paused, *(call for id, call in earlier.calls.items() if id in earlier.void)):
            index.setdefault(position(earlier.lane_of(each)), []).append(each)
        return index


def closest(request: Sequence[bytes], records: Sequence[StoredCall]) -> list[StoredCall]:
    """Return records in the order of how many words their requests differ by. Ties keep their order."""

    def distance(record: StoredCall) -> int:
        theirs = record.request() or ()
        own, other = _words(set(request).difference(theirs)), _words(set(theirs).difference(request))
        return (own - other).total() + (other - own).total()

    return sorted(records, key=distance) if len(records) > 1 else list(records)


def differs_by_clocks(request: Sequence[bytes] | None, record: StoredCall) -> bool:
    """Say whether a request has the text of a record's, but for times that are given to the second."""
    theirs = record.request()
    if request is None or theirs is None or len(request) != len(theirs):
        return False
    texts = [(_said(own), _said(other)) for own, other in zip(request, theirs, strict=True) if own != other]
    is_same_text = all(_CLOCK.sub(b"", own) == _CLOCK.sub(b"", other) for own, other in texts)
    return is_same_text and any(own != other for own, other in texts)


def _words(parts: Iterable[bytes]) -> Counter[bytes]:
    """Count the words of encoded values. A number with a point or a colon, as a clock has it, is one word."""
    return Counter(_WORD.findall(b" ".join(map(_said, parts))))


def _said(part: bytes) -> bytes:
    """Return the text of a part. Its bytes would not do: a length that stands before a word changes it."""
    value = decode(part)
    return str(getattr(value, "content", value)).encode(errors="replace")
