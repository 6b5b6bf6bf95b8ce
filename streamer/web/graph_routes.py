"""What the API works out from a segment's graph: its pairs, partition and communities."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, TypeVar

import numpy as np
from cachetools import LRUCache
from fastapi import APIRouter, Query, Response
from pydantic import Field

from flowshift.core.data.periods import format_period
from flowshift.core.errors import StateError
from flowshift.core.segments import Segment, SegmentLeaf
from flowshift.streamer.communities.query import MEDIA_TYPES
from flowshift.streamer.communities.query import Query as Search
from flowshift.streamer.communities.service import CommunityService
from flowshift.streamer.communities.shapes import Changes, Communities, Lineage
from flowshift.streamer.web.parameters import STREAM_PROBLEMS, ListPart, SegmentNumber, StreamName
from flowshift.streamer.web.segment_graphs import chronicle_of, segment_before
from flowshift.streamer.web.shapes import Page, Pair
from flowshift.streamer.web.stream_view import StreamView, viewing

Answer = TypeVar("Answer")
_SHOWN_BYTES = 32 * 2**20
_DOWNLOADS: dict[str, Any] = {kind.partition(";")[0]: {} for kind in MEDIA_TYPES.values()}


class PinnedSearch(Search):
    as_of: str | None = Field(
        None, description="`span.end` of an earlier answer, to ask about that very graph again"
    )


class ComparingSearch(PinnedSearch):
    against: int | None = Field(
        None, ge=1, description="the segment to compare with; by default, the one before"
    )


class _Shown:
    """Open segments as they were lately answered, since each period changes them."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._segments: LRUCache[object, Segment] = LRUCache(_SHOWN_BYTES, _shown_size)

    def load(self, view: StreamView, stream: str, number: int | None, as_of: str | None) -> Segment:
        segment = view.load(number)
        end = str(format_period(segment.end))
        with self._lock:
            if as_of in (None, end):
                if view.segment(segment.number).open:
                    self._segments[stream, segment.number, end] = segment
                return segment
            if earlier := self._segments.get((stream, segment.number, as_of)):
                return earlier
        raise StateError(f"Segment {segment.number} has grown since then. Load the page again.")


def _shown_size(segment: Segment) -> int:
    graph = segment.graph
    return min(
        _SHOWN_BYTES, 16 * len(graph.counts) + 80 * (len(graph.sources) + len(graph.targets)) + 1024
    )


def _search(query: Search) -> Search:
    return Search(**query.model_dump(include=set(Search.model_fields)))


def graph_routes(
    store_path: Path, service: CommunityService, loader: ThreadPoolExecutor
) -> APIRouter:
    router = APIRouter(prefix="/streams/{stream}", tags=["segments"], responses=STREAM_PROBLEMS)
    shown = _Shown()

    async def on_loader(stream: str, work: Callable[[StreamView], Answer]) -> Answer:
        """Graphs can be large, so only the loader's few threads hold any."""

        def run() -> Answer:
            with viewing(store_path, stream) as view:
                return work(view)

        return await asyncio.wrap_future(loader.submit(run))

    async def search(
        stream: str, query: Search, submit: Callable[[StreamView], Future[bytes]]
    ) -> Response:
        body = await asyncio.wrap_future(await on_loader(stream, submit))
        return Response(body, media_type=query.media_type)

    @router.get("/segments/{number}/graph")
    async def graph(stream: StreamName, number: SegmentNumber, part: ListPart) -> Page[Pair]:
        """The segment's flows summed over its periods, heaviest first."""
        return await on_loader(stream, lambda view: _pairs(view.load(number), part))

    @router.get("/segments/{number}/partition")
    async def partition(
        stream: StreamName, number: SegmentNumber, part: ListPart
    ) -> Page[SegmentLeaf]:
        """The blocks of the segment's TREE partition."""
        leaves = await on_loader(stream, lambda view: _leaves(view.load(number).to_bytes()))
        return Page[SegmentLeaf].of(leaves, part)

    @router.get("/segments/{number}/communities", responses=_answering(Communities))
    async def communities(
        stream: StreamName, number: SegmentNumber, query: Annotated[PinnedSearch, Query()]
    ) -> Response:
        """The segment's communities, searched for on demand and cached."""

        def submit(view: StreamView) -> Future[bytes]:
            return service.find(shown.load(view, stream, number, query.as_of), _search(query))

        return await search(stream, query, submit)

    @router.get("/segments/{number}/communities/changes", responses=_answering(Changes))
    async def changes(
        stream: StreamName, number: SegmentNumber, query: Annotated[ComparingSearch, Query()]
    ) -> Response:
        """Which communities split, merged, appeared or vanished, and which nodes moved."""

        def submit(view: StreamView) -> Future[bytes]:
            after = shown.load(view, stream, number, query.as_of)
            before = segment_before(view, after, query.against)
            return service.compare(before, after, _search(query))

        return await search(stream, query, submit)

    @router.get("/communities", responses=_answering(Lineage))
    async def lineage(stream: StreamName, query: Annotated[Search, Query()]) -> Response:
        """The communities of all the stream's segments, under ids that last."""
        return await search(stream, query, lambda view: service.follow(chronicle_of(view), query))

    return router


def _answering(shape: type) -> dict[int | str, dict[str, Any]]:
    return {200: {"model": shape, "content": _DOWNLOADS}}


def _pairs(segment: Segment, part: slice) -> Page[Pair]:
    graph = segment.graph
    items = [
        Pair(
            source=graph.sources[graph.rows[pair]],
            target=graph.targets[graph.columns[pair]],
            count=graph.counts[pair],
        )
        for pair in np.argsort(-graph.counts, kind="stable")[part]
    ]
    return Page[Pair](items=items, total=len(graph.counts), offset=part.start)


@lru_cache(maxsize=2)
def _leaves(segment: bytes) -> list[SegmentLeaf]:
    """Cached by content, so that paging does not search again and a reset leaves nothing stale."""
    return Segment.from_bytes(segment).partition
