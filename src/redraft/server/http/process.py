"""Serving an app as the whole of a process."""

from __future__ import annotations

import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from types import FrameType

import uvicorn

from redraft.server.http.app import App
from redraft.server.http.streamed import BrokenOff

_GOODBYE_SECONDS = 5
"""How long open requests get, once the runs have drained."""
_IDLE_SECONDS = 75
"""How long an idle connection stays. Its client must close first, or a request may meet the close."""


class _Server(uvicorn.Server):
    on_ready: Callable[[], None]

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            gc.freeze()  # What loading made stays, and collecting it takes longer than most requests.
            self.on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this lets the process end with status 0. A second signal ends it at once."""
        if self.should_exit:
            signal.signal(sig, signal.SIG_DFL)
            signal.raise_signal(sig)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for open streams before it ends the app, and those wait for the drain."""
        app = self.config.app
        assert isinstance(app, App)
        await app.service.drain()
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    family, *_, address = socket.getaddrinfo(
        host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
    )[0]
    listener = socket.create_server(address[:2], family=family, backlog=2048)
    # Connections inherit this. Without it, a reply in two writes waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], BrokenOff))


def serve(app: App, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Return once SIGTERM or SIGINT has drained the server."""
    # psycopg refuses the event loop that is the default on Windows.
    needs_selector = sys.platform == "win32" and app.service.site.db.is_postgres
    config = uvicorn.Config(
        app,
        loop="asyncio:SelectorEventLoop" if needs_selector else "auto",
        log_config=None,
        access_log=False,
        lifespan="on",
        ws="none" if app.service.site.config.app is None else "auto",
        timeout_graceful_shutdown=_GOODBYE_SECONDS,
        timeout_keep_alive=_IDLE_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_fault)
    server = _Server(config)
    server.on_ready = on_ready
    server.run([listener])
