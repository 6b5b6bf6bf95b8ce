"""The API's streams, with their scores, events, incidents and lists of segments."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from flowshift.streamer.records.alert import Alert
from flowshift.streamer.store.reading.reader import StoreReader, read_store
from flowshift.streamer.store.reading.scores import Score
from flowshift.streamer.store.reading.streams import SegmentSummary
from flowshift.streamer.web import shapes
from flowshift.streamer.web.instances import AnyPage, Instances
from flowshift.streamer.web.overview import Overview, merge_incidents, merge_streams, stream_status
from flowshift.streamer.web.parameters import (
    MAX_LIMIT,
    PROBLEMS,
    STREAM_PROBLEMS,
    ListPart,
    SegmentNumber,
    StreamName,
    TimeStretch,
)
from flowshift.streamer.web.shapes import Page, StreamPage, StreamState
from flowshift.streamer.web.stream_view import viewing


def overview_routes(store_path: Path, instances: Instances) -> APIRouter:
    router, overview = APIRouter(tags=["streams"], responses=PROBLEMS), Overview()

    async def from_all(
        request: Request,
        part: slice,
        read: Callable[[StoreReader, slice], AnyPage],
        merge: Callable[[list[AnyPage], slice, list[str]], AnyPage],
    ) -> AnyPage:
        def read_own(wanted: slice) -> AnyPage:
            with read_store(store_path) as store:
                return read(store, wanted)

        if not instances.peers(request):
            return await run_in_threadpool(read_own, part)
        own = await run_in_threadpool(read_own, slice(0, part.stop))
        pages, unreachable = await instances.first_items(request, type(own), part.stop, MAX_LIMIT)
        return merge([*pages, own], part, unreachable)

    @router.get("/streams")
    async def streams(
        request: Request,
        part: ListPart,
        search: Annotated[str, Query(description="part of the name, in any case")] = "",
        state: StreamState | None = None,
    ) -> StreamPage:
        """The streams of all instances: those that need attention first, then by name."""
        read = partial(overview.streams, search=search, state=state)
        return await from_all(request, part, read, merge_streams)

    @router.get("/incidents")
    async def open_incidents(
        request: Request,
        part: ListPart,
        search: Annotated[str, Query(description="part of the stream's name or the summary")] = "",
    ) -> shapes.IncidentPage:
        """What is open on all instances: the critical first, then by the share of flow moved."""
        read = partial(overview.incidents, now=time.time(), search=search)
        return await from_all(request, part, read, merge_incidents)

    @router.get("/health")
    async def health(request: Request) -> shapes.Health:
        """What keeps any instance from watching its streams."""
        return await instances.health(request)

    return router


def stream_routes(store_path: Path) -> APIRouter:
    router = APIRouter(prefix="/streams/{stream}", tags=["streams"], responses=STREAM_PROBLEMS)

    @router.get("")
    def status(stream: StreamName) -> shapes.StreamStatus:
        """One stream's state."""
        with read_store(store_path) as store:
            return stream_status(store, stream)

    @router.get("/scores")
    def scores(stream: StreamName, part: ListPart, stretch: TimeStretch) -> Page[Score]:
        """Each period's score and total, oldest first."""
        with viewing(store_path, stream) as view:
            return view.scores(part, stretch)

    @router.get("/timeline")
    def timeline(
        stream: StreamName,
        stretch: TimeStretch,
        points: Annotated[int, Query(ge=2, le=MAX_LIMIT)] = 1200,
    ) -> shapes.Timeline:
        """What a chart needs: scores pooled into at most `points`, with events and segments."""
        with viewing(store_path, stream) as view:
            return view.timeline(points, stretch)

    @router.get("/events")
    def events(stream: StreamName, part: ListPart, stretch: TimeStretch) -> Page[Alert]:
        """Events, newest first."""
        with viewing(store_path, stream) as view:
            return view.events(part, stretch)

    @router.get("/events/{id}")
    def event(stream: StreamName, id: str) -> shapes.EventDetail:
        """One event, with its heat map."""
        with viewing(store_path, stream) as view:
            return view.event(id)

    @router.get("/incidents")
    def incidents(
        stream: StreamName,
        part: ListPart,
        stretch: TimeStretch,
        order: Literal["newest", "size"] = "newest",
    ) -> Page[shapes.IncidentSummary]:
        """Incidents with any part in the stretch: the open and then the newest, or the largest."""
        with viewing(store_path, stream) as view:
            return view.incidents(part, stretch, order == "size")

    @router.get("/incidents/{id}")
    def incident(stream: StreamName, id: str) -> shapes.IncidentDetail:
        """The incident of any event, with its culprits' flow against the forecast."""
        with viewing(store_path, stream) as view:
            return view.incident(id)

    @router.get("/segments")
    def segments(stream: StreamName, part: ListPart) -> Page[SegmentSummary]:
        """The open segment, then the closed ones, newest first."""
        with viewing(store_path, stream) as view:
            return view.segments(part)

    @router.get("/segments/{number}")
    def segment(stream: StreamName, number: SegmentNumber) -> shapes.SegmentDetail:
        """One segment, and what came before it."""
        with viewing(store_path, stream) as view:
            return view.segment(number)

    return router
