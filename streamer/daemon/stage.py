"""Detection as a stage of the transactional loop, within one budget of memory."""

import threading
import time

from flowshift.streamer.daemon.shelf import Shelf
from flowshift.streamer.daemon.task import DetectionTask, Surroundings
from flowshift.streamer.errors import UserError
from flowshift.streamer.kafka.stage import Outbox, State

IDLE_SECONDS = 600.0
_HOUSEKEEPING_SECONDS = 0.2


class DetectionStage:
    def __init__(self, around: Surroundings, stop: threading.Event) -> None:
        self._around = around
        self._stop = stop
        self._shelves: dict[int, Shelf] = {}
        self._kept_house_at = 0.0

    def open(self, partition: int, state: State, outbox: Outbox) -> DetectionTask:
        settings, directory = self._around.settings, self._around.directory
        directory.catch_up(self._stop)
        if state.lost and partition not in directory.owners:
            raise UserError(
                f"group {settings.group} has read {settings.topic} before, but its state and "
                f"{directory.topic} are gone; to start afresh, delete the group or use another"
            )
        task = DetectionTask(self._around, state, outbox, self._shelves, self._keep_house)
        self._shelves[partition] = task.shelf
        return task

    def close(self, partition: int) -> None:
        del self._shelves[partition]
        self._unload()

    def _keep_house(self) -> bool:
        """Returns whether streams must be saved before enough of them can leave memory."""
        if time.monotonic() - self._kept_house_at < _HOUSEKEEPING_SECONDS:
            return False
        self._kept_house_at = time.monotonic()
        self._around.directory.read()
        return self._unload() > self._around.settings.stream_memory

    def _unload(self) -> int:
        """Let go of idle streams, and then of the least recently used. Returns the bytes left."""
        shelves, metrics = self._shelves.values(), self._around.metrics
        while True:
            size = sum(shelf.nbytes for shelf in shelves)
            is_short = size > self._around.settings.stream_memory
            used_before = time.monotonic() - (0 if is_short else IDLE_SECONDS)
            oldest = min(shelves, key=Shelf.oldest_use, default=None)
            if oldest is None or oldest.oldest_use() > used_before:
                break
            oldest.unload_oldest()
        metrics.loaded_streams.set(sum(len(shelf.loaded) for shelf in shelves))
        metrics.loaded_bytes.set(size)
        return size
