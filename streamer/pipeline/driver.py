"""Takes one stream's periods to a sink. Replay, priming, the demo and the daemon all use this."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period
from flowshift.core.detector import Detector
from flowshift.core.errors import FlowError
from flowshift.core.events import Result
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.pipeline.leaps import Arrivals
from flowshift.streamer.pipeline.live import LivePipeline
from flowshift.streamer.pipeline.memory import MemoryLimit, memory_for
from flowshift.streamer.pipeline.migration import read_waiting
from flowshift.streamer.pipeline.ordered import OrderedPipeline
from flowshift.streamer.pipeline.outcomes import Outcome, Refusal
from flowshift.streamer.pipeline.storage import Storage
from flowshift.streamer.records.assembly import TooLargeError
from flowshift.streamer.records.decode import PeriodRecord
from flowshift.streamer.records.limits import REACH


class Sink:
    """Where a driver ends."""

    def add(self, detector: Detector, result: Result) -> None:
        """After each period, and again for one that a rewind scores anew."""

    def refuse(self, detector: Detector, refusal: Refusal) -> None:
        """Input that the stream goes on without."""


class Counts(NamedTuple):
    periods: int
    copies: int
    rewinds: int


class Driver:
    """For periods that are known to be in order."""

    def __init__(self, detector: Detector, sink: Sink) -> None:
        self._begin(OrderedPipeline(detector), sink)

    @property
    def detector(self) -> Detector:
        return self._pipeline.detector

    def push(self, period: Period, flows: Flows, sent_at: float | None = None) -> None:
        self._deliver(self._pipeline.push(period, flows, sent_at))

    def finish(self) -> None:
        """At the end of the input."""

    def _begin(self, pipeline: OrderedPipeline | LivePipeline, sink: Sink) -> None:
        self.seconds = 0.0  # that it took to score the period which the sink was given last
        self._pipeline, self._sink, self._copies = pipeline, sink, 0

    def _deliver(self, outcomes: Iterable[Outcome]) -> None:
        started = time.perf_counter()
        for outcome in outcomes:
            if isinstance(outcome, Result):
                self.seconds = time.perf_counter() - started
                self._sink.add(self.detector, outcome)
            elif outcome.reason == "copy":
                self._copies += 1
            else:
                self._sink.refuse(self.detector, outcome)
            started = time.perf_counter()


class LiveDriver(Driver):
    """For records as a topic brings them: in parts, in any order, and across restarts."""

    def __init__(
        self,
        storage: Storage,
        stream: str,
        settings: DetectorSettings,
        limit: MemoryLimit,
        sink: Sink,
        depth: int = REACH,
    ) -> None:
        """If the storage is not empty, `resume` must come first."""
        self._live = LivePipeline(storage, stream, settings, limit, depth)
        self._begin(self._live, sink)
        self.journal = self._live.journal
        self.rules_version = 0  # of the feedback that its settings hold
        self._storage, self._limit = storage, limit
        self._without_journal = storage.get("detector")
        self._assembler = limit.assembler()
        self._saved_parts = storage.get("parts")
        if self._saved_parts:
            self._assembler.load(self._saved_parts)

    @property
    def arrivals(self) -> Arrivals:
        return self._live.arrivals

    @property
    def nbytes(self) -> int:
        return self.detector.nbytes + self._assembler.nbytes + len(self._saved_parts or b"")

    @property
    def is_blank(self) -> bool:
        return not (self.detector.periods or self._assembler.nbytes)

    def resume(self) -> None:
        if self._without_journal:
            self._begin_journal(Detector.from_bytes(self._without_journal, self.journal.settings))
        else:
            self._deliver(self._live.resume())

    def adopt(self, settings: DetectorSettings) -> None:
        self._deliver(self._live.adopt(settings))

    def take(
        self,
        value: bytes | None,
        record: PeriodRecord,
        sent_at: float,
        make_room: Callable[[int], None] | None = None,
    ) -> None:
        """`record` is the value decoded. `make_room` is told the memory that may be needed."""
        try:
            whole = self._assembler.add(value, record)
        except FlowError as error:
            is_too_large = isinstance(error, TooLargeError)
            refusal = Refusal(record.period, "too_large" if is_too_large else "invalid", str(error))
            self._deliver([replace(refusal, value=value)])
        else:
            if make_room:
                needed = memory_for(whole.flows) if whole else 0
                make_room(self.nbytes + needed * (needed <= self._limit.for_period))
            if whole:
                outcomes = self._live.push(whole.period, whole.flows, sent_at)
                single = value if record.parts == 1 else None
                self._deliver(_with_input(each, whole.flows, single) for each in outcomes)
        if (horizon := self.journal.horizon) is not None:
            self._assembler.give_up_through(horizon)
        for part, message in self._assembler.take_abandoned():
            self._deliver([Refusal(record.period, "incomplete", message, value=part)])

    def finish(self) -> None:
        self._deliver(self._live.finish())

    def take_counts(self) -> Counts:
        """Since the last call."""
        counts = Counts(self._live.taken, self._copies, self._live.rewinds)
        self._live.taken = self._copies = self._live.rewinds = 0
        return counts

    def save(self) -> None:
        if not self._without_journal:  # or that detector would be passed over
            self._live.save()
        if (parts := self._assembler.to_bytes()) != self._saved_parts:
            self._storage.put("parts", "", parts)
            self._saved_parts = parts

    def _begin_journal(self, detector: Detector) -> None:
        """For a stream that was primed, or saved by release 0.1."""
        waiting = read_waiting(self._storage.get("waiting"))
        self._live.begin_from(detector, waiting.arrivals)
        self._storage.put("detector", "", None)
        self._storage.put("waiting", "", None)
        self._without_journal = None
        if waiting.parts:
            self._assembler.load(waiting.parts)
        if held := waiting.held:
            self.take(None, held, waiting.arrivals.last or 0.0)


def _with_input(outcome: Outcome, flows: Flows, value: bytes | None) -> Outcome:
    """A refusal of the period that has just come carries its record, or else its flows."""
    if isinstance(outcome, Result) or outcome.flows:
        return outcome
    return replace(outcome, value=value) if value else replace(outcome, flows=flows)
