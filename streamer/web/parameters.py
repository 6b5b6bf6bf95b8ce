"""What a request names: a stream, a segment, a page of a list, a stretch of time."""

from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Path, Query, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from flowshift.core.data.periods import instant, parse_period
from flowshift.streamer.store.reading.queries import ALWAYS, Stretch
from flowshift.streamer.web.instances import Instances
from flowshift.streamer.web.shapes import Problem

MAX_LIMIT = 10_000

PROBLEMS: dict[int | str, dict[str, Any]] = {
    401: {"model": Problem, "description": "The token is missing or wrong"},
    422: {"model": Problem, "description": "A parameter cannot be used"},
}
STREAM_PROBLEMS: dict[int | str, dict[str, Any]] = {
    **PROBLEMS,
    307: {"description": "Another instance owns the stream"},
    404: {"model": Problem, "description": "There is no such stream, event or segment"},
    409: {"model": Problem, "description": "The stream's saved state cannot be read"},
    503: {"model": Problem, "description": "Busy, or the stream is moving; see Retry-After"},
}


class KeepEscapes:
    """Routes on the path as it was sent, so that %2F in a stream's name is not a separator."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            # A proxy that swaps `/prefix` for `/` leaves two slashes.
            scope = {**scope, "path": "/" + scope["raw_path"].decode("latin-1").lstrip("/")}
        await self._app(scope, receive, send)


async def _stream(
    request: Request,
    stream: Annotated[str, Path(description="its name, percent-encoded; or `-`, with `name`")],
    name: Annotated[
        str | None, Query(description="the stream, where a proxy would spoil it in the path")
    ] = None,
) -> str:
    chosen = unquote(stream) if name is None else name
    instances: Instances = request.app.state.instances
    instances.require_here(chosen)
    return chosen


async def _number(
    number: Annotated[str, Path(pattern="^(open|[1-9][0-9]{0,15})$", description="or `open`")],
) -> int | None:
    return None if number == "open" else int(number)


async def _part(
    offset: Annotated[int, Query(ge=0, le=10**12)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = 100,
) -> slice:
    return slice(offset, offset + limit)


async def _stretch(
    start: Annotated[str | None, Query(description="the first period wanted")] = None,
    end: Annotated[str | None, Query(description="the last period wanted")] = None,
) -> Stretch:
    return (
        ALWAYS[0] if start is None else instant(parse_period(start)),
        ALWAYS[1] if end is None else instant(parse_period(end)),
    )


StreamName = Annotated[str, Depends(_stream)]
SegmentNumber = Annotated[int | None, Depends(_number)]  # None is the open segment
ListPart = Annotated[slice, Depends(_part)]
TimeStretch = Annotated[Stretch, Depends(_stretch)]
