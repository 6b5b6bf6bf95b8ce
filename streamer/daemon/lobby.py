"""Records that wait, in a partition's state, for earlier ones that other partitions may hold."""

import logging
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from flowshift.core.data.periods import Period, instant
from flowshift.core.errors import StateError
from flowshift.streamer.daemon.letters import Letter
from flowshift.streamer.kafka.stage import Record, State
from flowshift.streamer.store.entries import packed
from flowshift.streamer.store.keys import Key, key_of
from flowshift.streamer.store.recorder import Recorder

log = logging.getLogger(__name__)


class _Ticket(NamedTuple):
    timestamp: int
    instant: int  # of its period, for records that were sent in the same millisecond
    partition: int
    offset: int

    def __str__(self) -> str:
        return ".".join(map(str, self))


class Lobby:
    """A stream's records leave by timestamp, but those of one partition in their own order."""

    def __init__(self, state: State, recorder: Recorder, keys: Iterable[Key]) -> None:
        self.streams: dict[str, dict[int, deque[_Ticket]]] = {}  # then by where the record came
        self.size = 0
        self._state, self._recorder = state, recorder
        saved = [(_Ticket(*map(int, k.item.split("."))), k) for k in keys if k.kind == "lobby"]
        for ticket, key in sorted(saved, key=lambda each: each[0].offset):
            self._queue(key.stream, ticket)

    def add(self, name: str, record: Record, period: Period) -> None:
        ticket = _Ticket(record.timestamp, instant(period), record.partition, record.offset)
        self._recorder.put("lobby", name, ticket, packed(Letter.of(record).to_bytes()))
        self._queue(name, ticket)

    def has_any_from(self, name: str, partition: int) -> bool:
        return partition in self.streams.get(name, ())

    def latest(self, name: str) -> int:
        """The timestamp that lets at least the first record of each partition leave."""
        ends = (end for queue in self.streams[name].values() for end in (queue[0], queue[-1]))
        return max(ends).timestamp

    def first(self, name: str) -> Letter | None:
        while name in self.streams:
            key = key_of("lobby", name, self._next(name))
            try:
                return Letter.from_bytes(self._recorder.read(key, self._state.get) or b"")
            except StateError as error:
                log.error("Stream %r has lost a record that was waiting: %s", name, error)
                self.remove_first(name)
        return None

    def remove_first(self, name: str) -> None:
        ticket, queues = self._next(name), self.streams[name]
        self._recorder.put("lobby", name, ticket, None)
        self.size -= 1
        queues[ticket.partition].popleft()
        if not queues[ticket.partition]:
            del queues[ticket.partition]
        if not queues:
            del self.streams[name]

    def _next(self, name: str) -> _Ticket:
        return min(queue[0] for queue in self.streams[name].values())

    def _queue(self, name: str, ticket: _Ticket) -> None:
        self.streams.setdefault(name, {}).setdefault(ticket.partition, deque()).append(ticket)
        self.size += 1
