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

from flowshift.streamer.alerts.alertmanager_routes import AlertmanagerRoutes
from flowshift.streamer.alerts.delivery import Delivery
from flowshift.streamer.alerts.receiver import DeliveryError, Receiver
from flowshift.streamer.alerts.records import rfc3339
from flowshift.streamer.alerts.settings import ReceiverSettings
from flowshift.streamer.common.json_text import to_json

RESEND_SECONDS = 60.0
MARGIN_SECONDS = 5.0
_BATCH = 200
_LATELY_SECONDS = 3600  # an end that is older has surely been sent


@dataclass
class _Firing:
    delivery: Delivery
    labels: dict[str, str]  # the alert's identity, so its end must have the same
    over_at: float
    due: float = 0  # when to send it again
    noticed_by: float | None = None  # when Alertmanager will have looked; None until it has it
    allowed: float | None = None  # the slowest route's delay, while that stands for its own
    reverted_at: str | None = None  # the period that ended it

    def ends(self, now: float) -> float:
        noticed_by = now + RESEND_SECONDS if self.noticed_by is None else self.noticed_by
        return max(self.over_at, noticed_by)


class Alertmanager(Receiver):
    def __init__(self, settings: ReceiverSettings, firing_for: timedelta) -> None:
        super().__init__(settings)
        self._api = self._url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2"
        self._labels = settings.labels
        self._routes = AlertmanagerRoutes(self._get)
        self._firing: dict[str, _Firing] = {}
        self._reached_at = 0.0
        self.memory_seconds = firing_for.total_seconds()

    def send(self, delivery: Delivery) -> None:
        now = time.time()
        if delivery.alert.resolves is None:
            over_at = now + self._open_for(delivery)
            self._put([_Firing(delivery, self._labels_of(delivery), over_at)])
        elif firing := self._firing.get(delivery.alert.resolves):
            firing.over_at, firing.reverted_at = now, str(delivery.alert.period)
            self._narrow(firing, now)
            self._put([firing])
        elif delivery.resolved_kind and (labels := self._routes.labels(delivery.alert.resolves)):
            # Most likely it has run out. But one that was sent late, or under a longer
            # `firing_for`, is not recalled after a restart and fires still.
            self._end_without_firing(delivery, labels)

    def recall(self, delivery: Delivery) -> None:
        now = time.time()
        if delivery.alert.resolves is None:
            if (over_at := delivery.raised + self._open_for(delivery)) > now:
                self._firing[delivery.alert.id] = _Firing(
                    delivery, self._labels_of(delivery), over_at
                )
        elif (
            firing := self._firing.pop(delivery.alert.resolves, None)
        ) and now - delivery.raised < _LATELY_SECONDS:
            self._end_without_firing(firing.delivery, firing.labels)

    def forget(self, partition: int) -> None:
        self._firing = {
            name: firing
            for name, firing in self._firing.items()
            if firing.delivery.partition != partition
        }

    def keep_alive(self) -> None:
        now = time.time()
        if due := [firing for firing in self._firing.values() if firing.due <= now]:
            self._put(due[:_BATCH])

    def _open_for(self, delivery: Delivery) -> float:
        return min(delivery.open_for, self.memory_seconds)

    def _end_without_firing(self, delivery: Delivery, labels: dict[str, str]) -> None:
        """For an alert that another run sent: perhaps just now, perhaps with its end."""
        end = (self._routes.delay(_name(delivery)) or 0) + time.time() + MARGIN_SECONDS
        self._firing[_name(delivery)] = _Firing(
            delivery, labels, over_at=end, due=end, noticed_by=0
        )

    def _narrow(self, firing: _Firing, now: float) -> None:
        """Look up the alert's own route, if the slowest would keep it firing after it is over."""
        if not (firing.allowed and firing.noticed_by and self._routes.differ()):
            return
        if firing.noticed_by > max(firing.over_at, now):
            own = self._routes.delay(_name(firing.delivery))
            firing.noticed_by -= 0 if own is None else firing.allowed - own
            firing.allowed = None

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
                self._firing.pop(_name(firing.delivery), None)
                continue
            if firing.noticed_by is None:
                firing.allowed = self._routes.slowest()
                firing.noticed_by = firing.allowed + time.time() + MARGIN_SECONDS
                self._narrow(firing, now)
            end = firing.ends(now)
            firing.due = now if end > sent_end else min(now + RESEND_SECONDS, end)
            self._firing[_name(firing.delivery)] = firing

    def _get(self, path: str, query: Mapping[str, str]) -> Any:
        return msgspec.json.decode(self._request("GET", f"{self._api}/{path}", params=query))

    def _labels_of(self, delivery: Delivery) -> dict[str, str]:
        alert, found = delivery.alert, {"severity": delivery.alert.severity or "warning"}
        # One that release 0.1 raised has no severity, and keeps the labels that it was sent with.
        if alert.severity and alert.blocks:
            lead = alert.blocks[0]
            found |= zip(("source", "target"), lead.sources[:1] + lead.targets[:1], strict=False)
        own = {
            "alertname": f"Flowshift{alert.kind.title()}",
            "stream": alert.stream,
            "id": alert.id,
        }
        return found | self._labels | own

    def _describe(self, firing: _Firing, now: float) -> dict[str, Any]:
        alert, url, ends = firing.delivery.alert, firing.delivery.url, firing.ends(now)
        annotations = {
            "summary": alert.summary,
            "period": str(alert.period),
            "detected_at": str(alert.detected_at),
            "score": None if alert.score is None else f"{alert.score:.1f}",
            "escalates": alert.escalates,
            "reverted_at": firing.reverted_at,
            "url": url,
        }
        return {
            "labels": firing.labels,
            "annotations": {name: text for name, text in annotations.items() if text},
            "startsAt": rfc3339(min(firing.delivery.raised, now, ends - 1)),
            "endsAt": rfc3339(ends),
        } | ({"generatorURL": url} if url else {})


def _name(delivery: Delivery) -> str:
    return delivery.alert.resolves or delivery.alert.id
