"""Embedding models, and the paths that say which parts of a value to embed."""

from __future__ import annotations

import inspect
import json
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from redraft._context import when_imported

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

__all__ = [
    "AEmbeddingsFunc",
    "Embeddings",
    "EmbeddingsFunc",
    "EmbeddingsLambda",
    "ensure_embeddings",
    "get_text_at_path",
    "tokenize_path",
]

EmbeddingsFunc: TypeAlias = Callable[[Sequence[str]], list[list[float]]]
AEmbeddingsFunc: TypeAlias = Callable[[Sequence[str]], Awaitable[list[list[float]]]]

_CLOSERS = {"[": "]", "{": "}"}


def __getattr__(name: str) -> Any:
    if name == "Embeddings":
        return import_module("langchain_core.embeddings").Embeddings
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class EmbeddingsLambda:
    """Gives a function from texts to vectors, sync or async, the methods of LangChain's `Embeddings`."""

    def __init__(self, func: EmbeddingsFunc | AEmbeddingsFunc) -> None:
        if not callable(func):
            raise ValueError(f"`embed` must be a function, an Embeddings or 'provider:model', got {func!r}.")
        self.func: Callable[[Sequence[str]], Any] = func
        self._is_async = any(map(inspect.iscoroutinefunction, (func, type(func).__call__)))

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        made = self.func(texts)
        if self._is_async:
            import asyncio

            made = asyncio.run_coroutine_threadsafe(made, _loop_of(os.getpid())).result()
        return cast("list[list[float]]", made)

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        import asyncio

        made = self.func(texts) if self._is_async else await asyncio.to_thread(self.func, texts)
        return cast("list[list[float]]", await made if inspect.isawaitable(made) else made)

    async def aembed_query(self, text: str) -> list[float]:
        return (await self.aembed_documents([text]))[0]


@cache
def _loop_of(process: int) -> Any:
    """Return the event loop on which a process embeds for sync callers. Clients stay tied to it."""
    import asyncio

    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="redraft-embedding", daemon=True).start()
    return loop


when_imported("langchain_core.embeddings.embeddings", lambda m: m.Embeddings.register(EmbeddingsLambda))


def ensure_embeddings(embed: Embeddings | EmbeddingsFunc | AEmbeddingsFunc | str | None) -> Embeddings:
    """Return a model, given one, a function, or a name such as `"openai:text-embedding-3-small"`."""
    if isinstance(embed, str):
        try:
            models = import_module("langchain.embeddings")
        except ImportError as error:
            raise ValueError(
                f"Naming the model {embed!r} needs the langchain package. "
                "Install it, or pass a function or an Embeddings object."
            ) from error
        return cast("Embeddings", models.init_embeddings(embed))
    is_model = hasattr(embed, "embed_documents")
    return cast("Embeddings", embed if is_model else EmbeddingsLambda(cast("EmbeddingsFunc", embed)))


def tokenize_path(path: str) -> list[str]:
    """Split a path into its steps: `"a[*].{b,c}"` gives `["a", "[*]", "{b,c}"]`."""
    tokens, start = [], 0
    while start < len(path):
        if path[start] in _CLOSERS:
            end = _after_group(path, start)
        else:
            end = next((i for i in range(start, len(path)) if path[i] in ".[{"), len(path))
        if end > start:
            tokens.append(path[start:end])
        start = max(end, start + 1)
    return tokens


def _after_group(path: str, start: int) -> int:
    opener, depth = path[start], 0
    for position in range(start, len(path)):
        depth += (path[position] == opener) - (path[position] == _CLOSERS[opener])
        if not depth:
            return position + 1
    return len(path)


def get_text_at_path(obj: Any, path: str | list[str]) -> list[str]:
    """Return a text for each part of `obj` that a path selects. Dicts and lists are given as JSON."""
    from redraft.checkpoint.codec import to_jsonable

    return texts_at(to_jsonable(obj), tokenize_path(path) if isinstance(path, str) else path)


def texts_at(data: Any, tokens: list[str]) -> list[str]:
    return [
        json.dumps(part, sort_keys=True, ensure_ascii=False) if isinstance(part, dict | list) else str(part)
        for part in _select(data, [] if tokens == ["$"] else tokens)
        if part is not None
    ]


def _select(data: Any, tokens: list[str]) -> Iterator[Any]:
    if not tokens:
        yield data
    elif tokens[0].startswith("{") and tokens[0].endswith("}"):
        for path in _alternatives(tokens[0][1:-1]):
            yield from _select(data, tokenize_path(path))
    else:
        for child in _children(data, tokens[0]):
            yield from _select(child, tokens[1:])


def _alternatives(paths: str) -> list[str]:
    """Split at the commas that are outside any inner braces."""
    found, depth = [""], 0
    for character in paths:
        depth += (character == "{") - (character == "}")
        if character == "," and not depth:
            found.append("")
        else:
            found[-1] += character
    return [path.strip() for path in found if path.strip()]


def _children(data: Any, token: str) -> list[Any]:
    if isinstance(data, dict):
        return list(data.values()) if token == "*" else [data.get(token)]
    if isinstance(data, list):
        if token in ("*", "[*]"):
            return data
        if re.fullmatch(r"\[-?\d+\]", token) and -len(data) <= (position := int(token[1:-1])) < len(data):
            return [data[position]]
    return []
