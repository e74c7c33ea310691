"""Listening until told to stop."""

from __future__ import annotations

import logging
import socket
import threading

import uvicorn

from lifecycle._base.errors import LifecycleError

from .app import create_app
from .backend import Backend
from .config import Config

logger = logging.getLogger("lifecycle")

_SHORT_TOKEN = 16


def serve(config: Config, stop: threading.Event) -> None:
    """Requests in hand are finished before it returns."""
    backend = Backend(config)
    with _listen(config.host, config.port) as listener, backend.running():
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(backend),
                lifespan="off",
                ws="none",
                log_config=None,
                # URLs hold users' ids, and whatever someone pastes there by mistake.
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=10,
            )
        )
        host = f"[{config.host}]" if ":" in config.host else config.host
        guarded = ", behind the token" if config.token else ""
        logger.info("Serving on http://%s:%d%s/%s", host, listener.getsockname()[1], config.base_path, guarded)
        if 0 < len(config.token) < _SHORT_TOKEN:
            logger.warning("LIFECYCLE_TOKEN is short enough to guess: make one with `openssl rand -hex 16`")
        # In a thread, uvicorn leaves the signals to us.
        serving = threading.Thread(target=server.run, args=([listener],), daemon=True)
        serving.start()
        while not stop.wait(0.5):
            if not serving.is_alive():
                raise LifecycleError("the HTTP server has stopped")
        server.should_exit = True
        serving.join()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise LifecycleError(f"cannot listen on {host}, port {port}: {cause}. See --host and --port") from None
    # Connections inherit this. Without it, each answer's body waits for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
