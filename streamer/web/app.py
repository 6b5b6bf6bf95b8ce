"""Puts the routes, the guard and the answers to errors together."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flowshift.core.data.flows import Flows
from flowshift.core.errors import FlowError, StateError
from flowshift.streamer.common.errors import UnavailableError, UserError
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.service import BusyError, CommunityService
from flowshift.streamer.store.reading.queries import NotFoundError
from flowshift.streamer.web.access import Guard
from flowshift.streamer.web.asking_routes import asking_routes
from flowshift.streamer.web.backend import Backend
from flowshift.streamer.web.graph_routes import graph_routes
from flowshift.streamer.web.instances import Instances, NotHereError, unavailable
from flowshift.streamer.web.page import STATIC, live_page
from flowshift.streamer.web.parameters import KeepEscapes
from flowshift.streamer.web.probes import probe_routes
from flowshift.streamer.web.rule_routes import rule_routes
from flowshift.streamer.web.settings import WebSettings
from flowshift.streamer.web.stream_routes import overview_routes, stream_routes

_STATUS_OF_ERROR = {NotFoundError: 404, StateError: 409, UserError: 422, FlowError: 422}
_TINY_GRAPH = Flows.from_triples([("a", "b", 2), ("b", "a", 2), ("b", "c", 1), ("c", "d", 2)])
_MAX_BODY_BYTES = 1 << 20
_HEADERS = {
    "cache-control": "private, no-cache",  # scripts are checked again, so an upgrade shows at once
    "x-content-type-options": "nosniff",
}


def create_app(settings: WebSettings, backend: Backend, on_loopback: bool) -> FastAPI:
    instances = Instances(settings, backend)
    service = CommunityService(backend.communities)
    loader = ThreadPoolExecutor(2, "graphs")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        loader.shutdown(wait=False, cancel_futures=True)
        service.close()
        await instances.close()

    app = FastAPI(
        title="flowshift",
        version=version("flowshift"),
        summary="Streams, their changes, and the communities of their segments",
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.instances = instances

    # The guard checks the token. This only says so in the OpenAPI document.
    security = [Security(HTTPBearer(auto_error=False))] if settings.token else []
    api = APIRouter(prefix="/api", dependencies=security)
    api.include_router(overview_routes(backend.store_path, instances))
    api.include_router(stream_routes(backend.store_path))
    api.include_router(graph_routes(backend.store_path, service, loader))
    api.include_router(asking_routes(backend.store_path))
    api.include_router(rule_routes(backend))
    app.include_router(api)
    app.include_router(probe_routes(backend))
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    async def page(stream: str | None = None) -> Response:
        if stream is not None and not instances.share_address:
            instances.require_here(stream)
        # The search takes a second or two to start, so it does that while the visitor reads.
        loader.submit(service.find, _TINY_GRAPH, Query())
        return HTMLResponse(live_page())

    app.exception_handler(NotHereError)(instances.hand_over)
    for error in (*_STATUS_OF_ERROR, BusyError, UnavailableError, RequestValidationError):
        app.add_exception_handler(error, _explain)

    # The last one added sees a request first.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=_MAX_BODY_BYTES)
    app.add_middleware(Guard, settings=settings, on_loopback=on_loopback)
    app.add_middleware(KeepEscapes)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(_with_headers)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    """Every error is {"detail": one sentence}."""
    if isinstance(error, BusyError | UnavailableError):
        return unavailable(str(error))
    if isinstance(error, RequestValidationError):
        problems = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
        return JSONResponse({"detail": "; ".join(problems)}, 422)
    status = next(code for kind, code in _STATUS_OF_ERROR.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error)}, status)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped
