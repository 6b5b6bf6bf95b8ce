"""Alertmanager's API v2. It stores nothing, so alerts are sent again for as long as they fire."""

import time
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import orjson

from flowshift.streamer.delivery.receiver import Receiver
from flowshift.streamer.delivery.records import Alert, rfc3339
from flowshift.streamer.delivery.settings import ReceiverSettings

RESEND_SECONDS = 60.0
# Alertmanager tells nobody of an alert that has ended by the time it looks. An alert and its
# `reverted` that leave a backlog together are therefore kept this far apart.
LEAST_FIRING_SECONDS = 5.0
_PATH = "/api/v2/alerts"
_BATCH = 200


@dataclass(frozen=True)
class _Firing:
    alert: Alert
    sent: float
    ends: float
    due: float  # when to send it again


class Alertmanager(Receiver):
    def __init__(self, settings: ReceiverSettings, firing_for: timedelta) -> None:
        super().__init__(settings)
        self._url = self._url.rstrip("/").removesuffix(_PATH) + _PATH
        self._labels = {"severity": "warning"} | settings.labels
        self._firing: dict[str, _Firing] = {}
        self.memory_seconds = firing_for.total_seconds()

    def send(self, alert: Alert) -> None:
        now = time.time()
        if alert.event.resolves is None:
            self._put([_Firing(alert, now, now + self.memory_seconds, now)])
            return
        if firing := self._firing.get(alert.event.resolves):
            ending = _ended(firing, now)
        elif alert.resolved_kind:
            # Most likely it has run out. But one that was sent late, or under a longer
            # `firing_for`, is not recalled after a restart and fires still.
            ending = _Firing(alert, now, now, now)
        else:
            return
        if ending.ends <= now:
            self._put([ending])
        else:
            self._firing[alert.event.resolves] = ending

    def recall(self, alert: Alert) -> None:
        if alert.event.resolves is None:
            # Not at once: the `reverted` that ended it may be still to be recalled.
            due = time.time() + LEAST_FIRING_SECONDS
            ends = alert.raised + self.memory_seconds
            self._firing[alert.event.id] = _Firing(alert, alert.raised, ends, due)
        elif firing := self._firing.get(alert.event.resolves):
            self._firing[alert.event.resolves] = _ended(firing, alert.raised)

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

    def _put(self, batch: list[_Firing]) -> None:
        now = time.time()
        self._post(orjson.dumps([self._describe(firing) for firing in batch]))
        for firing in batch:
            name = firing.alert.event.resolves or firing.alert.event.id
            if firing.ends <= now:
                self._firing.pop(name, None)
            else:
                self._firing[name] = replace(firing, due=min(now + RESEND_SECONDS, firing.ends))

    def _describe(self, firing: _Firing) -> dict[str, Any]:
        event, url = firing.alert.event, firing.alert.url
        # The labels are the alert's identity, so `reverted` takes those of the one that it ends.
        kind = firing.alert.resolved_kind or event.kind
        labels = {
            "alertname": f"Flowshift{kind.title()}",
            "stream": event.stream,
            "id": event.resolves or event.id,
        }
        annotations = {
            "summary": event.summary,
            "period": str(event.period),
            "detected_at": str(event.detected_at),
            "score": f"{event.score:.1f}",
            "escalates": event.escalates,
            "url": url,
        }
        return {
            "labels": self._labels | labels,
            "annotations": {name: text for name, text in annotations.items() if text},
            "startsAt": rfc3339(min(firing.alert.raised, firing.sent, firing.ends - 1)),
            "endsAt": rfc3339(firing.ends),
        } | ({"generatorURL": url} if url else {})


def _ended(firing: _Firing, now: float) -> _Firing:
    ends = max(now, firing.sent + LEAST_FIRING_SECONDS)
    return replace(firing, ends=ends, due=ends)
