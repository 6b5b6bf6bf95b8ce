"""The record on the alerts topic: the event as JSON, in CloudEvents' binary content mode."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Self

import msgspec

from flowshift.core.events import Event
from flowshift.core.model.timing import time_to_become_normal
from flowshift.streamer.alerts.history import Arrival, is_history
from flowshift.streamer.alerts.settings import DeliverySettings
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.kafka.stage import Headers

__all__ = ["Alert", "Arrival", "alert_record", "rfc3339"]

_CENTURY = 100 * 365 * 86_400
_WITHOUT_AN_END = 3600  # for alerts of release 0.1, and of a model that follows no incidents

_Id = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{1,20}\Z")]


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def alert_record(
    event: Event,
    arrival: Arrival,
    settings: DeliverySettings,
    link: str | None = None,
    is_open: bool = True,
) -> tuple[bytes, bytes, Headers]:
    """The key, value and headers for an event that is raised now."""
    now = time.time()
    history = is_history(event.detected_at, arrival, now, settings.max_delay)
    headers = {
        "content-type": "application/json",
        "ce_specversion": "1.0",
        "ce_id": event.id,
        "ce_source": "flowshift",
        "ce_type": f"flowshift.{event.kind}.v1",
        "ce_subject": event.stream,
        "ce_time": rfc3339(now),
        "ce_history": "true" if history else "false",
    }
    if is_open and not event.resolves:
        headers["ce_until"] = rfc3339(
            now + min(time_to_become_normal(_length(event, arrival)), _CENTURY)
        )
    if link:  # not in the value, which is the same from any instance and from a replay
        headers["ce_url"] = link
    return (
        event.stream.encode(),
        to_json(event.to_dict()),
        [(name, text.encode()) for name, text in headers.items()],
    )


def _length(event: Event, arrival: Arrival) -> float:
    """Of a period, in seconds. Numbered ones take as long as they take to come."""
    if not isinstance(event.period, int) and arrival.step:
        return arrival.step / 1e6
    return max((arrival.at - (arrival.first or arrival.at)) / max(arrival.periods, 1), 1)


class Ends(msgspec.Struct, frozen=True):
    sources: list[str]
    targets: list[str]


class Headline(msgspec.Struct, frozen=True):
    """The fields of an event that delivery needs. A newer version may add others."""

    id: _Id
    stream: str
    kind: str
    period: str | int
    detected_at: str | int
    score: float
    summary: str
    resolves: _Id | None = None
    escalates: _Id | None = None
    severity: str | None = None
    blocks: list[Ends] = []


_HEADLINE = msgspec.json.Decoder(Headline)


@dataclass(frozen=True)
class Alert:
    """An alert record, read back."""

    event: Headline
    url: str  # of its page, or empty
    body: bytes  # the record's JSON, with `url`
    raised: float  # seconds since 1970
    open_for: float  # seconds, after which an incident that has not ended is the normal
    history: bool
    partition: int
    offset: int
    resolved_kind: str | None = None  # of the alert that it ends, if the receiver was told of that

    @classmethod
    def from_record(cls, record: Any) -> Self:
        """Raises ValueError for a record that flowshift did not write."""
        headers = dict(record.headers)
        try:
            event = _HEADLINE.decode(record.value or b"")
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"{error!s:.200}") from None
        if "ce_history" not in headers:
            raise ValueError("it has no ce_history header")
        history = headers["ce_history"] == b"true"
        url = (headers.get("ce_url") or b"").decode()
        body = to_json(msgspec.json.decode(record.value) | {"url": url}) if url else record.value
        raised = record.timestamp / 1000
        open_for: float = _WITHOUT_AN_END
        if until := headers.get("ce_until"):
            open_for = datetime.fromisoformat(until.decode()).timestamp() - raised
        return cls(event, url, body, raised, open_for, history, record.partition, record.offset)
