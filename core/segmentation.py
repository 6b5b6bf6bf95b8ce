"""Which periods belong to which segment."""

import numpy as np

from flowshift.core.calendar import Calendar
from flowshift.core.ledger import Ledger
from flowshift.core.packing import Saved
from flowshift.core.periods import Period, format_period, parse_period
from flowshift.core.segments import Segment


class Segmentation(Saved):
    """The open segment, and the one before it in case the flows go back."""

    saved = ("number", "first", "periods", "cause", "highest", "earlier")

    def __init__(self, ledger: Ledger, calendar: Calendar) -> None:
        self._ledger, self._calendar = ledger, calendar
        ledger.pairs.add("earlier_counts", np.float64)
        self.number = self.highest = 1
        self.first: int | str | None = None
        self.periods = 0
        self.cause: str | None = None  # the id of the change that opened it
        # The number, first and last period, and length of the segment that was last cut off.
        self.earlier: tuple[int, int | str | None, int | str | None, int] = (0, None, None, 0)

    @property
    def start(self) -> Period:
        return parse_period(self.first)

    def extend(self) -> None:
        if self.first is None:
            self.first = self._calendar.labels[-1]
        self.periods += 1

    def snapshot(self, without_last: int = 0) -> Segment:
        graph = self._ledger.flows(self._ledger.segment_counts(without_last))
        periods, (number, _, earlier_end, earlier_periods) = (
            self.periods - without_last,
            self.earlier,
        )
        just_resumed = (self.number, periods) == (number, earlier_periods)
        end = parse_period(earlier_end) if just_resumed else self._calendar.period(without_last)
        return Segment(self.number, self.start, end, periods, graph)

    def cut(self, periods: int, cause: str) -> Segment:
        """Open a new segment with the latest periods, and return the one that this ends."""
        closed = self.snapshot(periods)
        self._ledger.pairs["earlier_counts"][:] = self._ledger.segment_counts(periods)
        self._ledger.begin_segment(periods)
        self.earlier = self.number, self.first, format_period(closed.end), closed.periods
        self.number = self.highest = self.highest + 1
        self.first, self.periods, self.cause = self._calendar.labels[-periods], periods, cause
        return closed

    def resume(self, periods: int) -> Segment:
        """Give the latest periods to the earlier segment, and return the one that this ends."""
        closed = self.snapshot(periods)
        self._ledger.begin_segment(periods, self._ledger.pairs["earlier_counts"])
        self.number, self.first, _, earlier_periods = self.earlier
        self.periods, self.cause = earlier_periods + periods, None
        return closed
