"""Assistants. Each graph has one from the start, which also answers to the graph's name."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import uuid4

from redraft._time import now
from redraft.checkpoint.codec import to_jsonable
from redraft.integrations.schemas import field_jsonschema
from redraft.pregel import Pregel
from redraft.server import bodies, credentials, wire
from redraft.server.auth_values import AssistantAction
from redraft.server.graphs import Wanted
from redraft.server.handlers import Scope, in_scope
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, blaming_input
from redraft.server.service.base import Part
from redraft.server.service.threads import Threads
from redraft.server.settings import combined
from redraft.server.storage import assistants
from redraft.server.storage.assistants import Assistant, default_id
from redraft.server.storage.database import Transaction


def _is_default(assistant: Assistant) -> bool:
    return bool(assistant["assistant_id"] == default_id(assistant["graph_id"]))


def _is_visible(assistant: Assistant, scope: Scope) -> bool:
    return _is_default(assistant) or in_scope(assistant["metadata"], scope)


def _new(assistant_id: str, graph_id: str, **given: Any) -> Assistant:
    at = wire.timestamp(now())
    blank: Assistant = {
        "name": "Untitled",
        "description": None,
        "config": {},
        "context": {},
        "metadata": {},
        "version": 1,
    }
    return {
        "assistant_id": assistant_id,
        "graph_id": graph_id,
        **blank,
        **given,
        "created_at": at,
        "updated_at": at,
    }


def _settings(body: bodies.AssistantPatch) -> dict[str, Any]:
    given = body.model_dump(
        include={"graph_id", "name", "description", "context", "metadata"}, exclude_none=True
    )
    return given if body.config is None else {**given, "config": body.config.given()}


def _shown(who: Identity, assistant: Assistant) -> Assistant:
    """Hide the settings from all but admins, and the credentials in them from all."""
    return credentials.without_any(assistant) if who.is_admin else {**assistant, "config": {}, "context": {}}


def schemas_of(graph: Pregel) -> wire.Json:
    """Return the JSON Schemas of a graph's input, output, state and context."""
    builder = graph.builder
    context = graph.get_context_jsonschema()
    return {
        "input_schema": graph.get_input_jsonschema(),
        "output_schema": graph.get_output_jsonschema(),
        "state_schema": field_jsonschema(builder.state_schema) if builder else graph.get_output_jsonschema(),
        "config_schema": context,
        "context_schema": context,
    }


class Sought(NamedTuple):
    """An assistant that a caller wants, with what the `Auth` handler made of that."""

    name: str
    assistant_id: str
    action: str
    asked: AssistantAction
    scope: Scope
    graphs: Collection[str]

    def among(self, found: Assistant | None) -> Assistant:
        """Return what is stored under its id, or refuse that as missing if the caller may not have it."""
        if found is not None:
            is_read = self.action == "read"
            if _is_visible(found, self.scope) if is_read else in_scope(found["metadata"], self.scope):
                return found
        raise Refusal(404, f"There is no assistant or graph {self.name!r}. Graphs: {', '.join(self.graphs)}.")


class Assistants(Part):
    async def register_graphs(self) -> None:
        """Give each graph its own assistant, unless it has one."""

        def register(tx: Transaction) -> None:
            for name in self.site.graphs:
                description = self.site.config.descriptions.get(name)
                metadata = {"created_by": "system"}
                assistants.insert(
                    tx, _new(default_id(name), name, name=name, description=description, metadata=metadata)
                )

        await self.db.write(register)

    async def seek(self, who: Identity, action: str, name: str, /, **given: Any) -> Sought:
        """Ask the `Auth` handler which assistant the caller may look for."""
        asked = AssistantAction(assistant_id=self.assistant_id(name), **given)
        asked, scope = await self.allow(who, "assistants", action, asked)
        return Sought(name, self.assistant_id(asked.assistant_id), action, asked, scope, self.site.graphs)

    async def _open(
        self, who: Identity, action: str, name: str, /, **given: Any
    ) -> tuple[Assistant, AssistantAction]:
        """Return an assistant that the caller may act on, and the request as the `Auth` handler left it."""
        sought = await self.seek(who, action, name, **given)
        return sought.among(await self.db.read(assistants.get, sought.assistant_id)), sought.asked

    def assistant_id(self, name: str) -> str:
        """Return the id for which an id or a graph's name stands."""
        return default_id(name) if name in self.site.graphs else name

    async def open(self, who: Identity, name: str) -> Assistant:
        """Return an assistant as it is stored, if the caller may read it."""
        found, _ = await self._open(who, "read", name)
        return found

    async def get(self, who: Identity, assistant_id: str) -> Assistant:
        """Return an assistant, by its id or its graph's name."""
        return _shown(who, await self.open(who, assistant_id))

    async def create(self, who: Identity, body: bodies.AssistantCreate) -> Assistant:
        """Create an assistant: a graph with settings."""
        who.require_admin("create an assistant")
        named = body.model_copy(update={"assistant_id": body.assistant_id or str(uuid4())})
        body, scope = await self.allow(who, "assistants", "create", named)
        self.site.graphs.require(body.graph_id)
        assistant_id = body.assistant_id or str(uuid4())
        assistant = _new(assistant_id, **_settings(body))
        if assistant_id not in self.site.graphs and await self.db.write(assistants.insert, assistant):
            return _shown(who, assistant)
        found = await self.db.read(assistants.get, assistant_id)
        if body.if_exists == "raise" or found is None or not _is_visible(found, scope):
            raise Refusal(409, f"The assistant {assistant_id!r} exists already.")
        return _shown(who, found)

    async def update(self, who: Identity, assistant_id: str, body: bodies.AssistantPatch) -> Assistant:
        """Replace the settings that are given, and add to the metadata."""
        who.require_admin("change an assistant")
        seen, body = await self._open(who, "update", assistant_id, **dict(body))
        changes = _settings(body)
        graph_id = body.graph_id or seen["graph_id"]
        self.site.graphs.require(graph_id)
        if _is_default(seen) and graph_id != seen["graph_id"]:
            raise Refusal(409, "A graph's own assistant cannot move to another graph. Create a new one.")

        def change(tx: Transaction) -> Assistant:
            tx.lock(f"assistant:{seen['assistant_id']}")
            old = assistants.get(tx, seen["assistant_id"]) or seen
            new = credentials.replaced(old, changes)
            new["metadata"] = old["metadata"] | changes["metadata"]
            if body.config is not None and body.context is None:  # Or the old context would win over it.
                named = body.config.configurable
                new["context"] = {name: value for name, value in old["context"].items() if name not in named}
            new |= {"version": max(assistants.versions(tx, old)) + 1, "updated_at": wire.timestamp(now())}
            assistants.replace(tx, old, new)
            return new

        return _shown(who, await self.db.write(change))

    async def versions(self, who: Identity, assistant_id: str, body: bodies.VersionSearch) -> wire.Page:
        """Return a page of an assistant's versions, the newest first."""
        found = await self.db.read(assistants.versions, await self.open(who, assistant_id))
        matching = [
            found[n] for n in sorted(found)[::-1] if wire.contains(found[n]["metadata"], body.metadata)
        ]

        def show(version: Assistant) -> Assistant:
            shown = _shown(who, version)
            shown["created_at"] = shown.pop("updated_at")
            return wire.selected(shown, body.select)

        return self.page(matching, body, show)

    async def choose_version(self, who: Identity, assistant_id: str, body: bodies.VersionChoice) -> Assistant:
        """Put one of an assistant's versions in force. The credentials stay those that it has now."""
        who.require_admin("change an assistant")
        seen, asked = await self._open(who, "update", assistant_id, version=body.version)

        def change(tx: Transaction) -> Assistant:
            tx.lock(f"assistant:{seen['assistant_id']}")
            old = assistants.get(tx, seen["assistant_id"]) or seen
            if (chosen := assistants.versions(tx, old).get(asked.version or 0)) is None:
                raise Refusal(404, f"The assistant {assistant_id!r} has no version {asked.version}.")
            self.site.graphs.require(chosen["graph_id"])
            new = credentials.replaced(old, chosen) | {"updated_at": wire.timestamp(now())}
            new["metadata"] = chosen["metadata"] | asked.metadata
            assistants.replace(tx, old, new)
            return new

        return _shown(who, await self.db.write(change))

    async def delete(self, who: Identity, assistant_id: str, query: bodies.AssistantDelete) -> None:
        """Delete an assistant with its crons and, if asked to, its threads."""
        who.require_admin("delete an assistant")
        found, _ = await self._open(who, "delete", assistant_id)
        if _is_default(found) and found["graph_id"] in self.site.graphs:
            raise Refusal(409, "A graph's own assistant cannot be deleted. Remove the graph from the config.")
        threads = Threads(self.site, self.dispatch)
        search = bodies.ThreadSearch(
            metadata={"assistant_id": found["assistant_id"]}, select=["thread_id"], limit=1
        )
        while query.delete_threads and (page := await threads.search(who, search)):
            await threads.delete(who, page[0]["thread_id"])
        await self.db.write(assistants.delete, found["assistant_id"])

    async def _matching(
        self, who: Identity, sent: bodies.AssistantSearch
    ) -> tuple[bodies.AssistantSearch, list[Assistant]]:
        """Return the search as the `Auth` handler left it, and all that it finds."""
        body, scope = await self.allow(who, "assistants", "search", sent)

        def matches(found: Assistant) -> bool:
            # A graph's own assistant has no owner, so no handler's demand on metadata hides it.
            metadata = sent.metadata if _is_default(found) else body.metadata
            return (
                found["graph_id"] in self.site.graphs
                and _is_visible(found, scope)
                and body.graph_id in (None, found["graph_id"])
                and (body.name or "").casefold() in found["name"].casefold()
                and wire.contains(found["metadata"], metadata)
            )

        return body, list(filter(matches, await self.db.read(assistants.every)))

    async def search(self, who: Identity, body: bodies.AssistantSearch) -> wire.Page:
        """Return a page of the assistants that match."""
        body, found = await self._matching(who, body)
        found.sort(
            key=lambda one: (one[body.sort_by], one["assistant_id"]), reverse=body.sort_order == "desc"
        )
        return self.page(found, body, lambda one: wire.selected(_shown(who, one), body.select))

    async def count(self, who: Identity, body: bodies.AssistantSearch) -> int:
        """Count the assistants that match."""
        _, found = await self._matching(who, body)
        return len(found)

    async def graph(self, who: Identity, assistant_id: str) -> tuple[str, Pregel]:
        """Return the name of an assistant's graph, and that graph as its settings make it, to look at."""
        found = await self.open(who, assistant_id)
        settings = {"assistant_id": found["assistant_id"], **combined(found)}
        wanted = Wanted(found["graph_id"], who, settings, {}, found["metadata"])
        return wanted.graph_id, await self.site.graphs.to_read(wanted, "assistants.read")

    async def drawing(self, who: Identity, assistant_id: str, query: bodies.Drawing) -> Any:
        _, graph = await self.graph(who, assistant_id)
        with blaming_input():
            return await asyncio.to_thread(lambda: to_jsonable(graph.get_graph(xray=query.xray).to_json()))

    async def schemas(self, who: Identity, assistant_id: str) -> wire.Json:
        graph_id, graph = await self.graph(who, assistant_id)
        return {"graph_id": graph_id, **await asyncio.to_thread(schemas_of, graph)}

    async def subgraphs(self, who: Identity, assistant_id: str, query: bodies.Subgraphs) -> wire.Json:
        return await self.subgraphs_at(who, assistant_id, None, query)

    async def subgraphs_at(
        self, who: Identity, assistant_id: str, namespace: str | None, query: bodies.Subgraphs
    ) -> wire.Json:
        graph_id, graph = await self.graph(who, assistant_id)
        found = graph.get_subgraphs(namespace=namespace, recurse=query.recurse)
        return await asyncio.to_thread(
            lambda: {ns: {"graph_id": graph_id, **schemas_of(g)} for ns, g in found}
        )
