"""Detection as a stage of the transactional loop."""

import threading
import time

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.daemon.forwarding import forwarded_topic_of
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.ordering import Ordering
from flowshift.streamer.daemon.task import DetectionTask
from flowshift.streamer.kafka.stage import Outbox, State
from flowshift.streamer.kafka.topics import Topics

_HISTORY_SECONDS = 0.1  # of each tick, after a restore


class DetectionStage:
    def __init__(self, instance: Instance, stop: threading.Event) -> None:
        self._instance = instance
        self._stop = stop
        self._tasks: dict[int, DetectionTask] = {}
        self._inboxes = 1  # one partition has nobody to write to
        self._ordering: Ordering | None = None

    def open(self, partition: int, state: State, outbox: Outbox) -> DetectionTask:
        settings, directory = self._instance.settings, self._instance.directory
        directory.catch_up(self._stop, at_least=partition + 1)
        if state.lost and partition not in directory.owners:
            raise UserError(
                f"group {settings.group} has read {settings.topic} before, but its state and "
                f"{directory.topic} are gone; to start afresh, delete the group or use another"
            )
        self._prepare_inboxes()
        task = DetectionTask(self._instance, state, outbox)
        self._tasks[partition], self._instance.partitions[partition] = task, task.streams
        return task

    def close(self, partition: int) -> None:
        del self._tasks[partition], self._instance.partitions[partition]
        if self._ordering and not self._tasks:
            self._ordering.close()
            self._ordering = None

    def do_chores(self) -> None:
        instance, tasks = self._instance, self._tasks.values()
        instance.directory.read()
        self._prepare_inboxes()
        waiting = sum(task.router.waiting.size for task in tasks)
        if tasks and (instance.directory.partition_count > 1 or waiting):
            self._ordering = self._ordering or Ordering(instance)
            self._ordering.follow(self._tasks)
            self._ordering.step()
        deadline = time.monotonic() + _HISTORY_SECONDS
        while time.monotonic() < deadline and instance.store.read_older_scores():
            pass
        instance.metrics.loaded_streams.set(sum(len(task.streams.loaded) for task in tasks))
        instance.metrics.loaded_bytes.set(instance.loaded_bytes)
        instance.metrics.waiting.set(waiting)

    def _prepare_inboxes(self) -> None:
        settings, needed = self._instance.settings, self._instance.directory.partition_count
        if needed > self._inboxes:
            self._inboxes = Topics(settings).ensure(forwarded_topic_of(settings), needed)
