"""Decides which module each `langgraph.*` name stands for."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_KEPT_IN_COMPAT = frozenset({"_internal", "stream", "utils", "pregel.protocol", "pregel.types"})
_OPEN_TO_EXTENSIONS = frozenset({"redraft", "redraft.cache", "redraft.checkpoint", "redraft.store"})
"""The packages that other distributions install into. Elsewhere, a file on disk is LangGraph's own."""


class AliasFinder:
    """An import hook. It never loads a second copy of a module, so classes are the same under both names."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "langgraph":
            return _alias(name, "redraft", is_package=True)
        root, _, rest = name.partition(".")
        if not rest or root not in ("langgraph", "redraft"):
            return None
        parent, _, child = name.rpartition(".")
        home = getattr(sys.modules.get(parent), "__name__", "")
        if home.partition(".")[0] != "redraft":
            return None  # Inside an extension, which knows its own folder.
        if root == "redraft" and home not in _OPEN_TO_EXTENSIONS and rest not in _KEPT_IN_COMPAT:
            return None
        if own := PathFinder.find_spec(f"{home}.{child}", path):
            is_package = own.submodule_search_locations is not None
            return None if root == "redraft" else _alias(name, own.name, is_package=is_package)
        if rest in _KEPT_IN_COMPAT:
            return _alias(name, f"redraft.compat.{rest}", is_package="." not in rest)
        if home not in _OPEN_TO_EXTENSIONS:
            return None
        folders = [os.path.join(entry, "langgraph", *rest.split(".")[:-1]) for entry in sys.path]
        extension = PathFinder.find_spec(f"langgraph.{rest}", folders)
        if extension and root == "redraft":
            # `from langgraph.checkpoint import redis` asks by the package's own name.
            return _alias(name, extension.name, is_package=extension.submodule_search_locations is not None)
        return extension


class _AliasLoader:
    def __init__(self, real_name: str) -> None:
        self.real_name = real_name

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make a stand-in: the real module's `__spec__` would be overwritten."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self.real_name)


def _alias(name: str, real_name: str, *, is_package: bool) -> ModuleSpec:
    return ModuleSpec(name, _AliasLoader(real_name), is_package=is_package)  # type: ignore[arg-type]
