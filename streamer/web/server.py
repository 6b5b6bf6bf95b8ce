"""Runs the application on uvicorn, in a thread beside the daemon's loop."""

import socket
import threading
import time
from ipaddress import ip_address

import uvicorn

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.web.app import create_app
from flowshift.streamer.web.backend import Backend
from flowshift.streamer.web.settings import WebSettings, split_address


class WebServer:
    """Binds when it is made, so that its address is known before there is anything to serve."""

    def __init__(self, settings: WebSettings) -> None:
        self._settings = settings
        self._socket = _bind(settings.listen)
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None
        bound, port = self._socket.getsockname()[:2]
        self.on_loopback = ip_address(bound).is_loopback
        if self.on_loopback:
            host = bound
        elif ip_address(bound).is_unspecified:
            host = socket.gethostname()
        else:
            host, _ = split_address(settings.listen)
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.url = settings.instance_url or f"http://{authority}"
        self.link_base = settings.public_url or self.url

    def start(self, backend: Backend) -> None:
        config = uvicorn.Config(
            create_app(self._settings, backend, self.on_loopback),
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="http")
        thread.daemon = True
        self._running = server, thread
        thread.start()
        while not server.started:
            if not thread.is_alive():
                raise RuntimeError("the HTTP server failed to start")
            time.sleep(0.005)

    def stop(self) -> None:
        if self._running:
            server, thread = self._running
            server.should_exit = True
            thread.join(timeout=10)
        self._socket.close()


def _bind(listen: str) -> socket.socket:
    host, port = split_address(listen)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(
            f"cannot listen on {listen}: {error.strerror}; choose another address with --listen"
        ) from error
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
