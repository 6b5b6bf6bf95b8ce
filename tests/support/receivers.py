"""Things that alerts are sent to: a webhook that a test controls, and the real Alertmanager."""

import json
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
from daemons import wait_until
from programs import free_port, require

from flowshift.core.events import Block, Event, event_id
from flowshift.streamer.alerts.catching_up import Arrival
from flowshift.streamer.alerts.delivery import Delivery
from flowshift.streamer.alerts.records import alert_record
from flowshift.streamer.alerts.settings import DeliverySettings


def event(period, kind="change", stream="trains", resolves=None, summary="a to x rose 4x", **more):
    blocks = [Block(["a"], ["x"], 10.0, 40.0, 1, 1)]
    name = event_id(stream, kind, period, resolves)
    return Event(name, stream, kind, period, period, 99.5, 2, summary, blocks, [], resolves, **more)


def record_of(event, history=False):
    """The key, value and headers of an event, raised live or while catching up."""
    arrival = Arrival(time.time() - history * 86_400)
    return alert_record(event, arrival, DeliverySettings(), f"http://127.0.0.1/?event={event.id}")


def delivery_of(event, history=False, offset=0, partition=0):
    _, value, headers = record_of(event, history)
    where = {"partition": partition, "offset": offset, "timestamp": time.time() * 1000}
    return Delivery.from_record(SimpleNamespace(value=value, headers=headers, **where))


@dataclass
class Request:
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Hook:
    """`answer(request)` gives each status. `taken` holds the requests that got a 200."""

    def __init__(self):
        self.answer = lambda request: 200
        self.reply_headers, self.reply_body = {}, b""
        self.seen, self.taken = [], []
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                request = Request({k.lower(): v for k, v in self.headers.items()}, body)
                status = hook.answer(request)
                hook.seen.append(request)
                if status == 200:
                    hook.taken.append(request)
                with suppress(ConnectionError):  # the sender may have stopped waiting
                    self.send_response(status)
                    headers = {"content-length": len(hook.reply_body), **hook.reply_headers}
                    for header in headers.items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(hook.reply_body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def ids(self):
        return [request.headers["idempotency-key"] for request in self.taken]

    def notified(self, status):
        """The alerts that Alertmanager has passed on as `firing` or as `resolved`, by id."""
        alerts = (alert for request in list(self.taken) for alert in request.json["alerts"])
        return {alert["labels"]["id"]: alert for alert in alerts if alert["status"] == status}


class Server:
    """A program that listens on a free port, and has a /-/ready."""

    def __init__(self, folder, *command):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self._command = [*command, f"--web.listen-address={address}"]
        self._folder = folder
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        log = self._folder / "server.log"
        with log.open("a") as output:
            self._process = subprocess.Popen(self._command, cwd=self._folder, stderr=output)

        def is_ready():
            assert self._process.poll() is None, log.read_text()
            try:
                return httpx.get(f"{self.url}/-/ready").is_success
            except httpx.TransportError:
                return False

        wait_until(is_ready)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()


QUICK_ROUTE = {"group_by": ["id"], "group_wait": "1s", "group_interval": "1s"}


def alertmanager(folder, hook, route=QUICK_ROUTE):
    """Not yet started. It passes alerts on to `hook`; an empty `route` has its default timings."""
    route = {"receiver": "hook"} | route
    receivers = [
        {"name": "hook", "webhook_configs": [{"url": hook.url, "send_resolved": True}]},
        {"name": "pager", "webhook_configs": [{"url": hook.url, "send_resolved": True}]},
        {"name": "nobody"},
    ]
    (folder / "alertmanager.yml").write_text(json.dumps({"route": route, "receivers": receivers}))
    program = require("prometheus-alertmanager", "alertmanager")
    options = "--config.file=alertmanager.yml --storage.path=data --cluster.listen-address="
    return Server(folder, program, *options.split())
