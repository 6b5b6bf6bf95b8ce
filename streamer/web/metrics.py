"""Prometheus metrics. Counters count committed work only, and stream gauges come from the store."""

from pathlib import Path
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from flowshift.core.events import Kind
from flowshift.streamer.kafka.metrics import SECONDS, LoopMetrics
from flowshift.streamer.web.gauges import StreamGauges


class Metrics:
    def __init__(self, store_path: Path, max_streams: int) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self.kafka = LoopMetrics(registry)
        ProcessCollector(registry=registry)
        registry.register(StreamGauges(store_path, max_streams))

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"flowshift_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"flowshift_{name}", text, labels, registry=registry)

        def timing(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(f"flowshift_{name}", text, labels, registry=registry, buckets=SECONDS)

        self.periods = counter("periods_total", "Periods that the detectors took in")
        self.events = counter("events_total", "Events raised", "kind")
        self.repeated = counter("repeated_records_total", "Exact copies of a recent period")
        self.rewinds = counter("rewinds_total", "Times that a stream went back to score again")
        self.forwarded = counter("forwarded_records_total", "Records sent to their stream's home")
        self.waiting = gauge("waiting_records", "Records that wait for other partitions")
        self.expired = counter("expired_streams_total", "Silent streams that made way for new ones")
        self.model_failures = counter("model_failures_total", "Models that failed and began again")
        self.update_duration = timing("update_duration_seconds", "Time to score one period")
        self.loaded_streams = gauge("loaded_streams", "Streams whose detector is in memory")
        self.loaded_bytes = gauge("loaded_streams_bytes", "Estimated memory of those streams")
        # A series that is born at 1 shows no increase.
        for kind in get_args(Kind):
            self.events.labels(kind)
