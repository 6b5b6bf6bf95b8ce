"""Alertmanager's API v2. It stores nothing, so alerts are sent again for as long as they fire.

It tells nobody of an alert that has ended by the time it looks. So however soon an alert is over,
it fires until then.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import msgspec

from flowshift.streamer.alerts.receiver import DeliveryError, Receiver
from flowshift.streamer.alerts.records import Alert, rfc3339
from flowshift.streamer.alerts.routes import Routes
from flowshift.streamer.alerts.settings import ReceiverSettings
from flowshift.streamer.common.json_text import to_json

RESEND_SECONDS = 60.0
MARGIN_SECONDS = 5.0
_BATCH = 200
_LATELY_SECONDS = 3600  # an end that is older has surely been sent


@dataclass
class _Firing:
    alert: Alert
    labels: dict[str, str]  # the alert's identity, so its end must have the same
    over_at: float
    due: float = 0  # when to send it again
    noticed_by: float | None = None  # when Alertmanager will have looked; None until it has it
    reverted_at: str | None = None  # the period that ended it

    def ends(self, now: float) -> float:
        noticed_by = now + RESEND_SECONDS if self.noticed_by is None else self.noticed_by
        return max(self.over_at, noticed_by)


class Alertmanager(Receiver):
    def __init__(self, settings: ReceiverSettings, firing_for: timedelta) -> None:
        super().__init__(settings)
        self._api = self._url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2"
        self._labels = settings.labels
        self._routes = Routes(self._get)
        self._firing: dict[str, _Firing] = {}
        self._reached_at = 0.0
        self.memory_seconds = firing_for.total_seconds()

    def send(self, alert: Alert) -> None:
        now = time.time()
        if alert.event.resolves is None:
            self._put([_Firing(alert, self._labels_of(alert), now + self._open_for(alert))])
        elif firing := self._firing.get(alert.event.resolves):
            firing.over_at, firing.reverted_at = now, str(alert.event.period)
            self._put([firing])
        elif alert.resolved_kind and (labels := self._routes.labels(alert.event.resolves)):
            # Most likely it has run out. But one that was sent late, or under a longer
            # `firing_for`, is not recalled after a restart and fires still.
            self._end_without_firing(alert, labels)

    def recall(self, alert: Alert) -> None:
        now = time.time()
        if alert.event.resolves is None:
            if (over_at := alert.raised + self._open_for(alert)) > now:
                self._firing[alert.event.id] = _Firing(alert, self._labels_of(alert), over_at)
        elif (
            firing := self._firing.pop(alert.event.resolves, None)
        ) and now - alert.raised < _LATELY_SECONDS:
            self._end_without_firing(firing.alert, firing.labels)

    def forget(self, partition: int) -> None:
        self._firing = {
            name: firing
            for name, firing in self._firing.items()
            if firing.alert.partition != partition
        }

    def keep_alive(self) -> None:
        now = time.time()
        if due := [firing for firing in self._firing.values() if firing.due <= now]:
            self._put(due[:_BATCH])

    def _open_for(self, alert: Alert) -> float:
        return min(alert.open_for, self.memory_seconds)

    def _end_without_firing(self, alert: Alert, labels: dict[str, str]) -> None:
        """For an alert that another run sent: perhaps just now, perhaps with its end."""
        end = self._noticed_by(alert)
        self._firing[_name(alert)] = _Firing(alert, labels, over_at=end, due=end, noticed_by=0)

    def _noticed_by(self, alert: Alert) -> float:
        return self._routes.delay(_name(alert)) + time.time() + MARGIN_SECONDS

    def _put(self, batch: list[_Firing]) -> None:
        now = time.time()
        body = to_json([self._describe(firing, now) for firing in batch])
        try:
            self._request("POST", f"{self._api}/alerts", content=body)
        except DeliveryError as error:
            for firing in () if error.refused else self._firing.values():
                if firing.noticed_by and firing.noticed_by > self._reached_at:
                    firing.noticed_by = None  # it may have gone down before it looked
            raise
        self._reached_at = now
        for firing in batch:
            sent_end = firing.ends(now)
            if sent_end <= now:
                self._firing.pop(_name(firing.alert), None)
                continue
            if firing.noticed_by is None:
                firing.noticed_by = self._noticed_by(firing.alert)
            end = firing.ends(now)
            firing.due = now if end > sent_end else min(now + RESEND_SECONDS, end)
            self._firing[_name(firing.alert)] = firing

    def _get(self, path: str, query: Mapping[str, str]) -> Any:
        return msgspec.json.decode(self._request("GET", f"{self._api}/{path}", params=query))

    def _labels_of(self, alert: Alert) -> dict[str, str]:
        event, found = alert.event, {"severity": alert.event.severity or "warning"}
        # One that release 0.1 raised has no severity, and keeps the labels that it was sent with.
        if event.severity and event.blocks:
            lead = event.blocks[0]
            found |= zip(("source", "target"), lead.sources[:1] + lead.targets[:1], strict=False)
        own = {
            "alertname": f"Flowshift{event.kind.title()}",
            "stream": event.stream,
            "id": event.id,
        }
        return found | self._labels | own

    def _describe(self, firing: _Firing, now: float) -> dict[str, Any]:
        event, url, ends = firing.alert.event, firing.alert.url, firing.ends(now)
        annotations = {
            "summary": event.summary,
            "period": str(event.period),
            "detected_at": str(event.detected_at),
            "score": f"{event.score:.1f}",
            "escalates": event.escalates,
            "reverted_at": firing.reverted_at,
            "url": url,
        }
        return {
            "labels": firing.labels,
            "annotations": {name: text for name, text in annotations.items() if text},
            "startsAt": rfc3339(min(firing.alert.raised, now, ends - 1)),
            "endsAt": rfc3339(ends),
        } | ({"generatorURL": url} if url else {})


def _name(alert: Alert) -> str:
    return alert.event.resolves or alert.event.id
