"""Sending periods to flowshift's topic from a Python program."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from kafka.errors import KafkaError

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.kafka.clients import check_connection, new_producer
from flowshift.streamer.kafka.settings import KafkaSettings
from flowshift.streamer.kafka.topics import Topics
from flowshift.streamer.records.encode import DEFAULT_RECORD_BYTES, encode_period
from flowshift.streamer.records.names import DEFAULT_STREAM, clean_names

__all__ = ["FlowProducer", "KafkaSettings"]

_MAX_UNSENT_BYTES = 32 * 2**20


class FlowProducer:
    """Sends each stream's periods in order, in as many records as each needs.

    Sending goes on in the background. `flush`, and leaving the `with` block, wait for the broker.
    Once a record has failed, every call raises UserError, so that a gap cannot pass unnoticed.
    """

    def __init__(
        self,
        kafka: str | KafkaSettings = "localhost:9092",
        topic: str = "flows",
        *,
        binary: bool = True,
        max_record_bytes: int = DEFAULT_RECORD_BYTES,
    ) -> None:
        if isinstance(kafka, str):
            kafka = KafkaSettings.model_validate({"bootstrap_servers": kafka})
        self.records = 0
        self._topic = topic
        self._binary = binary
        self._max_bytes = max_record_bytes
        self._unsent_bytes = 0
        self._failures: list[BaseException] = []
        check_connection(kafka)
        try:
            Topics(kafka).ensure(topic)
            self._producer = new_producer(
                kafka,
                enable_idempotence=True,  # so that a retry neither repeats nor reorders
                compression_type="lz4",
                max_request_size=max_record_bytes + 2**16,
            )
        except KafkaError as error:
            raise self._failed(error) from error

    def send(
        self,
        period: Period | str,
        flows: Flows | Iterable[Sequence[Any]],
        stream: str = DEFAULT_STREAM,
    ) -> None:
        """Send (source, target, count) triples, or `Flows`. Bad ones raise FlowError."""
        flows = flows if isinstance(flows, Flows) else Flows.from_triples(flows)
        key = clean_names([stream], "stream")[0].encode()
        for value in encode_period(period, flows, binary=self._binary, max_bytes=self._max_bytes):
            self._check()
            try:
                self._producer.send(self._topic, value, key).add_errback(self._failures.append)
            except KafkaError as error:
                self._failures.append(error)
                self._check()
            self.records += 1
            self._unsent_bytes += len(value)
            if self._unsent_bytes > _MAX_UNSENT_BYTES:  # the client's own queue has no bound
                self.flush()

    def flush(self) -> None:
        self._producer.flush()
        self._unsent_bytes = 0
        self._check()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._producer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self) -> None:
        if self._failures:
            raise self._failed(self._failures[0]) from self._failures[0]

    def _failed(self, error: BaseException) -> UserError:
        return UserError(f"Kafka did not take the records for topic {self._topic}: {error}")
