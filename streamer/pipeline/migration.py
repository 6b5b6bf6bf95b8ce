"""What release 0.1 saved beside each detector, read once as the stream's journal begins."""

from typing import NamedTuple

import msgspec

from flowshift.core.errors import FlowError, StateError
from flowshift.streamer.pipeline.leaps import Arrivals
from flowshift.streamer.records.assembly import Assembler
from flowshift.streamer.records.decode import PeriodRecord


class _Intake(msgspec.Struct):
    version: int = 1
    parts: bytes = b""
    held: list[bytes] = []  # the records of a period that leapt ahead
    first_at: float | None = None
    last_at: float | None = None
    periods: int = 0


class Waiting(NamedTuple):
    parts: bytes
    held: PeriodRecord | None
    arrivals: Arrivals


def read_waiting(data: bytes | None) -> Waiting:
    try:
        saved = msgspec.msgpack.decode(data, type=_Intake) if data else _Intake()
        if saved.version != 1:
            raise StateError(f"format {saved.version} is newer than this release")
        held = next(filter(None, map(Assembler().add, saved.held)), None)
    except (msgspec.DecodeError, FlowError) as error:
        raise StateError(f"the records that were waiting cannot be read: {error}") from error
    return Waiting(saved.parts, held, Arrivals(saved.first_at, None, saved.last_at, saved.periods))
