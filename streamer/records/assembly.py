"""Putting together the periods that arrive in several records."""

from dataclasses import dataclass, field

import msgspec
from crc32c import crc32c

from flowshift.core.data.periods import Period, format_period, instant
from flowshift.core.errors import FlowError, StateError
from flowshift.streamer.records.decode import PeriodRecord, decode_record
from flowshift.streamer.records.limits import MAX_PAIRS, MAX_PERIOD_BYTES
from flowshift.streamer.records.names import check_size, join_flows

_MAX_UNFINISHED = 4  # periods of one stream whose parts may be interleaved
_FORMAT = 2  # 2 added the last part's checksum


class TooLargeError(FlowError):
    """The period does not fit the memory that it may have."""


@dataclass
class _Unfinished:
    period: Period
    parts: int
    # Parts wait as they came: that is their smallest form, and the one to save or dead-letter.
    values: dict[int, bytes] = field(default_factory=dict)


class _Saved(msgspec.Struct, array_like=True):
    version: int
    values: list[bytes]
    last_part: int | None = None


class Assembler:
    """One stream's records go in, whole periods come out.

    A period with a part missing would look like a collapse in traffic, so it never comes out. Once
    it is given up, its parts go to `take_abandoned`.
    """

    def __init__(self, most_bytes: int = MAX_PERIOD_BYTES, most_pairs: int = MAX_PAIRS) -> None:
        self._most_bytes, self._most_pairs = min(most_bytes, MAX_PERIOD_BYTES), most_pairs
        self._unfinished: dict[int, _Unfinished] = {}
        self._abandoned: list[tuple[bytes, str]] = []
        self._last_part: int | None = None  # its checksum, if the last record completed a period

    @property
    def nbytes(self) -> int:
        """The size of the parts that are waiting."""
        return sum(sum(map(len, held.values.values())) for held in self._unfinished.values())

    def add(self, value: bytes | None, record: PeriodRecord | None = None) -> PeriodRecord | None:
        """The whole period, or None while parts are missing. Raises FlowError for a bad record.

        `record` is the value decoded, if the caller has that already.
        """
        record = record or decode_record(value)
        moment = instant(record.period)
        if not value or record.parts == 1:
            self._last_part = None
            if moment in self._unfinished:
                self._abandon(moment, "it came whole")
            return record
        if (checksum := crc32c(value)) == self._last_part:
            return None  # a producer's retry, which must not begin a correction
        self._last_part = None
        held = self._hold(moment, record, value)
        if len(held.values) < held.parts:
            return None
        self._last_part = checksum
        return self._join(moment, record)

    def give_up_through(self, moment: int) -> None:
        for earlier in [other for other in self._unfinished if other <= moment]:
            self._abandon(earlier, "the stream had left it too far behind")

    def take_abandoned(self) -> list[tuple[bytes, str]]:
        """The values of the parts given up since the last call, each with the reason."""
        abandoned, self._abandoned = self._abandoned, []
        return abandoned

    def to_bytes(self) -> bytes | None:
        """None if there is nothing to save."""
        values = [value for held in self._unfinished.values() for value in held.values.values()]
        if not values and self._last_part is None:
            return None
        return msgspec.msgpack.encode((_FORMAT, values, self._last_part))

    def load(self, data: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(data, type=_Saved)
            if saved.version > _FORMAT:
                raise ValueError(f"format {saved.version} is not known")
            for value in saved.values:
                record = decode_record(value)
                held = _Unfinished(record.period, record.parts)
                held = self._unfinished.setdefault(instant(record.period), held)
                held.values[record.part] = value
        except (ValueError, msgspec.DecodeError) as error:
            raise StateError(f"the saved parts of a period cannot be read: {error}") from error
        self._last_part = saved.last_part

    def _hold(self, moment: int, record: PeriodRecord, value: bytes) -> _Unfinished:
        if moment in self._unfinished and self._unfinished[moment].parts != record.parts:
            self._abandon(moment, f"it was sent again in {record.parts} parts")
        if self.nbytes + len(value) > self._most_bytes:
            # Older leftovers make way; the period's own parts stay until it is given up.
            for other in [other for other in self._unfinished if other != moment]:
                self._abandon(other, "another period needed the room")
            if self.nbytes + len(value) > self._most_bytes:
                raise TooLargeError(f"the period is over the limit of {self._most_bytes:,} bytes")
        if moment not in self._unfinished and len(self._unfinished) == _MAX_UNFINISHED:
            self._abandon(next(iter(self._unfinished)), f"{_MAX_UNFINISHED} other periods began")
        held = self._unfinished.setdefault(moment, _Unfinished(record.period, record.parts))
        held.values[record.part] = value
        return held

    def _join(self, moment: int, last: PeriodRecord) -> PeriodRecord:
        held = self._unfinished[moment]
        pieces, pairs, names = [], 0, 0
        try:
            for part, value in sorted(held.values.items()):
                pieces.append(last.flows if part == last.part else decode_record(value).flows)
                pairs += len(pieces[-1].counts)
                check_size(0, 0, pairs)
                names += len(pieces[-1].sources) + len(pieces[-1].targets)
                if max(pairs, names // 4) > self._most_pairs:
                    raise TooLargeError(
                        f"period {format_period(last.period)} is larger than the "
                        f"{self._most_pairs:,} pairs that stream_memory leaves room for"
                    )
            flows = join_flows(pieces)
            check_size(len(flows.sources), len(flows.targets), pairs)
        except FlowError:
            del held.values[last.part]
            self._abandon(moment, "it went over a limit")
            raise
        del self._unfinished[moment]
        return PeriodRecord(last.period, flows)

    def _abandon(self, moment: int, cause: str) -> None:
        held = self._unfinished.pop(moment)
        reason = (
            f"period {format_period(held.period)} had only {len(held.values)} of its "
            f"{held.parts} parts when {cause}"
        )
        self._abandoned += [(value, reason) for value in held.values.values()]
