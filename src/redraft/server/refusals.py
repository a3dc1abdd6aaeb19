"""Why a request was not carried out, in the terms of HTTP."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from redraft import errors

_STATUSES: dict[type[Exception], int] = {
    errors.EditDeniedError: 403,
    errors.ThreadNotFoundError: 404,
    errors.ConflictError: 409,
    errors.InvalidEditError: 422,
    errors.UnsupportedError: 422,
    errors.StorageError: 503,
}


class Refusal(Exception):
    def __init__(
        self, status: int, message: str, *, field: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.field, self.headers = status, message, field, dict(headers or {})


def refusal_of(error: BaseException) -> Refusal | None:
    """Return what to tell the caller about an error, or None if it is a fault of the server."""
    if isinstance(error, Refusal):
        return error
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return Refusal(status, str(error), field=getattr(error, "field", None))
    return None


@contextmanager
def blaming_input() -> Iterator[None]:
    """Reducers, routers and checks are the user's code, and may refuse a value with any error."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        raise refusal_of(error) or Refusal(422, f"{type(error).__name__}: {error}") from error


@cache
def adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


def validated(model: Any, value: Any, what: str) -> Any:
    """Return a value as an instance of a model, or refuse it with its first problem."""
    try:
        return adapter(model).validate_python(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(str(part)[:60] for part in problem["loc"]) or what
        raise Refusal(422, f"Invalid {where}: {problem['msg']}.") from None
