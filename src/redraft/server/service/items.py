"""The store. An `Auth` handler confines a caller by checking or rewriting the namespace."""

from __future__ import annotations

from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.server import bodies, wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, blaming_input
from redraft.server.service.base import Part


class Items(Part):
    async def _allowed(self, who: Identity, action: str, namespace: Any, **value: Any) -> dict[str, Any]:
        value["namespace"] = None if namespace is None else tuple(namespace)
        if await self.allow(who, "store", action, value):
            raise Refusal(
                403,
                "The Auth handler returned a metadata filter, and items have no metadata. "
                "Add an @auth.on.store handler that checks the namespace.",
            )
        return {**value, "namespace": tuple(value["namespace"] or ())}

    async def put(self, who: Identity, body: bodies.ItemPut) -> None:
        who.require_admin("write to the store")
        given = await self._allowed(
            who, "put", body.namespace, key=body.key, value=body.value, index=body.index
        )
        ttl = {} if body.ttl is None else {"ttl": body.ttl}
        with blaming_input():
            await self.site.store.aput(
                given["namespace"], given["key"], given["value"], given["index"], **ttl
            )

    async def get(self, who: Identity, query: bodies.ItemGet) -> Any:
        """Return None if there is no such item, as LangGraph's clients expect."""
        given = await self._allowed(who, "get", query.namespace.split("."), key=query.key)
        with blaming_input():
            item = await self.site.store.aget(given["namespace"], given["key"], refresh_ttl=query.refresh_ttl)
        return item and to_jsonable(item.dict())

    async def delete(self, who: Identity, body: bodies.ItemKey) -> None:
        who.require_admin("delete from the store")
        given = await self._allowed(who, "delete", body.namespace, key=body.key)
        with blaming_input():
            await self.site.store.adelete(given["namespace"], given["key"])

    async def search(self, who: Identity, body: bodies.ItemSearch) -> wire.Json:
        names = {"filter", "query", "limit", "offset"}
        given = await self._allowed(who, "search", body.namespace_prefix, **body.model_dump(include=names))
        self.page_size(given["limit"])
        with blaming_input():
            found = await self.site.store.asearch(
                given["namespace"], refresh_ttl=body.refresh_ttl, **{name: given[name] for name in names}
            )
        return {"items": [to_jsonable(item.dict()) for item in found]}

    async def namespaces(self, who: Identity, body: bodies.NamespaceList) -> wire.Json:
        given = await self._allowed(
            who, "list_namespaces", body.prefix, **body.model_dump(exclude={"prefix"})
        )
        with blaming_input():
            found = await self.site.store.alist_namespaces(
                prefix=given["namespace"] or None,
                suffix=tuple(given["suffix"] or ()) or None,
                max_depth=given["max_depth"],
                limit=self.page_size(given["limit"]),
                offset=given["offset"],
            )
        return {"namespaces": found}
