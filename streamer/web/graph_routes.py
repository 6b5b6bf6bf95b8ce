"""What the API works out from a segment's graph: its pairs, partition and communities."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import Field

from flowshift.core.segments import Leaf, Segment
from flowshift.streamer.communities.query import MEDIA_TYPES
from flowshift.streamer.communities.query import Query as Search
from flowshift.streamer.communities.service import CommunityService
from flowshift.streamer.communities.shapes import Changes, Communities
from flowshift.streamer.web.history import History, NotFoundError, snapshot
from flowshift.streamer.web.parameters import STREAM_PROBLEMS, Number, Stream, Window
from flowshift.streamer.web.shapes import Page, Pair

Answer = TypeVar("Answer")
_DOWNLOADS: dict[str, Any] = {kind.partition(";")[0]: {} for kind in MEDIA_TYPES.values()}


class Comparison(Search):
    against: int | None = Field(
        None, ge=1, description="the segment to compare with; by default, the one before"
    )


def graph_routes(
    store_path: Path, service: CommunityService, loader: ThreadPoolExecutor
) -> APIRouter:
    router = APIRouter(
        prefix="/streams/{stream}/segments/{number}", tags=["segments"], responses=STREAM_PROBLEMS
    )

    async def on_loader(stream: str, work: Callable[[History], Answer]) -> Answer:
        """Graphs can be large, so only the loader's few threads hold any."""

        def run() -> Answer:
            with snapshot(store_path) as connection:
                return work(History(connection, stream))

        return await asyncio.wrap_future(loader.submit(run))

    async def search(
        stream: str, query: Search, submit: Callable[[History], Future[bytes]]
    ) -> Response:
        body = await asyncio.wrap_future(await on_loader(stream, submit))
        return Response(body, media_type=query.media_type)

    @router.get("/graph")
    async def graph(stream: Stream, number: Number, window: Window) -> Page[Pair]:
        """The segment's flows summed over its periods, heaviest first."""
        return await on_loader(stream, lambda history: _pairs(history.load(number), window))

    @router.get("/partition")
    async def partition(stream: Stream, number: Number, window: Window) -> Page[Leaf]:
        """The blocks of the segment's TREE partition."""
        leaves = await on_loader(stream, lambda history: _leaves(history.load(number).to_bytes()))
        return Page[Leaf](items=leaves[window], total=len(leaves), offset=window.start)

    @router.get("/communities", responses={200: {"model": Communities, "content": _DOWNLOADS}})
    async def communities(
        stream: Stream, number: Number, query: Annotated[Search, Query()]
    ) -> Response:
        """The segment's communities, searched for on demand and cached."""
        return await search(
            stream, query, lambda history: service.find(history.load(number).graph, query)
        )

    @router.get("/communities/changes", responses={200: {"model": Changes, "content": _DOWNLOADS}})
    async def changes(
        stream: Stream, number: Number, query: Annotated[Comparison, Query()]
    ) -> Response:
        """Which communities split, merged, appeared or vanished, and which nodes moved."""

        def submit(history: History) -> Future[bytes]:
            against = query.against or history.segment(number).previous
            if against is None:
                raise NotFoundError("No earlier segment is kept to compare this one with.")
            before, after = history.load(against), history.load(number)
            options = Search(**query.model_dump(exclude={"against"}))
            return service.compare(before.graph, after.graph, options)

        return await search(stream, query, submit)

    return router


def _pairs(segment: Segment, window: slice) -> Page[Pair]:
    graph = segment.graph
    items = [
        Pair(
            source=graph.sources[graph.rows[pair]],
            target=graph.targets[graph.columns[pair]],
            count=graph.counts[pair],
        )
        for pair in np.argsort(-graph.counts, kind="stable")[window]
    ]
    return Page[Pair](items=items, total=len(graph.counts), offset=window.start)


@lru_cache(maxsize=2)
def _leaves(segment: bytes) -> list[Leaf]:
    """Cached by content, so that paging does not search again and a reset leaves nothing stale."""
    return Segment.from_bytes(segment).partition
