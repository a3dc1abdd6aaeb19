"""Making a graph's context from the loose settings that a server's clients send."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError


def names_in(schema: Any) -> set[str]:
    """Return the keys that a context schema declares, aliases included."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        aliases = (field.validation_alias for field in schema.model_fields.values())
        return {*schema.model_fields, *(alias for alias in aliases if isinstance(alias, str))}
    if isinstance(schema, type) and not issubclass(schema, dict):
        return set(inspect.signature(schema).parameters)
    return {name for base in getattr(schema, "__mro__", ()) for name in getattr(base, "__annotations__", ())}


def _takes_any_key(schema: Any) -> bool:
    if not isinstance(schema, type) or issubclass(schema, dict):
        return True
    if issubclass(schema, BaseModel):
        return schema.model_config.get("extra") != "forbid"
    return any(one.kind is one.VAR_KEYWORD for one in inspect.signature(schema).parameters.values())


def context_for(schema: Any, given: Mapping[str, Any]) -> Any:
    """Return settings as the schema's class. Raise `ValueError` if it refuses them.

    Keys that it lacks are left out, since one front end sends the same context to several graphs. Without
    any settings, the context is the schema's defaults, or None if it has too few.
    """
    if not _takes_any_key(schema):
        names = names_in(schema)
        given = {name: value for name, value in given.items() if name in names}
    if not isinstance(schema, type):
        return dict(given) or None
    try:
        return dict(given) if issubclass(schema, dict) else schema(**given)
    except (TypeError, ValueError) as error:
        if not given:
            return None
        raise ValueError(f"Invalid context: {_without_input(error)}") from None


def _without_input(error: Exception) -> str:
    """Describe a refused context. Pydantic's own message would quote it, with its credentials."""
    if not isinstance(error, ValidationError):
        return str(error)
    problems = error.errors(include_input=False)
    return "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in problems)
