"""Brings partitions the records that others have for them, and says when all of those are in."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing

from kafka import TopicPartition

from flowshift.streamer.daemon.forwarding import InboxReader
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.task import DetectionTask
from flowshift.streamer.kafka.clients import new_admin, new_consumer
from flowshift.streamer.kafka.offsets import Offsets
from flowshift.streamer.settings import Settings

_TIMEOUT_MS = 5_000


class GroupProgress:
    """How far the whole group has read the input, whichever instances hold its partitions."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._consumer = new_consumer(settings)
        try:
            self._admin = new_admin(settings)
        except BaseException:
            self._consumer.close()
            raise

    def offsets_after(self, timestamp: int, partitions: int) -> dict[TopicPartition, int]:
        """Where each partition's records that were sent later than this begin."""
        sources = [TopicPartition(self._settings.topic, number) for number in range(partitions)]
        ends = self._consumer.end_offsets(sources, _TIMEOUT_MS)
        asked = dict.fromkeys(sources, min(max(timestamp + 1, 0), 2**63 - 1))
        found = self._consumer.offsets_for_times(asked, _TIMEOUT_MS)
        return {source: at.offset if (at := found[source]) else ends[source] for source in sources}

    def has_reached(self, offsets: dict[TopicPartition, int]) -> bool:
        group = self._settings.group
        committed = self._admin.list_group_offsets(group)[group]
        return all(
            offset <= (max(committed[source].offset, 0) if source in committed else 0)
            for source, offset in offsets.items()
        )

    def close(self) -> None:
        self._consumer.close()
        self._admin.close()


class Ordering:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._tasks: dict[int, DetectionTask] = {}
        self._round: Iterator[None] = iter(())
        with ExitStack() as stack:
            self._inboxes = stack.enter_context(closing(InboxReader(instance.settings)))
            self._progress = stack.enter_context(closing(GroupProgress(instance.settings)))
            self._offsets = stack.enter_context(closing(Offsets(instance.settings)))
            self.close = stack.pop_all().close

    def follow(self, tasks: Mapping[int, DetectionTask]) -> None:
        """These are the instance's tasks from now on."""
        for number, task in list(self._tasks.items()):
            if tasks.get(number) is not task:
                self._inboxes.stop(number)
                del self._tasks[number]
        for number in tasks.keys() - self._tasks.keys():
            self._inboxes.start(number, self._first_unread(number, tasks[number].inbox.position))
            self._tasks[number] = tasks[number]

    def step(self) -> None:
        for number, records, position in self._inboxes.read():
            task = self._tasks[number]
            task.process(task.inbox.open(records, position))
        if next(self._round, True):  # the last round is over, or has failed
            self._round = self._clear_waiting()
            next(self._round, None)

    def _clear_waiting(self) -> Iterator[None]:
        """One round, which yields while it waits. Each wait begins only when the last is over."""
        waiting = {
            number: (task, dict(task.router.waiting_until))
            for number, task in self._tasks.items()
            if task.router.waiting_until
        }
        if not waiting:
            return
        directory = self._instance.directory
        timestamp = max(max(streams.values()) for _, streams in waiting.values())
        goal = self._progress.offsets_after(timestamp, directory.partition_count)
        while not self._progress.has_reached(goal):
            yield
        # A partition that began a stream too late passes on its records as it gives up its claim.
        end = directory.end()
        while not directory.has_read(end) or directory.contested:
            yield
        for number, (task, streams) in waiting.items():
            _, end = self._offsets.span(TopicPartition(self._inboxes.topic, number))
            while self._tasks.get(number) is task and task.inbox.position < end:
                yield
            task.router.clear(list(streams), timestamp)

    def _first_unread(self, number: int, position: int) -> int:
        gaps = self._instance.metrics.kafka.input_gaps.labels(self._instance.settings.topic)
        source = TopicPartition(self._inboxes.topic, number)
        return self._offsets.carry_on_from(source, position, gaps.inc)
