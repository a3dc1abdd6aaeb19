"""Recognising the settings that hold credentials, which are never stored or shown."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

_WORDS: Final = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CREDENTIAL: Final = re.compile(
    r"(key|token|secret|password|passwd|pwd|passphrase|cookie|authori[sz]ation|credential|jwt|bearer)s?$"
)
_ORDINARY: Final = re.compile(
    r"(mon|don|tur|hoc|joc|whis|hot)keys?$|^(sort|cache|partition|foreign|lookup|input|output|messages?|state)keys?$"
)
_AMOUNT: Final = re.compile(
    r"(max|min|num|total|input|output|prompt|completion|reasoning|thinking|budget)tokens"
    r"|(max|min)[a-z]*tokens|^maxtoken$|^tokens$|tokens?(limit|count|budget|usage|used|per)"
)
_PASSWORD: Final = re.compile(
    r"(://[^/\s:]*:)[^/\s]+(?=@)"
    r"""|((?:^|[\s;?&])(?:password|pwd)=)(?:'[^']*'|"[^"]*"|\{[^}]*\}|[^\s;&]+)""",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def is_credential(name: object) -> bool:
    """Say whether a key names a credential, as `OPENAI_API_KEY`, `accessToken` or `x-auth-cookie` do.

    A number of a model's tokens, such as `max_tokens`, is none.
    """
    words = [word.lower() for word in _WORDS.findall(str(name))]
    if _AMOUNT.search("".join(words)):
        words = [word for word in words if not word.endswith(("token", "tokens"))]
    if _ORDINARY.fullmatch("".join(words)):
        return False
    if words[-1:] == ["auth"]:
        return True
    candidates = [*words, "".join(words)]
    return any(_CREDENTIAL.search(word) and not _ORDINARY.search(word) for word in candidates)


def holds_credential(name: object, value: object) -> bool:
    """Say whether a setting is named like a credential, or is a URL or connection string with a password."""
    return is_credential(name) or (isinstance(value, str) and _PASSWORD.search(value) is not None)


def without_credentials(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings without those that hold a credential."""
    return {name: value for name, value in settings.items() if not holds_credential(name, value)}


def scrubbed(value: Any, *, is_nested: bool = False) -> Any:
    """Return settings without their credentials, at any depth of dicts and lists.

    Below the top, a plain `key` is one half of a pair, and a number is a setting. A URL or a connection
    string stays, with `***` for its password.
    """
    if type(value) is str:
        return _PASSWORD.sub(r"\1\2***", value)
    if type(value) is list:
        return [scrubbed(item, is_nested=True) for item in value]
    if type(value) is not dict:
        return value
    return {
        name: scrubbed(item, is_nested=True)
        for name, item in value.items()
        if not is_credential(name)
        or (is_nested and (name in ("key", "keys") or isinstance(item, int | float)))
    }
