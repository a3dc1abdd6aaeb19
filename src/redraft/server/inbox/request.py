"""One request from one person, and how its reply is rendered."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse

from redraft._time import moment
from redraft.server.bodies import Id
from redraft.server.http.reading import parse_json, read_body
from redraft.server.identity import Identity
from redraft.server.inbox import diffs, widgets, words
from redraft.server.inbox.decisions import decisions_of
from redraft.server.inbox.markdown import markdown
from redraft.server.inbox.position import ListPosition
from redraft.server.inbox.session import BrowserSession, home_of
from redraft.server.refusals import validated
from redraft.server.service import Service

T = TypeVar("T")
_LONGEST_LIST = 10_000


@cache
def assets() -> dict[str, bytes]:
    """Return the static files by name."""
    return {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}


@cache
def assets_version() -> str:
    """Return a digest of the static files. It is their folder's name, so that browsers may keep them."""
    return sha256(b"".join(content for _, content in sorted(assets().items()))).hexdigest()[:10]


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        name: getattr(words, name)
        for name in ("label", "place", "age", "clip", "counted", "prose", "line", "readable")
    }
    templates.filters |= {"markdown": markdown, "moment": moment}
    templates.globals |= {
        "widget": widgets.build,
        "changes_of": diffs.changes,
        "decisions_of": decisions_of,
        "version": assets_version(),
    }
    return templates


@dataclass
class PageRequest:
    """A request to the inbox, with the person who made it."""

    service: Service
    http: Request
    session: BrowserSession
    caller: Identity | None = None

    @property
    def who(self) -> Identity:
        """The person who is signed in."""
        assert self.caller is not None, "only the routes that anyone may call run without a caller"
        return self.caller

    @property
    def thread_id(self) -> str:
        """The thread that the address names."""
        thread_id: str = validated(Id, self.http.path_params["thread_id"], "thread")
        return thread_id

    def query(self, name: str, longest: int = 1000) -> str:
        """Return a parameter of the address, or an empty text."""
        return self.http.query_params.get(name, "").replace("\x00", "")[:longest]

    @property
    def position(self) -> ListPosition:
        """The list from which the person came to a thread."""
        return ListPosition.parse(self.query("list", _LONGEST_LIST))

    @property
    def page_number(self) -> int:
        """Which page of a list is wanted, from 1."""
        given = self.query("page")
        return max(int(given), 1) if given.isdecimal() and len(given) < 8 else 1

    async def body(self, model: type[T]) -> T:
        """Read the JSON body as a model."""
        limits = self.service.site.limits
        body: T = validated(model, parse_json(await read_body(self.http, limits), limits), "body")
        return body

    def url(self, *parts: str, **query: Any) -> str:
        """Return an address in the inbox. Empty parameters are left out, and a thread's keeps its list."""
        if parts and parts[0] != "-":
            query.setdefault("list", self.query("list", _LONGEST_LIST))
        path = "/".join([home_of(self.http), *(quote(part, safe="") for part in parts)])
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{path}?{given}" if given else path

    async def html(self, template: str, **context: Any) -> str:
        """Render on a thread, since diffs of long texts are worked out on the way."""
        shared: dict[str, Any] = {
            "url": self.url,
            "who": self.caller,
            "session": self.session,
            "whole": self.query("whole"),
        }
        shared |= {"position": self.position, "has_log": self.service.site.has_log}
        return await run_in_threadpool(_templates().get_template(f"{template}.html").render, shared | context)

    async def respond(self, template: str, code: int = 200, **context: Any) -> HTMLResponse:
        """Return a rendered template as the reply."""
        page = await self.html(template, **context)
        return HTMLResponse(page.encode(errors="backslashreplace"), code)
