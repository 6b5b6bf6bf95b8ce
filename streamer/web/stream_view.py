"""What the API and the report say of one stream's scores, events, incidents and segments."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from flowshift.core.data.periods import Period, instant, parse_period
from flowshift.core.events import Event, Move
from flowshift.core.segments import Segment
from flowshift.streamer.common.shapes import PeriodValue
from flowshift.streamer.records.alert import Alert
from flowshift.streamer.store.reading.events import StoredEvent
from flowshift.streamer.store.reading.queries import ALWAYS, NotFoundError, Stretch
from flowshift.streamer.store.reading.reader import read_store
from flowshift.streamer.store.reading.scores import Score
from flowshift.streamer.store.reading.streams import SegmentSummary, StreamReader
from flowshift.streamer.web import shapes
from flowshift.streamer.web.incidents import IncidentLog, incident_logs
from flowshift.streamer.web.shapes import IncidentSummary, Page

MAX_MARKS = 1000  # events, incidents and segments on one timeline: the latest
_CONTEXT_BEFORE, _CONTEXT_AFTER = 60, 30  # periods shown around an event


class StreamView:
    def __init__(self, stream: StreamReader) -> None:
        self._stream, self._scores, self._events = stream, stream.scores, stream.events

    def scores(self, part: slice, stretch: Stretch = ALWAYS) -> Page[Score]:
        items, total = self._scores.listed(part, stretch), self._scores.count(stretch)
        return Page[Score](items=items, total=total, offset=part.start)

    def events(self, part: slice, stretch: Stretch = ALWAYS) -> Page[Alert]:
        items, total = self._events.listed(part, stretch), self._events.count(stretch)
        return Page[Alert](items=items, total=total, offset=part.start)

    def event(self, event_id: str) -> shapes.EventDetail:
        if not (event := self._stored.get(event_id)):
            raise self._not_kept("event", event_id)
        events, log = self._events, self._log_by_event.get(event_id)
        return shapes.EventDetail(
            **vars(event.alert),
            incident=log.id if log else None,
            heat_map=events.heat_map(event_id),
            resolved_by=next(iter(events.naming(event, "resolves", 1)), None),
            escalated_by=events.naming(event, "escalates", MAX_MARKS)[::-1],
            same_time=events.at_the_same_time(event),
            context_start=self._scores.period_beyond(event.instant, -_CONTEXT_BEFORE),
            context_end=self._scores.period_beyond(event.detected_instant, _CONTEXT_AFTER),
        )

    def incidents(
        self, part: slice, stretch: Stretch = ALWAYS, by_size: bool = False
    ) -> Page[IncidentSummary]:
        found = self._incidents_during(stretch)
        if by_size:
            found.sort(key=lambda each: -1 if each.size is None else each.size, reverse=True)
        return Page[IncidentSummary].of(found, part)

    def incident(self, event_id: str) -> shapes.IncidentDetail:
        if log := self._log_by_event.get(event_id):
            return log.detail(self._stream, time.time())
        raise self._not_kept("incident", event_id)

    def moves(self, event_id: str) -> tuple[Event, list[Move], Period]:
        """An event, all that its incident has moved, and the stream's last period."""
        if not (event := self._stream.load_event(event_id)):
            raise self._not_kept("event", event_id)
        log = self._log_by_event.get(event_id)
        moves = log.moves(self._stream) if log else []
        return event, moves, parse_period(self._stream.row.last_period)

    def segments(self, part: slice) -> Page[SegmentSummary]:
        return Page[SegmentSummary].of(self._segments, part)

    def segment(self, number: int | None) -> shapes.SegmentDetail:
        """With no number, the open segment."""
        found = self._segment(number)
        start = _instant(found.start)
        # An incident hands back to a segment that it broke, so several may span the period before
        # this one began. The one that was open then is the innermost, which has the highest number.
        before = self._scores.period_beyond(start, -1)
        eve = start if before is None else _instant(before)
        earlier = [
            (min(_instant(other.end), eve), other.number)
            for other in self._segments
            if other.number < found.number
        ]
        return shapes.SegmentDetail(
            **vars(found),
            previous=max(earlier)[1] if earlier else None,
            opened_by=self._events.opening(found.number, start),
        )

    def load(self, number: int | None) -> Segment:
        """A segment with its graph."""
        return self._stream.load_segment(self._segment(number))

    def timeline(self, max_points: int, stretch: Stretch = ALWAYS) -> shapes.Timeline:
        points, pooled = self._scores.pooled(max_points, stretch)
        bands = [each for each in self._segments if _overlaps(each.start, each.end, stretch)]
        return shapes.Timeline(
            points=points,
            pooled=pooled,
            events=self._events.latest(MAX_MARKS, stretch),
            incidents=self._incidents_during(stretch)[:MAX_MARKS],
            segments=[
                shapes.Band(
                    **vars(each),
                    until=self._scores.period_beyond(_instant(each.end), 1) or each.end,
                )
                for each in bands[:MAX_MARKS]
            ],
        )

    @cached_property
    def _segments(self) -> list[SegmentSummary]:
        return self._stream.segments()

    @cached_property
    def _stored(self) -> dict[str, StoredEvent]:
        return {event.alert.id: event for event in self._events.stored()}

    @cached_property
    def _logs(self) -> list[IncidentLog]:
        return incident_logs(self._stored.values())

    @cached_property
    def _log_by_event(self) -> dict[str, IncidentLog]:
        return {event.alert.id: log for log in self._logs for event in log.alerts + log.ends}

    def _incidents_during(self, stretch: Stretch) -> list[IncidentSummary]:
        """The open ones, then the newest."""
        now = time.time()
        found = (log.summary(self._stream, now) for log in reversed(self._logs))
        during = (each for each in found if _overlaps(each.period, each.until, stretch))
        return sorted(during, key=lambda each: each.state != "open")

    def _segment(self, number: int | None) -> SegmentSummary:
        for each in self._segments:
            if each.number == number or (each.open and not number):
                return each
        raise NotFoundError(
            f"Stream {self._stream.row.name!r:.80} has no segment {number or 'yet'}. "
            "Only the latest segments are kept."
        )

    def _not_kept(self, what: str, name: str) -> NotFoundError:
        return NotFoundError(
            f"Stream {self._stream.row.name!r:.80} has no {what} {name!r:.40}. "
            "It may be older than the history that is kept."
        )


@contextmanager
def viewing(store_path: Path, stream: str) -> Iterator[StreamView]:
    with read_store(store_path) as store:
        yield StreamView(store.stream(stream))


def _overlaps(first: PeriodValue, last: PeriodValue | None, stretch: Stretch) -> bool:
    return _instant(first) <= stretch[1] and _instant(first if last is None else last) >= stretch[0]


def _instant(period: PeriodValue) -> int:
    return instant(parse_period(period))
