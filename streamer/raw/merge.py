"""The second stage: merges each stream's sums into periods, and sends those to the detector.

Open periods can be large and change all the time. They are saved as a snapshot and a journal of
the records since, and the snapshot is renewed once the journal has outgrown it.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec

from flowshift.core.errors import FlowError, StateError
from flowshift.streamer.kafka.stage import Outbox, Record, State
from flowshift.streamer.raw.merger import Merger, Outcome
from flowshift.streamer.raw.metrics import RawMetrics
from flowshift.streamer.raw.partials import Partial
from flowshift.streamer.raw.settings import RawSettings
from flowshift.streamer.raw.windows import STRAY_DISTANCE, Rule
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.records.limits import MAX_STREAMS
from flowshift.streamer.store.entries import Changes

log = logging.getLogger(__name__)

_SNAPSHOT, _JOURNAL, _LOST_AT = "snapshot", "journal/", "lost-at"
_MAX_JOURNAL_ENTRIES = 1000
_PARTIAL = msgspec.msgpack.Decoder(Partial)
_WHY = {
    "late": "came after the period had closed; a longer raw.grace would wait for them",
    "stray": f"stood alone, over {STRAY_DISTANCE} periods away from the stream's other events",
    "too_many_streams": f"would go over the limit of {MAX_STREAMS:,} streams",
    "incomplete": "may be only part of the period, as the open periods were lost",
}


class MergeStage:
    def __init__(self, settings: RawSettings, periods_topic: str, metrics: RawMetrics) -> None:
        self.rule = Rule(settings.grace.total_seconds(), settings.idle.total_seconds())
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
        self._partition = state.partition
        self._outbox = outbox
        self._journal_keys = sorted(key for key in state.keys() if key.startswith(_JOURNAL))  # noqa: SIM118
        self._unsaved: list[bytes] = []
        self._journal_room = 0  # so the first checkpoint is a snapshot, with the present rule
        try:
            self._merger = self._restore(state)
            self._lost_at = int(state.get(_LOST_AT) or 0)
        except (StateError, msgspec.DecodeError) as error:
            log.error(
                "the open periods of partition %d are lost (%s); periods that began before now "
                "go to the dead-letter topic, not to the detector",
                *(self._partition, error),
            )
            self._merger, self._lost_at = Merger(stage.rule), int(time.time())
        self._merger.follow(stage.rule)

    def _restore(self, state: State) -> Merger:
        snapshot = state.get(_SNAPSHOT)
        if snapshot is None:
            if state.lost or self._journal_keys:
                raise StateError("they are no longer in the state topic")
            return Merger(self._stage.rule)
        merger = Merger.from_bytes(snapshot)
        for number, key in enumerate(self._journal_keys):
            if key != _journal_key(number):
                raise StateError("part of their journal is missing")
            for value in msgspec.msgpack.decode(state.get(key) or b"", type=list[bytes]):
                for _ in merger.add(_PARTIAL.decode(value)):
                    pass  # these were sent in the transaction that wrote the journal
        return merger

    def process(self, records: Sequence[Record]) -> None:
        for record in records:
            value = record.value or b""
            try:
                sums = _PARTIAL.decode(value)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                self._outbox.reject(record, "invalid", f"not sums in a known format: {error}")
                continue
            self._unsaved.append(value)
            for outcome in self._merger.add(sums):
                fate = self._send(outcome, record)
                counter = self._stage.metrics.events.labels(fate)
                self._outbox.after_commit(partial(counter.inc, outcome.events))

    def _send(self, outcome: Outcome, cause: Record) -> str:
        fate: str = outcome.fate
        if fate == "used" and outcome.span.start < self._lost_at:
            fate = "incomplete"
        key, period = outcome.stream.encode(), outcome.span.name
        try:
            flows = outcome.tally.flows()
            values = encode_period(period, flows, binary=fate == "used", max_bytes=900_000)
            why = _WHY.get(fate)
        except FlowError as error:
            fate, values, why = "oversized", [b""], f"cannot be used: {error}"
        for value in values:
            if why is None:
                self._outbox.send(self._stage.periods_topic, key, value, urgent=True)
            else:  # in the input format, as the events themselves are summed up by now
                message = f"{outcome.events:,} event(s) of {outcome.stream!r} for {period} {why}"
                self._outbox.reject(cause._replace(key=key, value=value), fate, message)
        return fate

    def tick(self, caught_up_at: float | None) -> bool:
        metrics = self._stage.metrics
        metrics.open_periods.labels(self._partition).set(self._merger.open_periods)
        if self._merger.clock is not None:
            metrics.clock.labels(self._partition).set(self._merger.clock)
        return False

    def checkpoint(self) -> Changes:
        values, self._unsaved = self._unsaved, []
        self._journal_room -= sum(map(len, values))
        if self._journal_room > 0 and len(self._journal_keys) < _MAX_JOURNAL_ENTRIES:
            if not values:
                return {}
            self._journal_keys.append(_journal_key(len(self._journal_keys)))
            return {self._journal_keys[-1]: msgspec.msgpack.encode(values)}
        snapshot = self._merger.to_bytes()
        changes: dict[str, bytes | None] = dict.fromkeys(self._journal_keys)
        self._journal_keys, self._journal_room = [], len(snapshot)
        if self._lost_at:
            changes[_LOST_AT] = b"%d" % self._lost_at
        return changes | {_SNAPSHOT: snapshot}


def _journal_key(number: int) -> str:
    return f"{_JOURNAL}{number:06d}"
