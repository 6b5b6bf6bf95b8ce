"""Detection on one partition: from input records to alerts, dead letters and state."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from flowshift.core.errors import FlowError
from flowshift.core.events import Result
from flowshift.streamer.daemon.directory import Directory, directory_key
from flowshift.streamer.daemon.shelf import MISSING, Shelf
from flowshift.streamer.daemon.stream import Rejection, Stream
from flowshift.streamer.delivery.records import Arrival, alert_record
from flowshift.streamer.kafka.stage import Outbox, Record, State
from flowshift.streamer.metrics import Metrics
from flowshift.streamer.pipeline import failure_note
from flowshift.streamer.records.limits import MAX_STREAMS
from flowshift.streamer.records.names import stream_name
from flowshift.streamer.settings import Settings
from flowshift.streamer.store.entries import Changes
from flowshift.streamer.store.keys import parse_key
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.tables import Store
from flowshift.streamer.web.links import event_link

log = logging.getLogger(__name__)

_ANNOUNCE_SECONDS = 3.0


@dataclass(frozen=True)
class Surroundings:
    """What all of an instance's partitions share."""

    settings: Settings
    store: Store
    primer: Store | None
    directory: Directory
    metrics: Metrics
    address: str
    link_base: str


class DetectionTask:
    def __init__(
        self, around: Surroundings, state: State, outbox: Outbox, shelves: dict[int, Shelf]
    ) -> None:
        self._around = around
        self._partition = state.partition
        self._outbox = outbox
        self._shelves = shelves
        self._recorder = Recorder(around.store, around.settings.retention, state.partition)
        self.shelf = Shelf(state, self._recorder, around.settings.detector, around.primer)
        self._listed = around.directory.streams_on(state.partition)
        self._resets_made: dict[str, int] = {}  # until the directory shows that they are
        self._periods, self._copies = 0, 0
        self._event_kinds: list[str] = []
        self._take_stock(state)
        self._announce()

    def process(self, records: Sequence[Record]) -> None:
        for record in records:
            try:
                name = stream_name(record.key)
            except FlowError as error:
                self._outbox.reject(record, "invalid", str(error))
                continue
            if obstacle := self._obstacle(name):
                self._outbox.reject(record, *obstacle)
            elif stream := self.shelf.get(name):
                self._feed(name, stream, record)
            else:
                self._outbox.reject(record, "stopped", self.shelf.stopped[name])

    def tick(self, caught_up_at: float | None) -> bool:
        is_listed = self._around.directory.owners.get(self._partition) == self._around.address
        if not is_listed and time.monotonic() - self._announced_at > _ANNOUNCE_SECONDS:
            self._announce()  # another instance had the partition for a while
        if self._resets():
            self._outbox.commit_at_once = True
        return self._outbox.commit_at_once or bool(self._lost_contests())

    def checkpoint(self) -> Changes:
        """Streams are forgotten only here, so that no record of theirs is taken in half way."""
        for name in self._lost_contests():
            log.error("Stream %r began on two partitions; %d gives way", name, self._partition)
            self.shelf.forget(name)
        for name, offset in self._resets().items():
            log.warning("Stream %r is reset", name)
            self.shelf.forget(name)
            self._resets_made[name] = offset
            self._publish(directory_key("reset", self._partition, name), None)
        for name in self.shelf.known ^ self._listed:
            value = b"1" if name in self.shelf.known else None
            self._publish(directory_key("stream", self._partition, name), value)
        self._listed = set(self.shelf.known)
        self.shelf.save()

        metrics = self._around.metrics
        self._outbox.after_commit(partial(metrics.count_periods, self._periods, self._event_kinds))
        self._outbox.after_commit(partial(metrics.repeated.inc, self._copies))
        self._periods, self._copies, self._event_kinds = 0, 0, []
        return self._recorder.take()

    def _take_stock(self, state: State) -> None:
        """Find the streams that are here, and stop those that should be and are not."""
        store, directory = self._around.store, self._around.directory
        keys = list(filter(None, map(parse_key, state.keys())))
        self.shelf.known = self._listed | {key.stream for key in keys}
        at_home = {
            name for name in self.shelf.known if directory.home(name) in (None, self._partition)
        }
        if state.restored:
            store.rebuild(self._partition, (key for key in keys if key.stream in at_home))
            store.commit()
        with_state = {key.stream for key in keys if key.kind == "detector"}
        causes = dict.fromkeys(at_home - with_state, MISSING)
        for text, problem in store.problems(self._partition).items():
            if (key := parse_key(text)) and key.kind in ("detector", "waiting"):
                causes[key.stream] = problem
        for name, cause in causes.items():
            self.shelf.stop(name, cause)

    def _obstacle(self, name: str) -> tuple[str, str] | None:
        home = self._around.directory.home(name)
        if name not in self.shelf.known:
            if sum(len(shelf.known) for shelf in self._shelves.values()) >= MAX_STREAMS:
                return "too_many_streams", f"an instance holds at most {MAX_STREAMS:,} streams"
            homes = (number for number, shelf in self._shelves.items() if name in shelf.known)
            home = next(homes, home)
        if home in (None, self._partition):
            return None
        return "second_partition", (
            f"stream {name!r} lives on partition {home}, but this came on {self._partition}; keep "
            "each stream to one partition, or let it start afresh with `flowshift reset`"
        )

    def _feed(self, name: str, stream: Stream, record: Record) -> None:
        observe = self._around.metrics.update_duration.observe
        try:
            for outcome in stream.take(record.value, record.timestamp / 1000, observe):
                if not isinstance(outcome, Rejection):
                    self._emit(stream, *outcome)
                elif outcome.reason == "copy":
                    self._copies += 1
                else:
                    refused = record._replace(value=outcome.value)
                    self._outbox.reject(refused, outcome.reason, outcome.message)
        except Exception as error:  # a restart would meet it again, and hold up every stream
            log.exception("Stream %r failed at offset %d", name, record.offset)
            self.shelf.stop(name, f"it failed with {error!r:.200}")
            self._outbox.reject(record, "stopped", self.shelf.stopped[name])
        else:
            if not stream.is_blank:
                self.shelf.keep(name, stream)
                self._mind_memory(name)

    def _mind_memory(self, just_used: str) -> None:
        """Streams report in turn, so the one just used is the one that will be needed last."""
        shelves, budget = self._shelves.values(), self._around.settings.stream_memory
        is_over = sum(shelf.nbytes for shelf in shelves) > budget
        if is_over and sum(len(shelf.loaded) for shelf in shelves) > 1:
            self.shelf.put_away(just_used)
        if self._recorder.nbytes * len(shelves) > budget / 2:
            self._outbox.commit_at_once = True

    def _emit(self, stream: Stream, result: Result, arrival: Arrival) -> None:
        settings, is_news = self._around.settings, True
        for event in result.events:
            link = event_link(self._around.link_base, event.stream, event.id)
            key, value, headers = alert_record(event, arrival, settings.delivery, link)
            self._outbox.send(settings.alerts_topic, key, value, headers, urgent=True)
            self._outbox.after_commit(
                partial(log.info, "Stream %r: %r", event.stream, event.summary)
            )
            self._event_kinds.append(event.kind)
            is_news = ("ce_history", b"true") not in headers
        if result.failure:
            self._outbox.after_commit(self._around.metrics.model_failures.inc)
            note = failure_note(stream.detector.stream, result)
            self._outbox.after_commit(partial(log.error, "%s", note))
        self._recorder.record(stream.detector, result, is_news)
        self._periods += 1

    def _resets(self) -> dict[str, int]:
        asked = self._around.directory.resets[self._partition].items()
        return {name: offset for name, offset in asked if self._resets_made.get(name) != offset}

    def _lost_contests(self) -> list[str]:
        directory = self._around.directory
        contested = directory.contested & self.shelf.known
        return [name for name in contested if directory.home(name) != self._partition]

    def _announce(self) -> None:
        self._announced_at = time.monotonic()
        self._publish(directory_key("owner", self._partition), self._around.address.encode())

    def _publish(self, key: bytes, value: bytes | None) -> None:
        self._outbox.send(self._around.directory.topic, key, value, partition=0)
