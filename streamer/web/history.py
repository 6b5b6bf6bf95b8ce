"""One stream's scores, events and segments, read from the store."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from math import ceil
from pathlib import Path
from typing import Any

import orjson

from flowshift.core.data.periods import instant, parse_period
from flowshift.core.segments import Segment
from flowshift.streamer.store.loading import load_detector, load_segment
from flowshift.streamer.store.tables import connect_read_only
from flowshift.streamer.web import shapes
from flowshift.streamer.web.incidents import Incidents
from flowshift.streamer.web.shapes import Page, PeriodValue

Span = tuple[int, int]  # instants, both included
ALWAYS: Span = (-(2**63), 2**63 - 1)
MAX_MARKS = 1000  # events, incidents and segments on one timeline: the latest
_CONTEXT_BEFORE, _CONTEXT_AFTER = 60, 30  # periods shown around an event

_IN_SPAN = "stream = :stream AND instant BETWEEN :low AND :high"
# Within a period the ends come before the new alerts, and there may be several.
_NEWEST_FIRST = "detected_instant DESC, kind = 'reverted', kind, id"
# A segment that resumes keeps its row, which a rewind may need again.
_SEGMENTS = """(
    SELECT number, start, end, periods, 0 AS open FROM segments
    WHERE stream = :stream AND number IS NOT (SELECT segment FROM streams WHERE name = :stream)
    UNION ALL
    SELECT segment, segment_start, last_period, NULL, 1 FROM streams
    WHERE name = :stream AND segment_start IS NOT NULL
)"""


class NotFoundError(Exception):
    pass


@contextmanager
def snapshot(store_path: Path) -> Iterator[sqlite3.Connection]:
    """A read-only connection on which all queries see the same commit."""
    with closing(connect_read_only(store_path)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("BEGIN")
        yield connection


def find_events(
    connection: sqlite3.Connection,
    stream: str,
    limit: int,
    where: str = "1",
    *values: Any,
    order: str = _NEWEST_FIRST,
) -> list[shapes.EventSummary]:
    """The events that meet a condition; by default the latest."""
    query = (
        "SELECT json_extract(alert, '$.id', '$.kind', '$.period', '$.summary') FROM events "
        f"WHERE stream = ? AND {where} ORDER BY {order} LIMIT ?"
    )
    rows = [orjson.loads(text) for (text,) in connection.execute(query, (stream, *values, limit))]
    return [shapes.EventSummary(id=a, kind=b, period=c, summary=d) for a, b, c, d in rows]


class History:
    def __init__(self, connection: sqlite3.Connection, stream: str) -> None:
        self._connection = connection
        self._stream = stream
        self._incidents = Incidents(connection, stream, time.time())
        if not self._rows("SELECT 1 FROM streams WHERE name = :stream"):
            raise NotFoundError(f"There is no stream {stream!r:.80}.")

    def scores(self, window: slice, span: Span = ALWAYS) -> Page[shapes.Score]:
        page = self._page("*", f"scores WHERE {_IN_SPAN}", "instant", window, span)
        return Page[shapes.Score](**page)

    def events(self, window: slice, span: Span = ALWAYS) -> Page[shapes.Alert]:
        page = self._page("alert", f"events WHERE {_IN_SPAN}", _NEWEST_FIRST, window, span)
        page["items"] = [orjson.loads(row["alert"]) for row in page["items"]]
        return Page[shapes.Alert](**page)

    def event(self, event_id: str) -> shapes.EventDetail:
        rows = self._rows("SELECT * FROM events WHERE stream = :stream AND id = :id", id=event_id)
        if not rows:
            raise self._not_kept("event", event_id)
        (row,) = rows
        story = self._incidents.story_of(event_id)
        detected = row["detected_instant"]
        other = {"change": "volume", "volume": "change"}.get(row["kind"])
        overlaps = "detected_instant >= ? AND instant <= ? AND kind = ?"
        nearest = "detected_instant" if other == "change" else _NEWEST_FIRST
        return shapes.EventDetail(
            **orjson.loads(row["alert"]),
            incident=story.id if story else None,
            heat_map=_heat_map(row["heat_map"]),
            resolved_by=next(iter(self._naming("resolves", event_id, detected)), None),
            escalated_by=self._naming("escalates", event_id, detected)[::-1],
            same_time=self._find_event(overlaps, row["instant"], detected, other, order=nearest),
            context_start=self._period_beyond(row["instant"], -_CONTEXT_BEFORE),
            context_end=self._period_beyond(detected, _CONTEXT_AFTER),
        )

    def incidents(
        self, window: slice, span: Span = ALWAYS, by_size: bool = False
    ) -> Page[shapes.Incident]:
        found = self._incidents.during(span)
        if by_size:
            found.sort(
                key=lambda incident: -1 if incident.size is None else incident.size, reverse=True
            )
        return Page[shapes.Incident](items=found[window], total=len(found), offset=window.start)

    def incident(self, event_id: str) -> shapes.IncidentDetail:
        if story := self._incidents.story_of(event_id):
            return self._incidents.detail(story)
        raise self._not_kept("incident", event_id)

    def segments(self, window: slice) -> Page[shapes.SegmentSummary]:
        page = self._page("*", _SEGMENTS, "open DESC, number DESC", window, ALWAYS)
        return Page[shapes.SegmentSummary](**page)

    def segment(self, number: int | None) -> shapes.SegmentDetail:
        """With no number, the open segment."""
        rows = self._rows(f"SELECT * FROM {_SEGMENTS} ORDER BY open DESC")
        row = next((r for r in rows if r["number"] == number or (r["open"] and not number)), None)
        if row is None:
            raise NotFoundError(
                f"Stream {self._stream!r:.80} has no segment {number or 'yet'}. "
                "Only the latest segments are kept."
            )
        # An incident hands back to a segment that it broke, so several may span the period before
        # this one began. The one that was open then is the innermost, which has the highest number.
        before = self._period_beyond(_instant(row["start"]), -1)
        eve = _instant(row["start"] if before is None else before)
        earlier = [
            (min(_instant(other["end"]), eve), other["number"])
            for other in rows
            if other["number"] < row["number"]
        ]
        opens_it = "instant = ? AND kind = 'change' AND json_extract(alert, '$.segment') = ?"
        return shapes.SegmentDetail(
            **row,
            previous=max(earlier)[1] if earlier else None,
            opened_by=self._find_event(opens_it, _instant(row["start"]), row["number"]),
        )

    def load(self, number: int | None) -> Segment:
        """A segment with its graph."""
        found = self.segment(number)
        if found.open:
            detector = load_detector(self._connection, self._stream)
            segment = detector.segment if detector else None
        else:
            segment = load_segment(self._connection, self._stream, found.number)
        if segment is None or segment.number != found.number:
            raise NotFoundError(f"The graph of segment {found.number} has not been saved.")
        return segment

    def timeline(self, max_points: int, span: Span = ALWAYS) -> shapes.Timeline:
        ends = [
            row["number"]
            for order in ("ASC", "DESC")
            for row in self._rows(
                f"SELECT number FROM scores WHERE {_IN_SPAN} ORDER BY instant {order} LIMIT 1", span
            )
        ]
        first, last = ends or (0, 0)
        pooled = max(1, ceil((last - first) / (max_points - 1)))
        # Runs are counted back from the last period, which stands alone, so the chart reaches it.
        points = self._rows(
            f"""SELECT period, runs.* FROM (
                SELECT min(instant) AS first, max(score) AS score, avg(total) AS total,
                    min(total) AS low, max(total) AS high
                FROM scores WHERE {_IN_SPAN} GROUP BY (:last - number + :pooled - 1) / :pooled
            ) AS runs JOIN scores ON stream = :stream AND instant = first ORDER BY first""",
            span,
            last=last,
            pooled=pooled,
        )
        events = find_events(
            self._connection, self._stream, MAX_MARKS, "instant BETWEEN ? AND ?", *span
        )
        bands = [
            row
            for row in self._rows(f"SELECT * FROM {_SEGMENTS} ORDER BY open DESC, number DESC")
            if _instant(row["start"]) <= span[1] and _instant(row["end"]) >= span[0]
        ]
        return shapes.Timeline(
            points=[shapes.Point(**point) for point in points],
            pooled=pooled,
            events=events,
            incidents=self._incidents.during(span)[:MAX_MARKS],
            segments=[
                shapes.Band(
                    **row,
                    until=self._period_beyond(_instant(row["end"]), 1) or row["end"],
                )
                for row in bands[:MAX_MARKS]
            ],
        )

    def _not_kept(self, what: str, name: str) -> NotFoundError:
        return NotFoundError(
            f"Stream {self._stream!r:.80} has no {what} {name!r:.40}. "
            "It may be older than the history that is kept."
        )

    def _period_beyond(self, at: int, periods: int) -> PeriodValue | None:
        """The period that many after an instant, or before it; None past the kept history."""
        side = "> :at ORDER BY instant" if periods > 0 else "< :at ORDER BY instant DESC"
        query = f"SELECT period FROM scores WHERE stream = :stream AND instant {side} LIMIT :n, 1"
        rows = self._rows(query, at=at, n=abs(periods) - 1)
        return rows[0]["period"] if rows else None

    def _find_event(
        self, where: str, *values: Any, order: str = _NEWEST_FIRST
    ) -> shapes.EventSummary | None:
        found = find_events(self._connection, self._stream, 1, where, *values, order=order)
        return next(iter(found), None)

    def _naming(self, field: str, event_id: str, since: int) -> list[shapes.EventSummary]:
        """The events that have this one's id in a field."""
        where = f"detected_instant >= ? AND json_extract(alert, '$.{field}') = ?"
        return find_events(self._connection, self._stream, MAX_MARKS, where, since, event_id)

    def _page(
        self, columns: str, source: str, order: str, window: slice, span: Span
    ) -> dict[str, Any]:
        (counted,) = self._rows(f"SELECT count(*) AS total FROM {source}", span)
        items = self._rows(
            f"SELECT {columns} FROM {source} ORDER BY {order} LIMIT :limit OFFSET :offset",
            span,
            limit=-1 if window.stop is None else window.stop - window.start,
            offset=window.start,
        )
        return {"items": items, "total": counted["total"], "offset": window.start}

    def _rows(self, query: str, span: Span = ALWAYS, **values: Any) -> list[dict[str, Any]]:
        bound = {"stream": self._stream, "low": span[0], "high": span[1], **values}
        return [dict(row) for row in self._connection.execute(query, bound)]


def _heat_map(text: str | None) -> Any:
    """One with a NaN, which is stored as null, cannot be drawn."""
    if not text:
        return None
    heat_map = orjson.loads(text)
    return (
        None
        if any(None in row for row in heat_map["expected"] + heat_map["observed"])
        else heat_map
    )


def _instant(period: PeriodValue) -> int:
    return instant(parse_period(period))
