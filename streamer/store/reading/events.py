"""A stream's events, and the flows that their incidents follow."""

import sqlite3
from dataclasses import dataclass
from math import ceil
from typing import Any, Literal

import msgspec
from pydantic import Field

from flowshift.core.events import HeatMap
from flowshift.streamer.common.shapes import Figure, PeriodValue, Shape
from flowshift.streamer.records.alert import Alert, EventSummary
from flowshift.streamer.store.reading.queries import ALWAYS, IN_STRETCH, StreamQueries, Stretch

# Within a period the ends come before the new alerts, and there may be several.
_NEWEST_FIRST = "detected_instant DESC, kind = 'reverted', kind, id"
_EVENTS = """
SELECT alert, e.instant, detected_instant, instr(open_alerts, e.id) > 0 AS is_open, subject,
    (SELECT total FROM scores WHERE stream = e.stream AND instant = detected_instant) AS total,
    CASE e.kind WHEN 'volume' THEN coalesce(
        (SELECT expected FROM tracks WHERE stream = e.stream AND instant = detected_instant
            AND id = coalesce(json_extract(alert, '$.escalates'), e.id)),
        -- release 0.1 kept no forecast of the total
        (SELECT total FROM scores WHERE stream = e.stream AND instant < e.instant
            ORDER BY instant DESC LIMIT 1)
    ) END AS usual_total
FROM streams CROSS JOIN events AS e ON e.stream = name WHERE name = :stream AND {}
ORDER BY e.kind = 'reverted', detected_instant, e.kind, e.id
"""
_SINCE_FIRST_OPEN = """detected_instant >= (
    SELECT min(detected_instant) FROM json_each(open_alerts) AS open
    CROSS JOIN events ON stream = name AND events.id = open.value
)"""


class TrackPoint(Shape):
    period: PeriodValue
    observed: Figure
    expected: Figure
    low: Figure = Field(description="of the usual range")
    high: Figure


@dataclass(frozen=True)
class StoredEvent:
    """An event, with what the store knows round it.

    A stream's come oldest first, a change before the volume event that goes with it, and then
    the ends.
    """

    alert: Alert
    instant: int
    detected_instant: int
    is_open: bool
    subject: str | None  # of its track
    total: float | None  # of the period that raised it
    usual_total: float | None  # for a volume event


class StreamEvents(StreamQueries):
    """Lists of alerts and of summaries come newest first."""

    def count(self, stretch: Stretch) -> int:
        return self._count("events", stretch)

    def listed(self, part: slice, stretch: Stretch) -> list[Alert]:
        query = f"SELECT alert FROM events WHERE {IN_STRETCH} ORDER BY {_NEWEST_FIRST}"
        return [Alert.model_validate_json(text) for (text,) in self._part(query, part, stretch)]

    def stored(self) -> list[StoredEvent]:
        return [_stored(row) for row in self._rows(_EVENTS.format("1"))]

    def since_first_open(self) -> list[StoredEvent]:
        """From the oldest alert that is open on."""
        return [_stored(row) for row in self._rows(_EVENTS.format(_SINCE_FIRST_OPEN))]

    def latest(self, most: int, stretch: Stretch = ALWAYS) -> list[EventSummary]:
        return self._summaries(most, "instant BETWEEN :low AND :high", stretch)

    def has_any_after(self, at: int) -> bool:
        return bool(self._summaries(1, "detected_instant > :at", at=at))

    def naming(
        self, event: StoredEvent, field: Literal["resolves", "escalates"], most: int
    ) -> list[EventSummary]:
        """The events that have this one's id in a field."""
        where = f"detected_instant >= :at AND json_extract(alert, '$.{field}') = :id"
        return self._summaries(most, where, at=event.detected_instant, id=event.alert.id)

    def at_the_same_time(self, event: StoredEvent) -> EventSummary | None:
        """A change's volume event, and the reverse."""
        kind = {"change": "volume", "volume": "change"}.get(event.alert.kind)
        where = "detected_instant >= :low AND instant <= :high AND kind = :kind"
        nearest = "detected_instant" if kind == "change" else _NEWEST_FIRST
        stretch = event.instant, event.detected_instant
        return next(iter(self._summaries(1, where, stretch, nearest, kind=kind)), None)

    def opening(self, segment: int, at: int) -> EventSummary | None:
        where = "instant = :at AND kind = 'change' AND json_extract(alert, '$.segment') = :segment"
        return next(iter(self._summaries(1, where, at=at, segment=segment)), None)

    def heat_map(self, event_id: str) -> HeatMap | None:
        """One with a NaN, which is stored as null, cannot be drawn."""
        query = "SELECT heat_map FROM events WHERE stream = :stream AND id = :id"
        try:
            return msgspec.json.decode(self._rows(query, id=event_id)[0][0] or "null", type=HeatMap)
        except msgspec.ValidationError:
            return None

    def last_point(self, event_id: str) -> TrackPoint | None:
        """Of an alert's track, if it has one."""
        query = "SELECT * FROM tracks WHERE stream = :stream AND id = :id ORDER BY number DESC"
        rows = self._rows(f"{query} LIMIT 1", id=event_id)
        return TrackPoint(**rows[0]) if rows else None

    def track(self, event_id: str, most: int) -> tuple[list[TrackPoint], int]:
        """About that many points at most, oldest first, and the periods in each."""
        source = "FROM tracks WHERE stream = :stream AND id = :id"
        ((count, last),) = self._rows(f"SELECT count(*), max(number) {source}", id=event_id)
        size = ceil(count / most)
        # The last period stands alone, as it is the news. SQLite takes `period` from the minimum.
        query = f"""SELECT period, min(number) AS first, avg(observed) AS observed,
            avg(expected) AS expected, avg(low) AS low, avg(high) AS high
            {source} GROUP BY (:last - number + :size - 1) / :size ORDER BY first"""
        runs = self._rows(query, id=event_id, last=last, size=size)
        return [TrackPoint(**run) for run in runs], size

    def furthest(self, event_id: str, is_rise: bool) -> tuple[float, float] | None:
        """Observed and expected, where an alert's track has strayed furthest its own way."""
        query = """SELECT observed, expected FROM tracks WHERE stream = :stream AND id = :id
            AND instant >= (SELECT instant FROM events WHERE stream = :stream AND id = :id)
            AND :way * (observed - expected) > 0 ORDER BY :way * (observed - expected) DESC"""
        rows = self._rows(f"{query} LIMIT 1", id=event_id, way=1 if is_rise else -1)
        return (rows[0]["observed"], rows[0]["expected"]) if rows else None

    def _summaries(
        self,
        most: int,
        where: str,
        stretch: Stretch = ALWAYS,
        order: str = _NEWEST_FIRST,
        **values: Any,
    ) -> list[EventSummary]:
        query = f"SELECT alert FROM events WHERE stream = :stream AND {where} ORDER BY {order}"
        rows = self._rows(f"{query} LIMIT :most", stretch, most=most, **values)
        return [EventSummary.model_validate_json(text) for (text,) in rows]


def _stored(row: sqlite3.Row) -> StoredEvent:
    text, *known = row
    return StoredEvent(Alert.model_validate_json(text), *known)
