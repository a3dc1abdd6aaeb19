"""From values and queries to vectors, and from two vectors to a score."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from redraft.store.base.embed import ensure_embeddings, texts_at, tokenize_path

Vector: TypeAlias = tuple[float, ...]


class Index:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self.model = ensure_embeddings(config.get("embed"))
        self.dims: int | None = config.get("dims")
        self._paths = _tokenize(config.get("fields") or config.get("text_fields") or "$")

    def texts(self, value: dict[str, Any], fields: Literal[False] | list[str] | None) -> list[str]:
        from redraft.checkpoint.codec import to_jsonable

        if fields is False:
            return []
        paths = self._paths if isinstance(fields, bool | None) else _tokenize(fields)
        data = to_jsonable(value)
        return list(dict.fromkeys(text for path in paths for text in texts_at(data, path)))

    def checked(self, texts: list[str], vectors: Sequence[Sequence[float]]) -> dict[str, Vector]:
        """Pair texts with what the model made of them, refusing what would spoil later searches."""
        if len(vectors) != len(texts):
            raise ValueError(f"The embedding model gave {len(vectors)} vectors for {len(texts)} texts.")
        made = [tuple(map(float, vector)) for vector in vectors]
        for vector in made:
            self.dims = self.dims or len(vector)
            if len(vector) != self.dims:
                raise ValueError(
                    f"The embedding model gave a vector of {len(vector)} dimensions, but the index has "
                    f"{self.dims}. Set `dims` to the model's size."
                )
            if not all(map(math.isfinite, vector)):
                raise ValueError("The embedding model gave a vector that holds NaN or infinity.")
        return dict(zip(texts, made, strict=True))


def _tokenize(fields: str | list[str]) -> list[list[str]]:
    return [tokenize_path(path) for path in ([fields] if isinstance(fields, str) else fields)]


def unit(vector: Vector) -> Vector:
    length = math.hypot(*vector) or 1.0
    return tuple([part / length for part in vector])


def cosine(one: Vector, other: Vector) -> float:
    """Of two results of `unit`. By way of their distance, as Python 3.11 has no dot product in C."""
    return 1 - math.dist(one, other) ** 2 / 2 if any(one) and any(other) else 0.0
