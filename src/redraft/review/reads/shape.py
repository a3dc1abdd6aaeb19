"""Which operations on a state of a given schema touch nothing but the field that they name."""

from __future__ import annotations

import dataclasses
from abc import ABCMeta
from types import MemberDescriptorType
from typing import Any, get_origin

from redraft.review.reads.values import Box, UnclearError, is_generated

_COPY_HOOKS = ("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
_STOCK_MODULES = ("builtins", "pydantic.main")


class Shape:
    """A state's schema. None and TypedDicts stand for an ordinary dict."""

    def __init__(self, schema: Any) -> None:
        self.declared = schema is not None
        self.cls: Any = get_origin(schema) or schema or dict
        if isinstance(self.cls, type) and issubclass(self.cls, dict) and hasattr(self.cls, "__total__"):
            self.cls = dict
        self.is_pydantic = hasattr(self.cls, "__pydantic_fields__") and hasattr(self.cls, "model_copy")
        if self.cls is dict:
            self.fields: set[str] = set()
        elif self.is_pydantic:
            self.fields = set(self.cls.model_fields)
        elif dataclasses.is_dataclass(self.cls):
            self.fields = {field.name for field in dataclasses.fields(self.cls)}
        else:
            raise UnclearError("has a state that is not a dict, a dataclass or a pydantic model")
        self.state = Box(("state",), "dict" if self.cls is dict else "model")
        self.forbid("__getattribute__", "__getattr__", "__del__")

    def forbid(self, *hooks: str) -> None:
        """Refuse a class that has its own version of a method: it may read any field."""
        for base in self.cls.__mro__:
            for hook in hooks:
                if hook in vars(base) and base.__module__ not in _STOCK_MODULES:
                    raise UnclearError(f"goes through {base.__name__}.{hook}")

    def check_field(self, name: str) -> None:
        if name not in self.fields:
            raise UnclearError(f"uses .{name} of the state, which is not a field")
        for base in self.cls.__mro__:
            kind = type(vars(base).get(name))
            if kind is not MemberDescriptorType and hasattr(kind, "__get__"):
                raise UnclearError(f"uses .{name} of the state, which is computed")

    def check_assignment(self, name: str) -> None:
        self.check_field(name)
        self.forbid("__setattr__")
        config = getattr(self.cls, "model_config" if self.is_pydantic else "__pydantic_config__", {})
        if config.get("validate_assignment"):
            raise UnclearError(f"assigns .{name}, which runs the state's validators")

    def check_copy(self) -> None:
        self.forbid("model_copy", "copy", "__new__", *_COPY_HOOKS)

    def check_replace(self) -> None:
        """`dataclasses.replace` passes every field through the constructor."""
        self.forbid("__post_init__", "__new__", "__pydantic_validator__")
        if not is_generated(self.cls.__init__) or type(self.cls) not in (type, ABCMeta):
            raise UnclearError(f"goes through {self.cls.__name__}.__init__")
        if not self.cls.__dataclass_params__.frozen:
            self.forbid("__setattr__")
        for field in dataclasses.fields(self.cls):
            self.check_field(field.name)
            if not field.init:
                raise UnclearError(f"replaces a state whose .{field.name} would be reset")

    def is_plain_test(self, cls: Any) -> bool:
        """Say whether `isinstance(state, cls)` looks at the class alone."""
        if type(cls) is tuple:
            return all(map(self.is_plain_test, cls))
        stock = type(cls) in (type, ABCMeta) or type(cls).__name__ == "ModelMetaclass"
        return stock and isinstance(cls, type)
