"""One stream: its status, its history, and what it has saved."""

import sqlite3
from typing import NamedTuple

from pydantic import Field

from flowshift.core.detector import Detector
from flowshift.core.events import Event
from flowshift.core.segments import Segment
from flowshift.streamer.common.shapes import PeriodValue, Shape
from flowshift.streamer.pipeline.formats import event_in
from flowshift.streamer.pipeline.journal import Journal
from flowshift.streamer.store.reading.events import StreamEvents
from flowshift.streamer.store.reading.queries import NotFoundError, StreamQueries
from flowshift.streamer.store.reading.scores import StreamScores
from flowshift.streamer.store.storages import CommittedStorage

# A segment that resumes keeps its row, which a rewind may need again.
_SEGMENTS = """
SELECT number, start, end, periods, 0 AS open FROM segments
WHERE stream = :stream AND number IS NOT (SELECT segment FROM streams WHERE name = :stream)
UNION ALL
SELECT segment, segment_start, last_period, NULL, 1 FROM streams
WHERE name = :stream AND segment_start IS NOT NULL
ORDER BY open DESC, number DESC
"""


class StreamRow(NamedTuple):
    """The columns of `streams` that are shown. `status.Status` says what they mean."""

    name: str
    partition: int
    periods: int
    last_period: PeriodValue | None
    last_instant: int | None
    period_step: int | None
    warm_up: float
    segment: int | None
    season: str | None
    score: float | None
    total: float | None
    updated_at: float | None
    alerted_at: float | None
    error: str | None
    failure: str | None
    failed_at: float | None
    failed_period: PeriodValue | None
    open_count: int  # of alerts
    is_silent: bool


ROWS = f"""SELECT {", ".join(StreamRow._fields[:-2])}, json_array_length(open_alerts),
    coalesce(instr(open_alerts, silence), 0) > 0 FROM streams"""


class SegmentSummary(Shape):
    number: int
    start: PeriodValue
    end: PeriodValue = Field(description="its last period so far")
    periods: int | None = Field(description="null while it is open")
    open: bool


class StreamReader(StreamQueries):
    def __init__(self, connection: sqlite3.Connection, stream: str) -> None:
        super().__init__(connection, stream)
        if not (rows := self._rows(f"{ROWS} WHERE name = :stream")):
            raise NotFoundError(f"There is no stream {stream!r:.80}.")
        self.row = StreamRow(*rows[0])
        self.scores = StreamScores(connection, stream)
        self.events = StreamEvents(connection, stream)
        self._storage = CommittedStorage(connection, self.row.partition, stream)

    def segments(self) -> list[SegmentSummary]:
        """The open one, then the closed ones, newest first."""
        return [SegmentSummary(**row) for row in self._rows(_SEGMENTS)]

    def load_segment(self, summary: SegmentSummary) -> Segment:
        """A closed one is one entry. The open one grows with each period, in the detector."""
        if summary.open:
            detector = self.load_detector()
            segment = detector.segment if detector else None
        else:
            saved = self._storage.get("graph", summary.number)
            segment = Segment.from_bytes(saved) if saved else None
        if segment is None or segment.number != summary.number:
            raise NotFoundError(f"The graph of segment {summary.number} has not been saved.")
        return segment

    def load_detector(self) -> Detector | None:
        if self._storage.get("head"):
            journal = self.load_journal()
            return journal.detector_before(journal.scored)
        saved = self._storage.get("detector")
        return Detector.from_bytes(saved) if saved else None

    def load_journal(self) -> Journal:
        """It is empty if the stream has none."""
        return Journal(self._storage, self._stream, None)

    def load_event(self, event_id: str) -> Event | None:
        """With its moves."""
        saved = self._storage.get("event", event_id)
        return event_in(saved) if saved else None
