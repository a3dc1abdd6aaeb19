"""The errors of calls: what is stored of one, how it is raised again, and whether it may pass."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from traceback import walk_tb
from typing import Any, Final

from redraft._secrets import is_credential
from redraft.calls.hiding import hide_credentials_in

_TRANSIENT_STATUSES: Final = frozenset((408, 425, 429))
_TRANSIENT_CLASSES: Final = frozenset(
    ("APIConnectionError", "TransportError", "ServerError", "NodeTimeoutError")
)
_TRANSIENT_IN_A_CALL: Final = _TRANSIENT_CLASSES | {"ConnectionError", "TimeoutError"}
"""A node raises the last two itself to be retried, as when it does not like an answer."""
_FROM_A_CALL: Final = "_is_from_a_call"
_NATIVE: Final = ("errno", "strerror", "filename", "filename2", "name")
"""Attributes of built-in errors that `vars` does not list."""
_MOST_TEXT: Final = 20_000


def stored_error(error: BaseException) -> list[Any]:
    """Return what is kept of an error: its classes, message, arguments, plain attributes and details.

    A provider's holds the whole request and response. Of those, only the status and the body are kept.
    """
    hide_credentials_in(error)
    vars(error)[_FROM_A_CALL] = True
    classes = [[kind.__module__, kind.__qualname__] for kind in type(error).__mro__[:-2]]
    native = {name: value for name in _NATIVE if (value := getattr(error, name, None)) is not None}
    args = [str(arg) if _plain(arg) is None and arg is not None else _plain(arg) for arg in error.args]
    return [classes, str(error), args, _plain(native | vars(error)), _details(error)]


def _plain(value: Any, depth: int = 8) -> Any:
    """Return the plain data in a value, with None for any other object, a credential or headers."""
    if type(value) is dict and depth:
        return {
            name: None if is_credential(name) or name.endswith("headers") else _plain(item, depth - 1)
            for name, item in value.items()
            if type(name) is str and name != "__notes__"
        }
    if type(value) in (list, tuple) and depth:
        return type(value)(_plain(item, depth - 1) for item in value)
    return value if type(value) in (str, int, float, bool, bytes) else None


def _details(error: Any) -> dict[str, Any]:
    if hasattr(type(error), "from_exception_data"):  # pydantic's, which has no attributes to copy.
        lines = [_plain(line) for line in error.errors(include_url=False)]
        return {"title": error.title, "lines": lines}
    response: Any = vars(error).get("response")
    if not isinstance(getattr(response, "status_code", None), int):
        return {}
    text = ""
    with suppress(Exception):  # A streamed body may be unread.
        text = response.text[:_MOST_TEXT]
    return {"response": [type(response).__module__, response.status_code, text]}


def can_raise(kept: list[Any]) -> bool:
    """Say whether a stored error can be made again in its own class, so that the same code catches it."""
    return _made(kept[0][0][0], kept[0][0][1], kept) is not None


def error_from(kept: list[Any]) -> Exception:
    """Return an error of the same class, or of its nearest base that can be made. Nothing is imported."""
    made = (_made(module, name, kept) for module, name in kept[0])
    return next((error for error in made if error is not None), RuntimeError(kept[1]))


def _made(module: str, name: str, kept: list[Any]) -> Exception | None:
    _, message, args, attributes, details = kept
    kind: Any = sys.modules.get(module)
    for part in name.split("."):
        kind = getattr(kind, "__dict__", {}).get(part)  # A module's `__getattr__` may import something.
    kind = kind or _local_class(module, name)
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        return None
    with suppress(Exception):
        if hasattr(kind, "from_exception_data"):
            return _validation_error(kind, details["title"], details["lines"])
        error = kind.__new__(kind)
        error.args = tuple(args)
        for attribute, value in attributes.items():
            with suppress(AttributeError):  # It may be a property.
                setattr(error, attribute, value)
        if "response" in details:
            vars(error)["response"] = _response(*details["response"])
        if str(error) != message:
            error.args = (message,)
        return error if str(error) == message else None
    return None


def _validation_error(kind: Any, title: str, lines: list[dict[str, Any]]) -> Exception:
    from pydantic_core import PydanticCustomError

    with suppress(KeyError, TypeError):
        error: Exception = kind.from_exception_data(title, lines)
        if [line["msg"] for line in error.errors()] == [line["msg"] for line in lines]:  # type: ignore[attr-defined]
            return error
    custom = [line | {"type": PydanticCustomError(line["type"], line["msg"])} for line in lines]
    return kind.from_exception_data(title, custom)  # type: ignore[no-any-return]


def _response(module: str, status: int, text: str) -> Any:
    """Return a response of httpx or requests, with no headers."""
    kind = sys.modules[module].Response
    if hasattr(kind, "aread"):
        return kind(status, content=text.encode())
    response = kind()
    response.status_code, response._content = status, text.encode()
    return response


def _local_class(module: str, name: str) -> type | None:
    found, waiting = None, [Exception]
    for kind in waiting:
        waiting += kind.__subclasses__()
        if (kind.__module__, kind.__qualname__) == (module, name):
            found = kind
    return found


def is_transient(error: BaseException) -> bool:
    """Say whether an error, or one that led to it, is a provider's or a network's and may pass."""
    for cause in _causes(error):
        if (status := _status(cause)) in _TRANSIENT_STATUSES or status >= 500:
            return True
        names = (kind.__name__ for kind in type(cause).__mro__)
        passing = _TRANSIENT_IN_A_CALL if _FROM_A_CALL in vars(cause) else _TRANSIENT_CLASSES
        if getattr(cause, "is_retryable", False) is True or not passing.isdisjoint(names):
            return True
    return False


def may_have_acted(error: BaseException) -> bool:
    """Say whether a tool that raised an error may have done its work first, as when it misreads a receipt.

    It has not if its code never began, if it refused with a `ToolException`, or if a server refused it.
    """
    if is_transient(error):
        return True
    has_begun = any(frame.f_code.co_name in ("_run", "_arun") for frame, _ in walk_tb(error.__traceback__))
    is_refusal = any(kind.__name__ == "ToolException" for kind in type(error).__mro__)
    return has_begun and not is_refusal and not 400 <= _status(error) < 500


def _status(error: BaseException) -> int:
    status = getattr(error, "status_code", None) or getattr(
        getattr(error, "response", None), "status_code", 0
    )
    return status if isinstance(status, int) else 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
