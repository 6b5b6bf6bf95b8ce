"""Putting together the periods that arrive in several records."""

from dataclasses import dataclass, field
from typing import Self

import msgspec

from flowshift.core.errors import FlowError, RepeatedPeriodError, StateError
from flowshift.core.periods import Period, format_period, instant
from flowshift.streamer.records.decode import Record, decode_record
from flowshift.streamer.records.limits import MAX_PERIOD_BYTES
from flowshift.streamer.records.names import check_size, join_flows

_MAX_UNFINISHED = 4  # periods of one stream whose parts may be interleaved
_FORMAT = 1


@dataclass
class _Unfinished:
    period: Period
    parts: int
    # Parts wait as they came: that is their smallest form, and the one to save or dead-letter.
    values: dict[int, bytes] = field(default_factory=dict)


class Assembler:
    """One stream's records go in, whole periods come out.

    A period with a part missing would look like a collapse in traffic, so it never comes out. Once
    a later period is whole, its parts go to `take_abandoned`.
    """

    def __init__(self) -> None:
        self._unfinished: dict[int, _Unfinished] = {}
        self._abandoned: list[tuple[bytes, str]] = []

    @property
    def nbytes(self) -> int:
        """The size of the parts that are waiting. Zero means that there is nothing to save."""
        return sum(sum(map(len, held.values.values())) for held in self._unfinished.values())

    def add(self, value: bytes | None, last_period: Period | None = None) -> Record | None:
        """The whole period, or None while parts are missing. Raises FlowError for a bad record.

        A part of `last_period`, which the detector already has, is a RepeatedPeriodError.
        """
        record = decode_record(value)
        moment = instant(record.period)
        if value and record.parts > 1:
            if last_period is not None and instant(last_period) == moment:
                raise RepeatedPeriodError(f"period {format_period(last_period)} is repeated")
            held = self._hold(moment, record, value)
            if len(held.values) < held.parts:
                return None
            record = self._join(moment, record)
        for earlier in [other for other in self._unfinished if other <= moment]:
            self._abandon(earlier, f"period {format_period(record.period)} was whole")
        return record

    def take_abandoned(self) -> list[tuple[bytes, str]]:
        """The values of the parts given up since the last call, each with the reason."""
        abandoned, self._abandoned = self._abandoned, []
        return abandoned

    def to_bytes(self) -> bytes:
        values = [value for held in self._unfinished.values() for value in held.values.values()]
        return msgspec.msgpack.encode((_FORMAT, values))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        assembler = cls()
        try:
            version, values = msgspec.msgpack.decode(data, type=tuple[int, list[bytes]])
            if version != _FORMAT:
                raise ValueError(f"format {version} is not known")
            for value in values:
                assembler.add(value)
        except (ValueError, msgspec.DecodeError) as error:
            raise StateError(f"the saved parts of a period cannot be read: {error}") from error
        return assembler

    def _hold(self, moment: int, record: Record, value: bytes) -> _Unfinished:
        if moment in self._unfinished and self._unfinished[moment].parts != record.parts:
            self._abandon(moment, f"it was sent again in {record.parts} parts")
        if self.nbytes + len(value) > MAX_PERIOD_BYTES:
            # Older leftovers make way; the period's own parts stay until a later one is whole.
            for other in [other for other in self._unfinished if other != moment]:
                self._abandon(other, "another period needed the room")
            if self.nbytes + len(value) > MAX_PERIOD_BYTES:
                raise FlowError(f"the period is over the limit of {MAX_PERIOD_BYTES:,} bytes")
        if moment not in self._unfinished and len(self._unfinished) == _MAX_UNFINISHED:
            self._abandon(next(iter(self._unfinished)), f"{_MAX_UNFINISHED} other periods began")
        held = self._unfinished.setdefault(moment, _Unfinished(record.period, record.parts))
        held.values[record.part] = value
        return held

    def _join(self, moment: int, last: Record) -> Record:
        held = self._unfinished[moment]
        pieces, pairs = [], 0
        try:
            for part, value in sorted(held.values.items()):
                pieces.append(last.flows if part == last.part else decode_record(value).flows)
                pairs += len(pieces[-1].counts)
                check_size(0, 0, pairs)
            flows = join_flows(pieces)
            check_size(len(flows.sources), len(flows.targets), pairs)
        except FlowError:
            del held.values[last.part]
            self._abandon(moment, "it went over a limit")
            raise
        del self._unfinished[moment]
        return Record(last.period, flows)

    def _abandon(self, moment: int, cause: str) -> None:
        held = self._unfinished.pop(moment)
        reason = (
            f"period {format_period(held.period)} had only {len(held.values)} of its "
            f"{held.parts} parts when {cause}"
        )
        self._abandoned += [(value, reason) for value in held.values.values()]
