"""One stream's open periods, and the rule for when each closes.

The rule reads only event times and the times at which events reached Kafka, never this machine's
clock, so catching up closes periods just as running live did. Nor does it trust the latest event
time, as a watermark would, so no single event can make others late.
"""

import heapq
from dataclasses import dataclass, field
from math import inf
from typing import Self

from msgspec import Struct, msgpack

from flowshift.streamer.raw.headway import Headway
from flowshift.streamer.raw.pages import Pages
from flowshift.streamer.raw.partials import PeriodSpan, Piece
from flowshift.streamer.raw.tally import SavedTally, Tally

# One event on its own, this many periods from any other, has a wrong date.
STRAY_DISTANCE = 100
# How many `idle`s a period is given when in doubt: in shuffled history it may be quiet by chance.
PATIENCE = 20
# A sender that trails a steady feed by more than both of these has a wrong clock.
TRAILING_SECONDS, TRAILING_PERIODS = 3600, 12


class ClosingRule(Struct, frozen=True):
    grace: float
    idle: float
    # A journal is replayed by the rule that it was written under. 2 added the deadline in
    # `Windows`, and that idle streams make room for new ones.
    edition: int = 1


class SavedWindow(Struct, array_like=True):
    span: PeriodSpan
    tally: SavedTally
    events: int
    timely: int
    last_arrival: int
    overtaken: int | None
    pages: list[int] = []


@dataclass
class Window:
    span: PeriodSpan
    tally: Tally = field(default_factory=Tally)
    events: int = 0
    timely: int = 0  # events that came before the period's end and grace
    last_arrival: int = 0
    overtaken: int | None = None  # when live traffic moved on to a later period
    pages: list[int] = field(default_factory=list)  # earlier parts of the tally

    def save(self) -> SavedWindow:
        counts = self.events, self.timely, self.last_arrival, self.overtaken
        return SavedWindow(self.span, self.tally.save(), *counts, self.pages)

    @classmethod
    def load(cls, saved: SavedWindow) -> Self:
        counts = saved.events, saved.timely, saved.last_arrival, saved.overtaken
        return cls(saved.span, Tally.load(saved.tally), *counts, saved.pages)

    def put_away(self, pages: Pages) -> None:
        self.pages.append(pages.put(msgpack.encode(self.tally.save())))
        self.tally = Tally()

    def take_back(self, pages: Pages) -> None:
        while self.pages:
            self.tally.absorb(msgpack.decode(pages.take(self.pages.pop()), type=SavedTally))


class Order(Struct, array_like=True):
    """Notices old events that come out of order. Within a second, order does not count."""

    second: int = 0
    newest: float = -inf  # the latest period that had events in that second
    newest_before: float = -inf  # and in the last second with events before it
    broken_at: float = -inf

    def note(self, span: PeriodSpan, now: int) -> None:
        if now != self.second:
            self.second, self.newest_before, self.newest = now, self.newest, -inf
        self.newest = max(self.newest, span.start)
        if span.end < self.newest_before:
            self.broken_at = now


class SavedWindows(Struct, array_like=True):
    closed: PeriodSpan | None
    order: Order
    windows: list[SavedWindow]
    headway: Headway | None = None
    oldest_since: int = 0
    fed_at: int = 0


class Windows:
    def __init__(self) -> None:
        self._closed: PeriodSpan | None = None
        self._order = Order()
        self._headway = Headway()
        self._oldest_since = 0  # when the oldest open period became that
        self.fed_at = 0
        self._open: dict[int, Window] = {}
        self._starts: list[int] = []  # a heap

    def __len__(self) -> int:
        return len(self._open)

    @property
    def oldest(self) -> Window:
        return self._open[self._starts[0]]

    def in_between(self) -> list[Window]:
        """All but the oldest and the newest, which are those that a live feed is filling."""
        return [self._open[start] for start in sorted(self._starts)[1:-1]]

    def add(self, piece: Piece, now: int, rule: ClosingRule) -> bool:
        """False if the piece is late."""
        span, self.fed_at = piece.span, now
        if self._closed and span.start <= self._closed.start:
            return False
        window = self._open.get(span.start)
        if window is None:
            window = self._open[span.start] = Window(span)
            heapq.heappush(self._starts, span.start)
            self._headway.note(span, now, PATIENCE * rule.idle / 2)
            if window is self.oldest:
                self._oldest_since = now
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

    def due(self, rule: ClosingRule) -> float:
        """When the oldest open period closes, unless more events come."""
        if not self._starts:
            return inf
        window = self.oldest
        if len(self._starts) == 1 and self._is_apart(window):
            return inf  # closing it would make late all that belongs before it
        last = window.last_arrival
        last_sign = min(max(last, self._order.broken_at), last + (PATIENCE - 1) * rule.idle)
        # Arrival is rounded down to the second, hence the 1.
        quiet = max(window.span.end + rule.grace, last_sign + 1 + rule.idle)
        latest = min(quiet, self._deadline(window.span, rule))
        if window.overtaken is None:
            return latest
        return min(latest, max(window.span.end, window.overtaken + 1) + rule.grace)

    def _deadline(self, span: PeriodSpan, rule: ClosingRule) -> float:
        """Keeps a sender with a wrong clock from holding up a steady feed for ever.

        One that merely trails the others is through with a period in the time that it lasts.
        """
        if rule.edition < 2:
            return inf
        passed, length = self._headway.passed(span), span.end - span.start
        stuck = max(passed, self._oldest_since + length) + PATIENCE * rule.idle
        far_behind = passed + max(TRAILING_SECONDS, TRAILING_PERIODS * length, PATIENCE * rule.idle)
        return max(min(stuck, far_behind), span.end) + rule.grace

    def close(self, now: int) -> tuple[Window, bool]:
        """Take out the oldest period, and tell whether it is a stray."""
        window = self._open.pop(heapq.heappop(self._starts))
        self._oldest_since = now
        gap = self._starts[0] - window.span.start if self._starts else inf
        stray = self._is_apart(window) and is_far(window.span, gap)
        if not stray:
            self._closed = window.span
        return window, stray

    def _is_apart(self, window: Window) -> bool:
        if window.events > 1:
            return False
        if self._closed is None:
            return not window.timely
        return is_far(window.span, window.span.start - self._closed.start)

    def save(self) -> SavedWindows:
        windows = [window.save() for window in self._open.values()]
        return SavedWindows(
            self._closed, self._order, windows, self._headway, self._oldest_since, self.fed_at
        )

    @classmethod
    def load(cls, saved: SavedWindows) -> Self:
        windows = cls()
        windows._closed, windows._order = saved.closed, saved.order
        windows._headway = saved.headway or Headway()
        windows._oldest_since, windows.fed_at = saved.oldest_since, saved.fed_at
        windows._open = {one.span.start: Window.load(one) for one in saved.windows}
        windows._starts = sorted(windows._open)
        return windows


def is_far(span: PeriodSpan, seconds: float) -> bool:
    return seconds > STRAY_DISTANCE * (span.end - span.start)
