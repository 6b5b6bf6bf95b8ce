"""One stream's open periods, and the rule for when each closes.

The rule reads only event times and the times at which events reached Kafka, never this machine's
clock, so catching up closes periods just as running live did. Nor does it trust the latest event
time, as a watermark would, so no single event can make others late.
"""

import heapq
from dataclasses import dataclass, field
from math import inf
from typing import Self

from msgspec import Struct

from flowshift.streamer.raw.partials import Piece, Span
from flowshift.streamer.raw.tally import SavedTally, Tally

# One event on its own, this many periods from any other, has a wrong date.
STRAY_DISTANCE = 100
# In shuffled history any one period may be quiet by chance, so it waits up to this many `idle`s.
SHUFFLED_PATIENCE = 20


class Rule(Struct, frozen=True):
    grace: float
    idle: float


@dataclass
class Window:
    span: Span
    tally: Tally = field(default_factory=Tally)
    events: int = 0
    timely: int = 0  # events that came before the period's end and grace
    last_arrival: int = 0
    overtaken: int | None = None  # when live traffic moved on to a later period


class Order(Struct, array_like=True):
    """Notices old events that come out of order. Within a second, order does not count."""

    second: int = 0
    newest: float = -inf  # the latest period that had events in that second
    newest_before: float = -inf  # and in the last second with events before it
    broken_at: float = -inf

    def note(self, span: Span, now: int) -> None:
        if now != self.second:
            self.second, self.newest_before, self.newest = now, self.newest, -inf
        self.newest = max(self.newest, span.start)
        if span.end < self.newest_before:
            self.broken_at = now


class SavedWindows(Struct, array_like=True):
    closed: Span | None
    order: Order
    windows: list[tuple[Span, SavedTally, int, int, int, int | None]]


class Windows:
    def __init__(self) -> None:
        self._closed: Span | None = None
        self._order = Order()
        self._open: dict[int, Window] = {}
        self._starts: list[int] = []  # a heap

    def __len__(self) -> int:
        return len(self._open)

    def add(self, piece: Piece, now: int, rule: Rule) -> bool:
        """False if the piece is late."""
        span = piece.span
        if self._closed and span.start <= self._closed.start:
            return False
        window = self._open.get(span.start)
        if window is None:
            window = self._open[span.start] = Window(span)
            heapq.heappush(self._starts, span.start)
        window.tally.add(piece.sources, piece.targets, piece.counts)
        window.events += piece.events
        window.last_arrival = now
        if now < span.end + rule.grace:
            was_live = window.timely > 1
            window.timely += piece.events
            if window.timely > 1 and not was_live:
                for earlier in self._open.values():
                    if earlier.span.start < span.start and earlier.overtaken is None:
                        earlier.overtaken = now
        else:
            self._order.note(span, now)
        return True

    def due(self, rule: Rule) -> float:
        """When the oldest open period closes, unless more events come."""
        if not self._starts:
            return inf
        window = self._open[self._starts[0]]
        if len(self._starts) == 1 and self._is_apart(window):
            return inf  # closing it would make late all that belongs before it
        last = window.last_arrival
        last_sign = min(
            max(last, self._order.broken_at), last + (SHUFFLED_PATIENCE - 1) * rule.idle
        )
        # Arrival is rounded down to the second, hence the 1.
        quiet = max(window.span.end + rule.grace, last_sign + 1 + rule.idle)
        if window.overtaken is None:
            return quiet
        return min(quiet, max(window.span.end, window.overtaken + 1) + rule.grace)

    def close(self) -> tuple[Window, bool]:
        """Take out the oldest period, and tell whether it is a stray."""
        window = self._open.pop(heapq.heappop(self._starts))
        stray = self._is_apart(window) and _far(window.span, self._starts[0] - window.span.start)
        if not stray:
            self._closed = window.span
        return window, stray

    def _is_apart(self, window: Window) -> bool:
        if window.events > 1:
            return False
        if self._closed is None:
            return not window.timely
        return _far(window.span, window.span.start - self._closed.start)

    def save(self) -> SavedWindows:
        windows = [
            (one.span, one.tally.save(), one.events, one.timely, one.last_arrival, one.overtaken)
            for one in self._open.values()
        ]
        return SavedWindows(self._closed, self._order, windows)

    @classmethod
    def load(cls, saved: SavedWindows) -> Self:
        windows = cls()
        windows._closed, windows._order = saved.closed, saved.order
        for span, tally, events, timely, last_arrival, overtaken in saved.windows:
            window = Window(span, Tally.load(tally), events, timely, last_arrival, overtaken)
            windows._open[span.start] = window
        windows._starts = sorted(windows._open)
        return windows


def _far(span: Span, seconds: int) -> bool:
    return seconds > STRAY_DISTANCE * (span.end - span.start)
