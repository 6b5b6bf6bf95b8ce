"""The page as one file: its scripts, and the API's answers for every view, packed inside."""

import gzip
import time
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pydantic import BaseModel

from flowshift.core.events import Result
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.communities.answers import Answers
from flowshift.streamer.pipeline.observers import DetectorView
from flowshift.streamer.store.reading.queries import EVERYTHING
from flowshift.streamer.store.reading.reader import StoreReader, read_store
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.tables import Store
from flowshift.streamer.web.overview import Overview
from flowshift.streamer.web.page import report_page
from flowshift.streamer.web.segment_graphs import report_answers
from flowshift.streamer.web.stream_view import StreamView

_TIMELINE_POINTS = 5000
_SEARCH_SECONDS = 5  # shared among the segments, each of which gets between these two
_LEAST_SECONDS, _MOST_SECONDS = 0.02, 0.3
_PERIODS_PER_COMMIT = 1000


class Report:
    """Collects a replay's results in a temporary store, so that memory does not grow with them."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._folder = TemporaryDirectory(prefix="flowshift-report-")
        self._store = Store(Path(self._folder.name, "store.sqlite"))
        self._recorder = Recorder(self._store)
        self._added = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()
        self._folder.cleanup()

    def add(self, detector: DetectorView, result: Result) -> None:
        """Call after each update."""
        self._recorder.record(detector, result)
        self._added += 1
        if result.closed or self._added % _PERIODS_PER_COMMIT == 0:
            self._recorder.commit()

    def finish(self, detector: DetectorView) -> None:
        """Call after a stream's last period, to keep its open segment."""
        self._recorder.save(detector)
        self._recorder.commit()

    def write(self, path: Path) -> None:
        self._recorder.commit()
        before, after = report_page(self._title)
        try:
            with read_store(self._store.path) as store, path.open("wb") as file:
                file.write(before.encode(errors="replace"))
                for index, (key, answer) in enumerate(_answers(store)):
                    file.write((b",\n" if index else b"[") + _entry(key, answer))
                file.write(f"]{after}".encode())
        except OSError as error:
            raise UserError(f"cannot write the report to {path}: {error.strerror}") from error


def _entry(key: str, answer: Any) -> bytes:
    """Each answer is compressed by itself, and the page unpacks only those that it shows."""
    is_model = isinstance(answer, BaseModel)
    text = answer.model_dump_json().encode() if is_model else to_json(answer)
    packed = b64encode(gzip.compress(text, compresslevel=6, mtime=0)).decode()
    return to_json([key, packed]).replace(b"<", rb"\u003c")


def _answers(store: StoreReader) -> Iterator[tuple[str, Any]]:
    """Keyed as static/source.js looks them up."""
    overview = Overview()
    streams = overview.streams(store, EVERYTHING)
    yield "/streams", streams
    yield "/incidents", overview.incidents(store, EVERYTHING, time.time())
    share = _SEARCH_SECONDS / max(1, store.closed_segment_count() + streams.total)
    answers = Answers(seconds=min(max(share, _LEAST_SECONDS), _MOST_SECONDS))
    for status in streams.items:
        yield f" {status.name}", status
        for path, answer in _stream_answers(StreamView(store.stream(status.name)), answers):
            yield f"{path} {status.name}", answer


def _stream_answers(view: StreamView, answers: Answers) -> Iterator[tuple[str, Any]]:
    yield "/timeline", view.timeline(_TIMELINE_POINTS)
    for event in view.events(EVERYTHING).items:
        yield f"/events/{event.id}", view.event(event.id)
    incidents = view.incidents(EVERYTHING)
    yield "/incidents", incidents
    for incident in incidents.items:
        yield f"/incidents/{incident.id}", view.incident(incident.id)

    yield "/segments", view.segments(EVERYTHING)
    yield from report_answers(view, answers)
