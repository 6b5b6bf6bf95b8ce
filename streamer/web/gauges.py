"""The streams' gauges, which are read from the store at each scrape."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from flowshift.streamer.store.reading.reader import Listed, read_store
from flowshift.streamer.store.reading.streams import StreamRow

_LATELY_SECONDS = 3600


def _seconds(row: StreamRow, microseconds: int | None) -> float | None:
    is_dated = isinstance(row.last_period, str)
    return microseconds / 1e6 if is_dated and microseconds is not None else None


# Each gauge's help and its value. None gives no sample.
_GAUGES: dict[str, tuple[str, Callable[[StreamRow], float | None]]] = {
    "score": ("DMS score of the last period, in bits", lambda row: row.score),
    "segment": ("Number of the open segment", lambda row: row.segment),
    "warm_up_ratio": (
        "Progress of the warm-up; events are raised once it is 1",
        lambda row: row.warm_up,
    ),
    "volume": ("Total flow of the last period", lambda row: row.total),
    "stopped": ("1 if the stream's state cannot be used", lambda row: row.error is not None),
    "silent": ("1 while a silent alert is open", lambda row: row.is_silent),
    "open_alerts": ("Alerts whose incidents are open", lambda row: row.open_count),
    "last_period_timestamp_seconds": (
        "Start of the last period",
        lambda row: _seconds(row, row.last_instant),
    ),
    "period_length_seconds": (
        "Usual gap between periods",
        lambda row: _seconds(row, row.period_step),
    ),
    "last_update_timestamp_seconds": (
        "When the last period was taken in",
        lambda row: row.updated_at,
    ),
    "last_change_timestamp_seconds": (
        "When a live change was raised, if it stands",
        lambda row: row.alerted_at,
    ),
    "last_model_failure_timestamp_seconds": (
        "When the model last failed",
        lambda row: row.failed_at,
    ),
}


class StreamGauges(Collector):
    def __init__(self, store_path: Path, max_streams: int) -> None:
        self._store_path = store_path
        self._max_streams = max_streams

    def collect(self) -> Iterator[Metric]:
        with read_store(self._store_path) as store:
            counts = Counter(map(_state, store.listed()))
            rows = store.needing_attention_first(self._max_streams, time.time() - _LATELY_SECONDS)
        family = GaugeMetricFamily("flowshift_streams", "Streams held here", labels=["state"])
        for state in ("warming_up", "watching", "stopped"):
            family.add_metric([state], counts[state])
        yield family
        text = "Streams beyond the cap, which have no series of their own"
        yield GaugeMetricFamily("flowshift_unlisted_streams", text, counts.total() - len(rows))
        for name, (text, read) in _GAUGES.items():
            family = GaugeMetricFamily(f"flowshift_stream_{name}", text, labels=["stream"])
            for row in rows:
                if (value := read(row)) is not None:
                    family.add_metric([row.name], value)
            yield family


def _state(stream: Listed) -> str:
    return "stopped" if stream.is_stopped else "watching" if stream.is_warm else "warming_up"
