"""Every route of the API. Roles are the service's business, so none is checked here."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any
from urllib.parse import quote, urlencode

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import Response

from redraft import __version__
from redraft.server import bodies as b
from redraft.server.http.reading import read_query
from redraft.server.http.replies import RunReply, as_json
from redraft.server.http.streamed import event_stream
from redraft.server.identity import Identity
from redraft.server.refusals import validated
from redraft.server.running.filters import EventFilter
from redraft.server.schedules import CronCreate, CronPatch, CronSearch
from redraft.server.service import Service
from redraft.server.service.replaying import Replay
from redraft.server.storage import runs

A, T = "/assistants/{assistant_id}", "/threads/{thread_id}"
R, C = T + "/runs/{run_id}", T + "/calls/{call_id}"


@dataclass(frozen=True)
class ApiRequest:
    """A request whose caller is known, and whose ids and body are valid."""

    service: Service
    request: Request
    who: Identity
    ids: dict[str, str]
    """The parameters of the path, in its order."""
    given: Any
    """The body or the query, as the route's model."""

    def reply(self, run: runs.Run) -> RunReply:
        return RunReply(self.service, self.who, run)

    async def accept(self) -> RunReply:
        thread_id, headers = self.ids.get("thread_id"), self.request.headers
        return self.reply(await self.service.runs.accept(self.who, thread_id, self.given, headers))

    async def find(self) -> RunReply:
        if "thread_id" not in self.ids:
            return self.reply(await self.service.following.find(self.who, self.ids["run_id"]))
        return self.reply(
            await self.service.runs.open_run(self.who, self.ids["thread_id"], self.ids["run_id"])
        )


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    summary: str
    handler: str | Callable[[ApiRequest], Awaitable[Response]]
    """A method of the service, which takes the caller, the path's ids and the model; or a function."""
    body: Any = None
    query: Any = None
    status: int = 200
    media_type: str = "application/json"
    passes_on: Any = None
    """The model to which the body hands the keys that it does not know."""

    @property
    def group(self) -> str:
        """The name under which `http.disable_*` leaves it out."""
        first = self.path.split("/")[1]
        if "/runs" in self.path or self.path.endswith("/answer"):
            return "runs"
        return first if first in ("assistants", "threads", "store") else "meta"

    async def respond(self, call: ApiRequest) -> Response:
        if not isinstance(self.handler, str):
            return await self.handler(call)
        given = () if call.given is None else (call.given,)
        result = await attrgetter(self.handler)(call.service)(call.who, *call.ids.values(), *given)
        is_minimal = self.method == "PATCH" and "return=minimal" in call.request.headers.get("prefer", "")
        return Response(status_code=204) if self.status == 204 or is_minimal else as_json(result)


async def _info(call: ApiRequest) -> Response:
    call.who.require_reviewer()
    caller = {"name": call.who.name, "roles": call.who.roles}
    flags = dict.fromkeys(
        ("assistants", "crons", "strict_resume", "stream_lifecycle", "stream_namespaces"), True
    )
    return as_json({"name": "redraft", "version": __version__, "flags": flags, "caller": caller})


async def _metrics(call: ApiRequest) -> Response:
    call.who.require_reviewer()
    await call.service.backlog.measure()
    return Response(generate_latest(call.service.site.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _create(call: ApiRequest) -> Response:
    return (await call.accept()).created()


async def _stream(call: ApiRequest) -> Response:
    return (await call.accept()).stream(cancels=call.given.on_disconnect == "cancel")


async def _wait(call: ApiRequest) -> Response:
    if "stream_mode" not in call.given.model_fields_set:  # Nobody listens, so no step's state is encoded.
        call.given.stream_mode = []
    return (await call.accept()).result(cancels=call.given.on_disconnect == "cancel")


async def _join(call: ApiRequest) -> Response:
    return (await call.find()).result(cancels=call.given.cancel_on_disconnect)


async def _rejoin(call: ApiRequest) -> Response:
    query, last_id = call.given, call.request.headers.get("last-event-id")
    wanted = EventFilter(query.stream_mode, query.namespace)
    return (await call.find()).stream(cancels=query.cancel_on_disconnect, last_id=last_id, wanted=wanted)


async def _watch(call: ApiRequest) -> Response:
    thread_id, modes = call.ids["thread_id"], call.given.stream_mode
    events = await call.service.watching.open(
        call.who, thread_id, modes, call.request.headers.get("last-event-id")
    )
    query = urlencode({"stream_mode": modes}, doseq=True)
    return event_stream(events, {"Location": f"/threads/{quote(thread_id, safe='')}/stream?{query}"})


async def _batch(call: ApiRequest) -> Response:
    return as_json(await call.service.runs.create_batch(call.who, call.given, call.request.headers))


async def _cancel_many(call: ApiRequest) -> Response:
    action = validated(b.CancelChoice, read_query(call.request), "query").action
    body = call.given.model_copy(update={"action": action}) if action else call.given
    await call.service.runs.cancel_many(call.who, body)
    return Response(status_code=204)


async def _answer(call: ApiRequest) -> Response:
    return call.reply(await call.service.review.answer(call.who, call.ids["thread_id"], call.given)).created()


_SSE = "text/event-stream"
E = Endpoint
ENDPOINTS = (
    E("GET", "/info", "The version, and who the caller is", _info),
    E("GET", "/metrics", "Prometheus metrics", _metrics, media_type="text/plain"),
    E("POST", "/assistants", "Create an assistant", "assistants.create", b.AssistantCreate),
    E("POST", "/assistants/search", "Find assistants", "assistants.search", b.AssistantSearch),
    E("POST", "/assistants/count", "Count assistants", "assistants.count", b.AssistantSearch),
    E("GET", A, "Read an assistant", "assistants.get"),
    E("PATCH", A, "Change an assistant", "assistants.update", b.AssistantPatch),
    E("DELETE", A, "Delete an assistant", "assistants.delete", query=b.AssistantDelete, status=204),
    E("POST", A + "/versions", "Its versions, newest first", "assistants.versions", b.VersionSearch),
    E("POST", A + "/latest", "Put one version in force", "assistants.choose_version", b.VersionChoice),
    E("GET", A + "/graph", "Nodes and edges", "assistants.drawing", query=b.Drawing),
    E("GET", A + "/schemas", "JSON Schemas of the graph", "assistants.schemas"),
    E("GET", A + "/subgraphs", "Schemas of the subgraphs", "assistants.subgraphs", query=b.Subgraphs),
    E("GET", A + "/subgraphs/{namespace}", "Schemas of one", "assistants.subgraphs_at", query=b.Subgraphs),
    E("POST", "/threads", "Create a thread", "threads.create", b.ThreadCreate),
    E("POST", "/threads/search", "Find threads", "threads.search", b.ThreadSearch),
    E("POST", "/threads/count", "Count threads", "threads.count", b.ThreadSearch),
    E("POST", "/threads/prune", "Delete threads, or their history", "threads.prune", b.ThreadPrune),
    E("GET", T, "Read a thread", "threads.get", query=b.ThreadQuery),
    E("GET", T + "/stream", "Stream a thread across its runs", _watch, query=b.ThreadJoin, media_type=_SSE),
    E("PATCH", T, "Add to a thread's metadata", "threads.update", b.ThreadPatch),
    E("DELETE", T, "Delete a thread and its runs", "threads.delete", status=204),
    E("POST", T + "/copy", "Copy a thread", "threads.copy"),
    E("GET", T + "/state", "The latest state", "states.latest", query=b.StateQuery),
    E("POST", T + "/state", "Update the state through its reducers", "states.update", b.StateUpdate),
    E("PATCH", T + "/state", "Add to a thread's metadata", "threads.update", b.ThreadPatch),
    E("POST", T + "/state/checkpoint", "The state of a checkpoint or subgraph", "states.at", b.StateAt),
    E("GET", T + "/state/{checkpoint_id}", "The state of a checkpoint", "states.by_id", query=b.StateQuery),
    E("POST", T + "/history", "Past states, newest first", "states.history", b.History),
    E("GET", T + "/editable", "Which fields the caller may change", "review.editable"),
    E("POST", T + "/edit", "Replace the values of fields", "review.edit", b.Edit),
    E("POST", T + "/answer", "Answer, approve or go on, as a new run", _answer, b.Answer),
    E("POST", T + "/reject", "End a paused or failed run", "review.reject", b.Rejection),
    E("GET", T + "/questions", "Open questions, and which are outdated", "review.questions"),
    E("GET", T + "/steps", "Finished steps, oldest first", "review.steps", query=b.Recent),
    E("GET", T + "/calls", "Model, tool and task calls, in order", "review.calls", query=b.Recent),
    E("GET", C, "One call. Only an admin sees a model's request", "review.call", query=b.CallAt),
    E("GET", T + "/effects", "What the thread did on any branch", "review.effects", query=b.StepList),
    E("POST", T + "/preview", "Forecast what a correction would run again", "review.preview", b.Correction),
    E("POST", T + "/correct", "Correct what a step wrote", "review.correct", b.Correction),
    E("POST", T + "/origin", "Find the call or step that a text came from", "review.origin", b.OriginSearch),
    E("POST", C + "/preview", "Forecast a call's correction", "review.preview_call", b.CallCorrection),
    E("POST", C + "/correct", "Correct what a call returned", "review.correct_call", b.CallCorrection),
    E("GET", T + "/outcome", "What the latest correction has led to", "review.outcome"),
    E("POST", T + "/replay", "Run a thread through today's code, and compare", "replays.replay", Replay),
    E("GET", T + "/audit", "What people did, oldest first", "review.audit", query=b.Listing),
    E("POST", T + "/runs", "Start a run", _create, b.RunCreate),
    E("POST", T + "/runs/stream", "Start a run and stream it", _stream, b.RunCreate, media_type=_SSE),
    E("POST", T + "/runs/wait", "Start a run and wait for it", _wait, b.RunCreate),
    E("GET", T + "/runs", "A thread's runs, newest first", "runs.of_thread", query=b.RunList),
    E("GET", R, "Read a run", "runs.get"),
    E("DELETE", R, "Delete a run that has ended", "runs.delete", status=204),
    E("GET", R + "/join", "Wait for a run", _join, query=b.RunWait),
    E("GET", R + "/stream", "Stream a run, after Last-Event-ID", _rejoin, query=b.RunJoin, media_type=_SSE),
    E("POST", R + "/cancel", "Cancel a run", "runs.cancel", query=b.RunCancel, status=204),
    E("POST", "/runs", "Start a run without a thread", _create, b.RunCreate),
    E("POST", "/runs/stream", "Stream a run without a thread", _stream, b.RunCreate, media_type=_SSE),
    E("POST", "/runs/wait", "Wait for a run without a thread", _wait, b.RunCreate),
    E("GET", "/runs/{run_id}/stream", "Stream a run by its id", _rejoin, query=b.RunJoin, media_type=_SSE),
    E("POST", "/runs/batch", "Start several runs without threads", _batch, list[b.RunCreate]),
    E("POST", "/runs/cancel", "Cancel several runs", _cancel_many, b.RunsCancel, b.CancelChoice, status=204),
    E("POST", "/runs/crons", "Schedule runs without a thread", "crons.create", CronCreate),
    E("POST", T + "/runs/crons", "Schedule runs on a thread", "crons.create_on", CronCreate),
    E("POST", "/runs/crons/search", "Find crons", "crons.search", CronSearch),
    E("POST", "/runs/crons/count", "Count crons", "crons.count", CronSearch),
    E("PATCH", "/runs/crons/{cron_id}", "Change a cron", "crons.update", CronPatch, passes_on=CronCreate),
    E("DELETE", "/runs/crons/{cron_id}", "Delete a cron", "crons.delete", status=204),
    E("PUT", "/store/items", "Store an item", "items.put", b.ItemPut, status=204),
    E("GET", "/store/items", "Read an item", "items.get", query=b.ItemGet),
    E("DELETE", "/store/items", "Delete an item", "items.delete", b.ItemKey, status=204),
    E("POST", "/store/items/search", "Find items", "items.search", b.ItemSearch),
    E("POST", "/store/namespaces", "List namespaces", "items.namespaces", b.NamespaceList),
)
