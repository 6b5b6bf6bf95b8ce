"""The graphs that a flow file holds: its segments, or the sum of all its periods."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

from flowshift.core.detector import Detector
from flowshift.core.events import Result
from flowshift.core.flows import Flows
from flowshift.core.periods import instant
from flowshift.core.segments import Segment
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.errors import UserError
from flowshift.streamer.files.history import History
from flowshift.streamer.records.names import join_flows
from flowshift.streamer.replay.runner import Observer, Replay


def total_flows(periods: Iterable[Flows]) -> Flows:
    """Pieces are pooled whenever they outgrow the sum so far, so memory follows distinct pairs."""
    pieces: list[Flows] = []
    waiting = 0
    for flows in periods:
        pieces.append(flows)
        waiting += len(flows.counts)
        if waiting > 2 * len(pieces[0].counts) + 1_000_000:
            joined = join_flows(pieces)
            pieces = [Flows.from_matrix(joined.to_matrix(), joined.sources, joined.targets)]
            waiting = len(pieces[0].counts)
    return join_flows(pieces)


@dataclass(frozen=True)
class _Place:
    end: int  # the instant of the segment's last period
    offset: int
    length: int


class _Shelf(Observer):
    """Keeps segments on disk: which are wanted may not be known until the replay ends."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.places: dict[int, _Place] = {}
        self.open = 0

    def add(self, variant: int, detector: Detector, result: Result) -> None:
        for segment in result.closed:
            self._put(segment)

    def end_stream(self, detector: Detector) -> None:
        if segment := detector.segment:
            self._put(segment)
            self.open = segment.number

    def _put(self, segment: Segment) -> None:
        offset = self._file.tell()
        length = self._file.write(segment.to_bytes())
        self.places[segment.number] = _Place(instant(segment.end), offset, length)

    def take(self, number: int) -> Segment:
        if number not in self.places:
            raise UserError(f"there is no segment {number}; the highest is {max(self.places)}")
        self._file.seek(self.places[number].offset)
        return Segment.from_bytes(self._file.read(self.places[number].length))

    def previous(self, number: int) -> int:
        """A burst takes a number, but the segment that it broke resumes and so ends later."""
        earlier = [other for other in self.places if other < number]
        if not earlier:
            raise UserError(f"no segment comes before segment {number}; name one after --compare")
        return max(earlier, key=lambda other: self.places[other].end)


def replayed_segments(
    history: History,
    settings: DetectorSettings,
    number: int | None,
    against: int | None,
    compare: bool,
    say: Callable[[str], object],
) -> list[Segment]:
    """The segment `number` or else the last, after the one that it is compared with, if any."""
    with TemporaryFile() as file:
        shelf = _Shelf(file)
        replay = Replay([settings], [shelf], say)
        for stream, period, flows in history:
            replay.push(stream, period, flows)
        replay.finish()
        if not shelf.places:
            raise UserError("every period was left out, so there is no segment")
        segment = shelf.take(number or shelf.open)
        if not compare:
            return [segment]
        return [shelf.take(against or shelf.previous(segment.number)), segment]
