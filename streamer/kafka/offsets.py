"""Where partitions begin and end."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError

from flowshift.streamer.kafka.clients import new_consumer
from flowshift.streamer.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

_TIMEOUT_MS = 5_000


class Offsets:
    """Ends that count open transactions in, so that a reader up to there waits for their fate."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._consumer = new_consumer(settings, isolation_level="read_uncommitted")

    def span(self, partition: TopicPartition) -> tuple[int, int]:
        first = self._consumer.beginning_offsets([partition], _TIMEOUT_MS)[partition]
        return first, self._consumer.end_offsets([partition], _TIMEOUT_MS)[partition]

    def carry_on_from(self, source: TopicPartition, offset: int, on_gap: Callable[[], None]) -> int:
        """That offset, or the partition's first if it is no longer there."""
        first, end = self.span(source)
        if first <= offset <= end:
            return offset
        log.error(
            "Gap in %s/%d: offset %d was next, but the partition now runs from %d to %d",
            *(source.topic, source.partition, offset, first, end),
        )
        on_gap()
        return first

    def close(self) -> None:
        self._consumer.close()


class EndWatcher:
    """Follows the input's ends on its own thread, so that lag rises while the loop is stuck."""

    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        self.committed: Mapping[int, int] = {}  # the loop replaces this; it says what to watch
        self.latest: tuple[float, Mapping[int, int]] = 0.0, {}  # the clock before asking; the ends
        self.problem: str | None = None
        self.failed_at = time.monotonic()
        self._settings = settings
        self._topic = topic

    def lag(self) -> dict[int, int]:
        ends, committed = self.latest[1], self.committed
        return {
            number: max(ends[number] - committed[number], 0) for number in ends.keys() & committed
        }

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with new_consumer(self._settings, isolation_level="read_uncommitted") as consumer:
                    while not stop.wait(0.5):
                        self._look(consumer)
            except KafkaError as error:
                if self.problem is None:
                    log.warning("Kafka does not answer for topic %s: %s", self._topic, error)
                self.problem = f"Kafka does not answer for topic {self._topic}"
                self.failed_at = time.monotonic()
                stop.wait(1)

    def _look(self, consumer: Any) -> None:
        asked_at = time.time()
        partitions = [TopicPartition(self._topic, number) for number in self.committed or [0]]
        ends = consumer.end_offsets(partitions, _TIMEOUT_MS)
        self.latest = asked_at, {source.partition: end for source, end in ends.items()}
        if self.problem:
            log.info("Kafka answers again for topic %s", self._topic)
        self.problem = None
