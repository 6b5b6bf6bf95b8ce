"""Logins, paths, redirects and failures, as the proxies in front of a Prometheus have them."""

import base64
import json
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from programs import free_port

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.prometheus import api, reader
from flowshift.streamer.prometheus.api import Api, PassingError, QueryError, TooMuchError
from flowshift.streamer.prometheus.checks import checked_selector
from flowshift.streamer.prometheus.reader import Reader
from flowshift.streamer.prometheus.settings import PrometheusSettings
from flowshift.streamer.settings import load_settings

EMPTY = {"status": "success", "data": {"result": []}}


class Gateway(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = urlsplit(self.path)
        self.route, self.asked = parts.path, parse_qs(parts.query)
        self.server.seen.append(self)
        status, body, *location = self.server.answer(self)
        body = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-length", len(body))
            if location:
                self.send_header("location", *location)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway():
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.seen, server.answer = [], lambda request: (200, EMPTY)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def settings_for(url, **more):
    return PrometheusSettings(url=url, metric="m", source_label="a", target_label="b", **more)


def ask(url, **settings):
    with closing(Api(settings_for(url, **settings))) as client:
        return client.get("query", dict, {"query": "up"})


@pytest.mark.parametrize("end", ["", "/", "/graph", "/api/v1/", "/api/v1/query"])
def test_a_path_a_tenant_and_parameters_are_kept(gateway, end):
    url = f"{gateway.url}/select/1:2/a%2Fb{end}?extra_label=env%3Dprod"
    ask(url, tenant="team-a", headers={"X-Key": "k"}, token=" t0ken\n")
    [request] = gateway.seen
    assert request.route == "/select/1:2/a%2Fb/api/v1/query"
    assert request.asked["extra_label"] == ["env=prod"]
    assert request.asked["partial_response"] == ["false"]
    names = "x-scope-orgid", "thanos-tenant", "x-key", "authorization"
    assert [request.headers[name] for name in names] == ["team-a", "team-a", "k", "Bearer t0ken"]


def test_a_password_comes_from_the_address_or_the_environment(gateway, monkeypatch):
    ask(gateway.url.replace("//", "//42:p%40ss@"))
    given = {"URL": gateway.url, "USERNAME": "42", "PASSWORD": "p@ss", "METRIC": "m"}
    for name, value in (given | {"SOURCE_LABEL": "a", "TARGET_LABEL": '["b", "c"]'}).items():
        monkeypatch.setenv(f"FLOWSHIFT_PROMETHEUS__{name}", value)
    settings = load_settings().prometheus
    assert (settings.source_label, settings.target_label) == (["a"], ["b", "c"])
    Api(settings).get("query", dict, {})
    expected = f"Basic {base64.b64encode(b'42:p@ss').decode()}"
    assert [request.headers["authorization"] for request in gateway.seen] == [expected] * 2


def test_a_token_file_is_read_for_each_query(gateway, tmp_path):
    (path := tmp_path / "token").write_text("first\n")
    client = Api(settings_for(gateway.url, token_file=path))
    client.get("query", dict, {})
    path.write_text("second\r\n")
    client.get("query", dict, {})
    assert [r.headers["authorization"] for r in gateway.seen] == ["Bearer first", "Bearer second"]


@pytest.mark.parametrize(
    ("login", "settings"),
    [("me:hunter2@", {}), ("", {"token": "hunter2"}), ("", {"headers": {"key": "Key hunter2"}})],
)
def test_errors_hold_no_secret(gateway, login, settings, caplog, monkeypatch):
    caplog.set_level("DEBUG")
    gateway.answer = lambda r: (401, f"{r.headers['authorization']} {r.headers['key']} {r.path}")
    for host in gateway.server_port, free_port():
        with pytest.raises(QueryError) as caught:
            ask(f"http://{login}127.0.0.1:{host}/?key=hunter3", **settings)
        said = f"{caught.value} {caplog.text}"
        assert "hunter" not in said
        assert base64.b64encode(b"me:hunter2").decode() not in said


def test_a_redirect_is_followed_only_on_the_same_server(gateway):
    gateway.answer = lambda r: (200, EMPTY) if "new" in r.route else (302, "", f"/new{r.path}")
    assert ask(gateway.url, token="t") == {"result": []}
    assert gateway.seen[1].headers["authorization"] == "Bearer t"
    other = f"http://localhost:{gateway.server_port}"
    gateway.answer = lambda r: (302, "", f"{other}/login?state=secret")
    with pytest.raises(QueryError, match=f"redirects to {other}, which"):
        ask(gateway.url, token="t")
    assert len(gateway.seen) == 3
    gateway.answer = lambda r: (302, "", r.path)
    with pytest.raises(QueryError, match="without end"):
        ask(gateway.url)


@pytest.mark.parametrize(
    ("reply", "kind", "message"),
    [
        ((200, "<html>Log in</html>"), QueryError, "not that of its API"),
        ((404, "404 page not found"), QueryError, "path that comes before"),
        ((401, "no org id"), QueryError, "no org id.*tenant"),
        ((200, EMPTY | {"warnings": ["store down"]}), PassingError, "only part.*store down"),
        ((200, EMPTY | {"isPartial": True}), PassingError, "only part"),
        ((502, "<html>Bad gateway</html>"), PassingError, "HTTP 502$"),
        ((429, "too many outstanding requests"), PassingError, "HTTP 429"),
        ((503, {"error": "query timed out in expression evaluation"}), TooMuchError, "timed out"),
        (
            (422, {"error": "the query exceeded the maximum number of chunks"}),
            TooMuchError,
            "chunks",
        ),
        ((200, "x" * 2000), TooMuchError, "sent over"),
    ],
)
def test_failures_are_told_apart(gateway, reply, kind, message, monkeypatch):
    monkeypatch.setattr(api, "MAX_REPLY_BYTES", 1000)
    gateway.answer = lambda request: reply
    with pytest.raises(kind, match=message) as caught:
        ask(gateway.url)
    assert type(caught.value) is kind


def test_a_slow_or_failed_query_is_asked_again_with_no_time_skipped(gateway, monkeypatch):
    def answer(request):
        seconds = int(request.asked["query"][0][2:-2])
        time.sleep(2 * (seconds > 400))
        end = int(float(request.asked["time"][0]))
        values = [[second, "1"] for second in range(end - seconds, end + 1)]
        found = {"data": {"result": [{"metric": {}, "values": values}]}}
        return (502, "") if len(gateway.seen) == 3 else (200, found)

    monkeypatch.setattr(reader, "_RETRY_SECONDS", (0, 0))
    gateway.answer = answer
    source = Reader(Api(settings_for(gateway.url, timeout="1s")), "m", 600_000, threading.Event())
    times = [time for samples in source.stretches(0, 900_000) for time in samples.times]
    assert times == list(range(1000, 900_001, 1000))


def test_a_gauge_is_refused(gateway):
    types = {"m": [{"type": "gauge", "help": ""}]}
    gateway.answer = lambda r: (200, {"data": types if "metadata" in r.route else ["a", "b"]})
    settings = settings_for(gateway.url)
    with pytest.raises(QueryError, match="m is a gauge"):
        checked_selector(Api(settings), settings, 0, 1)


def test_half_a_section_is_refused():
    with pytest.raises(UserError, match="also needs url, target_label"):
        Api(PrometheusSettings(metric="m", source_label="a"))
