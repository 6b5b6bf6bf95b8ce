"""Reads the alerts topic for one receiver, in a consumer group of its own.

The committed offset is the whole retry queue: it moves only past alerts that are dealt with.
"""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Event
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.errors import CommitFailedError, KafkaError, RebalanceInProgressError
from prometheus_client import CollectorRegistry

from flowshift.streamer.alerts.alertmanager import Alertmanager
from flowshift.streamer.alerts.backlog import Backlog
from flowshift.streamer.alerts.delivery import Delivery
from flowshift.streamer.alerts.metrics import DeliveryMetrics, ReceiverMetrics
from flowshift.streamer.alerts.receiver import TIMEOUT_SECONDS
from flowshift.streamer.alerts.settings import (
    HOW_TO_MAKE_A_KEY,
    LEAST_KEY_BYTES,
    DeliverySettings,
)
from flowshift.streamer.alerts.webhook import Webhook
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.kafka.repairs import finish_rebalance

log = logging.getLogger(__name__)

_QUEUE_LENGTH = 1000
_TIMEOUT_MS = 10_000
# Whatever detection is allowed, a slow receiver must not cost the worker its place in the group.
_MAX_POLL_INTERVAL_MS = int(10 * TIMEOUT_SECONDS * 1000)


@dataclass
class _Bookmark:
    """How far one partition is."""

    resumed_at: int  # earlier alerts were dealt with before
    read_to: int
    committed: int | None = None


class _Revocations(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, so it only takes note."""

    def __init__(self, consumer: Any) -> None:
        self.partitions: SimpleQueue[int] = SimpleQueue()
        self._consumer = consumer

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        for partition in revoked:
            self.partitions.put(partition.partition)
        finish_rebalance(self._consumer)

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        pass


class DeliveryWorker:
    def __init__(
        self,
        name: str,
        backlog: Backlog,
        metrics: ReceiverMetrics,
        topic: str,
        new_consumer: Callable[[], Any],
        max_delay: float,
    ) -> None:
        self.name = name
        self._backlog = backlog
        self._metrics = metrics
        self._topic = topic
        self._new_consumer = new_consumer
        self._max_delay = max_delay
        self._bookmarks: dict[int, _Bookmark] = {}

    def run(self, stop: Event) -> None:
        with closing(self._backlog.receiver):
            while not stop.is_set():
                try:
                    self._consume(stop)
                except Exception as error:  # whatever it was, the alerts are still owed
                    expected = isinstance(error, KafkaError | UserError)
                    log.warning("%s starts over: %r", self.name, error, exc_info=not expected)
                    self._metrics.up.set(0)
                    self._metrics.failures.inc()
                    stop.wait(2)
                for partition in list(self._bookmarks):
                    self._leave(partition)

    def _consume(self, stop: Event) -> None:
        consumer = self._new_consumer()
        revocations = _Revocations(consumer)
        try:
            consumer.subscribe([self._topic], listener=revocations)
            while not stop.is_set():
                batches = consumer.poll(timeout_ms=0 if self._backlog.ready else 500)
                while not revocations.partitions.empty():
                    self._leave(revocations.partitions.get())
                assigned = consumer.assignment()
                for partition in assigned:
                    if partition.partition in self._bookmarks:
                        self._read(batches.get(partition, ()))
                    else:
                        self._enter(consumer, partition)
                full = len(self._backlog) >= _QUEUE_LENGTH
                (consumer.pause if full else consumer.resume)(*assigned)
                self._backlog.work(1, any(self._is_recalling(consumer, each) for each in assigned))
                self._commit(consumer)
                self._metrics.up.set(not self._backlog.failing)
        finally:
            consumer.close(autocommit=False, timeout_ms=2000)

    def _enter(self, consumer: Any, partition: Any) -> None:
        def offset_at(seconds_ago: float) -> int:
            end = consumer.end_offsets([partition], _TIMEOUT_MS)[partition]
            moment = max(time.time() - seconds_ago, 0) * 1000
            found = consumer.offsets_for_times({partition: moment}, _TIMEOUT_MS)[partition]
            return int(end if found is None else found.offset)

        saved = consumer.committed(partition, metadata=True, timeout_ms=_TIMEOUT_MS)
        if saved is None:
            # A new receiver is not paged for all that the topic still holds.
            resume = offset_at(self._max_delay)
        else:
            resume = saved.offset
            self._backlog.adopt(partition.partition, saved.metadata or "")
            if resume < consumer.beginning_offsets([partition], _TIMEOUT_MS)[partition]:
                log.warning("%s: retention has removed records that it had yet to read", self.name)
        memory = self._backlog.receiver.memory_seconds
        start = min(resume, offset_at(memory)) if memory and saved else resume
        consumer.seek(partition, start)
        self._bookmarks[partition.partition] = _Bookmark(resume, start)

    def _is_recalling(self, consumer: Any, partition: Any) -> bool:
        """By the position, since transaction markers take up offsets too."""
        bookmark = self._bookmarks[partition.partition]
        if bookmark.read_to >= bookmark.resumed_at:
            return False
        return (consumer.position(partition, timeout_ms=1000) or 0) < bookmark.resumed_at

    def _leave(self, partition: int) -> None:
        self._bookmarks.pop(partition, None)
        self._backlog.forget(partition)

    def _read(self, records: Iterable[Any]) -> None:
        for record in records:
            bookmark = self._bookmarks[record.partition]
            if record.offset < bookmark.read_to:  # the topic was deleted and made again
                bookmark.resumed_at = 0
            bookmark.read_to = record.offset + 1
            is_new = record.offset >= bookmark.resumed_at
            try:
                delivery = Delivery.from_record(record)
            except ValueError as error:
                if is_new:
                    self._metrics.unreadable.inc()
                    where = f"{self._topic}[{record.partition}] offset {record.offset}"
                    log.error("%s: %s is not an alert: %s", self.name, where, error)
                continue
            if is_new:
                self._backlog.add(delivery)
            elif delivery.alert.resolves or not delivery.history:
                self._backlog.receiver.recall(delivery)

    def _commit(self, consumer: Any) -> None:
        offsets = {}
        for partition, bookmark in self._bookmarks.items():
            waiting = self._backlog.first_offset(partition)
            offset = max(bookmark.read_to, bookmark.resumed_at) if waiting is None else waiting
            if offset != bookmark.committed:
                note = self._backlog.note(partition)
                offsets[TopicPartition(self._topic, partition)] = OffsetAndMetadata(
                    offset, note, -1
                )
        if not offsets:
            return
        try:
            consumer.commit(offsets, timeout_ms=_TIMEOUT_MS)
        except (CommitFailedError, RebalanceInProgressError):
            return  # the next poll rejoins the group; at worst an alert is sent twice
        for topic_partition, committed in offsets.items():
            self._bookmarks[topic_partition.partition].committed = committed.offset


def delivery_workers(
    settings: DeliverySettings,
    *,
    topic: str,
    group: str,
    new_consumer: Callable[..., Any],
    registry: CollectorRegistry,
) -> list[DeliveryWorker]:
    """One worker for each receiver. `new_consumer` takes a group id, and the client's options."""
    families = DeliveryMetrics(registry)

    def worker(name: str) -> DeliveryWorker:
        chosen, metrics = settings.receivers[name], families.of(name)
        if chosen.has_short_key():
            log.warning(
                "The secret of %s has under %d bytes, and could be guessed; %s",
                *(name, LEAST_KEY_BYTES, HOW_TO_MAKE_A_KEY),
            )
        is_webhook = chosen.kind != "alertmanager"
        receiver = Webhook(chosen) if is_webhook else Alertmanager(chosen, settings.firing_for)
        return DeliveryWorker(
            f"deliver-{name}",
            Backlog(name, receiver, metrics),
            metrics,
            topic,
            lambda: new_consumer(
                f"{group}-deliver-{name}", max_poll_interval_ms=_MAX_POLL_INTERVAL_MS
            ),
            settings.max_delay.total_seconds(),
        )

    return [worker(name) for name in settings.receivers]
