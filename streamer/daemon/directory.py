"""A small compacted topic that every instance reads: who has which stream, and resets to be made.

    owner/PARTITION/        the address of the instance that last took the partition
    stream/PARTITION/NAME   the stream has state there; the earliest such record names its home
    reset/PARTITION/NAME    a request, which the owner deletes in the commit that carries it out

Only an owner writes the first two, and it does so in its transactions.
"""

import threading
import time
from collections import defaultdict
from contextlib import closing
from typing import Literal

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

from flowshift.streamer.kafka.clients import new_consumer
from flowshift.streamer.kafka.offsets import Offsets
from flowshift.streamer.settings import Settings

_PATIENCE_SECONDS = 20


def directory_topic_of(settings: Settings) -> str:
    return f"{settings.group}-{settings.topic}-directory"


def directory_key(
    kind: Literal["owner", "stream", "reset"], partition: int, stream: str = ""
) -> bytes:
    return f"{kind}/{partition}/{stream}".encode()


class Directory:
    """One thread reads the topic. Others may call `owner` and `addresses`."""

    def __init__(self, settings: Settings) -> None:
        self.topic = directory_topic_of(settings)
        self.owners: dict[int, str] = {}
        self.partitions: dict[str, list[int]] = {}  # for each stream; the first is its home
        self.contested: set[str] = set()  # streams with more than one
        self.resets: defaultdict[int, dict[str, int]] = defaultdict(dict)  # stream: offset
        self._source = TopicPartition(self.topic, 0)
        self._patience = 3 * settings.session_timeout + _PATIENCE_SECONDS
        self._offsets = Offsets(settings)
        self._consumer = new_consumer(settings, fetch_max_wait_ms=100, max_poll_records=10_000)
        self._consumer.assign([self._source])

    def home(self, stream: str) -> int | None:
        return next(iter(self.partitions.get(stream, ())), None)

    def streams_on(self, partition: int) -> set[str]:
        return {name for name, partitions in self.partitions.items() if partition in partitions}

    def owner(self, stream: str) -> str | None:
        home = self.home(stream)
        return None if home is None else self.owners.get(home)

    def addresses(self) -> set[str]:
        return set(self.owners.copy().values())

    def read(self, timeout_ms: int = 0) -> None:
        for record in self._consumer.poll(timeout_ms).get(self._source, ()):
            kind, _, rest = (record.key or b"").decode(errors="replace").partition("/")
            partition, _, stream = rest.partition("/")
            if partition.isascii() and partition.isdecimal():
                self._note(kind, int(partition), stream, record.value, record.offset)

    def catch_up(self, stop: threading.Event) -> None:
        """Read all that is written now. That means waiting out a dead instance's transaction."""
        _, end = self._offsets.span(self._source)
        deadline = time.monotonic() + self._patience
        while (self._consumer.position(self._source, timeout_ms=1000) or 0) < end:
            if stop.is_set():
                raise KafkaTimeoutError("a request to stop, while taking over a partition")
            if time.monotonic() > deadline:
                raise KafkaTimeoutError(f"topic {self.topic} was not read to its end")
            self.read(timeout_ms=20)

    def close(self) -> None:
        with closing(self._offsets):
            self._consumer.close()

    def _note(
        self, kind: str, partition: int, stream: str, value: bytes | None, offset: int
    ) -> None:
        if kind == "owner" and value:
            self.owners[partition] = value.decode(errors="replace")
        elif kind == "reset" and value:
            self.resets[partition][stream] = offset
        elif kind == "reset":
            self.resets[partition].pop(stream, None)
        elif kind == "stream":
            known = self.partitions.get(stream, [])
            kept = [other for other in known if value or other != partition]
            self.partitions[stream] = kept + [partition] * (bool(value) and partition not in kept)
            if len(self.partitions[stream]) > 1:
                self.contested.add(stream)
            else:
                self.contested.discard(stream)
            if not self.partitions[stream]:
                del self.partitions[stream]
