"""Serving the application on a port."""

import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.applications import Starlette

from judgelib.config import Config
from judgelib.errors import InputError, Stopped
from judgelib.store.bucket import Bucket
from judgelib.store.leases import in_use
from judgelib.web.app import create_app


def serve(
    config: Config,
    key: str,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    on_ready: Callable[[str], None] = print,
) -> None:
    """Serve the pages and the admin API until interrupted. `on_ready` is given the URL."""
    if not key.strip():
        raise InputError("The admin key is blank, which would let anyone in. Give a secret one.")
    with listen(host, port) as listener, in_use(Bucket(config.store)):
        server = make_server(create_app(config, key.strip()))
        on_ready(address(listener))
        # uvicorn finishes its requests and then passes the signal on: a normal end.
        with suppress(KeyboardInterrupt, Stopped):
            server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    """Take the port at once, so that a clash is an error before anything is announced."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    # Otherwise a reply's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: Starlette) -> uvicorn.Server:
    server = uvicorn.Server(
        uvicorn.Config(app, log_level="warning", server_header=False, ws="none")
    )
    # It waits for every request before it ends, so one that waits for a run must be able to ask.
    app.state.is_stopping = lambda: server.should_exit
    return server
