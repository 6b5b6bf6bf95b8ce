"""How each receiver is doing."""

from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge


@dataclass(frozen=True)
class ReceiverMetrics:
    delivered: Counter
    history: Counter
    refused: Counter
    unreadable: Counter
    failures: Counter
    pending: Gauge
    waiting: Gauge
    up: Gauge


class DeliveryMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._alerts = Counter(
            "flowshift_delivery_alerts",
            "Alerts dealt with: delivered, history (not sent), refused or unreadable",
            ["receiver", "outcome"],
            registry=registry,
        )
        self._failures = Counter(
            "flowshift_delivery_failures",
            "Attempts that failed and will be made again",
            ["receiver"],
            registry=registry,
        )
        self._gauges = [
            Gauge(f"flowshift_delivery_{name}", meaning, ["receiver"], registry=registry)
            for name, meaning in (
                ("pending_alerts", "Alerts that are read and not yet delivered"),
                ("waiting_seconds", "Age of the oldest alert that is not yet delivered"),
                ("up", "0 while the receiver, or the alerts topic, cannot be reached"),
            )
        ]

    def of(self, receiver: str) -> ReceiverMetrics:
        delivered, history, refused, unreadable = (
            self._alerts.labels(receiver, outcome)
            for outcome in ("delivered", "history", "refused", "unreadable")
        )
        pending, waiting, up = (gauge.labels(receiver) for gauge in self._gauges)
        up.set(1)
        failures = self._failures.labels(receiver)
        return ReceiverMetrics(
            delivered, history, refused, unreadable, failures, pending, waiting, up
        )
