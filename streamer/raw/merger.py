"""Puts the pieces from all partitions in order of arrival, and closes periods in that order."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Literal, Self

import msgspec

from flowshift.streamer.raw.partials import Partial, Piece, Span
from flowshift.streamer.raw.tally import Tally
from flowshift.streamer.raw.windows import Rule, SavedWindows, Windows
from flowshift.streamer.records.limits import MAX_STREAMS

Fate = Literal["used", "late", "stray", "too_many_streams"]

_PIECE = msgspec.msgpack.Decoder(Piece)


@dataclass(frozen=True)
class Outcome:
    """A period that closed, or events that are set aside."""

    fate: Fate
    stream: str
    span: Span
    events: int
    tally: Tally


class _Saved(msgspec.Struct):
    version: Literal[1]
    rule: Rule
    clock: int | None
    marks: dict[int, int]
    waiting: dict[int, list[bytes]]
    streams: dict[str, SavedWindows]


class Merger:
    """The same partials always give the same outcomes, which is how its journal is replayed."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self.clock: int | None = None  # every partition has sent all that arrived before this
        self._marks: dict[int, int] = {}
        # Pieces from partitions that are ahead of the others, by arrival. Packed, to stay small.
        self._waiting: dict[int, list[bytes]] = {}
        self._arrivals: list[int] = []  # a heap of those keys
        self._streams: dict[str, Windows] = {}
        self._alarms: list[tuple[float, str]] = []  # a heap, which may hold outdated entries
        self._alarm_of: dict[str, float] = {}
        self.open_periods = 0

    def add(self, partial: Partial) -> Iterator[Outcome]:
        for piece in partial.pieces:
            if piece.arrival not in self._waiting:
                self._waiting[piece.arrival] = []
                heapq.heappush(self._arrivals, piece.arrival)
            self._waiting[piece.arrival].append(msgspec.msgpack.encode(piece))
        if partial.mark is not None:
            self._marks[partial.partition] = partial.mark
        if all(partition in self._marks for partition in range(partial.partitions)):
            yield from self._advance(min(map(self._marks.__getitem__, range(partial.partitions))))

    def follow(self, rule: Rule) -> None:
        self._rule = rule
        for stream in self._streams:
            self._set_alarm(stream)

    def _advance(self, mark: int) -> Iterator[Outcome]:
        while self._arrivals and self._arrivals[0] < mark:
            arrival = heapq.heappop(self._arrivals)
            yield from self._move_clock(arrival)
            for packed in self._waiting.pop(arrival):
                piece = _PIECE.decode(packed)
                if (fate := self._place(piece)) != "used":
                    tally = Tally()
                    tally.add(piece.sources, piece.targets, piece.counts)
                    yield Outcome(fate, piece.stream, piece.span, piece.events, tally)
        yield from self._move_clock(mark)

    def _place(self, piece: Piece) -> Fate:
        windows = self._streams.get(piece.stream)
        if windows is None:
            if len(self._streams) >= MAX_STREAMS:
                return "too_many_streams"
            windows = self._streams[piece.stream] = Windows()
        before = len(windows)
        if not windows.add(piece, self.clock or 0, self._rule):
            return "late"
        self.open_periods += len(windows) - before
        self._set_alarm(piece.stream)
        return "used"

    def _move_clock(self, time: int) -> Iterator[Outcome]:
        self.clock = now = time if self.clock is None else max(self.clock, time)
        while self._alarms and self._alarms[0][0] <= now:
            alarm, stream = heapq.heappop(self._alarms)
            if self._alarm_of.get(stream) != alarm:
                continue
            del self._alarm_of[stream]
            windows = self._streams[stream]
            while windows.due(self._rule) <= now:
                window, stray = windows.close()
                self.open_periods -= 1
                fate: Fate = "stray" if stray else "used"
                yield Outcome(fate, stream, window.span, window.events, window.tally)
            self._set_alarm(stream)

    def _set_alarm(self, stream: str) -> None:
        due = self._streams[stream].due(self._rule)
        if due < self._alarm_of.get(stream, inf):
            self._alarm_of[stream] = due
            heapq.heappush(self._alarms, (due, stream))

    def to_bytes(self) -> bytes:
        streams = {name: windows.save() for name, windows in self._streams.items()}
        saved = _Saved(1, self._rule, self.clock, self._marks, self._waiting, streams)
        return msgspec.msgpack.encode(saved)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        saved = msgspec.msgpack.decode(data, type=_Saved)
        merger = cls(saved.rule)
        merger.clock, merger._marks, merger._waiting = saved.clock, saved.marks, saved.waiting
        merger._arrivals = sorted(saved.waiting)
        merger._streams = {name: Windows.load(one) for name, one in saved.streams.items()}
        merger.open_periods = sum(map(len, merger._streams.values()))
        merger.follow(saved.rule)
        return merger
