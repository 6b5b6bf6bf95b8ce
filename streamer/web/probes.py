"""The routes that need no token: metrics, liveness and readiness."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder

from flowshift.streamer.web.backend import Backend, Probe

_FAILING: dict[int | str, dict[str, Any]] = {
    503: {"description": "The reason why not", "content": {"text/plain": {}}}
}


def probe_routes(backend: Backend) -> APIRouter:
    router = APIRouter(tags=["health"], default_response_class=PlainTextResponse)

    @router.get("/metrics")
    def metrics(request: Request) -> Response:
        """Prometheus metrics."""
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(backend.registry), media_type=content_type)

    # The probes are coroutines, so that they never wait for a thread behind slow requests.
    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz", responses=_FAILING)
    async def liveness() -> Response:
        """Whether the daemon's loop is turning. If not, restart it."""
        return _answer(backend.liveness)

    @router.head("/readyz", include_in_schema=False)
    @router.get("/readyz", responses=_FAILING)
    async def readiness() -> Response:
        """Whether the daemon has its state and is taking input."""
        return _answer(backend.readiness)

    return router


def _answer(probe: Probe) -> Response:
    problem = probe()
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)
