"""Puts the pieces from all partitions in order of arrival, and closes periods in that order."""

import heapq
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Literal, Self

import msgspec

from flowshift.streamer.raw.pages import Pages
from flowshift.streamer.raw.partials import Partial, PeriodSpan, Piece
from flowshift.streamer.raw.sampling import KnownRate, Rates
from flowshift.streamer.raw.tally import Tally
from flowshift.streamer.raw.waiting import WaitingPieces
from flowshift.streamer.raw.windows import ClosingRule, SavedWindows, Windows
from flowshift.streamer.records.limits import MAX_STREAMS

Fate = Literal["used", "late", "stray", "too_many_streams"]

# Beyond this, the pieces that wait are put away; and so are the periods that wait for older ones.
MEMORY_BYTES = 8 << 20
_LEAST_PAGE_BYTES = 2048
_STEP_BYTES = 8 << 20  # of pages; journals are replayed by this, so it cannot simply change
_IDLE_STREAM_SECONDS = 86_400


@dataclass(frozen=True)
class MergeOutcome:
    """A period that closed, or events that are set aside."""

    fate: Fate
    stream: str
    span: PeriodSpan
    events: int
    tally: Tally


class _Saved(msgspec.Struct):
    version: Literal[1, 2]
    rule: ClosingRule
    clock: int | None
    marks: dict[int, int]
    waiting: dict[int, list[bytes]]
    streams: dict[str, SavedWindows]
    pages_written: int = 0
    put_away: list[tuple[int, int]] = []
    rates: dict[str, KnownRate] = {}
    mark: int | None = None


class Merger:
    """The same calls always give the same outcomes, which is how its journal is replayed."""

    def __init__(self, rule: ClosingRule, pages: Pages) -> None:
        self.clock: int | None = None  # all that arrived before this has been placed
        self.is_behind = False  # it needs pages to go on, and `resume` reads those
        self.open_periods = 0
        self._rule, self._pages = rule, pages
        self._marks: dict[int, int] = {}
        self._mark: int | None = None  # every partition has sent all that arrived before this
        self._waiting = WaitingPieces(pages, {}, [])
        self._rates = Rates({})
        self._streams: OrderedDict[str, Windows] = OrderedDict()  # the longest idle first
        self._alarms: list[tuple[float, str]] = []  # a heap, which may hold outdated entries
        self._alarm_of: dict[str, float] = {}

    def add(self, partial: Partial) -> Iterator[MergeOutcome]:
        for piece in partial.pieces:
            self._waiting.add(piece)
        if partial.mark is not None:
            self._marks[partial.partition] = partial.mark
        if all(partition in self._marks for partition in range(partial.partitions)):
            self._mark = min(map(self._marks.__getitem__, range(partial.partitions)))
            yield from self._advance(0)

    def resume(self) -> Iterator[MergeOutcome]:
        """One step through a backlog, which as a whole could outgrow memory and the poll."""
        return self._advance(_STEP_BYTES)

    def follow(self, rule: ClosingRule) -> None:
        self._rule = rule
        for stream in self._streams:
            self._set_alarm(stream)

    def _advance(self, allowance: int) -> Iterator[MergeOutcome]:
        spent = self._pages.bytes_taken + allowance
        self.is_behind = self._mark is not None
        while self._mark is not None:
            arrival = self._waiting.first
            self.clock = now = max(self.clock or 0, int(min(arrival, self._mark)))
            while (stream := self._next_due(now)) is not None:
                if self._streams[stream].oldest.pages and self._pages.bytes_taken >= spent:
                    return
                yield self._close(stream, now)
            if arrival >= self._mark:
                self.is_behind = False
                return
            if self._waiting.needs_page and self._pages.bytes_taken >= spent:
                return
            pieces = self._waiting.pop()
            self._rates.fill_in(pieces)
            for piece in pieces:
                yield from self._place(piece, now)

    def _place(self, piece: Piece, now: int) -> Iterator[MergeOutcome]:
        if piece.stream not in self._streams:
            yield from self._make_room(now)
            if len(self._streams) >= MAX_STREAMS:
                yield _set_aside(piece, "too_many_streams")
                return
            self._streams[piece.stream] = Windows()
        self._streams.move_to_end(piece.stream)
        windows = self._streams[piece.stream]
        before = len(windows)
        if not windows.add(piece, now, self._rule):
            yield _set_aside(piece, "late")
        self.open_periods += len(windows) - before
        self._set_alarm(piece.stream)

    def _make_room(self, now: int) -> Iterator[MergeOutcome]:
        if len(self._streams) < MAX_STREAMS or self._rule.edition < 2:
            return
        stream, windows = next(iter(self._streams.items()))
        if now - windows.fed_at > _IDLE_STREAM_SECONDS and windows.due(self._rule) == inf:
            if windows:  # a lone event, which was waiting for company
                yield self._close(stream, now)
            del self._streams[stream]
            self._alarm_of.pop(stream, None)

    def _next_due(self, now: int) -> str | None:
        while self._alarms and self._alarms[0][0] <= now:
            alarm, stream = self._alarms[0]
            is_set = self._alarm_of.get(stream) == alarm
            if is_set and self._streams[stream].due(self._rule) <= now:
                return stream
            heapq.heappop(self._alarms)
            if is_set:
                del self._alarm_of[stream]
                self._set_alarm(stream)
        return None

    def _close(self, stream: str, now: int) -> MergeOutcome:
        window, stray = self._streams[stream].close(now)
        window.take_back(self._pages)
        self.open_periods -= 1
        fate: Fate = "stray" if stray else "used"
        return MergeOutcome(fate, stream, window.span, window.events, window.tally)

    def _set_alarm(self, stream: str) -> None:
        due = self._streams[stream].due(self._rule)
        if due < self._alarm_of.get(stream, inf):
            self._alarm_of[stream] = due
            heapq.heappush(self._alarms, (due, stream))

    def snapshot(self) -> bytes:
        """Also puts away what is over the cap on memory."""
        self._waiting.put_away_if_over(MEMORY_BYTES)
        queued = [
            window
            for windows in self._streams.values()
            for window in windows.in_between()
            if window.tally.size >= _LEAST_PAGE_BYTES
        ]
        if sum(window.tally.size for window in queued) > MEMORY_BYTES:
            for window in queued:
                window.put_away(self._pages)
        saved = _Saved(
            version=2,
            rule=self._rule,
            clock=self.clock,
            marks=self._marks,
            waiting=self._waiting.held,
            streams={name: windows.save() for name, windows in self._streams.items()},
            pages_written=self._pages.written,
            put_away=self._waiting.put_away,
            rates=self._rates.known,
            mark=self._mark,
        )
        return msgspec.msgpack.encode(saved)

    @classmethod
    def from_snapshot(cls, data: bytes, pages: Pages) -> Self:
        saved = msgspec.msgpack.decode(data, type=_Saved)
        pages.written = saved.pages_written
        merger = cls(saved.rule, pages)
        merger.clock, merger._marks, merger._mark = saved.clock, saved.marks, saved.mark
        merger.is_behind = saved.mark is not None  # until a step shows otherwise
        merger._waiting = WaitingPieces(pages, saved.waiting, saved.put_away)
        merger._rates = Rates(saved.rates)
        merger._streams.update((name, Windows.load(one)) for name, one in saved.streams.items())
        merger.open_periods = sum(map(len, merger._streams.values()))
        merger.follow(saved.rule)
        return merger


def _set_aside(piece: Piece, fate: Fate) -> MergeOutcome:
    tally = Tally()
    tally.add(piece.sources, piece.targets, piece.counts)
    return MergeOutcome(fate, piece.stream, piece.span, piece.events, tally)
