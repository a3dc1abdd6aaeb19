"""The store. An `Auth` handler confines a caller by checking or rewriting the namespace."""

from __future__ import annotations

from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.server import bodies, wire
from redraft.server.handlers import M
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, blaming_input
from redraft.server.service.base import Part


class Items(Part):
    async def _allowed(self, who: Identity, action: str, request: M) -> M:
        request, scope = await self.allow(who, "store", action, request)
        if scope:
            raise Refusal(
                403,
                "The Auth handler returned a metadata filter, and items have no metadata. "
                "Add an @auth.on.store handler that checks the namespace.",
            )
        return request

    async def put(self, who: Identity, body: bodies.ItemPut) -> None:
        """Store an item."""
        who.require_admin("write to the store")
        body = await self._allowed(who, "put", body)
        ttl = {} if body.ttl is None else {"ttl": body.ttl}
        with blaming_input():
            await self.site.store.aput(body.namespace, body.key, body.value, body.index, **ttl)

    async def get(self, who: Identity, query: bodies.ItemGet) -> Any:
        """Return an item, or None if there is none, as LangGraph's clients expect."""
        query = await self._allowed(who, "get", query)
        with blaming_input():
            item = await self.site.store.aget(query.namespace, query.key, refresh_ttl=query.refresh_ttl)
        return item and to_jsonable(item.dict())

    async def delete(self, who: Identity, body: bodies.ItemKey) -> None:
        """Delete an item, if it exists."""
        who.require_admin("delete from the store")
        body = await self._allowed(who, "delete", body)
        with blaming_input():
            await self.site.store.adelete(body.namespace, body.key)

    async def search(self, who: Identity, body: bodies.ItemSearch) -> wire.Json:
        """Return a page of the items under a namespace."""
        body = await self._allowed(who, "search", body)
        self.page_size(body.limit)
        with blaming_input():
            found = await self.site.store.asearch(body.namespace, **body.model_dump(exclude={"namespace"}))
        return {"items": [to_jsonable(item.dict()) for item in found]}

    async def namespaces(self, who: Identity, body: bodies.NamespaceList) -> wire.Json:
        """Return a page of the namespaces that hold items."""
        body = await self._allowed(who, "list_namespaces", body)
        with blaming_input():
            found = await self.site.store.alist_namespaces(
                prefix=body.namespace or None,
                suffix=body.suffix or None,
                max_depth=body.max_depth,
                limit=self.page_size(body.limit),
                offset=body.offset,
            )
        return {"namespaces": found}
