"""Writes records and input offsets in one transaction, within a time limit."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from flowshift.streamer.kafka.clients import new_producer
from flowshift.streamer.kafka.settings import KafkaSettings
from flowshift.streamer.kafka.stage import Outgoing

_SLOWEST_BYTES_PER_SECOND = 4 << 20
_BROKER_MAX_SECONDS = 900
_FLUSH_BYTES = 16 << 20
_SECONDS_TO_STOP = 8


class Transactions:
    """After any error, close this and make another: kafka-python 3.0 would carry the offsets of
    a failed transaction into the next. The new one first settles what its namesake left open.
    """

    def __init__(self, settings: KafkaSettings, name: str, stop: threading.Event) -> None:
        self._settings = settings
        self._name = name
        self._stop = stop
        # A transaction that a dead instance left open holds readers back for this long.
        self._open(3 * settings.session_timeout)

    def _open(self, seconds: float) -> None:
        self._seconds = min(seconds, _BROKER_MAX_SECONDS)
        self._producer = new_producer(
            self._settings,
            transactional_id=self._name,
            transaction_timeout_ms=int(self._seconds * 1000),
            batch_size=256 << 10,
            retry_backoff_ms=10,  # a transaction that follows another closely is retried once
        )
        try:
            self._in_time(self._producer.init_transactions)
        except KafkaError:
            self.close()
            raise

    def commit(
        self,
        records: Iterable[Outgoing],
        size: int,
        offsets: Mapping[TopicPartition, OffsetAndMetadata],
        membership: Any,
    ) -> None:
        """The broker refuses the offsets, and so everything, if `membership` is out of date."""
        if self._seconds < min(size / _SLOWEST_BYTES_PER_SECOND, _BROKER_MAX_SECONDS):
            self.close()
            self._open(2 * size / _SLOWEST_BYTES_PER_SECOND)
        producer = self._producer

        def transact() -> None:
            producer.begin_transaction()
            _send(producer, records)
            producer.send_offsets_to_transaction(offsets, membership)
            producer.commit_transaction()

        self._in_time(transact)

    def close(self) -> None:
        # `close` flushes first, and gives up without stopping the sender if that times out.
        self._producer._sender.force_close()
        with suppress(KafkaError):
            self._producer.close(timeout=1)

    def _in_time(self, work: Callable[[], None]) -> None:
        """kafka-python waits for a transaction's replies for ever, so another thread does."""
        outcome: Future[None] = Future()

        def attempt() -> None:
            try:
                work()
                outcome.set_result(None)
            except ValueError as error:  # a partition that the producer has yet to hear of
                outcome.set_exception(KafkaError(error))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, name="transaction", daemon=True).start()
        deadline = time.monotonic() + self._seconds + 5
        while not wait([outcome], timeout=0.2).done:
            if self._stop.is_set():
                deadline = min(deadline, time.monotonic() + _SECONDS_TO_STOP)
            if time.monotonic() > deadline:
                raise KafkaTimeoutError("a transaction got no answer in time")
        outcome.result()


def _send(producer: Any, records: Iterable[Outgoing]) -> None:
    """Returns once the broker has them all, and buffers only so much meanwhile."""
    sent, buffered = [], 0
    for topic, key, value, headers, partition, timestamp_ms in records:
        sent.append(producer.send(topic, value, key, list(headers), partition, timestamp_ms))
        buffered += len(value or b"")
        if buffered > _FLUSH_BYTES:
            producer.flush()
            buffered = 0
    producer.flush()
    for future in sent:
        future.get()
