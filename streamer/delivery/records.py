"""The record on the alerts topic: the event as JSON, in CloudEvents' binary content mode."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

import orjson

from flowshift.core.events import Event
from flowshift.streamer.delivery.history import Arrival, is_history
from flowshift.streamer.delivery.settings import DeliverySettings
from flowshift.streamer.kafka.stage import Headers

__all__ = ["Alert", "Arrival", "alert_record", "rfc3339"]


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def alert_record(
    event: Event, arrival: Arrival, settings: DeliverySettings, link: str | None = None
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
    if link:  # not in the value, which is the same from any instance and from a replay
        headers["ce_url"] = link
    return (
        event.stream.encode(),
        orjson.dumps(event.to_dict(), option=orjson.OPT_SERIALIZE_NUMPY),
        [(name, text.encode()) for name, text in headers.items()],
    )


@dataclass(frozen=True)
class Alert:
    """An alert record, read back."""

    event: Event
    url: str  # of its page, or empty
    body: bytes  # the record's JSON, with `url`
    raised: float  # seconds since 1970
    history: bool
    partition: int
    offset: int

    @classmethod
    def from_record(cls, record: Any) -> Self:
        """Raises ValueError for a record that flowshift did not write."""
        try:
            data = orjson.loads(record.value)
            # A newer version may add fields, which a rolling upgrade must not trip over.
            known = {name: data[name] for name in Event.__dataclass_fields__ if name in data}
            event = Event.from_dict(known | {"blocks": [], "nodes": []})
            texts = event.id, event.stream, event.kind, event.summary, event.resolves or ""
            if not ("".join(texts) and event.id.isascii() and event.id.isalnum()):
                raise ValueError("its id is not one of ours")
            headers = dict(record.headers)
            history = headers["ce_history"] == b"true"
            url = (headers.get("ce_url") or b"").decode()
        except (KeyError, TypeError) as error:
            raise ValueError(f"a field or header is missing or wrong: {error}") from error
        body = orjson.dumps(data | {"url": url}) if url else record.value
        raised = record.timestamp / 1000
        return cls(event, url, body, raised, history, record.partition, record.offset)
