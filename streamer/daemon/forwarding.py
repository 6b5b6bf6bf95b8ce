"""Records on their way to the partition that has their stream's state.

They go through a topic with as many partitions as the input. The sender writes them in the
transaction that commits its offset. The receiver saves its position with its state.
"""

import logging
from collections.abc import Iterator
from typing import Any

from kafka import TopicPartition

from flowshift.core.errors import StateError
from flowshift.streamer.daemon.waiting import KeptRecord
from flowshift.streamer.kafka import chunks
from flowshift.streamer.kafka.clients import new_consumer
from flowshift.streamer.kafka.stage import Outbox, Record, State
from flowshift.streamer.pipeline.formats import decode, encode
from flowshift.streamer.settings import Settings
from flowshift.streamer.store.entries import Changes, packed, unpacked

log = logging.getLogger(__name__)

_KEY = "#inbox"


def forwarded_topic_of(settings: Settings) -> str:
    return f"{settings.group}-{settings.topic}-forwarded"


def forward(outbox: Outbox, topic: str, partition: int, record: Record) -> None:
    """In chunks, as the input topic may allow larger records than this one."""
    value = packed(KeptRecord.of(record).to_bytes())
    for key, chunk in chunks.split(f"{record.partition}.{record.offset}", value):
        outbox.send(topic, key, chunk, partition=partition, urgent=True)


class Inbox:
    """One partition's place in the topic."""

    def __init__(self, state: State) -> None:
        self.position = 0
        self.has_moved = False
        self._chunks: dict[bytes, bytes] = {}  # of records that have not come whole yet
        if saved := state.get(_KEY):
            self.position, self._chunks = decode(saved, tuple[int, dict[bytes, bytes]], _KEY)

    def open(self, records: list[Any], position: int) -> Iterator[KeptRecord]:
        self.has_moved |= position != self.position
        self.position = position
        for record in records:
            key = record.key or b""
            self._chunks[key] = record.value or b""
            if key.startswith(b"0/"):  # a record's last chunk
                try:
                    yield self._joined(key[1:])
                except StateError as error:
                    log.error("Skipping %s at offset %d: %s", record.topic, record.offset, error)

    def checkpoint(self) -> Changes:
        has_moved, self.has_moved = self.has_moved, False
        return {_KEY: encode((self.position, self._chunks))} if has_moved else {}

    def _joined(self, suffix: bytes) -> KeptRecord:
        joiner, joined = chunks.Joiner(), None
        for key in [key for key in self._chunks if key.endswith(suffix)]:
            joined = joiner.add(key, self._chunks.pop(key))
        value = joined[1] if joined else None
        if not isinstance(value, bytes):
            raise value or StateError("flowshift did not write it")
        return KeptRecord.from_bytes(unpacked(value))


class InboxReader:
    """Reads the inboxes of an instance's partitions."""

    def __init__(self, settings: Settings) -> None:
        self.topic = forwarded_topic_of(settings)
        self._consumer = new_consumer(settings, fetch_max_wait_ms=100, max_poll_records=10_000)
        self._sources: dict[int, TopicPartition] = {}

    def start(self, partition: int, position: int) -> None:
        self._sources[partition] = source = TopicPartition(self.topic, partition)
        self._consumer.assign(list(self._sources.values()))
        self._consumer.seek(source, position)

    def stop(self, partition: int) -> None:
        del self._sources[partition]
        self._consumer.assign(list(self._sources.values()))

    def read(self) -> Iterator[tuple[int, list[Any], int]]:
        """Each partition, its new records, and the position after them and any markers."""
        batches = self._consumer.poll(0) if self._sources else {}
        for partition, source in self._sources.items():
            records = batches.get(source, [])
            position = self._consumer.position(source, 0)
            if position is not None or records:
                yield partition, records, records[-1].offset + 1 if position is None else position

    def close(self) -> None:
        self._consumer.close()
