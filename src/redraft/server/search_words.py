"""The words by which a thread is found. They are split here, so that both databases find the same threads."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, Final

from redraft.checkpoint.codec import to_jsonable
from redraft.review.thread import role_of, text_of

_UNSPACED: Final = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Scripts that put no space between words. Their text is found by pairs of characters."""
_WORD: Final = re.compile(rf"[^\W_{_UNSPACED}]+")
_UNSPACED_RUN: Final = re.compile(f"[{_UNSPACED}]+")
_ACCENTS: Final = re.compile("[\u0300-\u036f]")
_LONGEST: Final = 48
"""Characters of a word that count."""


def words_of(text: str) -> set[str]:
    """Return the distinct words of a text, without case or accents."""
    text = text.casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    words = {word[:_LONGEST] for word in set(_WORD.findall(text))}
    for run in _UNSPACED_RUN.findall(text):
        words.update(run[start : start + 2] for start in range(len(run)))
    return words


def words_in(value: Any) -> set[str]:
    """Return the words of all that a page would show of a value."""
    return words_of("\n".join(_texts(to_jsonable(value))))


def _texts(plain: Any) -> Iterator[str]:
    if role_of(plain):
        yield text_of(plain["content"])
        calls = plain.get("tool_calls")
        for call in calls if isinstance(calls, list) else ():
            is_usual = isinstance(call, dict) and "args" in call
            yield from _texts([call.get("name"), call["args"]] if is_usual else call)
    elif isinstance(plain, dict):
        for name, item in plain.items():
            yield str(name)
            yield from _texts(item)
    elif isinstance(plain, list):
        for item in plain:
            yield from _texts(item)
    elif plain is not None and not isinstance(plain, bool):
        yield str(plain)
