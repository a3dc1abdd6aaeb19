"""Write the API reference from the docstrings: `python docs/build_api.py FOLDER`, or `make docs`."""

import sys
import warnings
from importlib import import_module
from pathlib import Path

import pdoc.doc
import pdoc.render

MODULES = [
    "redraft.graph",
    "redraft.graph.state",
    "redraft.pregel",
    "redraft.pregel.reviewing",
    "redraft.pregel.runnable",
    "redraft.pregel.keywords",
    "redraft.types",
    "redraft.errors",
    "redraft.review",
    "redraft.replay",
    "redraft.testing",
    "redraft.func",
    "redraft.prebuilt",
    "redraft.config",
    "redraft.runtime",
    "redraft.checkpoint.base",
    "redraft.checkpoint.log.saver",
    "redraft.checkpoint.memory",
    "redraft.checkpoint.sqlite",
    "redraft.checkpoint.postgres",
    "redraft.checkpoint.urls",
    "redraft.store.base",
    "redraft.store.memory",
    "redraft.store.sqlite",
    "redraft.store.postgres",
    "redraft.compat",
    "redraft.server",
]


def _loaded(name: str) -> pdoc.doc.Module:
    """Load a module with the names that it imports lazily, since pdoc looks only in its `__dict__`."""
    module = import_module(name)
    vars(module).update({each: getattr(module, each) for each in getattr(module, "__all__", ())})
    return pdoc.doc.Module(module)


def build(folder: Path) -> None:
    """Write a page for each of the public modules, with an index and a search. They need no network."""
    # pdoc cannot evaluate the annotations of generated constructors, and shows them as they are written.
    warnings.filterwarnings("ignore", "Error parsing type annotation")
    # Nor can it tell which TypedDict an inherited key comes from.
    warnings.filterwarnings("ignore", "Cannot determine where")
    pdoc.render.configure(docformat="google", show_source=False, footer_text="Redraft")
    modules = {name: _loaded(name) for name in MODULES}
    pages = {
        f"{name.replace('.', '/')}.html": pdoc.render.html_module(m, modules) for name, m in modules.items()
    }
    pages |= {"index.html": pdoc.render.html_index(modules), "search.js": pdoc.render.search_index(modules)}
    for name, text in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    build(folder := Path(sys.argv[1]))
    print(f"Open {folder / 'index.html'}")
