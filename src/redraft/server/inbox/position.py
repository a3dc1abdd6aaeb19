"""Which list a person is working through, and where they are in it. Each address carries it on."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode

from redraft.server.refusals import Refusal
from redraft.server.service.queue import Selection
from redraft.server.storage.queue import TABS

_LONGEST = 1000


@dataclass(frozen=True)
class ListPosition:
    """The parameters of the list's address."""

    tab: str = TABS[0]
    q: str = ""
    graph: str = ""
    meta: str = ""
    """Such as `team=billing, tier=2`."""
    page: int = 1
    at: int | None = None
    """The place that the open thread had in the list, so that the next is found even once it has left."""

    @classmethod
    def parse(cls, query: str) -> ListPosition:
        """Read a query string. What makes no sense in it gets its default."""
        given = {name: value.replace("\x00", "")[:_LONGEST] for name, value in parse_qsl(query)}
        page, at = given.get("page", ""), given.get("at", "")
        return cls(
            tab=given["tab"] if given.get("tab") in TABS else TABS[0],
            q=given.get("q", ""),
            graph=given.get("graph", ""),
            meta=given.get("meta", ""),
            page=max(int(page), 1) if re.fullmatch("[0-9]{1,7}", page) else 1,
            at=int(at) if re.fullmatch("-?[0-9]{1,18}", at) else None,
        )

    def parameters(self, **changes: Any) -> dict[str, Any]:
        """Return the parameters that differ from the defaults, after some changes."""
        defaults = vars(ListPosition())
        return {name: value for name, value in (vars(self) | changes).items() if value != defaults[name]}

    def packed(self, **changes: Any) -> str:
        """Return all of it as one parameter, for the address of a thread."""
        return urlencode(self.parameters(**changes))

    @property
    def is_narrowed(self) -> bool:
        """Whether a search or a filter is set."""
        return any(text.strip() for text in (self.q, self.graph, self.meta))

    @property
    def selection(self) -> Selection:
        """The threads that it stands for."""
        pairs = [part.partition("=") for part in re.split(r",(?=[^,=]*=)", self.meta) if part.strip()]
        if not all(name.strip() and sign for name, sign, _ in pairs):
            raise Refusal(422, "Write a metadata filter as name=value, with commas between several.")
        return Selection(self.tab, self.q, self.graph, {name.strip(): v.strip() for name, _, v in pairs})
