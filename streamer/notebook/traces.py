"""What a replay leaves behind for each stream."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from io import BytesIO
from itertools import groupby
from typing import NamedTuple

from flowshift.core.data.periods import Period
from flowshift.core.events import Event, Result, Sample
from flowshift.streamer.communities.from_files import SegmentFile
from flowshift.streamer.pipeline.observers import DetectorView, Observer


class Stretch(NamedTuple):
    """Periods in a row that belong to one segment. A segment that resumed has several."""

    segment: int
    start: Period
    end: Period
    periods: int
    total: float


class StreamTrace:
    def __init__(self) -> None:
        self.segment_file = SegmentFile(BytesIO())
        self.events: list[Event] = []
        self.samples: defaultdict[str, list[Sample]] = defaultdict(list)  # by an incident's id
        self.periods: list[Period] = []
        self.scores: list[float] = []
        self.totals: list[float] = []
        self.warm_ups: list[float] = []
        self.segments: list[int] = []  # with hindsight: a change may be dated back
        self._sizes: Counter[int] = Counter()

    def add(self, detector: DetectorView, result: Result) -> None:
        self.segment_file.add(0, detector, result)
        self.events += result.events
        for incident, samples in result.samples.items():
            self.samples[incident] += samples
        self.periods.append(result.period)
        self.scores.append(result.score)
        self.totals.append(result.total)
        self.warm_ups.append(result.warm_up)
        numbers = [*(closed.number for closed in result.closed), result.segment]
        self.segments.append(numbers[0])
        self._sizes[numbers[0]] += 1
        for closed, heir in zip(result.closed, numbers[1:], strict=True):
            handed = self._sizes[closed.number] - closed.periods
            self.segments[len(self.segments) - handed :] = [heir] * handed
            self._sizes.update({closed.number: -handed, heir: handed})

    def stretches(self) -> Iterator[Stretch]:
        end = 0
        for number, run in groupby(self.segments):
            start, end = end, end + len(list(run))
            span = self.periods[start], self.periods[end - 1]
            yield Stretch(number, *span, end - start, sum(self.totals[start:end]))


class Traces(Observer):
    def __init__(self) -> None:
        self.streams: defaultdict[str, StreamTrace] = defaultdict(StreamTrace)

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        self.streams[detector.stream].add(detector, result)

    def end_stream(self, detector: DetectorView) -> None:
        self.streams[detector.stream].segment_file.end_stream(detector)
