"""What pydantic finds wrong with a value, in words for someone who fills in a form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_NUMBER = "Enter a number, such as 1200 or 12.5."
_EXACT = {
    "missing": "Fill this in.",
    "missing_argument": "Fill this in.",
    "extra_forbidden": "This does not belong here.",
    "unexpected_keyword_argument": "This does not belong here.",
    "greater_than": "Enter more than {gt}.",
    "greater_than_equal": "Enter {ge} or more.",
    "less_than": "Enter less than {lt}.",
    "less_than_equal": "Enter {le} or less.",
    "multiple_of": "Enter a multiple of {multiple_of}.",
    "finite_number": _NUMBER,
    "string_too_short": "Enter at least {min_length} characters.",
    "string_too_long": "Enter at most {max_length} characters.",
    "string_pattern_mismatch": "Enter text that matches the pattern {pattern}",
    "too_short": "Give at least {min_length} items.",
    "too_long": "Give at most {max_length} items.",
    "enum": "Choose one of {expected}.",
    "literal_error": "Choose one of {expected}.",
    "union_tag_invalid": "Choose one of {expected_tags}.",
    "union_tag_not_found": "Fill in {discriminator}.",
    "decimal_max_digits": "Enter at most {max_digits} digits.",
    "decimal_max_places": "Enter at most {decimal_places} digits after the point.",
    "decimal_whole_digits": "Enter at most {whole_digits} digits before the point.",
    "date_past": "Enter a date in the past.",
    "date_future": "Enter a date in the future.",
    "datetime_past": "Enter a time in the past.",
    "datetime_future": "Enter a time in the future.",
    "timezone_aware": "Add a time zone, such as Europe/Paris or +01:00.",
    "timezone_naive": "Leave out the time zone.",
    "none_required": "Leave this empty.",
}
_BY_START = {
    ("int_",): "Enter a whole number, such as 1200.",
    ("float_", "decimal_"): _NUMBER,
    ("bool_",): "Choose Yes or No.",
    ("string_",): "Enter text.",
    ("datetime_",): "Enter a date and time, written like 2027-01-16 09:30.",
    ("date_",): "Enter a date, written like 2027-01-16.",
    ("time_delta",): "Enter a length of time, written like 01:30:00 or P2D.",
    ("time_",): "Enter a time, written like 09:30.",
    ("uuid_",): "Enter a UUID, written like 123e4567-e89b-42d3-a456-426614174000.",
    ("url_",): "Enter a web address, written like https://example.com.",
    ("ip_",): "Enter an IP address.",
    ("list_", "tuple_", "set_", "frozen_set_"): "Enter a list.",
    ("dict_", "mapping_", "model_", "dataclass_"): 'Enter names with their values, like {"name": "Bo"}.',
}
_PREFIXES = ("Value error, ", "Assertion failed, ")


def plain(problem: Mapping[str, Any]) -> str:
    """Word one of a `ValidationError`'s errors. What the graph's author wrote is kept."""
    kind = problem["type"]
    if problem.get("input", "") is None and kind.endswith("_type"):
        return _EXACT["missing"]
    if kind in _EXACT:
        try:
            return _EXACT[kind].format_map(problem.get("ctx") or {})
        except KeyError:  # An author's own error, under one of pydantic's names.
            return sentence(problem["msg"])
    known = (words for starts, words in _BY_START.items() if kind.startswith(starts))
    return next(known, None) or sentence(problem["msg"])


def sentence(message: str) -> str:
    """Return a validator's message without what pydantic puts before it, and with a capital."""
    for prefix in _PREFIXES:
        message = message.removeprefix(prefix)
    return message[:1].upper() + message[1:]
