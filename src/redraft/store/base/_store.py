"""The interface of every store."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, TypeVar, cast

from redraft.store.base._namespaces import check_labels, check_writable
from redraft.store.base._usage import watch
from redraft.store.base._values import (
    NOT_PROVIDED,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    NamespacePath,
    NotProvided,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

_Op = TypeVar("_Op", bound=Op)


class BaseStore(ABC):
    """Dicts kept under a namespace and a key. A subclass needs only `batch` and `abatch`."""

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None
    _allows_periods: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        watch(cls)

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Return one result for each operation, in order. Reads do not see the same batch's writes."""

    @abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Result]: ...

    def get(self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        """Read one item.

        Args:
            namespace: The labels that it is under, such as `("users", "ana")`.
            key: Its key there.
            refresh_ttl: Whether reading restarts its time to live. By default, as the store is configured.

        Returns:
            The item, or None if there is none.
        """
        return cast("Item | None", self.batch([_get(self, namespace, key, refresh_ttl)])[0])

    def search(
        self,
        namespace_prefix: tuple[str, ...],
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """Find items in and below a namespace.

        Args:
            namespace_prefix: The first labels of their namespaces.
            query: Text to rank them by, in a store that has an `index`.
            filter: What their values must hold, such as `{"lang": "en", "cups": {"$gte": 2}}`.
            limit: The most to return.
            offset: How many to skip first.
            refresh_ttl: As for `get`.

        Returns:
            A page of items. With a query, each has a `score`, and the best come first.
        """
        op = SearchOp(namespace_prefix, filter, limit, offset, query, _refresh(self, refresh_ttl))
        return cast("list[SearchItem]", self.batch([_checked(self, op)])[0])

    def put(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: dict[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Write an item, in place of any that has the same namespace and key.

        Args:
            namespace: One or more labels, none of them empty.
            key: Its key there.
            value: A dict.
            index: The paths to embed, in place of the store's own; or False for none.
            ttl: The minutes that it lasts, or None for ever. By default, as the store is configured.

        Raises:
            InvalidNamespaceError: The namespace is empty or reserved, or has a label that the store refuses.
            NotImplementedError: `ttl` was given, and the store has no expiry.
        """
        self.batch([_put(self, namespace, key, value, index, ttl)])

    def delete(self, namespace: tuple[str, ...], key: str) -> None:
        """Delete an item, if there is one."""
        self.batch([_checked(self, PutOp(namespace, str(key), None))])

    def list_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[tuple[str, ...]]:
        """Return a sorted page of namespaces, cut to `max_depth` labels. `"*"` matches any one label."""
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        return cast("list[tuple[str, ...]]", self.batch([_checked(self, op)])[0])

    async def aget(
        self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        """The async form of `get`."""
        return cast("Item | None", await self._run_one_op(_get(self, namespace, key, refresh_ttl)))

    async def asearch(
        self,
        namespace_prefix: tuple[str, ...],
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """The async form of `search`."""
        op = SearchOp(namespace_prefix, filter, limit, offset, query, _refresh(self, refresh_ttl))
        return cast("list[SearchItem]", await self._run_one_op(_checked(self, op)))

    async def aput(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: dict[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """The async form of `put`."""
        await self._run_one_op(_put(self, namespace, key, value, index, ttl))

    async def adelete(self, namespace: tuple[str, ...], key: str) -> None:
        """The async form of `delete`."""
        await self._run_one_op(_checked(self, PutOp(namespace, str(key), None)))

    async def alist_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[tuple[str, ...]]:
        """The async form of `list_namespaces`."""
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        return cast("list[tuple[str, ...]]", await self._run_one_op(_checked(self, op)))

    async def _run_one_op(self, op: Op) -> Result:
        return (await self.abatch([op]))[0]


watch(BaseStore)


# These are functions so that they cannot clash with the private methods of a third party's subclass.
def _checked(store: BaseStore, op: _Op) -> _Op:
    check_labels(op, periods=store._allows_periods)
    return op


def _refresh(store: BaseStore, asked: bool | None) -> bool:
    return (store.ttl_config or {}).get("refresh_on_read", True) if asked is None else asked


def _get(store: BaseStore, namespace: tuple[str, ...], key: str, refresh_ttl: bool | None) -> GetOp:
    return _checked(store, GetOp(namespace, str(key), _refresh(store, refresh_ttl)))


def _put(
    store: BaseStore,
    namespace: tuple[str, ...],
    key: str,
    value: dict[str, Any],
    index: Literal[False] | list[str] | None,
    ttl: float | NotProvided | None,
) -> PutOp:
    check_writable(namespace)
    if isinstance(ttl, NotProvided):
        ttl = (store.ttl_config or {}).get("default_ttl")
    elif ttl is not None:
        require_ttl(store)
    return _checked(store, PutOp(namespace, str(key), value, index, ttl))


def require_ttl(store: BaseStore) -> None:
    if not store.supports_ttl:
        raise NotImplementedError(
            f"TTL is not supported by this {type(store).__name__}. "
            "Leave out `ttl`, or use a store that was built with a `ttl` configuration."
        )


def _conditions(prefix: NamespacePath | None, suffix: NamespacePath | None) -> tuple[MatchCondition, ...]:
    both = MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ())
    return tuple(condition for condition in both if condition.path)
