"""Finds the graph that `file.py:name`, `package.module:name` or a name in `langgraph.json` stands for."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import redraft
from redraft.compat import install
from redraft.compat.factories import Factory, ServerRuntime, as_graph, is_graph
from redraft.constants import CONF
from redraft.graph import StateGraph
from redraft.pregel import Pregel

__all__ = ["GraphLoadError", "absolute_target", "explain", "load_graph", "load_object", "load_source"]

PROJECT_FILE = "langgraph.json"


class GraphLoadError(Exception):
    """A target is malformed, cannot be imported, or is no graph."""


def absolute_target(target: str, base: str | os.PathLike[str] = ".") -> str:
    """Return the target with its file's full path. A bare name is one of the graphs in `langgraph.json`."""
    if listed := _in_project(target, base):
        return f"{listed[0]}:{listed[1]}"
    return _absolute(target, base)


def _in_project(target: str, base: str | os.PathLike[str]) -> tuple[Path, str] | None:
    file, _, name = target.rpartition(":")
    if not file and not name.lower().endswith(".py") and Path(base, PROJECT_FILE).is_file():
        file = PROJECT_FILE
    return (Path(base, os.path.expanduser(file)).resolve(), name) if file.lower().endswith(".json") else None


def project_of(target: str, base: str | os.PathLike[str] = ".") -> Path | None:
    """Return the config file that a target is a graph of, if any."""
    listed = _in_project(target, base)
    return listed[0] if listed else None


def code_of(target: str) -> str:
    """Return the `file.py:name` or `package.module:name` that a target stands for."""
    if not (listed := _in_project(target, ".")):
        return target
    entry = json.loads(listed[0].read_bytes())["graphs"][listed[1]]
    return str(entry if isinstance(entry, str) else entry["path"])


def load_source(target: str, base: str | os.PathLike[str] = ".") -> Pregel | Factory:
    """Return the graph at a target, or the factory that builds it, which is not called.

    A relative path, or a package, is looked for in `base`. From now on, `import langgraph` gives Redraft.
    """
    if listed := _in_project(target, base):
        from redraft.compat.project import load_listed

        return load_listed(*listed)
    return source_of(target, base)


def load_graph(target: str, base: str | os.PathLike[str] = ".") -> Pregel:
    """Return the compiled graph at a target, to be looked at.

    A factory is given an empty config, and what it opens is closed again.
    """
    source = load_source(target, base)
    if isinstance(source, Pregel):
        return source
    return build_and_close(source, {CONF: {}}, ServerRuntime("assistants.read"))


def build_and_close(factory: Factory, config: Any, runtime: ServerRuntime) -> Pregel:
    """Return a factory's graph, once what the factory has opened is closed again."""
    with building(factory.name):
        made = factory.call(config, runtime)
        return factory.finished(made) if is_graph(made) else _built_on_a_loop(factory, made)


def _built_on_a_loop(factory: Factory, made: Any) -> Pregel:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def build() -> Pregel:
        async with factory.holding(made) as graph:
            return graph

    with ThreadPoolExecutor(1) as pool:  # The caller may be inside an event loop already.
        return pool.submit(asyncio.run, build()).result()


def source_of(target: str, base: str | os.PathLike[str]) -> Pregel | Factory:
    """Import the graph or the factory at `file.py:name` or `package.module:name`."""
    found = load_object(target, base)
    with building(target):
        return (
            Factory(found, target)
            if callable(found) and not isinstance(found, Pregel | type)
            else as_graph(found, target)
        )


def load_object(target: str, base: str | os.PathLike[str] = ".") -> Any:
    """Import a target's module, and return what the target names, as it is."""
    source, name = _split(_absolute(target, base))
    if _is_file(source) and not os.path.isfile(source):
        raise GraphLoadError(f"There is no file {source}. Name a graph as file.py:name.")
    try:
        install()
        _search(Path(base).resolve(), first=not _is_file(source))
        found: Any = _import_file(Path(source)) if _is_file(source) else import_module(source)
    except (Exception, SystemExit) as error:
        raise GraphLoadError(f"Cannot import {source}: {explain(error)}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            members = getattr(found, "__dict__", {}).items()
            graphs = ", ".join(key for key, value in members if isinstance(value, Pregel | StateGraph))
            hint = f"Its graphs: {graphs}." if graphs else "Name a graph, or a function that returns one."
            raise GraphLoadError(f"{source} has no {name!r}. {hint}")
        found = getattr(found, part)
    return found


def _absolute(target: str, base: str | os.PathLike[str] = ".") -> str:
    """Return the target with its file's full path, if it names a file."""
    source, name = _split(target)
    return f"{Path(base, os.path.expanduser(source)).resolve()}:{name}" if _is_file(source) else target


@contextmanager
def building(target: str) -> Iterator[None]:
    """Turn an error in the block into a `GraphLoadError` that says where it came from."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise GraphLoadError(f"Cannot build the graph {target}: {explain(error)}") from error


def explain(error: BaseException) -> str:
    """Describe an error in a user's code, with the line of that code that it came from."""
    own = os.path.dirname(redraft.__file__) + os.sep
    libraries = (own, os.path.dirname(os.__file__) + os.sep, "<")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(libraries) and "site-packages" not in frame.filename
    ]
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


def _split(target: str) -> tuple[str, str]:
    source, _, name = target.rpartition(":")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise GraphLoadError(f"{target!r} does not name a graph. Write file.py:name or package.module:name.")
    return source, name


def _is_file(source: str) -> bool:
    return source.lower().endswith(".py") or "/" in source or os.sep in source


def _search(folder: Path, *, first: bool) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0 if first else len(sys.path), str(folder))


def _import_file(file: Path) -> ModuleType:
    """Import a file as part of its package, if it has one, so that relative imports work."""
    top, inner = file, list[str]()
    while (package := _package_of(top)) is not None:
        if top.name != "__init__.py":
            inner.insert(0, top.stem)
        top = package
    _search(top.parent, first=True)
    _search(file.parent, first=False)
    return import_module(".".join([_import_top(top), *inner]))


def _package_of(path: Path) -> Path | None:
    return path.parent if path.parent != path and (path.parent / "__init__.py").is_file() else None


def _import_top(top: Path) -> str:
    """Import an outermost package or lone file, and return its name in `sys.modules`."""
    file, name = top / "__init__.py" if top.is_dir() else top, top.stem
    # Stored values know their class by its module, so the plain name is kept unless it is taken.
    is_taken = name in sys.modules and _file_of(sys.modules[name]) != file
    if is_taken or "." in name or name in sys.stdlib_module_names:
        name = f"{name.replace('.', '_')}_{blake2b(bytes(file), digest_size=4).hexdigest()}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, file)
        if spec is None or spec.loader is None:
            raise ImportError("the name of a Python file must end in .py")
        sys.modules[name] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return name


def _file_of(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if file else None
