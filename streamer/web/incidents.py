"""Events put together into incidents: an alert, its escalations, its volume event, their ends."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import ceil
from operator import itemgetter
from typing import Any

import orjson

from flowshift.core.data.periods import instant, parse_period
from flowshift.streamer.web import shapes
from flowshift.streamer.web.shapes import Incident, IncidentPage

MAX_SAMPLES = 1500  # of a track; a longer one is pooled

_SAMPLE = ", ".join(f"'{name}', {name}" for name in shapes.Sample.model_fields)
# Alerts come oldest first, a change before the volume event that goes with it, and then the ends.
_EVENTS = f"""
SELECT e.stream, e.id, e.kind, e.instant, detected_instant, alert, subject,
    last_period, last_instant, period_step, updated_at, instr(open_alerts, e.id) AS is_open,
    (SELECT total FROM scores WHERE stream = e.stream AND instant = detected_instant) AS total,
    (SELECT total FROM scores WHERE stream = e.stream AND instant < e.instant
        ORDER BY instant DESC LIMIT 1) AS total_before,
    (SELECT expected FROM tracks WHERE stream = e.stream AND instant = detected_instant
        AND e.kind = 'volume' AND id = coalesce(json_extract(alert, '$.escalates'), e.id)
    ) AS total_expected,
    (SELECT json_object({_SAMPLE}) FROM tracks WHERE stream = e.stream AND id = e.id
        ORDER BY number DESC LIMIT 1) AS latest
FROM streams CROSS JOIN events AS e ON e.stream = name WHERE {{}}
ORDER BY name, e.kind = 'reverted', detected_instant, e.kind, e.id
"""
_SINCE_FIRST_OPEN = """open_alerts != '[]' AND detected_instant >= (
    SELECT min(detected_instant) FROM json_each(open_alerts) AS open
    CROSS JOIN events ON stream = name AND events.id = open.value
)"""

_Event = dict[str, Any]  # the alert's fields, and the query's


@dataclass
class Story:
    """One incident's events, oldest first."""

    alerts: list[_Event]
    ends: list[_Event]

    @property
    def id(self) -> str:
        return str(self.alerts[0]["id"])

    @property
    def is_open(self) -> bool:
        return any(alert["is_open"] for alert in self.alerts)

    def summary(self, now: float) -> Incident:
        first = self.alerts[0]
        # Where a change is over and its volume event is not, the news is of the volume.
        current = [each for each in self.alerts if each["is_open"]] or self.alerts
        lead = [each for each in current if each["kind"] == current[0]["kind"]]
        moves = [move for move in map(_moved, self.alerts) if move]
        is_critical = any(each.get("severity") == "critical" for each in self.alerts)
        return Incident(
            stream=first["stream"],
            id=self.id,
            kind=first["kind"],
            severity="critical" if is_critical else "warning",
            alert=lead[-1]["id"],
            summary=lead[-1]["summary"],
            period=first["period"],
            size=max((size for size, _ in moves), default=None),
            share=max((share for _, share in moves), default=None),
            latest=_sample(lead[0]["latest"]),
            **self._course(now),
        )

    def _course(self, now: float) -> dict[str, Any]:
        first, step = self.alerts[0], self.alerts[0]["period_step"] or 0
        if self.is_open and first["kind"] == "silent":
            waited = max(now - first["updated_at"], 0)
            return {"state": "open", "until": first["period"], "duration": waited}
        if self.is_open:
            state, until, end = "open", first["last_period"], first["last_instant"] + step
        elif self.ends:
            last = max(self.ends, key=itemgetter("instant"))
            state, until = "withdrawn" if last["score"] == 0 else "ended", last["period"]
            end = last["instant"]
        elif sample := _sample(first["latest"]):
            state, until = "settled", sample.period
            end = instant(parse_period(until)) + step
        else:
            return {"state": "settled", "until": None, "duration": None}
        unit, size = ("seconds", 1e6) if isinstance(until, str) else ("periods", step or 1)
        duration = max(end - first["instant"], 0) / size
        return {"state": state, "until": until, "duration": duration, "unit": unit}


class Incidents:
    """Of one stream."""

    def __init__(self, connection: sqlite3.Connection, stream: str, now: float) -> None:
        self._connection, self._stream, self._now = connection, stream, now

    def during(self, span: tuple[int, int]) -> list[Incident]:
        """Those with any part between two instants: the open ones, then the newest."""

        def overlaps(incident: Incident) -> bool:
            last = incident.period if incident.until is None else incident.until
            low, high = (instant(parse_period(each)) for each in (incident.period, last))
            return low <= span[1] and high >= span[0]

        newest_first = (story.summary(self._now) for story in reversed(self._stories))
        return sorted(filter(overlaps, newest_first), key=lambda each: each.state != "open")

    def story_of(self, event_id: str) -> Story | None:
        return self._story_by_event.get(event_id)

    def detail(self, story: Story) -> shapes.IncidentDetail:
        events = sorted(story.alerts + story.ends, key=itemgetter("detected_instant"))
        tracks = (self._track(alert, story.ends) for alert in story.alerts if alert["latest"])
        return shapes.IncidentDetail(
            **vars(story.summary(self._now)),
            events=[shapes.Step(**event) for event in events],
            tracks=list(tracks),
        )

    @cached_property
    def _stories(self) -> list[Story]:
        return list(_stories(self._connection.execute(_EVENTS.format("name = ?"), (self._stream,))))

    @cached_property
    def _story_by_event(self) -> dict[str, Story]:
        return {event["id"]: each for each in self._stories for event in each.alerts + each.ends}

    def _track(self, alert: _Event, ends: list[_Event]) -> shapes.Track:
        source, key = "FROM tracks WHERE stream = ? AND id = ?", (self._stream, alert["id"])
        query = f"SELECT count(*), max(number) {source}"
        count, last = self._connection.execute(query, key).fetchone()
        pooled = ceil(count / MAX_SAMPLES)
        # The last period stands alone, as it is the news. SQLite takes `period` from the minimum.
        runs = self._connection.execute(
            "SELECT period, min(number) AS first, avg(observed) AS observed,"
            " avg(expected) AS expected, avg(low) AS low, avg(high) AS high"
            f" {source} GROUP BY (? - number) / ? ORDER BY first",
            (*key, last + pooled - 1, pooled),
        )
        returns = (end["period"] for end in ends if end["resolves"] == alert["id"] and end["score"])
        return shapes.Track(
            subject=alert["subject"] or "Flow",
            began=alert["period"],
            ended=next(returns, None),
            pooled=pooled,
            samples=[shapes.Sample(**run) for run in runs],
        )


def open_page(
    connection: sqlite3.Connection, window: slice, now: float, search: str = ""
) -> IncidentPage:
    stories = _stories(connection.execute(_EVENTS.format(_SINCE_FIRST_OPEN)))
    search = search.casefold()
    found = [
        incident
        for incident in (story.summary(now) for story in stories if story.is_open)
        if search in incident.stream.casefold() or search in incident.summary.casefold()
    ]
    return IncidentPage(
        items=sorted(found, key=_worst_first)[window],
        total=len(found),
        offset=window.start,
        critical=sum(incident.severity == "critical" for incident in found),
        unreachable=[],
    )


def merge_open_pages(
    pages: Sequence[IncidentPage], window: slice, unreachable: list[str]
) -> IncidentPage:
    """One page from each instance's list, which runs from its start to the window's end."""
    incidents = {(each.stream, each.id): each for page in pages for each in page.items}
    return IncidentPage(
        items=sorted(incidents.values(), key=_worst_first)[window],
        total=sum(page.total for page in pages),
        offset=window.start,
        critical=sum(page.critical for page in pages),
        unreachable=unreachable,
    )


def _worst_first(incident: Incident) -> tuple[bool, float, str, str]:
    share = 1.0 if incident.kind == "silent" else incident.share or 0.0
    return incident.severity != "critical", -share, incident.stream, incident.id


def _stories(rows: Iterable[sqlite3.Row]) -> Iterator[Story]:
    for _, of_stream in groupby(rows, itemgetter("stream")):
        stories: list[Story] = []
        by_alert: dict[str | None, Story] = {}
        by_change: dict[int, Story] = {}  # by the instant at which it was detected
        for row in of_stream:
            event = {**orjson.loads(row["alert"]), **row}
            story = by_alert.get(event.get("resolves") or event.get("escalates"))
            if event["kind"] == "reverted":
                if story:
                    story.ends.append(event)
                continue
            if event["kind"] == "volume":
                story = story or by_change.get(event["detected_instant"])
            if not story:
                stories.append(story := Story([], []))
            story.alerts.append(event)
            by_alert[event["id"]] = story
            if event["kind"] == "change":
                by_change[event["detected_instant"]] = story
        yield from stories


def _moved(alert: _Event) -> tuple[float, float] | None:
    """The flow that moved in a period, and its share of the usual or the new total, if larger."""
    total = alert["total"]
    if alert["kind"] == "change":
        amounts = [(block["observed"], block["expected"]) for block in alert["blocks"]]
    else:  # release 0.1 kept no forecast of the total
        usual = alert["total_before" if alert["total_expected"] is None else "total_expected"]
        amounts = [(total, usual)] if alert["kind"] == "volume" else []
    gaps = [
        observed - expected for observed, expected in amounts if None not in (observed, expected)
    ]
    if not gaps or total is None:
        return None
    # Flow that went from one block to another counts once.
    size = max(sum(gap for gap in gaps if gap > 0), -sum(gap for gap in gaps if gap < 0))
    return size, size / (max(total, total - sum(gaps), size) or 1)


def _sample(text: str | None) -> shapes.Sample | None:
    return shapes.Sample.model_validate_json(text) if text else None
