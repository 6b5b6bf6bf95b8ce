"""The API's answers. Their docstrings and descriptions become the OpenAPI document."""

from datetime import datetime
from typing import Generic, Literal, Self, TypeVar

from pydantic import Field

from flowshift.core.events import HeatMap, Severity
from flowshift.streamer.common.shapes import Figure, PeriodValue, Shape
from flowshift.streamer.records.alert import Alert, EventSummary, KindName
from flowshift.streamer.store.reading.events import TrackPoint
from flowshift.streamer.store.reading.scores import Point
from flowshift.streamer.store.reading.streams import SegmentSummary

Item = TypeVar("Item")
# In the order in which they need attention.
StreamState = Literal["stopped", "changed", "silent", "warming_up", "steady"]


class Problem(Shape):
    detail: str


class Page(Shape, Generic[Item]):
    items: list[Item]
    total: int = Field(description="length of the whole list")
    offset: int

    @classmethod
    def of(cls, whole: list[Item], part: slice) -> Self:
        return cls(items=whole[part], total=len(whole), offset=part.start)


class EventDetail(Alert):
    incident: str | None = Field(description="the id of its incident, unless that is not kept")
    heat_map: HeatMap | None
    resolved_by: EventSummary | None = Field(description="the `reverted` event that ended it")
    escalated_by: list[EventSummary] = Field(description="alerts that escalate it, oldest first")
    same_time: EventSummary | None = Field(description="a change's volume event, and the reverse")
    context_start: PeriodValue | None = Field(description="for a timeline around it; null is open")
    context_end: PeriodValue | None


class IncidentSummary(Shape):
    """An alert, its escalations, and a volume event that was raised with it."""

    stream: str
    id: str = Field(description="of its first alert")
    kind: KindName
    severity: Severity = Field(description="the highest of its alerts'")
    state: Literal["open", "ended", "withdrawn", "settled"] = Field(
        description="`settled` is no longer open, though it was not seen to end"
    )
    alert: str = Field(description="the id of its latest alert, which `summary` is from")
    summary: str
    period: PeriodValue = Field(description="where it began")
    until: PeriodValue | None = Field(description="where it ended, or how far it has come")
    duration: float | None
    unit: Literal["seconds", "periods"] = Field("seconds", description="of `duration`")
    size: float | None = Field(description="the most flow that an alert found moved, in a period")
    share: float | None = Field(description="the same as a part of all flow, from 0 to 1")
    latest: TrackPoint | None = Field(description="its culprits' flow in the last period followed")


class IncidentPage(Page[IncidentSummary]):
    critical: int = Field(description="how many of the whole list are")
    unreachable: list[str] = Field(description="instances whose incidents are missing here")


class IncidentStep(EventSummary):
    detected_at: PeriodValue
    escalates: str | None = None


class Track(Shape):
    """Culprits' flow against its forecast, from a few periods before an alert until its end."""

    subject: str
    began: PeriodValue
    ended: PeriodValue | None = Field(description="where the flow went back, if it has")
    pooled: int = Field(description="periods in a sample, whose figures are their means")
    samples: list[TrackPoint]


class IncidentDetail(IncidentSummary):
    events: list[IncidentStep] = Field(description="its alerts and their ends, oldest first")
    tracks: list[Track]


class Failure(Shape):
    """The last time that a stream's model failed, and began to learn again."""

    at: datetime
    period: PeriodValue
    reason: str
    summary: str = Field(description="a sentence, which says whether it is still learning")
    is_latest: bool = Field(description="no event has been raised since")


class StreamStatus(Shape):
    name: str
    state: StreamState
    severity: Severity | None = Field(None, description="the highest of its open alerts'")
    error: str | None = Field(description="why the stream is stopped")
    failure: Failure | None = None
    periods: int
    last_period: PeriodValue | None
    updated_at: datetime | None = Field(description="when the last period arrived")
    warm_up: float = Field(description="from 0 to 1; events are raised once it is 1")
    segment: int | None = Field(description="the open segment")
    season: str | None
    recent_scores: list[Figure] = Field(description="oldest first")
    last_event: EventSummary | None


class StreamPage(Page[StreamStatus]):
    states: dict[StreamState, int] = Field(
        description="streams in each state, whatever the filters"
    )
    unreachable: list[str] = Field(description="instances whose streams are missing here")


class Health(Shape):
    problems: list[str] = Field(description="why alerts may be late or missing, on any instance")


class SegmentDetail(SegmentSummary):
    previous: int | None = Field(description="the segment that was open before this one began")
    opened_by: EventSummary | None


class Band(SegmentSummary):
    until: PeriodValue = Field(description="the period after its end, if one has come")


class Timeline(Shape):
    points: list[Point]
    pooled: int = Field(description="periods in a point, on average")
    events: list[EventSummary]
    incidents: list[IncidentSummary]
    segments: list[Band]


class Pair(Shape):
    source: str
    target: str
    count: float = Field(description="summed over the segment")
