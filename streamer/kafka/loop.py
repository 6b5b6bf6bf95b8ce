"""Consume, process, and commit output, state and offsets in one transaction."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError, OffsetOutOfRangeError

from flowshift.streamer.kafka import chunks
from flowshift.streamer.kafka.assignment import Assignment, Job
from flowshift.streamer.kafka.clients import REFUSALS, explain
from flowshift.streamer.kafka.member import Member
from flowshift.streamer.kafka.metrics import LoopMetrics
from flowshift.streamer.kafka.offsets import EndWatcher, Offsets
from flowshift.streamer.kafka.pace import Pace
from flowshift.streamer.kafka.partition import Partition
from flowshift.streamer.kafka.restore import Restorer
from flowshift.streamer.kafka.stage import DamagedCacheError, NotYetError, Outgoing
from flowshift.streamer.kafka.topics import Topics
from flowshift.streamer.kafka.transactions import Transactions
from flowshift.streamer.store.entries import Changes

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_RETRY_SECONDS = 1.0
SLACK_SECONDS = 60


class TransactionalLoop:
    """There is one way to recover from any failure: drop all that is not committed, and rejoin."""

    def __init__(self, job: Job, metrics: LoopMetrics) -> None:
        self.job = job
        self._metrics = metrics
        self._ends = EndWatcher(job.kafka, job.topic)
        self._session: _Session | None = None
        self._failure = "starting"
        self._pulse = _Pulse()
        metrics.watch_topic(job.topic, self._ends.lag)

    def run(self, stop: threading.Event) -> None:
        threading.Thread(target=self._ends.run, args=(stop,), name="ends", daemon=True).start()
        while not stop.is_set():
            try:
                with ExitStack() as stack:
                    self._session = _Session(self.job, self._metrics, self._ends, stop, stack)
                    self._session.run(stop, self._pulse)
            except REFUSALS as error:
                raise explain(self.job.kafka, error) from error
            except (KafkaError, DamagedCacheError) as error:
                log.warning("Going back to the last commit of %s after: %s", self.job.topic, error)
                self._failure = f"reconnecting after {type(error).__name__}"
                self._metrics.kafka_errors.labels(self.job.topic).inc()
            self._session = None
            stop.wait(0.5)

    def readiness(self) -> str | None:
        session = self._session
        return self._ends.problem or (session.obstacle if session else self._failure)

    def liveness(self) -> str | None:
        """Time counts only while Kafka answers, as no restart helps with an outage."""
        stalled = time.monotonic() - max(self._pulse.at, self._ends.failed_at)
        if stalled > 2 * self.job.kafka.max_poll_interval + SLACK_SECONDS:
            why = self.readiness() or "working"
            return f"topic {self.job.topic} has made no progress for {stalled:.0f} s ({why})"
        return None


@dataclass
class _Pulse:
    """When the loop last committed, restored something, or had nothing to do."""

    at: float = field(default_factory=time.monotonic)

    def beat(self) -> None:
        self.at = time.monotonic()


class _Session:
    """The loop, for as long as its clients last."""

    def __init__(
        self,
        job: Job,
        metrics: LoopMetrics,
        ends: EndWatcher,
        stop: threading.Event,
        stack: ExitStack,
    ) -> None:
        self.obstacle: str | None = "joining the group"
        self._ticked_at = time.monotonic()
        self._job, self._metrics, self._ends = job, metrics, ends
        self._pace = Pace()
        self._state_partitions = 0

        def kept(resource: Any) -> Any:
            return stack.enter_context(closing(resource))

        # First, so that the last session's transaction is decided before any state is read.
        name = f"{job.group}-{job.instance}"
        self._transactions: Transactions = kept(Transactions(job.kafka, name, stop))
        self._offsets: Offsets = kept(Offsets(job.kafka))
        self._restorer = restorer = kept(
            Restorer(job.kafka, job.state_topic, job.cache, self._offsets)
        )
        self._member: Member = kept(Member(job.kafka, job.topic, job.group))
        self._assignment: Assignment = kept(Assignment(job, self._member, self._offsets, restorer))

    def run(self, stop: threading.Event, pulse: _Pulse) -> None:
        member_at = time.monotonic()
        while not stop.is_set():
            self._consume()
            if not self._member.membership:
                self.obstacle = "joining the group"
                # A rebalance waits no longer than this for its slowest member.
                longest = self._job.kafka.max_poll_interval + SLACK_SECONDS / 2
                if time.monotonic() - member_at > longest:
                    raise KafkaTimeoutError("the group was not joined in time")
                continue
            restored = self._restorer.records_read
            self._assignment.advance()
            waiting, working = self._assignment.waiting, self._assignment.working.values()
            stuck = next(filter(None, (partition.obstacle for partition in working)), None)
            self.obstacle = f"restoring partitions {sorted(waiting)}" if waiting else stuck
            is_due = time.monotonic() - self._ticked_at >= _TICK_SECONDS
            if is_due or any(partition.outbox.holds_input for partition in working):
                self._tick()
            has_committed = self._is_commit_due() and self._commit()
            is_idle = not (waiting or any(partition.is_dirty for partition in working))
            if has_committed or is_idle or self._restorer.records_read > restored:
                pulse.beat()
            member_at = time.monotonic()
        self._commit()

    def _consume(self) -> None:
        outboxes = [partition.outbox for partition in self._assignment.working.values()]
        is_pressed = self._assignment.waiting or any(o.urgent or o.holds_input for o in outboxes)
        try:
            batches = self._member.poll(0.005 if is_pressed else 0.1)
        except OffsetOutOfRangeError as error:
            batches = {}
            for source, offset in error.args[0].items():
                self._skip_gap(source, offset)
        if (assigned := self._member.take_assignment()) is not None:
            self._assign(assigned)
            return
        for number, records in batches.items():
            partition = self._assignment.working[number]
            try:
                partition.task.process(records)
                partition.advance(records[-1].offset + 1)
            except NotYetError as wait:
                partition.advance(wait.offset)
                partition.obstacle = wait.obstacle
                partition.retry_at = time.monotonic() + _RETRY_SECONDS * bool(wait.obstacle)
                self._member.resume(number, wait.offset)
                self._member.hold(number, True)

    def _assign(self, assigned: set[int]) -> None:
        job, topics = self._job, Topics(self._job.kafka)
        log.info("Assigned partitions %s of %s", sorted(assigned), job.topic)
        if max(assigned, default=-1) >= self._state_partitions:
            needed = max(topics.partition_count(job.topic), max(assigned) + 1)
            self._state_partitions = topics.ensure_compacted(job.state_topic, needed)
        self._assignment.assign(assigned, topics.identity(job.topic) if assigned else "")
        self._ends.committed = {n: at for n, at in self._ends.committed.items() if n in assigned}

    def _skip_gap(self, source: TopicPartition, offset: int) -> None:
        gaps = self._metrics.input_gaps.labels(source.topic)
        offset = self._offsets.carry_on_from(source, offset, gaps.inc)
        self._assignment.working[source.partition].advance(offset)
        self._member.resume(source.partition, offset)

    def _tick(self) -> None:
        self._ticked_at = time.monotonic()
        self._job.chores()
        asked_at, ends = self._ends.latest
        for number, partition in self._assignment.working.items():
            if (position := self._member.position(number)) is not None:
                partition.advance(position)
            was_held = partition.is_held
            partition.tick(asked_at, ends.get(number))
            if partition.retry_at and partition.retry_at <= self._ticked_at:
                partition.retry_at = None
            if was_held or partition.is_held:
                self._member.hold(number, partition.is_held)
        self._publish_positions()

    def _publish_positions(self) -> None:
        positions = {
            n: partition.committed_position for n, partition in self._assignment.working.items()
        }
        self._ends.committed = {**self._ends.committed, **positions}

    def _is_commit_due(self) -> bool:
        working = self._assignment.working
        outboxes = [partition.outbox for partition in working.values() if partition.is_dirty]
        if not outboxes:
            return False
        if any(outbox.commit_at_once for outbox in outboxes):
            return True
        is_urgent = any(outbox.urgent for outbox in outboxes)
        is_behind = any(self._member.has_more(n, p.position) for n, p in working.items())
        return self._pace.is_due(is_urgent, is_behind, sum(outbox.size for outbox in outboxes))

    def _commit(self) -> bool:
        dirty = {number: p for number, p in self._assignment.working.items() if p.is_dirty}
        membership = self._member.membership
        if not (dirty and membership):
            return False  # the work keeps, and is committed after the rebalance if it is still ours
        started, job = time.monotonic(), self._job
        changes, offsets = {}, {}
        for number, partition in dirty.items():
            changes[number], offsets[TopicPartition(job.topic, number)] = partition.checkpoint()
        size = sum(partition.outbox.size for partition in dirty.values())
        for packed in (*changes.values(), *(partition.unsaved for partition in dirty.values())):
            size += sum(len(value or b"") for value in packed.values())
        self._transactions.commit(self._records(dirty, changes), size, offsets, membership)

        for source, committed in offsets.items():
            job.cache.apply(source.partition, changes[source.partition])
            job.cache.set_stamp(source.partition, committed.metadata)
        job.cache.commit()
        self._report([each for partition in dirty.values() for each in partition.outbox.rejections])
        for source, committed in offsets.items():
            dirty[source.partition].settle(committed)
        self._publish_positions()
        self._pace.note_commit(time.monotonic() - started)
        self._metrics.note_commit(job.topic, time.monotonic() - started)
        return True

    def _records(
        self, dirty: Mapping[int, Partition], changes: Mapping[int, Changes]
    ) -> Iterator[Outgoing]:
        """Chunks are cut as they are sent. All that they need of the cache is looked up first."""
        job = self._job
        output = [record for partition in dirty.values() for record in partition.outbox.records]
        entries = [
            (number, chunks.split(key, value, job.cache.packed_size(number, key)))
            for number, packed in changes.items()
            for key, value in {**dirty[number].unsaved, **packed}.items()
        ]
        state = (
            Outgoing(job.state_topic, key, chunk, partition=number)
            for number, records in entries
            for key, chunk in records
        )
        return chain(output, state)

    def _report(self, rejections: list[tuple[str, str]]) -> None:
        examples = dict(reversed(rejections))
        for reason, count in Counter(reason for reason, _ in rejections).items():
            self._metrics.rejected.labels(reason).inc(count)
            log.warning("Rejected %d as %s, first %r", count, reason, examples[reason])
