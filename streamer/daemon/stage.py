"""Detection as a stage of the transactional loop."""

import threading

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.daemon.crossing import Crossing
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.mail import mail_topic_of
from flowshift.streamer.daemon.task import DetectionTask
from flowshift.streamer.kafka.stage import Outbox, State
from flowshift.streamer.kafka.topics import Topics

IDLE_SECONDS = 600.0


class DetectionStage:
    def __init__(self, instance: Instance, stop: threading.Event) -> None:
        self._instance = instance
        self._stop = stop
        self._tasks: dict[int, DetectionTask] = {}
        self._mail_partitions = 1  # one partition has nobody to write to
        self._crossing: Crossing | None = None

    def open(self, partition: int, state: State, outbox: Outbox) -> DetectionTask:
        settings, directory = self._instance.settings, self._instance.directory
        directory.catch_up(self._stop, at_least=partition + 1)
        if state.lost and partition not in directory.owners:
            raise UserError(
                f"group {settings.group} has read {settings.topic} before, but its state and "
                f"{directory.topic} are gone; to start afresh, delete the group or use another"
            )
        self._prepare_mail()
        task = DetectionTask(self._instance, state, outbox)
        self._tasks[partition], self._instance.shelves[partition] = task, task.shelf
        return task

    def close(self, partition: int) -> None:
        del self._tasks[partition], self._instance.shelves[partition]
        if self._crossing and not self._tasks:
            self._crossing.close()
            self._crossing = None

    def do_chores(self) -> None:
        instance, tasks = self._instance, self._tasks.values()
        instance.directory.read()
        self._prepare_mail()
        if tasks and (instance.directory.partition_count > 1 or any(t.lobby.size for t in tasks)):
            self._crossing = self._crossing or Crossing(instance)
            self._crossing.follow(self._tasks)
            self._crossing.step()
        for task in tasks:
            task.shelf.put_away_idle(IDLE_SECONDS)
        instance.metrics.loaded_streams.set(sum(len(task.shelf.loaded) for task in tasks))
        instance.metrics.loaded_bytes.set(instance.loaded_bytes)
        instance.metrics.waiting.set(sum(task.lobby.size for task in tasks))

    def _prepare_mail(self) -> None:
        settings, needed = self._instance.settings, self._instance.directory.partition_count
        if needed > self._mail_partitions:
            self._mail_partitions = Topics(settings).ensure(mail_topic_of(settings), needed)
