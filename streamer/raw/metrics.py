"""What became of raw events, and how far the building of periods is."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge

from flowshift.streamer.raw.merger import Fate


class RawMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.events = Counter(
            "flowshift_raw_events",
            "Raw events by what became of them; `used` counts them when their period closes",
            ["outcome"],
            registry=registry,
        )
        for outcome in *get_args(Fate), "skipped", "invalid", "future", "incomplete", "oversized":
            self.events.labels(outcome)
        self.open_periods = Gauge(
            "flowshift_raw_open_periods",
            "Periods that are still collecting events",
            ["partition"],
            registry=registry,
        )
        self.clock = Gauge(
            "flowshift_raw_complete_timestamp_seconds",
            "All events that reached Kafka before this time have been placed",
            ["partition"],
            registry=registry,
        )
