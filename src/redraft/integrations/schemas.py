"""Pydantic models and JSON Schemas for a graph's input, output, context, config and single fields."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, GetPydanticSchema, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import ReadOnly, TypedDict, get_type_hints, is_typeddict

from redraft.constants import ROOT

_QUALIFIERS = (Required, NotRequired, ReadOnly)


def field_adapter(annotation: Any) -> TypeAdapter[Any] | None:
    """A validator for one field's values, or None where pydantic cannot check the type."""
    try:
        hash(annotation)
    except TypeError:  # `Annotated` may carry a dict or a channel.
        return _cached_adapter(_ByIdentity(annotation))
    return _cached_adapter(annotation)


def field_jsonschema(annotation: Any) -> dict[str, Any]:
    """The JSON Schema of one field, or `{}`, which allows anything, where there is none."""
    adapter = field_adapter(annotation)
    try:
        return adapter.json_schema(schema_generator=_Lenient) if adapter else {}
    except Exception:  # A type's own schema hook may raise anything.
        return {}


def input_model(graph: Any) -> type[BaseModel]:
    """A model of what `invoke` takes."""
    schema = graph.builder.input_schema if graph.builder else _entrypoint_types(graph.function)[0]
    return _root_model(_title(graph, "Input"), schema)


def output_model(graph: Any) -> type[BaseModel]:
    """A model of what `invoke` returns. Every field is optional, since a run may never write it."""
    title = _title(graph, "Output")
    if not graph.builder:
        return _root_model(title, _entrypoint_types(graph.function)[1])
    channels = _channels(graph, graph.builder.output_schema)
    if ROOT in channels:
        return _root_model(title, channels[ROOT].ValueType)
    return _model(title, {name: (channel.ValueType, None) for name, channel in channels.items()})


def input_jsonschema(graph: Any) -> dict[str, Any]:
    """The JSON Schema of what `invoke` takes."""
    if not graph.builder:
        return _json(input_model(graph))
    return _state_jsonschema(graph, graph.builder.input_schema, _title(graph, "Input"))


def output_jsonschema(graph: Any) -> dict[str, Any]:
    """The JSON Schema of what `invoke` returns."""
    if not graph.builder:
        return _json(output_model(graph))
    return _state_jsonschema(graph, graph.builder.output_schema, _title(graph, "Output"))


def context_jsonschema(graph: Any) -> dict[str, Any] | None:
    """The JSON Schema of `context=`, or None if the graph declares no context."""
    return None if graph.context_schema is None else _type_jsonschema(graph.context_schema)


def config_model(graph: Any, include: Sequence[str] | None = None) -> type[BaseModel]:
    """A model of the config: the context as `configurable`, and the config keys named in `include`."""
    from langchain_core.runnables import RunnableConfig

    fields = {} if graph.context_schema is None else {"configurable": (graph.context_schema, None)}
    for name, hint in get_type_hints(RunnableConfig).items():
        if name != "configurable" and name in (include or ()):
            fields[name] = (hint, None)
    return _model(_title(graph, "Config"), fields)


def config_jsonschema(graph: Any, include: Sequence[str] | None = None) -> dict[str, Any]:
    """The JSON Schema of `config_model`."""
    return _json(config_model(graph, include))


# --- Models ---


class _Lenient(GenerateJsonSchema):
    """One field that JSON cannot describe must not cost the schema of all the others."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def _json(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=_Lenient)


def _title(graph: Any, suffix: str) -> str:
    name: str = graph.name or type(graph).__name__
    return name + suffix if name[0].isupper() else f"{name}_{suffix.lower()}"


def _is_model(schema: Any) -> bool:
    return isinstance(schema, type) and issubclass(schema, BaseModel)


def _create_model(title: str, **definition: Any) -> type[BaseModel]:
    # Unlike pydantic's, this one takes field names such as `_private` and `model_name`.
    from langchain_core.utils.pydantic import create_model_v2

    return create_model_v2(title, **definition)


def _model(title: str, fields: dict[str, tuple[Any, Any]]) -> type[BaseModel]:
    twins: dict[type, type] = {}
    definitions = {name: (_portable(hint, twins), default) for name, (hint, default) in fields.items()}
    return _create_model(title, field_definitions=definitions)


def _root_model(title: str, schema: Any) -> type[BaseModel]:
    return schema if _is_model(schema) else _create_model(title, root=_portable(schema, {}))


def _channels(graph: Any, schema: Any) -> dict[str, Any]:
    """The schema's channels. Managed values are never given or returned, so they are left out."""
    return {name: c for name, c in graph.builder.schemas[schema].items() if hasattr(c, "ValueType")}


def _state_jsonschema(graph: Any, schema: Any, title: str) -> dict[str, Any]:
    if _is_model(schema) or is_typeddict(schema):
        return _type_jsonschema(schema)
    channels = _channels(graph, schema)
    if ROOT in channels:
        return _json(_create_model(title, root=(_portable(channels[ROOT].UpdateType, {}), None)))
    fields = {name: (c.UpdateType, _default(schema, name, c.UpdateType)) for name, c in channels.items()}
    return _json(_model(title, fields))


def _type_jsonschema(schema: Any) -> dict[str, Any]:
    if _is_model(schema):
        return _json(schema)
    return _adapter(schema).json_schema(schema_generator=_Lenient)


def _default(schema: Any, name: str, hint: Any) -> Any:
    """The field's default, or `...` if it is required."""
    if field := getattr(schema, "__dataclass_fields__", {}).get(name):
        if field.default is not dataclasses.MISSING:
            return field.default
        if field.default_factory is not dataclasses.MISSING:
            return field.default_factory()
    while get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    return None if get_origin(hint) in (Union, types.UnionType) and types.NoneType in get_args(hint) else ...


def _entrypoint_types(function: Any) -> tuple[Any, Any]:
    """The annotations of an entrypoint's input and of the value that it returns."""
    try:
        signature = inspect.signature(function, eval_str=True)
    except NameError:  # A name that is local, or imported only for type checkers.
        signature = inspect.signature(function)
    given, returned = next(iter(signature.parameters.values())).annotation, signature.return_annotation
    # Known by name, because `entrypoint` lives in a layer above this one.
    if getattr(get_origin(returned) or returned, "__name__", None) == "final":
        returned = next(iter(get_args(returned)), Any)
    given, returned = (Any if t is signature.empty or isinstance(t, str) else t for t in (given, returned))
    return given, returned


# --- Adapters ---


class _ByIdentity:
    """A cache key for an annotation that cannot be hashed."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    def __hash__(self) -> int:
        return id(self.annotation)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.annotation is self.annotation


@functools.lru_cache(maxsize=1024)
def _cached_adapter(key: Any) -> TypeAdapter[Any] | None:
    try:
        adapter = _adapter(key.annotation if isinstance(key, _ByIdentity) else key)
    except Exception:  # Pydantic, typing and a type's own hooks each refuse in their own way.
        return None
    return adapter if adapter.pydantic_complete else None


def _adapter(annotation: Any) -> TypeAdapter[Any]:
    portable = _portable(annotation, {})
    # `TypeAdapter` refuses a config for a TypedDict or dataclass that it is handed directly.
    hidden: Any = Annotated[Any, GetPydanticSchema(lambda _, handler: handler.generate_schema(portable))]
    return TypeAdapter(hidden, config=ConfigDict(arbitrary_types_allowed=True))


# --- Types that pydantic refuses ---


def _portable(hint: Any, twins: dict[type, type]) -> Any:
    """`hint` without TypedDict qualifiers, and with a twin for each class that pydantic would refuse.

    Before Python 3.12 it refuses `typing.TypedDict`, at any depth. `twins` holds the classes met so far,
    so that recursive types end and a class that is used twice is defined once.
    """
    origin, args = get_origin(hint), get_args(hint)
    if origin in _QUALIFIERS:
        return _portable(args[0], twins)
    if origin is Annotated:
        return Annotated[(_portable(args[0], twins), *args[1:])]
    if origin is None:
        return twins.get(hint) or _twin(hint, twins) if _is_record(hint) and _refused(hint, set()) else hint
    if not _refused(hint, set()):
        return hint
    generic = Union if origin is types.UnionType else _portable(origin, twins)
    return generic[tuple(_portable(arg, twins) for arg in args)]


def _is_record(hint: Any) -> bool:
    """Whether pydantic builds a schema for this class from its annotations."""
    plain_dataclass = dataclasses.is_dataclass(hint) and not hasattr(hint, "__pydantic_validator__")
    return isinstance(hint, type) and (is_typeddict(hint) or plain_dataclass)


def _refused(hint: Any, seen: set[type]) -> bool:
    if sys.version_info >= (3, 12):
        return False
    if origin := get_origin(hint):
        args = () if origin is Literal else get_args(hint)[: 1 if origin is Annotated else None]
        return any(_refused(part, seen) for part in (origin, *args))
    if not _is_record(hint) or hint in seen:
        return False
    seen.add(hint)
    return typing.is_typeddict(hint) or any(_refused(part, seen) for part in _hints(hint).values())


def _hints(record: type) -> dict[str, Any]:
    # A class made inside a function can refer to itself, though no module holds its name.
    return get_type_hints(record, localns={record.__name__: record}, include_extras=True)


def _twin(record: Any, twins: dict[type, type]) -> type:
    """A class of the same name and meaning whose annotations are portable."""
    bases: tuple[Any, ...] = (TypedDict,) if is_typeddict(record) else (record,)
    if parameters := getattr(record, "__parameters__", ()):
        bases += (typing.Generic[parameters],)  # type: ignore[index]
    kept = ("__module__", "__doc__", "__pydantic_config__")
    namespace = {key: getattr(record, key) for key in kept if hasattr(record, key)}
    twin: Any = types.new_class(record.__name__, bases, exec_body=lambda body: body.update(namespace))
    twins[record] = twin
    hints = _hints(record)
    twin.__annotations__ = {name: _portable(hint, twins) for name, hint in hints.items()}
    if is_typeddict(record):
        required = {name for name, hint in hints.items() if _required(hint, name in record.__required_keys__)}
        twin.__required_keys__, twin.__optional_keys__ = (
            frozenset(required),
            frozenset(hints.keys() - required),
        )
    else:
        _stand_in_for_dataclass(twin, record)
    return typing.cast(type, twin)


def _required(hint: Any, default: bool) -> bool:
    """`__required_keys__` misses the qualifiers in postponed annotations, so read them here."""
    while get_origin(hint) in (Annotated, ReadOnly):
        hint = get_args(hint)[0]
    return get_origin(hint) is Required or (default and get_origin(hint) is not NotRequired)


def _stand_in_for_dataclass(twin: Any, record: Any) -> None:
    """Have pydantic read its fields from the twin, yet accept and build instances of the original."""
    twin.__dataclass_fields__ = {name: copy.copy(f) for name, f in record.__dataclass_fields__.items()}
    for name, field in twin.__dataclass_fields__.items():
        field.type = twin.__annotations__[name]

    def core_schema(source: Any, handler: GetCoreSchemaHandler) -> Any:
        schema = handler(source)
        try:
            definition: Any = handler.resolve_ref_schema(schema)
        except LookupError:  # A reference to itself: the outer call holds the definition.
            return schema
        definition["cls"] = record
        return schema

    twin.__get_pydantic_core_schema__ = staticmethod(core_schema)
