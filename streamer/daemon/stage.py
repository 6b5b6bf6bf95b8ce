"""Detection as a stage of the transactional loop, within one budget of memory."""

import threading
import time

from flowshift.streamer.daemon.shelf import Shelf
from flowshift.streamer.daemon.task import DetectionTask, Surroundings
from flowshift.streamer.errors import UserError
from flowshift.streamer.kafka.stage import Outbox, State

IDLE_SECONDS = 600.0


class DetectionStage:
    def __init__(self, around: Surroundings, stop: threading.Event) -> None:
        self._around = around
        self._stop = stop
        self._shelves: dict[int, Shelf] = {}
        self._outboxes: dict[int, Outbox] = {}

    def open(self, partition: int, state: State, outbox: Outbox) -> DetectionTask:
        settings, directory = self._around.settings, self._around.directory
        directory.catch_up(self._stop)
        if state.lost and partition not in directory.owners:
            raise UserError(
                f"group {settings.group} has read {settings.topic} before, but its state and "
                f"{directory.topic} are gone; to start afresh, delete the group or use another"
            )
        task = DetectionTask(self._around, state, outbox, self._shelves)
        self._shelves[partition], self._outboxes[partition] = task.shelf, outbox
        return task

    def close(self, partition: int) -> None:
        del self._shelves[partition], self._outboxes[partition]

    def do_chores(self) -> None:
        """Follow the directory, and let go of idle streams and then of the least recently used."""
        self._around.directory.read()
        shelves, metrics = self._shelves.values(), self._around.metrics
        while oldest := min(shelves, key=Shelf.oldest_use, default=None):
            idle_seconds = 0 if self._is_short_of_memory() else IDLE_SECONDS
            if oldest.oldest_use() > time.monotonic() - idle_seconds:
                break
            oldest.unload_oldest()
        if self._is_short_of_memory():  # those that are left cannot go until they are saved
            for outbox in self._outboxes.values():
                outbox.commit_at_once = True
        metrics.loaded_streams.set(sum(len(shelf.loaded) for shelf in shelves))
        metrics.loaded_bytes.set(sum(shelf.nbytes for shelf in shelves))

    def _is_short_of_memory(self) -> bool:
        """Never for one stream alone, which would only be loaded again for each period."""
        shelves = self._shelves.values()
        is_over = sum(shelf.nbytes for shelf in shelves) > self._around.settings.stream_memory
        return is_over and sum(len(shelf.loaded) for shelf in shelves) > 1
