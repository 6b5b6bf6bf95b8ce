"""The graphs that a flow file holds: its segments, or the sum of a range of its periods."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, format_period, instant
from flowshift.core.events import Result
from flowshift.core.segments import Segment
from flowshift.core.settings import DetectorSettings
from flowshift.core.stream.naming import naming_of
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.communities.dated import Chronicle, Dated, as_before, order_of
from flowshift.streamer.communities.shapes import Span
from flowshift.streamer.files.flow_history import FlowHistory
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.period_range import PeriodRange
from flowshift.streamer.pipeline.observers import DetectorView, Observer
from flowshift.streamer.pipeline.runner import Replay
from flowshift.streamer.records.sums import sum_flows

Range = tuple[Period | None, Period | None]  # from the first, up to but without the second


def range_graph(
    history: FlowHistory, stream: str, wanted: Range, timezone: str, settings: DetectorSettings
) -> Dated:
    """Nodes are renamed and left out as the detector would have it."""
    window = PeriodRange(FileOptions(since=wanted[0], until=wanted[1], timezone=timezone))
    words = "..".join("" if bound is None else str(format_period(bound)) for bound in wanted)
    if wanted != (None, None) and not history.has_periods:
        raise UserError(f"the file has no period column, so it has no range {words}")
    periods: list[Period] = []

    def chosen() -> Iterator[Flows]:
        for name, period, flows in history:
            if name == stream and not window.suits(period):
                raise UserError(f"the range {words} is not like the periods, such as {period}")
            if name == stream and window.holds(period):
                periods.append(period)
                yield flows
        if not periods:
            raise UserError(f"no period lies in the range {words}, which stops before its end")

    graph, rules = sum_flows(chosen()), settings.for_stream(stream)
    if rules.rename or rules.ignore:
        graph = naming_of(rules.rename, rules.ignore).apply(graph)
    start, end = format_period(periods[0]), format_period(periods[-1])
    span = Span(segment=None, start=start, end=end, periods=len(periods))
    return Dated(graph, span if history.has_periods else None)


@dataclass(frozen=True)
class _Place:
    end: int  # the instant of the segment's last period
    offset: int
    length: int


class SegmentFile(Observer):
    """Keeps one stream's segments in a file: which are wanted may not be known until the end."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[int, _Place] = {}
        self._previous: dict[int, int | None] = {1: None}  # the one that was open when each began
        self._open = 0

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        for segment in result.closed:
            self._put(segment)
        if result.segment not in self._previous:
            ends = [(self._places[each.number].end, each.number) for each in result.closed]
            self._previous[result.segment] = max(ends)[1]

    def end_stream(self, detector: DetectorView) -> None:
        if segment := detector.segment:
            self._put(segment)
            self._open = segment.number

    def take(self, number: int | None) -> Segment:
        """With no number, the open segment."""
        if not self._places:
            raise UserError("every period was left out, so there is no segment")
        if (place := self._places.get(self._open if number is None else number)) is None:
            raise UserError(f"there is no segment {number}; the highest is {max(self._places)}")
        self._file.seek(place.offset)
        return Segment.from_bytes(self._file.read(place.length))

    def before(self, segment: Segment, number: int | None) -> Segment:
        """With no number, the segment that was open when this one began."""
        if (number := self._previous[segment.number] if number is None else number) is None:
            raise UserError(
                f"no segment comes before segment {segment.number}; name one to compare it with"
            )
        return as_before(segment, number, self.take)

    def chronicle(self) -> Chronicle:
        order = order_of(self._previous, self.take(None).number)
        return Chronicle({number: Dated.of(self.take(number)) for number in self._places}, order)

    def _put(self, segment: Segment) -> None:
        offset = self._file.seek(0, 2)
        length = self._file.write(segment.to_bytes())
        self._places[segment.number] = _Place(instant(segment.end), offset, length)


@contextmanager
def replayed(
    history: FlowHistory, settings: DetectorSettings, say: Callable[[str], object]
) -> Iterator[SegmentFile]:
    """The segments of a history that has one stream."""
    with TemporaryFile() as file:
        kept = SegmentFile(file)
        replay = Replay([settings], [kept], say)
        for stream, period, flows in history:
            replay.push(stream, period, flows)
        replay.finish()
        yield kept
