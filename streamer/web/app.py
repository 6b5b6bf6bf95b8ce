"""Puts the routes together."""

from fastapi import FastAPI

from flowshift.streamer.web.backend import Backend
from flowshift.streamer.web.probes import probe_routes
from flowshift.streamer.web.settings import WebSettings


def create_app(settings: WebSettings, backend: Backend, on_loopback: bool) -> FastAPI:
    app = FastAPI(title="flowshift", docs_url=None, redoc_url=None)
    app.include_router(probe_routes(backend))
    return app
