"""One stream in memory: its records go in, results and rejections come out."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import msgspec
from crc32c import crc32c

from flowshift.core.detector import Detector
from flowshift.core.errors import FlowError, RepeatedPeriodError, StateError
from flowshift.core.events import Result
from flowshift.streamer.delivery.history import Arrival
from flowshift.streamer.pipeline import Pipeline, Refusal
from flowshift.streamer.records.assembly import Assembler
from flowshift.streamer.records.decode import Record
from flowshift.streamer.records.encode import encode_period

_VERSION = 1
_PART_BYTES = 800_000  # small enough for a dead letter


@dataclass(frozen=True)
class Rejection:
    value: bytes | None
    reason: str  # "copy" is the last record over again, which is not worth a dead letter
    message: str


class _Intake(msgspec.Struct):
    """What must be saved beside the detector."""

    version: int = _VERSION
    parts: bytes = b""
    held: list[bytes] = []  # the records of the period that the pipeline holds
    fingerprint: tuple[int, int] | None = None  # of the last record that completed a period
    first_at: float | None = None  # when periods reached Kafka
    last_at: float | None = None
    periods: int = 0


class Stream:
    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.saved_periods: int | None = None
        self._pipeline = Pipeline(detector)
        self._assembler = Assembler()
        self._intake = _Intake()

    @property
    def nbytes(self) -> int:
        return self.detector.nbytes + self._assembler.nbytes + sum(map(len, self._intake.held))

    @property
    def is_blank(self) -> bool:
        return not (self.detector.periods or self._intake.held or self._assembler.nbytes)

    def take(
        self, value: bytes | None, at: float, observe: Callable[[float], None]
    ) -> Iterator[tuple[Result, Arrival] | Rejection]:
        """`at` is when the record reached Kafka, and `observe` is told how long updates take."""
        fingerprint = len(value or b""), crc32c(value or b"")
        if fingerprint == self._intake.fingerprint:
            yield Rejection(value, "copy", "")
            return
        had_parts, record = self._assembler.nbytes > 0, None
        try:
            record = self._assembler.add(value, self.detector.last_period)
        except FlowError as error:
            reason = "repeated" if isinstance(error, RepeatedPeriodError) else "invalid"
            yield Rejection(value, reason, str(error))
        for part, message in self._assembler.take_abandoned():
            yield Rejection(part, "incomplete", message)
        if record is None or value is None:
            return

        def values() -> list[bytes]:
            return _encode(record) if had_parts else [value]

        was_held, is_refused = self._pipeline.held, False
        started = time.perf_counter()
        for outcome in self._pipeline.push(record.period, record.flows):
            if isinstance(outcome, Refusal):
                is_held = outcome.period != record.period
                is_refused |= not is_held
                for refused in self._intake.held if is_held else values():
                    yield Rejection(refused, outcome.reason, outcome.message)
            else:
                observe(time.perf_counter() - started)
                yield outcome, self._note_arrival(at)
            started = time.perf_counter()
        if self._pipeline.held is not was_held:
            self._intake.held = values() if self._pipeline.held else []
        if not is_refused:
            self._intake.fingerprint = fingerprint

    def intake_bytes(self) -> bytes:
        self._intake.parts = self._assembler.to_bytes()
        data, self._intake.parts = msgspec.msgpack.encode(self._intake), b""
        return data

    @classmethod
    def restore(cls, detector: Detector, intake: bytes | None) -> Self:
        stream = cls(detector)
        stream.saved_periods = detector.periods
        if intake is None:
            return stream
        try:
            stream._intake = saved = msgspec.msgpack.decode(intake, type=_Intake)
            if saved.version != _VERSION:
                raise StateError(f"format {saved.version} is newer than this release")
            stream._assembler, saved.parts = Assembler.from_bytes(saved.parts), b""
            for record in filter(None, map(Assembler().add, saved.held)):
                stream._pipeline.held = record.period, record.flows
        except (msgspec.DecodeError, FlowError) as error:
            raise StateError(f"the records that were waiting cannot be read: {error}") from error
        return stream

    def _note_arrival(self, at: float) -> Arrival:
        intake = self._intake
        intake.first_at = at if intake.first_at is None else intake.first_at
        step = self.detector.period_step
        arrival = Arrival(at, intake.last_at, intake.first_at, intake.periods, step)
        intake.last_at, intake.periods = at, intake.periods + 1
        return arrival


def _encode(record: Record) -> list[bytes]:
    return encode_period(record.period, record.flows, binary=True, max_bytes=_PART_BYTES)
