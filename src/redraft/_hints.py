"""Hints for error messages."""

from __future__ import annotations

from collections.abc import Iterable


def nearest(name: str, names: Iterable[str]) -> str:
    """Return a hint at what a mistyped name may have meant."""
    from difflib import get_close_matches

    by_case = {candidate.casefold(): candidate for candidate in names}
    close = get_close_matches(str(name).casefold(), by_case, n=1, cutoff=0.5)
    if close:
        return f"Did you mean {by_case[close[0]]!r}?"
    return f"Choose from: {', '.join(map(repr, list(by_case.values())[:20]))}."
