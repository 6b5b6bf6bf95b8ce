"""One stream in memory: its records go in, results and rejections come out."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period
from flowshift.core.detector import Detector
from flowshift.core.errors import FlowError
from flowshift.core.events import Result
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.alerts.history import Arrival
from flowshift.streamer.daemon.migration import read_waiting
from flowshift.streamer.pipeline.journal import Storage
from flowshift.streamer.pipeline.live import LivePipeline
from flowshift.streamer.pipeline.outcomes import Outcome, Refusal
from flowshift.streamer.pipeline.room import Room, memory_for
from flowshift.streamer.records.assembly import TooLargeError
from flowshift.streamer.records.decode import PeriodRecord
from flowshift.streamer.records.encode import encode_period

_PART_BYTES = 800_000  # small enough for a dead letter


@dataclass(frozen=True)
class Rejection:
    values: list[bytes | None]
    reason: str
    message: str


@dataclass(frozen=True)
class Scored:
    result: Result
    arrival: Arrival
    seconds: float


class Stream:
    def __init__(
        self, storage: Storage, name: str, settings: DetectorSettings, room: Room, depth: int
    ) -> None:
        """`resume` must come first."""
        self.pipeline = LivePipeline(storage, name, settings, room, depth)
        self.rules_version = 0  # of the feedback that its settings hold
        self._storage, self._settings, self._room = storage, settings, room
        self._has_begun = False
        self._assembler = room.assembler()
        self._saved_parts = storage.get("parts")
        if self._saved_parts:
            self._assembler.load(self._saved_parts)

    @property
    def detector(self) -> Detector:
        return self.pipeline.detector

    @property
    def nbytes(self) -> int:
        return self.detector.nbytes + self._assembler.nbytes + len(self._saved_parts or b"")

    @property
    def is_blank(self) -> bool:
        return not (self.detector.periods or self._assembler.nbytes)

    def resume(self) -> Iterator[Scored | Rejection]:
        if saved := self._storage.get("detector"):
            yield from self._begin_journal(Detector.from_bytes(saved, self._settings))
        else:
            self._has_begun = True
            yield from self._report(self.pipeline.resume(), self.pipeline.arrivals.last or 0.0)

    def adopt(self, settings: DetectorSettings) -> Iterator[Scored | Rejection]:
        yield from self._report(self.pipeline.adopt(settings), self.pipeline.arrivals.last or 0.0)

    def take(
        self,
        value: bytes | None,
        record: PeriodRecord,
        sent_at: float,
        make_room: Callable[[int], None],
    ) -> Iterator[Scored | Rejection]:
        """`record` is the value decoded. `make_room` is told the memory that may be needed."""
        try:
            whole = self._assembler.add(value, record)
        except FlowError as error:
            reason = "too_large" if isinstance(error, TooLargeError) else "invalid"
            yield Rejection([value], reason, str(error))
        else:
            needed = memory_for(whole.flows) if whole else 0
            make_room(self.nbytes + needed * (needed <= self._room.for_period))
            if whole:
                outcomes = self.pipeline.push(whole.period, whole.flows, sent_at)
                single = value if record.parts == 1 else None
                yield from self._report(outcomes, sent_at, whole, single)
        if (horizon := self.pipeline.journal.horizon) is not None:
            self._assembler.give_up_through(horizon)
        for part, message in self._assembler.take_abandoned():
            yield Rejection([part], "incomplete", message)

    def save(self) -> None:
        if self._has_begun:  # or the detector from before the journal would be passed over
            self.pipeline.save()
        if (parts := self._assembler.to_bytes()) != self._saved_parts:
            self._storage.put("parts", "", parts)
            self._saved_parts = parts

    def _begin_journal(self, detector: Detector) -> Iterator[Scored | Rejection]:
        """For a stream that was primed, or saved by release 0.1."""
        waiting = read_waiting(self._storage.get("waiting"))
        self.pipeline.begin_from(detector, waiting.arrivals)
        self._storage.put("detector", "", None)
        self._storage.put("waiting", "", None)
        self._has_begun = True
        if waiting.parts:
            self._assembler.load(waiting.parts)
        if held := waiting.held:
            sent_at = waiting.arrivals.last or 0.0
            yield from self._report(self.pipeline.push(held.period, held.flows, sent_at), sent_at)

    def _report(
        self,
        outcomes: Iterable[Outcome],
        sent_at: float,
        pushed: PeriodRecord | None = None,
        value: bytes | None = None,
    ) -> Iterator[Scored | Rejection]:
        """`value` is the record that brought `pushed`, if it came in one."""
        started = time.perf_counter()
        for outcome in outcomes:
            if isinstance(outcome, Refusal):
                if outcome.flows:
                    values = _encode(outcome.period, outcome.flows, binary=False)
                elif pushed and not value and outcome.reason != "copy":
                    values = _encode(pushed.period, pushed.flows, binary=True)
                else:
                    values = [value]
                yield Rejection(values, outcome.reason, outcome.message)
            else:
                yield Scored(outcome, self._arrival(sent_at), time.perf_counter() - started)
            started = time.perf_counter()

    def _arrival(self, sent_at: float) -> Arrival:
        """A period that comes late is news if the stream's newest was, however close they came."""
        seen, step = self.pipeline.arrivals, self.detector.period_step
        return Arrival(sent_at, seen.previous, seen.first, max(seen.count - 1, 0), step)


def _encode(period: Period, flows: Flows, binary: bool) -> list[bytes | None]:
    return [*encode_period(period, flows, binary=binary, max_bytes=_PART_BYTES)]
