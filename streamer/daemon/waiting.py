"""Records that wait, in a partition's state, for earlier ones that other partitions may hold."""

import logging
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Self

from flowshift.core.data.periods import Period, instant
from flowshift.core.errors import StateError
from flowshift.streamer.kafka.stage import Record, State
from flowshift.streamer.pipeline.formats import decode, encode
from flowshift.streamer.store.entries import packed
from flowshift.streamer.store.keys import key_of
from flowshift.streamer.store.recorder import Recorder

log = logging.getLogger(__name__)


class KeptRecord(NamedTuple):
    """An input record that waits, or is passed on, with where and when it came."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]]

    @classmethod
    def of(cls, record: Record) -> Self:
        headers = [(name, text or b"") for name, text in record.headers]
        place = record.topic, record.partition, record.offset
        return cls(*place, record.timestamp, record.key, record.value, headers)

    def to_bytes(self) -> bytes:
        return encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return decode(data, cls, "a record that was waiting")


class _Place(NamedTuple):
    timestamp: int
    instant: int  # of its period, for records that were sent in the same millisecond
    partition: int
    offset: int

    def __str__(self) -> str:
        return ".".join(map(str, self))


class WaitingRecords:
    """A stream's records leave by timestamp, but those of one partition in their own order."""

    def __init__(self, state: State, recorder: Recorder) -> None:
        self.streams: dict[str, dict[int, deque[_Place]]] = {}  # then by where the record came
        self.size = 0
        self._state, self._recorder = state, recorder
        keys = recorder.store.keys_of_kind(state.partition, "record")
        saved = [(_Place(*map(int, key.item.split("."))), key) for key in keys]
        for place, key in sorted(saved, key=lambda each: each[0].offset):
            self._queue(key.stream, place)

    def add(self, name: str, record: Record, period: Period) -> None:
        place = _Place(record.timestamp, instant(period), record.partition, record.offset)
        self._recorder.put("record", name, place, packed(KeptRecord.of(record).to_bytes()))
        self._queue(name, place)

    def has_any_from(self, name: str, partition: int) -> bool:
        return partition in self.streams.get(name, ())

    def latest(self, name: str) -> int:
        """The timestamp that lets at least the first record of each partition leave."""
        ends = (end for queue in self.streams[name].values() for end in (queue[0], queue[-1]))
        return max(ends).timestamp

    def first(self, name: str) -> KeptRecord | None:
        while name in self.streams:
            key = key_of("record", name, self._next(name))
            try:
                return KeptRecord.from_bytes(self._recorder.read(key, self._state.get) or b"")
            except StateError as error:
                log.error("Stream %r has lost a record that was waiting: %s", name, error)
                self.remove_first(name)
        return None

    def remove_first(self, name: str) -> None:
        place, queues = self._next(name), self.streams[name]
        self._recorder.put("record", name, place, None)
        self.size -= 1
        queues[place.partition].popleft()
        if not queues[place.partition]:
            del queues[place.partition]
        if not queues:
            del self.streams[name]

    def _next(self, name: str) -> _Place:
        return min(queue[0] for queue in self.streams[name].values())

    def _queue(self, name: str, place: _Place) -> None:
        self.streams.setdefault(name, {}).setdefault(place.partition, deque()).append(place)
        self.size += 1
