"""Tells a feed that keeps pace with the clock, however far behind, from history being loaded."""

from math import inf

from msgspec import Struct

from flowshift.streamer.raw.partials import PeriodSpan

_STRIDES = 2  # shuffled history may make one by chance


class Headway(Struct, array_like=True):
    newest: float = -inf  # the start of the stream's latest period
    start: int = 0  # and of the one that ended the last stride
    arrival: int | None = None  # when that period's first event came
    strides: int = 0  # how many in a row kept pace

    def note(self, span: PeriodSpan, now: int, stride: float) -> None:
        if span.start <= self.newest:
            return
        self.newest = span.start
        if self.arrival is not None:
            took, advanced = now - self.arrival, span.start - self.start
            if took < stride:
                return
            self.strides = self.strides + 1 if took / 2 <= advanced <= 2 * took else 0
        self.start, self.arrival = span.start, now

    def passed(self, span: PeriodSpan) -> float:
        """When the feed, going steadily, left this period behind. Infinite if it has not."""
        if self.arrival is None or self.strides < _STRIDES or span.start >= self.start:
            return inf
        return self.arrival - (self.start - span.end)
