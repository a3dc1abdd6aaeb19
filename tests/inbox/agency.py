"""A server of tool-calling agents, whose model answers from this process."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.inbox.conftest import Office
from tests.support.providers import Provider

CONFIG = Path(__file__).parent / "app" / "agents.json"
TRIP = {
    "messages": [{"role": "user", "content": "Book the whole Glimmer ferry for our outing, and tell Bo."}]
}
REPORT = """The ferry is **booked** for {seats} people, and Bo knows.

| Item | Seats |
|---|--:|
| The Glimmer, Friday | {seats} |

See [the timetable](https://example.com/times).
![map](https://example.com/map.png) <b id="injected">Enjoy</b>"""


def brain(request):
    """Passes on the figure that it has been told, as a model would."""
    if {"read_receipt", "pay"} & set(request.tools):
        return accountant(request)
    figures = re.findall(r"(\d+) passengers", request.text)
    if "search" in request.tools:
        return (
            f"It carries {figures[-1]} passengers."
            if figures
            else [("search", {"query": "Glimmer capacity"})]
        )
    if not figures:
        return [("researcher", {"question": "How many does the Glimmer carry?"})]
    if request.turn == 1:
        email = {"to": "bo@example.com", "body": f"We have {figures[-1]} seats."}
        return [("book_ferry", {"seats": int(figures[-1]), "day": "Friday"}), ("send_email", email)]
    return REPORT.format(seats=figures[-1])


def accountant(request):
    """Writes a figure in its own way, as a model would."""
    if request.turn == 0:
        return [("audit", {})] if "pay" in request.tools else [("read_receipt", {"number": 7})]
    if "read_receipt" in request.tools:
        return f"It comes to {json.loads(request.last)['total']:,.2f} euros."
    total = re.search(r"comes to (\S+)", request.text)[1]
    payment = {"amount": float(total.replace(",", "")), "on": "2027-01-16"}
    return [("pay", payment)] if request.turn == 1 else f"I paid **{total}** euros."


class Agency(Office):
    def acts(self):
        """Return what the tools have really done since this was last asked."""
        lines = self.ledger.read_text().splitlines()
        self.ledger.write_text("")
        return sorted(map(json.loads, lines), key=lambda act: act[0])


@contextmanager
def agency(folder, db=None, *options):
    provider, ledger = Provider(brain), folder / "ledger"
    ledger.touch()
    desk = {"url": provider.address[0], "model": provider.name, "ledger": str(ledger)}
    with (
        patch.dict(os.environ, INBOX_DESK=json.dumps(desk)),
        Agency(folder, db, *options, target=CONFIG) as server,
    ):
        server.provider, server.ledger = provider, ledger
        yield server
