"""How the transactional loops are doing, by the topic that each reads."""

import time
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

REJECTION_REASONS = (
    *("invalid", "late", "repeated", "future", "incomplete", "too_large", "failed"),
    *("stopped", "too_many_streams"),
)
SECONDS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)  # a histogram's buckets


class LoopMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._lags: dict[str, Callable[[], Mapping[int, int]]] = {}
        registry.register(self)

        def counter(name: str, text: str, label: str) -> Counter:
            return Counter(f"flowshift_{name}", text, [label], registry=registry)

        self.rejected = counter("rejected_records_total", "Records sent to dead letters", "reason")
        self.kafka_errors = counter("kafka_errors_total", "Returns to the last commit", "topic")
        self.input_gaps = counter("input_gaps_total", "Times that unread input was gone", "topic")
        self._commit_duration = Histogram(
            "flowshift_commit_duration_seconds",
            "Time to commit",
            ["topic"],
            registry=registry,
            buckets=SECONDS,
        )
        self._last_commit = Gauge(
            "flowshift_last_commit_timestamp_seconds",
            "When it committed",
            ["topic"],
            registry=registry,
        )
        for reason in REJECTION_REASONS:  # a series that is born at 1 shows no increase
            self.rejected.labels(reason)

    def watch_topic(self, topic: str, lag: Callable[[], Mapping[int, int]]) -> None:
        self._lags[topic] = lag
        self.kafka_errors.labels(topic)
        self.input_gaps.labels(topic)

    def note_commit(self, topic: str, seconds: float) -> None:
        self._commit_duration.labels(topic).observe(seconds)
        self._last_commit.labels(topic).set(time.time())

    def collect(self) -> Iterator[Metric]:
        text = "Input records beyond the last commit"
        family = GaugeMetricFamily("flowshift_lag_records", text, labels=["topic", "partition"])
        for topic, lag in list(self._lags.items()):
            for partition, records in lag().items():
                family.add_metric([topic, str(partition)], records)
        yield family
