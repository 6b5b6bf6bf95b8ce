"""Which periods belong to which segment."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from flowshift.core.data.packing import Saved
from flowshift.core.data.pair_table import PairTable
from flowshift.core.data.periods import Period, format_period, parse_period
from flowshift.core.segments import Segment
from flowshift.core.stream.calendar import Calendar


class Segmentation(Saved):
    """The open segment, and those that open incidents have interrupted, which may resume."""

    saved = ("number", "first", "periods", "highest", "interrupted", "resumed")

    def __init__(self, table: PairTable, calendar: Calendar) -> None:
        self._table, self._calendar = table, calendar
        self.number = self.highest = 1
        self.first: int | str | None = None
        self.periods = 0
        # Oldest first: the incident, and the segment's number, first, last and periods. Its counts
        # are a column of the pair table.
        self.interrupted: list[dict[str, Any]] = []
        self.resumed: dict[str, Any] = {}  # the last of them that did resume

    @property
    def start(self) -> Period:
        return parse_period(self.first)

    def extend(self) -> None:
        if self.first is None:
            self.first = self._calendar.labels[-1]
        self.periods += 1

    def snapshot(self, without_last: int = 0) -> Segment:
        graph = self._table.segment_flows(without_last)
        periods, end = self.periods - without_last, self._calendar.period(without_last)
        if (self.number, periods) == (self.resumed.get("number"), self.resumed.get("periods")):
            end = parse_period(self.resumed["last"])
        return Segment(self.number, self.start, end, periods, graph)

    def cut(self, periods: int, incident: int | None) -> Segment:
        """Open a new segment with the latest periods, and return the one that this ends.

        That one is kept until `incident` is over, if one is given.
        """
        closed = self._close(periods, self.interrupted[-1] if self.interrupted else None)
        if incident is not None:
            span = {"first": self.first, "last": format_period(closed.end)}
            entry = {"incident": incident, "number": self.number, "periods": closed.periods, **span}
            self.interrupted.append(entry)
            self._table.set_aside(column_of(entry), periods)
        self._table.begin_segment(periods)
        self.number = self.highest = self.highest + 1
        self.first, self.periods = self._calendar.labels[-periods], periods
        return closed

    def resume(self, incidents: Collection[int], periods: int) -> Segment | None:
        """These incidents are over. Unless a later one is not, give the latest periods to the
        segment before them, and return the one that this ends."""
        kept, waiting = [], None
        for entry in self.interrupted:
            if waiting:
                # The segment that it interrupted was one of an incident that is over.
                self._table.discard(column_of(entry))
                entry = {**waiting, "incident": entry["incident"]}
            waiting = entry if entry["incident"] in incidents else None
            if not waiting:
                kept.append(entry)
        self.interrupted = kept
        if not waiting:
            return None
        closed, self.resumed = self._close(periods, waiting), waiting
        self._table.begin_segment(periods, column_of(waiting))
        self.number, self.first = waiting["number"], waiting["first"]
        self.periods = waiting["periods"] + periods
        return closed

    def settle(self, open_incidents: Collection[int]) -> None:
        """Let go of the segments before an incident that has become the normal."""
        while any(entry["incident"] not in open_incidents for entry in self.interrupted):
            self._table.discard(column_of(self.interrupted.pop(0)))

    def _close(self, without_last: int, interrupted: dict[str, Any] | None) -> Segment:
        """A segment that resumes grows on, so its interruption keeps a copy of it as it was."""
        closed = self.snapshot(without_last)
        if not interrupted:
            return closed
        span = parse_period(interrupted["first"]), parse_period(interrupted["last"])
        graph = self._table.flows_aside(column_of(interrupted))
        before = Segment(interrupted["number"], *span, interrupted["periods"], graph)
        return replace(closed, interrupted=before)


def column_of(interrupted: dict[str, Any]) -> str:
    return f"segment {interrupted['number']}"
