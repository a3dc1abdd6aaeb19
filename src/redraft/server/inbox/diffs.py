"""Word-level differences, in bounded time however long the texts are."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, Literal, NamedTuple

from redraft.checkpoint.codec import to_jsonable
from redraft.server.inbox.words import data_in, prose

_FIGURE = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:[-:/.]\d+)+"
"""An amount, a date or a time changes as a whole: its parts would read as other figures."""
_WORDS = re.compile(_FIGURE + r"|[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)
_SENTENCES = re.compile(r"(?!\Z)[^\n.]*(?:\.(?=\d)[^\n.]*)*[\n.]?")
_BUDGET = 1_000_000
"""Pairs of tokens that one diff may compare. Past it, a passage is shown as replaced whole."""
_CONTEXT, _LONGEST_CHANGE, _MOST_PIECES = 160, 4000, 600


class Piece(NamedTuple):
    kind: Literal["same", "removed", "added", "skipped"]
    text: str


class Change(NamedTuple):
    name: str
    pieces: list[Piece]


def changes(pairs: Mapping[str, tuple[Any, Any]]) -> list[Change]:
    """Return a diff for each field whose two values differ."""
    found = []
    for name, pair in pairs.items():
        data = [data_in(value) for value in pair]
        before, after = map(prose, data if all(data) else pair)
        if before == after:  # 1 and "1" read alike.
            before, after = (json.dumps(to_jsonable(v), indent=1, ensure_ascii=False) for v in pair)
        if before != after:
            found.append(Change(name, diff(before, after)))
    return found


def between(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Change]:
    return changes({name: (before.get(name), after.get(name)) for name in {**before, **after}})


def diff(before: str, after: str) -> list[Piece]:
    pieces = (piece for piece in _Differ().compare(before, after, _SENTENCES) if piece.text)
    joined = [Piece(kind, "".join(p.text for p in run)) for kind, run in groupby(pieces, lambda p: p.kind)]
    shown = [
        part
        for index, piece in enumerate(joined[:_MOST_PIECES])
        for part in _shortened(piece, index == 0, index == len(joined) - 1)
    ]
    return [*shown, Piece("skipped", "more changes follow")] if len(joined) > _MOST_PIECES else shown


class _Differ:
    def __init__(self) -> None:
        self.budget = _BUDGET

    def compare(self, before: str, after: str, unit: re.Pattern[str]) -> Iterator[Piece]:
        old, new = unit.findall(before), unit.findall(after)
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
        old, new = old[start : len(old) - end], new[start : len(new) - end]
        yield Piece("same", head)
        for is_same, removed, added in self._blocks(old, new):
            if is_same and (removed.strip() or unit is _SENTENCES):
                yield Piece("same", removed)
            elif unit is _SENTENCES and removed and added:
                yield from _phrases(self.compare(removed, added, _WORDS))
            else:
                yield from (Piece("removed", removed), Piece("added", added))
        yield Piece("same", tail)

    def _blocks(self, old: list[str], new: list[str]) -> Iterator[tuple[bool, str, str]]:
        if (cost := len(old) * len(new)) <= self.budget:
            self.budget -= cost
            for tag, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
                yield tag == "equal", "".join(old[a:b]), "".join(new[c:d])
        elif len(old) == len(new):  # As when a figure is replaced throughout a long text.
            yield from ((one == other, one, other) for one, other in zip(old, new, strict=True))
        else:
            yield False, "".join(old), "".join(new)


def _shared(old: list[str], new: list[str]) -> int:
    """Count the tokens that both begin with."""
    differing = (i for i, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _phrases(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Show changed words that stand together as one phrase, and not turn by turn."""
    for _, run in groupby(pieces, lambda piece: piece.kind == "same"):
        yield from sorted(run, key=lambda piece: piece.kind == "added")


def _shortened(piece: Piece, is_first: bool, is_last: bool) -> list[Piece]:
    kind, text = piece
    keep = _CONTEXT if kind == "same" else _LONGEST_CHANGE // 2
    if len(text) <= keep * 3:
        return [piece]
    head = "" if kind == "same" and is_first else text[:keep].rpartition(" ")[0] or text[:keep]
    tail = "" if kind == "same" and is_last else text[-keep:].partition(" ")[2] or text[-keep:]
    left_out = f"{len(text) - len(head) - len(tail):,} characters {'unchanged' if kind == 'same' else kind}"
    return [part for part in (Piece(kind, head), Piece("skipped", left_out), Piece(kind, tail)) if part.text]
