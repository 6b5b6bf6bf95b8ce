"""The API's streams, with their scores, events and lists of segments."""

import time
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from flowshift.streamer.web import shapes
from flowshift.streamer.web.history import History, snapshot
from flowshift.streamer.web.instances import RELAYED, Instances
from flowshift.streamer.web.overview import merge_pages, stream_page, stream_status
from flowshift.streamer.web.parameters import (
    MAX_LIMIT,
    PROBLEMS,
    STREAM_PROBLEMS,
    Number,
    Stream,
    TimeSpan,
    Window,
)
from flowshift.streamer.web.shapes import Page, State, StreamPage


def overview_routes(store_path: Path, instances: Instances) -> APIRouter:
    router = APIRouter(tags=["streams"], responses=PROBLEMS)

    @router.get("/streams")
    async def streams(
        request: Request,
        window: Window,
        search: Annotated[str, Query(description="part of the name, in any case")] = "",
        state: State | None = None,
    ) -> StreamPage:
        """The streams of all instances: those that need attention first, then by name."""

        def read(wanted: slice) -> StreamPage:
            with snapshot(store_path) as connection:
                return stream_page(connection, time.time(), wanted, search, state)

        peers = [] if RELAYED in request.headers else instances.peers()
        if not peers:
            return await run_in_threadpool(read, window)
        filters = {"search": search, **({"state": state} if state else {})}
        pages, unreachable = await instances.list_streams(peers, filters, window.stop, MAX_LIMIT)
        pages.append(await run_in_threadpool(read, slice(0, window.stop)))
        return merge_pages(pages, window, unreachable)

    return router


def stream_routes(store_path: Path) -> APIRouter:
    router = APIRouter(prefix="/streams/{stream}", tags=["streams"], responses=STREAM_PROBLEMS)

    @router.get("")
    def status(stream: Stream) -> shapes.StreamStatus:
        """One stream's state."""
        with snapshot(store_path) as connection:
            return stream_status(connection, stream, time.time())

    @router.get("/scores")
    def scores(stream: Stream, window: Window, span: TimeSpan) -> Page[shapes.Score]:
        """Each period's score and total, oldest first."""
        with snapshot(store_path) as connection:
            return History(connection, stream).scores(window, span)

    @router.get("/timeline")
    def timeline(
        stream: Stream, span: TimeSpan, points: Annotated[int, Query(ge=2, le=MAX_LIMIT)] = 1200
    ) -> shapes.Timeline:
        """What a chart needs: scores pooled into at most `points`, with events and segments."""
        with snapshot(store_path) as connection:
            return History(connection, stream).timeline(points, span)

    @router.get("/events")
    def events(stream: Stream, window: Window, span: TimeSpan) -> Page[shapes.Alert]:
        """Events, newest first."""
        with snapshot(store_path) as connection:
            return History(connection, stream).events(window, span)

    @router.get("/events/{id}")
    def event(stream: Stream, id: str) -> shapes.EventDetail:
        """One event, with its heat map."""
        with snapshot(store_path) as connection:
            return History(connection, stream).event(id)

    @router.get("/segments")
    def segments(stream: Stream, window: Window) -> Page[shapes.SegmentSummary]:
        """The open segment, then the closed ones, newest first."""
        with snapshot(store_path) as connection:
            return History(connection, stream).segments(window)

    @router.get("/segments/{number}")
    def segment(stream: Stream, number: Number) -> shapes.SegmentDetail:
        """One segment, and what came before it."""
        with snapshot(store_path) as connection:
            return History(connection, stream).segment(number)

    return router
