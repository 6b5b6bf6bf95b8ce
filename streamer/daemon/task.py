"""Detection on one partition: each record is taken in, kept waiting, or sent to its stream's home.

A stream's state stays on the partition where it began. Its records may come on any, and those of
two partitions are read in no set order. So a record that does not simply continue its stream waits
in the lobby until the whole group has read everything that was sent before it.
"""

import logging
import time
from collections.abc import Iterable, Sequence
from functools import partial

from flowshift.core.data.periods import Period, instant
from flowshift.core.errors import FlowError
from flowshift.streamer.daemon.feeder import Feeder
from flowshift.streamer.daemon.herald import Herald
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.letters import Letter
from flowshift.streamer.daemon.lobby import Lobby
from flowshift.streamer.daemon.mail import Mailbox, forward, mail_topic_of
from flowshift.streamer.daemon.registry import Registry
from flowshift.streamer.daemon.shelf import Shelf
from flowshift.streamer.daemon.silence import SilenceWatch
from flowshift.streamer.kafka.stage import Outbox, Record, State
from flowshift.streamer.records import decode
from flowshift.streamer.records.names import stream_name
from flowshift.streamer.store.entries import Changes
from flowshift.streamer.store.keys import parse_key
from flowshift.streamer.store.recorder import Recorder

log = logging.getLogger(__name__)

_ADMIT_SECONDS = 0.5  # at a stretch, so that the loop keeps turning
_NEXT_STEP = 1.5  # months and working days are not all of a length


class DetectionTask:
    def __init__(self, instance: Instance, state: State, outbox: Outbox) -> None:
        self._instance = instance
        self._partition = state.partition
        self._outbox = outbox
        self._recorder = Recorder(instance.store, instance.settings.retention, state.partition)
        keys = list(filter(None, map(parse_key, state.keys())))
        self.shelf = Shelf(state, self._recorder, instance.settings, instance.primer)
        self.lobby = Lobby(state, self._recorder, keys)
        self.mailbox = Mailbox(state)
        self._registry = Registry(instance, state, keys, self.shelf, outbox)
        self._feeder = Feeder(instance, self.shelf, self._recorder, outbox)
        self._silence = SilenceWatch(
            instance, state.partition, self._recorder, Herald(instance, outbox)
        )
        self._rules_version = 0
        self._to_revisit: list[str] = []  # streams whose open alerts new rules may close
        self.waiting: dict[str, int] = {}  # as last committed: each stream's latest timestamp
        self._origins: dict[str, int] = {}  # where a stream's last record came, if not here
        self._cleared: dict[str, int] = {}  # how far each stream's waiting records may go in

    def process(self, records: Iterable[Record]) -> None:
        for record in records:
            self._route(record)
        self._mind_pending()

    def clear(self, names: Sequence[str], timestamp: int) -> None:
        """All that these streams were sent up to this time is here now."""
        for name in names:
            if self._instance.directory.home(name) == self._partition:
                self.waiting.pop(name, None)
                self._cleared[name] = timestamp

    def tick(self, caught_up_at: float | None) -> bool:
        has_admitted = bool(self._cleared)
        self._admit()
        has_revisited = self._follow_rules()
        has_lapsed = self._silence.tick(caught_up_at, self.lobby.streams)
        self._outbox.holds_input = bool(self._cleared)
        self._outbox.commit_at_once |= self._registry.tick()
        has_worked = has_admitted or has_revisited or has_lapsed
        return has_worked or self.mailbox.has_moved or self._outbox.commit_at_once

    def checkpoint(self) -> Changes:
        """Streams are forgotten only here, so that no record of theirs is taken in half way."""
        shelf = self.shelf
        for name, home in self._registry.lost_contests().items():
            if name not in shelf.unborn:
                log.error("Stream %r began on two partitions; %d gives way", name, self._partition)
            self._forget(name, home)
        for name in self._registry.take_resets():
            self._feeder.withdraw_all(name, "the stream is reset")
            self._forget(name)
        if expired := shelf.expiring - self.lobby.streams.keys():
            log.warning("%d silent streams make way for new ones", len(expired))
            self._outbox.after_commit(partial(self._instance.metrics.expired.inc, len(expired)))
        for name in expired:
            self._feeder.withdraw_all(name, "the stream has made way for new ones")
            self._forget(name)
        shelf.expiring.clear()
        self._registry.publish_streams()
        shelf.save()
        self._feeder.count_after_commit()
        waiting = {name: self.lobby.latest(name) for name in self.lobby.streams}
        self._outbox.after_commit(partial(setattr, self, "waiting", waiting))
        return {**self._recorder.take(), **self.mailbox.checkpoint()}

    def _route(self, record: Record) -> None:
        instance, shelf = self._instance, self.shelf
        try:
            name = stream_name(record.key)
        except FlowError as error:
            self._outbox.reject(record, "invalid", str(error))
            return
        is_new, home = name not in shelf.known, instance.directory.home(name)
        if is_new and home is not None and home != self._partition:
            self._forward(record, home)
        elif is_new and (why := instance.refuses_new_streams()):
            self._outbox.reject(record, "too_many_streams", why)
        elif not (decoded := self._decode(record)):
            return
        elif self._must_wait(name, record, decoded.period):
            shelf.expect(name)
            self.lobby.add(name, record, decoded.period)
            self._outbox.urgent = True
        else:
            self._feed(name, record, decoded)

    def _decode(self, record: Record) -> decode.PeriodRecord | None:
        try:
            return decode.decode_record(record.value)
        except FlowError as error:
            self._outbox.reject(record, "invalid", str(error))
        except Exception as error:  # a restart would meet it again, and hold up every stream
            log.exception("Offset %d of partition %d failed", record.offset, record.partition)
            self._outbox.reject(record, "failed", f"decoding failed with {error!r:.200}")
        return None

    def _must_wait(self, name: str, record: Record, period: Period) -> bool:
        if self.lobby.has_any_from(name, record.partition):
            return True
        is_alone = self._instance.directory.partition_count == 1 and record.partition == 0
        return not (is_alone or self._continues(name, record, period))

    def _continues(self, name: str, record: Record, period: Period) -> bool:
        """It came the same way as the stream's last record, and leaves no gap."""
        if name in self.shelf.stopped:
            return True  # there is nothing to wait for
        if record.partition != self._origins.get(name, self._partition):
            return False
        status = self._recorder.peek(name) if name in self.shelf.known else None
        if not status or status.last_instant is None or status.period_step is None:
            return False
        return instant(period) <= status.last_instant + _NEXT_STEP * status.period_step

    def _follow_rules(self) -> bool:
        """Other streams take up new rules with their next period."""
        instance, has_work = self._instance, False
        if self._rules_version != instance.rules.version:
            self._rules_version = instance.rules.version
            self._to_revisit = instance.store.alerting(self._partition)
        deadline = time.monotonic() + _ADMIT_SECONDS
        while self._to_revisit and time.monotonic() < deadline and not self._outbox.commit_at_once:
            if (name := self._to_revisit.pop()) in self.shelf.known:
                origin = instance.settings.topic, self._partition, -1, 0
                self._feeder.feed(name, Letter(*origin, name.encode(), None, ()), None)
                self._mind_pending()
                has_work = True
        return has_work

    def _admit(self) -> None:
        deadline = time.monotonic() + _ADMIT_SECONDS
        while self._cleared and time.monotonic() < deadline and not self._outbox.commit_at_once:
            name, timestamp = next(iter(self._cleared.items()))
            if not self._admit_one(name, timestamp):
                del self._cleared[name]
                if name in self.shelf.unborn and name not in self.lobby.streams:
                    self.shelf.give_up_on(name)
            self._mind_pending()

    def _admit_one(self, name: str, timestamp: int) -> bool:
        if not (letter := self.lobby.first(name)):
            return False
        decoded = self._decode(letter)
        is_cleared = letter.timestamp <= timestamp
        if decoded and not (is_cleared or self._continues(name, letter, decoded.period)):
            return False
        self.lobby.remove_first(name)
        if decoded:
            self._feed(name, letter, decoded)
        return True

    def _feed(self, name: str, record: Record, decoded: decode.PeriodRecord) -> None:
        self._origins.pop(name, None)
        if record.partition != self._partition:
            self._origins[name] = record.partition
        self._feeder.feed(name, record, decoded)

    def _forward(self, record: Record, home: int) -> None:
        forward(self._outbox, mail_topic_of(self._instance.settings), home, record)
        self._outbox.after_commit(self._instance.metrics.forwarded.inc)

    def _forget(self, name: str, home: int | None = None) -> None:
        """The records that wait go to the stream's `home`, if it has one elsewhere."""
        while letter := self.lobby.first(name):
            self.lobby.remove_first(name)
            if home is not None:
                self._forward(letter, home)
        self._cleared.pop(name, None)
        self._origins.pop(name, None)
        self.shelf.forget(name)

    def _mind_pending(self) -> None:
        share = self._instance.settings.stream_memory / 4 / max(len(self._instance.shelves), 1)
        self._outbox.commit_at_once |= self._recorder.nbytes > share
