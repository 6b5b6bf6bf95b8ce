"""An alert on its way from the alerts topic to one receiver."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import msgspec
from pydantic import ValidationError

from flowshift.streamer.common.json_text import to_json
from flowshift.streamer.records.alert import Alert

_WITHOUT_AN_END = 3600  # for alerts of release 0.1, and of a model that follows no incidents


@dataclass(frozen=True)
class Delivery:
    alert: Alert
    url: str  # of its page, or empty
    body: bytes  # the record's JSON, with `url`, and any fields that a newer release has added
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
            alert = Alert.model_validate_json(record.value or b"")
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(": ".join(map(str, (*first["loc"][:1], first["msg"])))) from None
        if "ce_history" not in headers:
            raise ValueError("it has no ce_history header")
        history = headers["ce_history"] == b"true"
        url = (headers.get("ce_url") or b"").decode()
        body = to_json(msgspec.json.decode(record.value) | {"url": url}) if url else record.value
        raised = record.timestamp / 1000
        open_for: float = _WITHOUT_AN_END
        if until := headers.get("ce_until"):
            open_for = datetime.fromisoformat(until.decode()).timestamp() - raised
        return cls(alert, url, body, raised, open_for, history, record.partition, record.offset)
