"""Each record of a partition is taken in, kept waiting, or sent to its stream's home.

A stream's state stays on the partition where it began. Its records may come on any, and those of
two partitions are read in no set order. So a record that does not simply continue its stream waits
until the whole group has read everything that was sent before it.
"""

import logging
from collections.abc import Sequence
from functools import partial

from flowshift.core.data.periods import Period, instant
from flowshift.core.errors import FlowError
from flowshift.streamer.daemon.feeder import Feeder
from flowshift.streamer.daemon.forwarding import forward, forwarded_topic_of
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.streams import Streams
from flowshift.streamer.daemon.waiting import WaitingRecords
from flowshift.streamer.kafka.stage import Outbox, Record
from flowshift.streamer.records.decode import PeriodRecord, decode_record
from flowshift.streamer.records.names import stream_name
from flowshift.streamer.store.recorder import Recorder

log = logging.getLogger(__name__)

_NEXT_STEP = 1.5  # months and working days are not all of a length


class Router:
    def __init__(
        self,
        instance: Instance,
        streams: Streams,
        recorder: Recorder,
        waiting: WaitingRecords,
        feeder: Feeder,
        outbox: Outbox,
    ) -> None:
        self.waiting = waiting
        self.waiting_until: dict[str, int] = {}  # as last committed: each stream's latest timestamp
        self._instance, self._streams, self._partition = instance, streams, streams.partition
        self._recorder, self._feeder, self._outbox = recorder, feeder, outbox
        self._origins: dict[str, int] = {}  # where a stream's last record came, if not here
        self._cleared: dict[str, int] = {}  # how far each stream's waiting records may go in

    @property
    def is_admitting(self) -> bool:
        return bool(self._cleared)

    def route(self, record: Record) -> None:
        instance, streams = self._instance, self._streams
        try:
            name = stream_name(record.key)
        except FlowError as error:
            self._outbox.reject(record, "invalid", str(error))
            return
        is_new = name not in streams.known
        if is_new and (home := instance.directory.home(name)) not in (None, self._partition):
            self._forward(record, home)
        elif is_new and (why := instance.refuses_new_streams()):
            self._outbox.reject(record, "too_many_streams", why)
        elif not (decoded := self._decode(record)):
            return
        elif self._must_wait(name, record, decoded.period):
            streams.expect(name)
            self.waiting.add(name, record, decoded.period)
            self._outbox.urgent = True
        else:
            self._feed(name, record, decoded)

    def clear(self, names: Sequence[str], timestamp: int) -> None:
        """All that these streams were sent up to this time is here now."""
        for name in names:
            if self._instance.directory.home(name) == self._partition:
                self.waiting_until.pop(name, None)
                self._cleared[name] = timestamp

    def admit_next(self) -> bool:
        """Take in one record that need wait no longer. Returns whether there was work."""
        if not self._cleared:
            return False
        name, timestamp = next(iter(self._cleared.items()))
        if not self._admit(name, timestamp):
            del self._cleared[name]
            if name in self._streams.unborn and name not in self.waiting.streams:
                self._streams.give_up_on(name)
        return True

    def forget(self, name: str, home: int | None) -> None:
        """The records that wait go to the stream's `home`, if it has one elsewhere."""
        while record := self.waiting.first(name):
            self.waiting.remove_first(name)
            if home is not None:
                self._forward(record, home)
        self._cleared.pop(name, None)
        self._origins.pop(name, None)

    def checkpoint(self) -> None:
        until = {name: self.waiting.latest(name) for name in self.waiting.streams}
        self._outbox.after_commit(partial(setattr, self, "waiting_until", until))

    def _decode(self, record: Record) -> PeriodRecord | None:
        try:
            return decode_record(record.value)
        except FlowError as error:
            self._outbox.reject(record, "invalid", str(error))
        except Exception as error:  # a restart would meet it again, and hold up every stream
            log.exception("Offset %d of partition %d failed", record.offset, record.partition)
            self._outbox.reject(record, "failed", f"decoding failed with {error!r:.200}")
        return None

    def _must_wait(self, name: str, record: Record, period: Period) -> bool:
        if self.waiting.has_any_from(name, record.partition):
            return True
        is_alone = self._instance.directory.partition_count == 1 and record.partition == 0
        return not (is_alone or self._continues(name, record, period))

    def _continues(self, name: str, record: Record, period: Period) -> bool:
        """It came the same way as the stream's last record, and leaves no gap."""
        if name in self._streams.stopped:
            return True  # there is nothing to wait for
        if record.partition != self._origins.get(name, self._partition):
            return False
        status = self._recorder.peek(name) if name in self._streams.known else None
        if not status or status.last_instant is None or status.period_step is None:
            return False
        return instant(period) <= status.last_instant + _NEXT_STEP * status.period_step

    def _admit(self, name: str, timestamp: int) -> bool:
        if not (record := self.waiting.first(name)):
            return False
        decoded = self._decode(record)
        is_cleared = record.timestamp <= timestamp
        if decoded and not (is_cleared or self._continues(name, record, decoded.period)):
            return False
        self.waiting.remove_first(name)
        if decoded:
            self._feed(name, record, decoded)
        return True

    def _feed(self, name: str, record: Record, decoded: PeriodRecord) -> None:
        self._origins.pop(name, None)
        if record.partition != self._partition:
            self._origins[name] = record.partition
        self._feeder.feed(name, record, decoded)

    def _forward(self, record: Record, home: int) -> None:
        forward(self._outbox, forwarded_topic_of(self._instance.settings), home, record)
        self._outbox.after_commit(self._instance.metrics.forwarded.inc)
