"""The streams of one partition: loaded when their records come, saved at each commit."""

import logging
import time
from collections import OrderedDict
from math import inf
from typing import NamedTuple

from flowshift.core.errors import StateError
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.kafka.stage import State
from flowshift.streamer.pipeline.driver import LiveDriver, Sink
from flowshift.streamer.pipeline.journal import MISSING
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.settings import Settings
from flowshift.streamer.store.keys import key_of
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.storages import RecordedStorage
from flowshift.streamer.store.tables import Store

log = logging.getLogger(__name__)

IDLE_SECONDS = 600.0
_SEASON_PERIODS = 60  # that a status may be behind in its season


class _Loaded(NamedTuple):
    driver: LiveDriver
    nbytes: int
    used_at: float


class Streams:
    def __init__(
        self, state: State, recorder: Recorder, settings: Settings, primer: Store | None
    ) -> None:
        self.partition = state.partition
        self.known: set[str] = set()  # streams that have state here, or should have
        self.unborn: set[str] = set()  # those whose first records still wait
        self.expiring: set[str] = set()  # those to forget at the next commit
        self.loaded: OrderedDict[str, _Loaded] = OrderedDict()  # the least recently used first
        self.nbytes = 0
        self._unsaved: set[str] = set()
        self._season_noted_at: dict[str, int] = {}  # in periods
        self.stopped: dict[str, str] = {}  # each with its message
        self._state = state
        self._recorder = recorder
        self._settings = settings
        self._primer = primer

    def open(self, name: str, settings: DetectorSettings, sink: Sink) -> LiveDriver:
        """A stream that is not loaded, yet to be resumed. It stays only once it goes to `keep`."""
        storage = RecordedStorage(self._recorder, name, self._state.get)
        if name in self.known and name not in self.unborn:
            if not (storage.get("head") or storage.get("detector")):
                raise StateError(MISSING)
        elif self._primer and self._primer.has(0, key_of("detector", name)):
            self._recorder.adopt(name, self._primer)
            log.info("Stream %r starts from the history that it was primed with", name)
        limit, depth = MemoryLimit(self._settings.stream_memory), self._settings.retention.journal
        return LiveDriver(storage, name, settings, limit, sink, depth)

    def take_out(self, name: str) -> LiveDriver | None:
        """A loaded stream, which is safe from being put away until it goes back to `keep`."""
        loaded = self.loaded.get(name)
        self._unload(name)
        return loaded.driver if loaded else None

    def expect(self, name: str) -> None:
        if name not in self.known:
            self.known.add(name)
            self.unborn.add(name)

    def give_up_on(self, name: str) -> None:
        self.known.discard(name)
        self.unborn.discard(name)

    def keep(self, name: str, driver: LiveDriver) -> None:
        self.known.add(name)
        self.unborn.discard(name)
        self.expiring.discard(name)
        self.loaded[name] = loaded = _Loaded(driver, driver.nbytes, time.monotonic())
        self.nbytes += loaded.nbytes
        self._unsaved.add(name)

    def stop(self, name: str, cause: str, driver: LiveDriver | None = None) -> None:
        """Its journal is kept, and is tried again when the partition is next opened."""
        if driver:
            driver.save()
        message = f"the stream is stopped: {cause}. `flowshift reset` lets it start afresh"
        log.error("Stream %r: %s", name, message)
        self._unload(name)
        self.known.add(name)
        self.unborn.discard(name)
        self.stopped[name] = self._recorder.status(name).error = message

    def forget(self, name: str) -> None:
        self._unload(name)
        self.give_up_on(name)
        self.stopped.pop(name, None)
        self._season_noted_at.pop(name, None)
        self._recorder.forget(name)

    def save(self) -> None:
        for name in list(self._unsaved):
            self._save(name)

    def expire(self, name: str) -> None:
        if name in self.known and not self._recorder.has_changed(name):
            self.expiring.add(name)

    def first_to_leave(self) -> tuple[float, str]:
        """Its rank, and its name. An idle stream goes first. The others report in turn, so the
        one used last is the one that will be needed last."""
        name = next(iter(self.loaded))
        if self.loaded[name].used_at < time.monotonic() - IDLE_SECONDS:
            return inf, name
        name = next(reversed(self.loaded))
        return self.loaded[name].used_at, name

    def put_away(self, name: str) -> None:
        """Let a stream leave memory. Until the next commit its changes wait in the recorder."""
        if name in self._unsaved:
            self._save(name)
        self._unload(name)

    def _save(self, name: str) -> None:
        driver = self.loaded[name].driver
        self._recorder.status(name).error = None
        periods, last = driver.detector.periods, self._season_noted_at.get(name, -inf)
        if abs(periods - last) > min(periods / 100, _SEASON_PERIODS):  # it costs a whole update
            self._recorder.note_season(driver.detector)
            self._season_noted_at[name] = periods
        driver.save()
        self._unsaved.remove(name)

    def _unload(self, name: str) -> None:
        if loaded := self.loaded.pop(name, None):
            self.nbytes -= loaded.nbytes
        self._unsaved.discard(name)
