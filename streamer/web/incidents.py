"""Events put together into incidents: an alert, its escalations, its volume event, their ends."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from flowshift.core.data.periods import instant, parse_period
from flowshift.core.events import Move, Severity
from flowshift.core.explain.severity import flow_moved
from flowshift.streamer.store.reading.events import StoredEvent
from flowshift.streamer.store.reading.streams import StreamReader
from flowshift.streamer.web import shapes

MAX_SAMPLES = 1500  # of a track; a longer one is pooled


@dataclass
class IncidentLog:
    """One incident's events, oldest first."""

    alerts: list[StoredEvent] = field(default_factory=list)
    ends: list[StoredEvent] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.alerts[0].alert.id

    @property
    def kind(self) -> str:
        return self.alerts[0].alert.kind

    @property
    def is_open(self) -> bool:
        return any(each.is_open for each in self.alerts)

    @property
    def severity(self) -> Severity:
        return highest_severity(self.alerts)

    @property
    def share(self) -> float | None:
        return max((share for _, share in filter(None, map(_moved, self.alerts))), default=None)

    @property
    def news(self) -> list[StoredEvent]:
        """Where a change is over and its volume event is not, the news is of the volume."""
        current = [each for each in self.alerts if each.is_open] or self.alerts
        return [each for each in current if each.alert.kind == current[0].alert.kind]

    def summary(self, stream: StreamReader, now: float) -> shapes.IncidentSummary:
        news = self.news
        return shapes.IncidentSummary(
            stream=stream.row.name,
            id=self.id,
            kind=self.kind,
            severity=self.severity,
            alert=news[-1].alert.id,
            summary=news[-1].alert.summary,
            period=self.alerts[0].alert.period,
            size=max((size for size, _ in filter(None, map(_moved, self.alerts))), default=None),
            share=self.share,
            latest=stream.events.last_point(news[0].alert.id),
            **self._course(stream, now),
        )

    def detail(self, stream: StreamReader, now: float) -> shapes.IncidentDetail:
        events = sorted(self.alerts + self.ends, key=lambda each: each.detected_instant)
        followed = (each for each in self.alerts if stream.events.last_point(each.alert.id))
        return shapes.IncidentDetail(
            **vars(self.summary(stream, now)),
            events=[shapes.IncidentStep(**vars(each.alert)) for each in events],
            tracks=[self._track(stream, each) for each in followed],
        )

    def moves(self, stream: StreamReader) -> list[Move]:
        """All that it has moved, also at its worst: an alert often tells of part of a period."""
        moves: list[Move] = []
        for each in self.alerts:
            if (event := stream.load_event(each.alert.id)) and event.moves:
                lead = event.moves[0]
                moves += event.moves
                if worst := stream.events.furthest(event.id, lead.observed > lead.expected):
                    moves.append(lead._replace(observed=worst[0], expected=worst[1]))
        return moves

    def _course(self, stream: StreamReader, now: float) -> dict[str, Any]:
        first, row, step = self.alerts[0], stream.row, stream.row.period_step or 0
        if self.is_open and self.kind == "silent":
            waited = max(now - (row.updated_at or now), 0)
            return {"state": "open", "until": first.alert.period, "duration": waited}
        if self.is_open:
            state, until, end = "open", row.last_period, (row.last_instant or 0) + step
        elif self.ends:
            last = max(self.ends, key=lambda each: each.instant)
            state, until = "withdrawn" if last.alert.score == 0 else "ended", last.alert.period
            end = last.instant
        elif point := stream.events.last_point(self.id):
            state, until = "settled", point.period
            end = instant(parse_period(until)) + step
        else:
            return {"state": "settled", "until": None, "duration": None}
        unit, size = ("seconds", 1e6) if isinstance(until, str) else ("periods", step or 1)
        duration = max(end - first.instant, 0) / size
        return {"state": state, "until": until, "duration": duration, "unit": unit}

    def _track(self, stream: StreamReader, event: StoredEvent) -> shapes.Track:
        samples, pooled = stream.events.track(event.alert.id, MAX_SAMPLES)
        ends = (end.alert for end in self.ends if end.alert.resolves == event.alert.id)
        return shapes.Track(
            subject=event.subject or "Flow",
            began=event.alert.period,
            ended=next((end.period for end in ends if end.score), None),
            pooled=pooled,
            samples=samples,
        )


def incident_logs(events: Iterable[StoredEvent]) -> list[IncidentLog]:
    """Of one stream's events, in the store's order."""
    logs: list[IncidentLog] = []
    by_alert: dict[str | None, IncidentLog] = {}
    by_change: dict[int, IncidentLog] = {}  # by the instant at which it was detected
    for event in events:
        alert = event.alert
        log = by_alert.get(alert.resolves or alert.escalates)
        if alert.kind == "reverted":
            if log:
                log.ends.append(event)
            continue
        if alert.kind == "volume":
            log = log or by_change.get(event.detected_instant)
        if not log:
            logs.append(log := IncidentLog())
        log.alerts.append(event)
        by_alert[alert.id] = log
        if alert.kind == "change":
            by_change[event.detected_instant] = log
    return logs


def highest_severity(alerts: Iterable[StoredEvent]) -> Severity:
    return "critical" if any(each.alert.severity == "critical" for each in alerts) else "warning"


def _moved(event: StoredEvent) -> tuple[float, float] | None:
    """The flow that moved in a period, and its share of the usual or the new total, if larger."""
    if (total := event.total) is None:
        return None
    if event.alert.kind == "change":
        gaps = [block.observed - block.expected for block in event.alert.blocks]
    else:
        gaps = [] if event.usual_total is None else [total - event.usual_total]
    if not gaps:
        return None
    size = flow_moved(gaps)
    return size, size / (max(total, total - sum(gaps), size) or 1)
