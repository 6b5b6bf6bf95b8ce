"""The record on the alerts topic: the event as JSON, in CloudEvents' binary content mode."""

import time
from datetime import UTC, datetime

from flowshift.core.events import Event
from flowshift.core.model.timing import time_to_become_normal
from flowshift.streamer.alerts.catching_up import Arrival, is_history
from flowshift.streamer.alerts.settings import DeliverySettings
from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.kafka.stage import Headers

_CENTURY = 100 * 365 * 86_400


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
