"""A small compacted topic that every instance reads: who has which stream, resets, and feedback.

    owner/PARTITION/        the address of the instance that last took the partition
    stream/PARTITION/NAME   the stream has state there; the earliest such record names its home
    reset/PARTITION/NAME    a request, which the owner deletes in the commit that carries it out
    rule/0/ID               a quiet window, or an alert that is expected

Only an owner writes the first two, and it does so in its transactions.
"""

import threading
import time
from collections import defaultdict
from contextlib import closing
from typing import Literal

from kafka import TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from flowshift.streamer.common.errors import UnavailableError
from flowshift.streamer.feedback.rules import LiveRules
from flowshift.streamer.kafka.clients import new_consumer, new_producer
from flowshift.streamer.kafka.offsets import Offsets
from flowshift.streamer.kafka.topics import Topics
from flowshift.streamer.settings import Settings

_PATIENCE_SECONDS = 20
_PUBLISH_SECONDS = 10


def directory_topic_of(settings: Settings) -> str:
    return f"{settings.group}-{settings.topic}-directory"


def directory_key(
    kind: Literal["owner", "stream", "reset", "rule"], partition: int, stream: str = ""
) -> bytes:
    return f"{kind}/{partition}/{stream}".encode()


class Directory:
    """One thread reads the topic. Others may call `home`, and use `owners` and `rules`."""

    def __init__(self, settings: Settings) -> None:
        self.topic = directory_topic_of(settings)
        self.owners: dict[int, str] = {}
        self.partitions: dict[str, list[int]] = {}  # for each stream; the first is its home
        self.partition_count = 0  # of the input
        self.resets: defaultdict[int, dict[str, int]] = defaultdict(dict)  # stream: offset
        self.rules = LiveRules(self._publish_rule)
        self._settings = settings
        self._heard_of = 0  # partitions, until they have been counted
        self._claimed_twice: set[str] = set()
        self._source = TopicPartition(self.topic, 0)
        self._patience = 3 * settings.session_timeout + _PATIENCE_SECONDS
        self._offsets = Offsets(settings)
        self._consumer = new_consumer(settings, fetch_max_wait_ms=100, max_poll_records=10_000)
        self._consumer.assign([self._source])

    @property
    def contested(self) -> set[str]:
        return {name for name in self._claimed_twice if len(self._claims(name)) > 1}

    def home(self, stream: str) -> int | None:
        return next(iter(self._claims(stream)), None)

    def streams_on(self, partition: int) -> set[str]:
        return {name for name, partitions in self.partitions.items() if partition in partitions}

    def read(self, timeout_ms: int = 0) -> None:
        highest = -1
        for record in self._consumer.poll(timeout_ms).get(self._source, ()):
            kind, _, rest = (record.key or b"").decode(errors="replace").partition("/")
            partition, _, stream = rest.partition("/")
            if partition.isascii() and partition.isdecimal():
                self._note(kind, int(partition), stream, record.value, record.offset)
                highest = max(highest, int(partition))
        self._count_partitions(highest + 1)

    def end(self) -> int:
        return self._offsets.span(self._source)[1]

    def has_read(self, end: int) -> bool:
        return (self._consumer.position(self._source, timeout_ms=1000) or 0) >= end

    def catch_up(self, stop: threading.Event, at_least: int = 1) -> None:
        """Read all that is written now. That means waiting out a dead instance's transaction.

        The caller knows the input to have `at_least` so many partitions.
        """
        self._count_partitions(at_least)
        end = self.end()
        deadline = time.monotonic() + self._patience
        while not self.has_read(end):
            if stop.is_set():
                raise KafkaTimeoutError("a request to stop, while taking over a partition")
            if time.monotonic() > deadline:
                raise KafkaTimeoutError(f"topic {self.topic} was not read to its end")
            self.read(timeout_ms=20)

    def close(self) -> None:
        with closing(self._offsets):
            self._consumer.close()

    def _publish_rule(self, name: str, value: bytes | None) -> None:
        seconds = _PUBLISH_SECONDS
        limits = {"max_block_ms": seconds * 1000, "bootstrap_timeout_ms": seconds * 1000}
        try:
            producer = new_producer(self._settings, **limits)
            try:
                producer.send(self.topic, value, directory_key("rule", 0, name), partition=0).get(
                    seconds
                )
            finally:
                producer.close(timeout=0)
        except KafkaError as error:
            raise UnavailableError(f"Kafka did not take the rule ({error}). Try again.") from error

    def _claims(self, stream: str) -> list[int]:
        """A topic that was made again may have lost partitions, whose streams begin afresh."""
        return [each for each in self.partitions.get(stream, ()) if each < self.partition_count]

    def _count_partitions(self, heard_of: int) -> None:
        self._heard_of = max(self._heard_of, heard_of)
        if self._heard_of > self.partition_count:
            self.partition_count = Topics(self._settings).partition_count(self._settings.topic)
            self._heard_of = 0

    def _note(
        self, kind: str, partition: int, stream: str, value: bytes | None, offset: int
    ) -> None:
        if kind == "owner" and value:
            self.owners[partition] = value.decode(errors="replace")
        elif kind == "reset" and value:
            self.resets[partition][stream] = offset
        elif kind == "reset":
            self.resets[partition].pop(stream, None)
        elif kind == "rule":
            self.rules.note(stream, value)
        elif kind == "stream":
            known = self.partitions.get(stream, [])
            kept = [other for other in known if value or other != partition]
            self.partitions[stream] = kept + [partition] * (bool(value) and partition not in kept)
            if len(self.partitions[stream]) > 1:
                self._claimed_twice.add(stream)
            else:
                self._claimed_twice.discard(stream)
            if not self.partitions[stream]:
                del self.partitions[stream]
