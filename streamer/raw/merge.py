"""The second stage: merges each stream's sums into periods, and sends those to the detector.

Open periods can be large and change all the time. They are saved as a snapshot and a journal of
the records since, and the snapshot is renewed once the journal has outgrown it. Sums that
wait long are in pages beside them.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from flowshift.core.errors import FlowError, StateError
from flowshift.streamer.kafka.stage import Headers, Outbox, Record, State
from flowshift.streamer.raw.measures import PartitionMeasures, measure_of
from flowshift.streamer.raw.merger import MEMORY_BYTES, MergeOutcome, Merger
from flowshift.streamer.raw.metrics import RawMetrics
from flowshift.streamer.raw.pages import PAGE_PREFIX, Pages
from flowshift.streamer.raw.partials import Partial
from flowshift.streamer.raw.settings import RawSettings
from flowshift.streamer.raw.windows import STRAY_DISTANCE, ClosingRule
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.records.limits import MAX_STREAMS
from flowshift.streamer.store.entries import Changes

log = logging.getLogger(__name__)

_SNAPSHOT, _JOURNAL, _LOST_AT, _COVERAGE = "snapshot", "journal/", "lost-at", "coverage"
_MAX_JOURNAL_ENTRIES = 1000
_RESUMED = b""  # in the journal, a step through a backlog
_DAMAGE = (StateError, msgspec.DecodeError)
_PARTIAL = msgspec.msgpack.Decoder(Partial)
_WHY = {
    "late": "came after the period had closed; a longer raw.grace would wait for them",
    "stray": f"stood alone, over {STRAY_DISTANCE} periods away from the stream's other events",
    "too_many_streams": f"would go over the limit of {MAX_STREAMS:,} streams",
    "incomplete": "may be only part of the period, as the open periods were lost",
}
_SWITCHED = "may be only part of the period, as raw.measures changed"


class _Summed(NamedTuple):
    """Events that are summed up by now, as a record to reject."""

    topic: str
    partition: int
    offset: int  # of the last record that was read
    key: bytes | None
    value: bytes | None
    timestamp: int = 0
    headers: Headers = ()


class MergeStage:
    def __init__(
        self, settings: RawSettings, partials_topic: str, periods_topic: str, metrics: RawMetrics
    ) -> None:
        self.rule = ClosingRule(
            settings.grace.total_seconds(), settings.idle.total_seconds(), edition=2
        )
        self.further_measures = list(settings.weights)[1:]
        self.partials_topic = partials_topic
        self.periods_topic = periods_topic
        self.metrics = metrics

    def open(self, partition: int, state: State, outbox: Outbox) -> "MergeTask":
        return MergeTask(self, state, outbox)

    def close(self, partition: int) -> None:
        for gauge in self.metrics.open_periods, self.metrics.clock:
            with suppress(KeyError):
                gauge.remove(str(partition))


class MergeTask:
    def __init__(self, stage: MergeStage, state: State, outbox: Outbox) -> None:
        self._stage = stage
        self._state = state
        self._outbox = outbox
        self._journal_keys = sorted(key for key in state.keys() if key.startswith(_JOURNAL))  # noqa: SIM118
        self._unsaved: list[bytes] = []
        self._unsaved_work = 0  # the bytes that a replay of those would go through
        self._journal_room = 0  # so the first checkpoint is a snapshot, with the present rule
        self._orphans: list[str] = []
        self._offset = -1
        self._pages = Pages(state.get)
        self._coverage, self._is_coverage_new = PartitionMeasures(), False
        try:
            if saved := state.get(_COVERAGE):
                self._coverage = msgspec.msgpack.decode(saved, type=PartitionMeasures)
            self._merger = self._restore()
            self._lost_at = int(state.get(_LOST_AT) or 0)
        except _DAMAGE as error:
            self._start_over(error)
        self._merger.follow(stage.rule)

    def _restore(self) -> Merger:
        snapshot = self._state.get(_SNAPSHOT)
        if snapshot is None:
            if self._state.lost or self._journal_keys:
                raise StateError("they are no longer in the state topic")
            return Merger(self._stage.rule, self._pages)
        merger = Merger.from_snapshot(snapshot, self._pages)
        for number, key in enumerate(self._journal_keys):
            if key != _journal_key(number):
                raise StateError("part of their journal is missing")
            for value in msgspec.msgpack.decode(self._state.get(key) or b"", type=list[bytes]):
                is_step = value == _RESUMED
                for _ in merger.resume() if is_step else merger.add(_PARTIAL.decode(value)):
                    pass  # these were sent in the transaction that wrote the journal
        return merger

    def _start_over(self, error: Exception) -> None:
        log.error(
            "the open periods of partition %d are lost (%s); periods that began before now "
            "go to the dead-letter topic, not to the detector",
            *(self._state.partition, error),
        )
        self._orphans = [key for key in self._state.keys() if key.startswith(PAGE_PREFIX)]  # noqa: SIM118
        self._pages = Pages(self._state.get)
        self._merger, self._lost_at = Merger(self._stage.rule, self._pages), int(time.time())
        self._journal_room = 0

    def process(self, records: Sequence[Record]) -> None:
        for record in records:
            value, self._offset = record.value or b"", record.offset
            try:
                sums = _PARTIAL.decode(value)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                self._outbox.reject(record, "invalid", f"not sums in a known format: {error}")
                continue
            self._is_coverage_new |= self._coverage.note(sums.partition, sums.measures)
            self._carry_out(value, self._merger.add(sums))

    def _carry_out(self, entry: bytes, outcomes: Iterator[MergeOutcome]) -> None:
        taken = self._pages.bytes_taken
        for outcome in outcomes:
            counter = self._stage.metrics.events.labels(self._send(outcome))
            if not measure_of(outcome.stream, self._stage.further_measures):  # count each once
                self._outbox.after_commit(partial(counter.inc, outcome.events))
        self._unsaved.append(entry)
        self._unsaved_work += len(entry) + self._pages.bytes_taken - taken
        # Only a commit lets anything leave memory.
        self._outbox.commit_at_once |= self._unsaved_work > MEMORY_BYTES

    def _send(self, outcome: MergeOutcome) -> str:
        fate: str = outcome.fate
        if fate == "used" and outcome.span.start < self._lost_at:
            fate = "incomplete"
        why, grace = _WHY.get(fate), self._stage.rule.grace
        if fate == "used" and not self._coverage.is_whole(outcome.stream, outcome.span, grace):
            fate, why = "incomplete", _SWITCHED
        key, period = outcome.stream.encode(), outcome.span.name
        try:
            flows = outcome.tally.flows()
            values = encode_period(period, flows, binary=fate == "used", max_bytes=900_000)
        except FlowError as error:
            fate, values, why = "oversized", [b""], f"cannot be used: {error}"
        for value in values:
            if why is None:
                self._outbox.send(self._stage.periods_topic, key, value, urgent=True)
            else:
                message = f"{outcome.events:,} event(s) of {outcome.stream!r} for {period} {why}"
                origin = self._stage.partials_topic, self._state.partition, self._offset
                self._outbox.reject(_Summed(*origin, key, value), fate, message)
        return fate

    def tick(self, caught_up_at: float | None) -> bool:
        if was_behind := self._merger.is_behind:
            try:
                self._carry_out(_RESUMED, self._merger.resume())
            except _DAMAGE as error:
                self._start_over(error)
        metrics, partition = self._stage.metrics, self._state.partition
        metrics.open_periods.labels(partition).set(self._merger.open_periods)
        if self._merger.clock is not None:
            metrics.clock.labels(partition).set(self._merger.clock)
        return was_behind

    def checkpoint(self) -> Changes:
        is_new, self._is_coverage_new = self._is_coverage_new, False
        coverage = {_COVERAGE: msgspec.msgpack.encode(self._coverage)} if is_new else {}
        return {**coverage, **self._open_periods()}

    def _open_periods(self) -> Changes:
        values, self._unsaved = self._unsaved, []
        self._journal_room, self._unsaved_work = self._journal_room - self._unsaved_work, 0
        if self._journal_room > 0 and len(self._journal_keys) < _MAX_JOURNAL_ENTRIES:
            if not values:
                return {}
            self._journal_keys.append(_journal_key(len(self._journal_keys)))
            return {self._journal_keys[-1]: msgspec.msgpack.encode(values)}
        snapshot = self._merger.snapshot()
        changes: dict[str, bytes | None] = dict.fromkeys(self._journal_keys + self._orphans)
        self._journal_keys, self._orphans, self._journal_room = [], [], len(snapshot)
        if self._lost_at:
            changes[_LOST_AT] = b"%d" % self._lost_at
        return {**changes, **self._pages.changes(), _SNAPSHOT: snapshot}


def _journal_key(number: int) -> str:
    return f"{_JOURNAL}{number:06d}"
