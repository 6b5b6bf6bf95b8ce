import asyncio
import re

import httpx
import pytest
from prometheus_client import CollectorRegistry, Counter
from pydantic import ValidationError
from webbench import TOKEN, serving

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.web import server
from flowshift.streamer.web.app import create_app
from flowshift.streamer.web.backend import Backend
from flowshift.streamer.web.settings import WebSettings

OPEN = ["/metrics", "/healthz", "/readyz"]


@pytest.fixture(scope="module")
def guarded(recorded):
    with serving(recorded.path, {"token": TOKEN}) as url:
        yield url


@pytest.fixture(scope="module")
def closed_paths(address):
    """Every documented route but the open ones, and the page's own."""
    documented = httpx.get(f"{address}/openapi.json").json()["paths"]
    paths = [re.sub("{.*?}", "1", path) for path in documented if path not in OPEN]
    assert len(paths) >= 12
    return [*paths, "/", "/openapi.json", "/static/main.js"]


def test_probes_and_metrics(recorded):
    registry = CollectorRegistry()
    Counter("things", "Things.", registry=registry).inc()
    with serving(recorded.path, registry=registry, readiness=lambda: "joining") as url:
        metrics, live, ready = (httpx.get(url + path) for path in OPEN)
        assert httpx.head(f"{url}/readyz").status_code == 503
    assert "things_total 1.0" in metrics.text
    assert (live.status_code, ready.status_code, ready.text) == (200, 503, "joining\n")


def test_only_health_and_metrics_are_open_without_the_token(guarded, closed_paths):
    with httpx.Client(base_url=guarded, headers={"authorization": f"Bearer {TOKEN}x"}) as client:
        assert {client.get(path).status_code for path in OPEN} == {200}
        assert {client.get(path).status_code for path in closed_paths} == {401}
        client.headers["authorization"] = f"Bearer {TOKEN}"
        assert 401 not in {client.get(path).status_code for path in closed_paths}


def test_beyond_loopback_no_token_means_no_data(recorded, closed_paths):
    backend = Backend(recorded.path, CollectorRegistry(), lambda: None, lambda: None)
    transport = httpx.ASGITransport(create_app(WebSettings(), backend, on_loopback=False))

    async def ask(paths):
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return [await client.get(path) for path in paths]

    assert {reply.status_code for reply in asyncio.run(ask(OPEN))} == {200}
    for reply in asyncio.run(ask(closed_paths)):
        assert (reply.status_code, "FLOWSHIFT_WEB__TOKEN" in reply.text) == (401, True)


@pytest.mark.parametrize(("host", "expected"), [("localhost", True), ("0.0.0.0", False)])
def test_the_bound_address_decides_what_is_loopback(host, expected):
    bound = server.WebServer(WebSettings(listen=f"{host}:0"))
    bound.stop()
    assert bound.on_loopback is expected
    assert "0.0.0.0" not in bound.url


def test_a_public_address_needs_the_token_too(recorded):
    """A proxy on the same host makes a loopback server reachable from anywhere."""
    with serving(recorded.path, {"public_url": "https://flows.example.org"}) as url:
        assert httpx.get(f"{url}/api/streams").status_code == 401


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:9000", 200), ("[::1]", 200), ("site.example", 401), ("[", 401)]
)
def test_without_a_token_only_loopback_names_are_served(api, host, status):
    assert api.get("/streams", headers={"host": host}).status_code == status


def test_signing_in_returns_to_the_link_and_keeps_the_token_out_of_the_cookie(guarded):
    with httpx.Client(base_url=guarded) as client:
        assert client.post("/?stream=a%2Fb", data={"token": "wrong"}).status_code == 401
        reply = client.post("/?stream=a%2Fb", data={"token": f"{TOKEN} "})
        assert reply.next_request.url == f"{guarded}/?stream=a%2Fb"
        assert TOKEN not in reply.headers["set-cookie"]
        assert "HttpOnly" in reply.headers["set-cookie"]
        assert client.get("/api/streams").status_code == 200


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_a_browser_writes_only_from_the_page(address, guarded, method):
    with httpx.Client() as client:
        client.post(guarded, data={"token": TOKEN})
        for url in (address, guarded):

            def status(url=url, **headers):
                return client.request(method, f"{url}/api/streams", headers=headers).status_code

            assert status(origin="https://site.example") == status(origin="null") == 403
            # These pass the guard, and find no such route.
            assert status() == status(origin=url, **{"x-flowshift-page": "1"}) == 405
    assert httpx.request(method, f"{guarded}/api/streams").status_code == 401


def test_a_huge_write_is_refused(api):
    assert api.post("/rules/quiet", json={"note": "x" * 2**20}).status_code == 413


def test_a_taken_port_is_named(address):
    with pytest.raises(UserError, match=r"cannot listen on 127\.0\.0\.1.*in use"):
        server.WebServer(WebSettings(listen=address.removeprefix("http://")))


@pytest.mark.parametrize(
    "wrong",
    [
        {"listen": "8484"},
        {"listen": "localhost:99999"},
        {"token": "s3cret"},
        {"public_url": "flows.example.org"},
        {"public_url": "https://me:s3cret@flows.example.org"},
    ],
)
def test_wrong_settings_are_refused_without_showing_secrets(wrong):
    with pytest.raises(ValidationError, match="must be") as raised:
        WebSettings(**wrong)
    assert "s3cret" not in str(raised.value)
