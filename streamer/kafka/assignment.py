"""The partitions that an instance holds, on their way from assignment to work."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaTimeoutError

from flowshift.core.errors import StateError
from flowshift.streamer.kafka.member import Member
from flowshift.streamer.kafka.offsets import Offsets
from flowshift.streamer.kafka.partition import Partition, Place, is_stamped, saved_place
from flowshift.streamer.kafka.restore import Restorer
from flowshift.streamer.kafka.settings import KafkaSettings
from flowshift.streamer.kafka.stage import Outbox, Stage, State
from flowshift.streamer.store.entries import Entries, pack

log = logging.getLogger(__name__)


def state_topic_of(group: str, topic: str) -> str:
    return f"{group}-{topic}-state"


@dataclass(frozen=True)
class Job:
    """What one loop does, and with what."""

    kafka: KafkaSettings
    dead_letter_topic: str
    instance: str  # the same after a restart, which then settles its own open transaction at once
    topic: str
    group: str
    stage: Stage
    cache: Entries
    chores: Callable[[], None] = lambda: None  # done at each tick, even without a partition
    on_assigned: Callable[[set[int]], None] = lambda _: None

    @property
    def state_topic(self) -> str:
        return state_topic_of(self.group, self.topic)


class Assignment:
    """One rule covers every kind of rebalance: what is held here, in memory or in the cache, is
    still good if the group's last commit is the one that it follows from. Otherwise it is restored.
    """

    def __init__(self, job: Job, member: Member, offsets: Offsets, restorer: Restorer) -> None:
        self.working: dict[int, Partition] = {}
        self._unchecked: set[int] = set()
        self._suspended: dict[int, Partition] = {}
        self._restoring: dict[int, OffsetAndMetadata | None] = {}
        self._topic_id = ""
        self._job = job
        self._member = member
        self._offsets = offsets
        self._restorer = restorer

    @property
    def waiting(self) -> set[int]:
        return self._unchecked | self._restoring.keys()

    def assign(self, assigned: set[int], topic_id: str) -> None:
        self._job.on_assigned(assigned)
        self._topic_id = topic_id
        self._suspended |= self.working
        self.working, self._unchecked = {}, set(assigned)
        for number in (self._suspended.keys() | self._restoring.keys()) - assigned:
            self._give_up(number)
        for number in self._job.cache.partitions() - assigned:
            self._job.cache.drop(number)
        self._job.cache.commit()

    def advance(self) -> None:
        for number in sorted(self._unchecked):
            try:
                committed = self._member.committed(number)
            except KafkaTimeoutError:
                continue
            self._check(number, committed)
            self._unchecked.remove(number)
        # A restore that is not checked yet may have been overtaken by another owner's commit.
        if not self._unchecked & self._restoring.keys():
            for number in self._restorer.step():
                self._open(number, self._restoring.pop(number), restored=True)

    def close(self) -> None:
        for number in self.working.keys() | self._suspended.keys():
            self._job.stage.close(number)

    def _check(self, number: int, committed: OffsetAndMetadata | None) -> None:
        held = self._suspended.get(number)
        if held and held.committed == committed:
            self.working[number] = self._suspended.pop(number)
            self._member.resume(number, held.position)
        elif number not in self._restoring or self._restoring[number] != committed:
            self._give_up(number)
            if committed and committed.metadata == self._job.cache.stamp(number):
                self._open(number, committed, restored=False)
            else:
                self._restoring[number] = committed
                self._restorer.start(number)

    def _give_up(self, number: int) -> None:
        if self._suspended.pop(number, None):
            self._job.stage.close(number)
        self._restoring.pop(number, None)
        self._restorer.cancel(number)

    def _open(self, number: int, committed: OffsetAndMetadata | None, restored: bool) -> None:
        job = self._job
        state = State(job.cache, number, restored)
        saved = saved_place(state)
        if saved is None and is_stamped(committed):
            log.error("Topic %s has lost the state of partition %d", job.state_topic, number)
            state = replace(state, lost=True)
        position = self._start(number, saved, committed)
        outbox = Outbox(job.dead_letter_topic)
        task = job.stage.open(number, state, outbox)
        partition = Partition(task, outbox, Place(self._topic_id, position), committed)
        self.working[number] = partition
        if not restored:
            partition.unsaved = pack(self._only_in_cache(number))
        self._member.resume(number, position)
        source = "Kafka" if restored else "the cache"
        log.info(
            "Reading %s/%d from offset %d, with state from %s", job.topic, number, position, source
        )

    def _start(self, number: int, saved: Place | None, committed: OffsetAndMetadata | None) -> int:
        if committed and (saved is None or not is_stamped(committed)):
            return int(committed.offset)
        if saved and saved.topic_id == self._topic_id:
            return saved.position
        if saved:
            log.warning(
                "Topic %s was deleted and made again; its streams carry on", self._job.topic
            )
        return self._offsets.span(TopicPartition(self._job.topic, number))[0]

    def _only_in_cache(self, number: int) -> dict[str, bytes | None]:
        cache, topic = self._job.cache, self._job.state_topic
        first, end = self._offsets.span(TopicPartition(topic, number))
        entries = {}
        if first == end:
            log.error(
                "Topic %s has lost partition %d; saving it again from the cache", topic, number
            )
            for key in cache.keys(number):
                with suppress(StateError):
                    entries[key] = cache.get(number, key)
        return entries
