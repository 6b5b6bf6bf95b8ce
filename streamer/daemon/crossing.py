"""Brings partitions the records that others have for them, and says when all of those are in."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing

from kafka import TopicPartition

from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.mail import MailReader
from flowshift.streamer.daemon.progress import GroupProgress
from flowshift.streamer.daemon.task import DetectionTask
from flowshift.streamer.kafka.offsets import Offsets

log = logging.getLogger(__name__)


class Crossing:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._tasks: dict[int, DetectionTask] = {}
        self._round: Iterator[None] = iter(())
        with ExitStack() as stack:
            self._mail = stack.enter_context(closing(MailReader(instance.settings)))
            self._progress = stack.enter_context(closing(GroupProgress(instance.settings)))
            self._offsets = stack.enter_context(closing(Offsets(instance.settings)))
            self.close = stack.pop_all().close

    def follow(self, tasks: Mapping[int, DetectionTask]) -> None:
        """These are the instance's tasks from now on."""
        for number, task in list(self._tasks.items()):
            if tasks.get(number) is not task:
                self._mail.stop(number)
                del self._tasks[number]
        for number in tasks.keys() - self._tasks.keys():
            self._mail.start(number, self._first_unread(number, tasks[number].mailbox.position))
            self._tasks[number] = tasks[number]

    def step(self) -> None:
        for number, records, position in self._mail.read():
            task = self._tasks[number]
            task.process(task.mailbox.open(records, position))
        if next(self._round, True):  # the last round is over, or has failed
            self._round = self._clear_lobbies()
            next(self._round, None)

    def _clear_lobbies(self) -> Iterator[None]:
        """One round, which yields while it waits. Each wait begins only when the last is over."""
        waiting = {n: (task, dict(task.waiting)) for n, task in self._tasks.items() if task.waiting}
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
            _, end = self._offsets.span(TopicPartition(self._mail.topic, number))
            while self._tasks.get(number) is task and task.mailbox.position < end:
                yield
            task.clear(list(streams), timestamp)

    def _first_unread(self, number: int, position: int) -> int:
        first, end = self._offsets.span(TopicPartition(self._mail.topic, number))
        if first <= position <= end:
            return position
        log.error(
            "Gap in %s/%d: offset %d was next, but the partition now runs from %d to %d",
            *(self._mail.topic, number, position, first, end),
        )
        self._instance.metrics.kafka.input_gaps.labels(self._instance.settings.topic).inc()
        return first
