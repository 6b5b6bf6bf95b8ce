"""The work of one partition of the input: puts its parts together, and gives each its turn."""

import time
from collections.abc import Iterable

from flowshift.streamer.daemon.feeder import Feeder
from flowshift.streamer.daemon.forwarding import Inbox
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.ownership import Ownership
from flowshift.streamer.daemon.publisher import Publisher
from flowshift.streamer.daemon.routing import Router
from flowshift.streamer.daemon.silence import SilenceWatch
from flowshift.streamer.daemon.streams import Streams
from flowshift.streamer.daemon.waiting import WaitingRecords
from flowshift.streamer.kafka.stage import Outbox, Record, State
from flowshift.streamer.store.entries import Changes
from flowshift.streamer.store.recorder import Recorder

_WORK_SECONDS = 0.5  # at a stretch, so that the loop keeps turning
_MOST_UNCOMMITTED_BYTES = 64 << 20


class DetectionTask:
    def __init__(self, instance: Instance, state: State, outbox: Outbox) -> None:
        self._instance, self._outbox = instance, outbox
        self._recorder = recorder = Recorder(
            instance.store, instance.settings.retention, state.partition
        )
        self._publisher = publisher = Publisher(instance, recorder, outbox)
        self.streams = streams = Streams(state, recorder, instance.settings, instance.primer)
        self.inbox = Inbox(state)
        self._feeder = Feeder(instance, streams, publisher)
        waiting = WaitingRecords(state, recorder)
        self.router = Router(instance, streams, recorder, waiting, self._feeder, outbox)
        self._ownership = Ownership(instance, state, streams, self.router, publisher)
        self._silence = SilenceWatch(instance, state.partition, recorder, publisher)

    def process(self, records: Iterable[Record]) -> None:
        for record in records:
            self.router.route(record)
        self._limit_uncommitted()

    def tick(self, caught_up_at: float | None) -> bool:
        outbox, has_worked = self._outbox, False
        for step in (self.router.admit_next, self._feeder.revisit_next):
            deadline = time.monotonic() + _WORK_SECONDS
            while time.monotonic() < deadline and not outbox.commit_at_once and step():
                self._limit_uncommitted()
                has_worked = True
        has_worked |= self._silence.tick(caught_up_at, self.router.waiting.streams)
        outbox.holds_input = self.router.is_admitting
        outbox.commit_at_once |= self._ownership.tick()
        return has_worked or self.inbox.has_moved or outbox.commit_at_once

    def checkpoint(self) -> Changes:
        self._ownership.checkpoint()
        self.streams.save()
        self._publisher.count_after_commit()
        self.router.checkpoint()
        return {**self._recorder.take(), **self.inbox.checkpoint()}

    def _limit_uncommitted(self) -> None:
        most = min(self._instance.settings.stream_memory / 4, _MOST_UNCOMMITTED_BYTES)
        share = most / max(len(self._instance.partitions), 1)
        self._outbox.commit_at_once |= self._recorder.nbytes > share
