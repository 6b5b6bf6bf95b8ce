"""Prometheus metrics. Counters count committed work only, and stream gauges come from the store."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from flowshift.core.events import Kind
from flowshift.streamer.kafka.metrics import SECONDS, LoopMetrics
from flowshift.streamer.store.tables import connect_read_only

_IF_DATED = "CASE typeof(last_period) WHEN 'text' THEN {} / 1e6 END"
# Each gauge's name, its column of `streams`, and its help. A NULL gives no sample.
_STREAM_GAUGES = (
    ("score", "score", "DMS score of the last period, in bits"),
    ("segment", "segment", "Number of the open segment"),
    ("warm_up_ratio", "warm_up", "Progress of the warm-up; events are raised once it is 1"),
    ("volume", "total", "Total flow of the last period"),
    ("stopped", "error IS NOT NULL", "1 if the stream's state cannot be used"),
    ("silent", "coalesce(instr(open_alerts, silence), 0) > 0", "1 while a silent alert is open"),
    ("open_alerts", "json_array_length(open_alerts)", "Alerts whose incidents are open"),
    ("last_period_timestamp_seconds", _IF_DATED.format("last_instant"), "Start of the last period"),
    ("period_length_seconds", _IF_DATED.format("period_step"), "Usual gap between periods"),
    ("last_update_timestamp_seconds", "updated_at", "When the last period was taken in"),
    ("last_change_timestamp_seconds", "alerted_at", "When a live change was raised, if it stands"),
    ("last_model_failure_timestamp_seconds", "failed_at", "When the model last failed"),
)


class Metrics:
    def __init__(self, store_path: Path, max_streams: int) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        self.kafka = LoopMetrics(registry)
        ProcessCollector(registry=registry)
        registry.register(_Streams(store_path, max_streams))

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


class _Streams(Collector):
    def __init__(self, store_path: Path, max_streams: int) -> None:
        self._store_path = store_path
        self._max_streams = max_streams

    def collect(self) -> list[Metric]:
        with closing(connect_read_only(self._store_path)) as connection:
            return [*self._totals(connection), *self._gauges(connection)]

    def _totals(self, connection: sqlite3.Connection) -> Iterator[Metric]:
        counts = dict.fromkeys(["warming_up", "watching", "stopped"], 0)
        counts.update(
            connection.execute(
                "SELECT CASE WHEN error IS NOT NULL THEN 'stopped' WHEN warm_up < 1"
                " THEN 'warming_up' ELSE 'watching' END, count(*) FROM streams GROUP BY 1"
            )
        )
        family = GaugeMetricFamily("flowshift_streams", "Streams held here", labels=["state"])
        for state, count in counts.items():
            family.add_metric([state], count)
        yield family
        unlisted = max(sum(counts.values()) - self._max_streams, 0)
        text = "Streams beyond the cap, which have no series of their own"
        yield GaugeMetricFamily("flowshift_unlisted_streams", text, unlisted)

    def _gauges(self, connection: sqlite3.Connection) -> Iterator[Metric]:
        # Under the cap, streams that need attention come first, and the rest in a steady order.
        rows = connection.execute(
            f"SELECT name, {', '.join(column for _, column, _ in _STREAM_GAUGES)} FROM streams"
            " ORDER BY error IS NULL, open_alerts = '[]' AND coalesce(alerted_at, 0) < ?, name"
            " LIMIT ?",
            (time.time() - 3600, self._max_streams),
        ).fetchall()
        for place, (name, _, text) in enumerate(_STREAM_GAUGES, start=1):
            family = GaugeMetricFamily(f"flowshift_stream_{name}", text, labels=["stream"])
            for row in rows:
                if row[place] is not None:
                    family.add_metric([row[0]], row[place])
            yield family
