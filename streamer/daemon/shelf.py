"""The streams of one partition: loaded when their records come, saved at each commit."""

import logging
import time
from collections import OrderedDict
from itertools import takewhile
from typing import NamedTuple

from flowshift.core.detector import Detector
from flowshift.core.errors import StateError
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.daemon.stream import Stream
from flowshift.streamer.kafka.stage import State
from flowshift.streamer.store.keys import key_of
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.tables import Store

log = logging.getLogger(__name__)

MISSING = "its saved state is missing"


class _Loaded(NamedTuple):
    stream: Stream
    nbytes: int
    used_at: float


class Shelf:
    def __init__(
        self, state: State, recorder: Recorder, settings: DetectorSettings, primer: Store | None
    ) -> None:
        self.known: set[str] = set()  # streams that have state here, or should have
        self.loaded: OrderedDict[str, _Loaded] = OrderedDict()  # the least recently used first
        self.nbytes = 0
        self._unsaved: set[str] = set()
        self.stopped: dict[str, str] = {}  # each with its message
        self._state = state
        self._recorder = recorder
        self._settings = settings
        self._primer = primer

    def get(self, name: str) -> Stream | None:
        """None if the stream is stopped. A new one is kept only once it is passed to `keep`."""
        if name in self.stopped:
            return None
        try:
            return self.loaded[name].stream if name in self.loaded else self._load(name)
        except StateError as error:
            self.stop(name, str(error))
            return None

    def keep(self, name: str, stream: Stream) -> None:
        self._unload(name)
        self.known.add(name)
        self.loaded[name] = loaded = _Loaded(stream, stream.nbytes, time.monotonic())
        self.nbytes += loaded.nbytes
        self._unsaved.add(name)

    def stop(self, name: str, cause: str) -> None:
        """Its saved state stays as it is, and is tried again when the partition is next opened."""
        message = f"the stream is stopped: {cause}. `flowshift reset` lets it start afresh"
        log.error("Stream %r: %s", name, message)
        self._unload(name)
        self.known.add(name)
        self.stopped[name] = self._recorder.status(name).error = message

    def forget(self, name: str) -> None:
        self._unload(name)
        self.known.discard(name)
        self.stopped.pop(name, None)
        self._recorder.forget(name)

    def save(self) -> None:
        for name in list(self._unsaved):
            self._save(name)

    def put_away(self, name: str) -> None:
        """Let a stream leave memory. Until the next commit it waits, packed, in the recorder."""
        if name in self._unsaved:
            self._save(name)
        self._unload(name)

    def put_away_idle(self, seconds: float) -> None:
        used_before = time.monotonic() - seconds
        for name in list(
            takewhile(lambda name: self.loaded[name].used_at < used_before, self.loaded)
        ):
            self.put_away(name)

    def _save(self, name: str) -> None:
        stream = self.loaded[name].stream
        self._recorder.status(name).error = None
        self._recorder.put(key_of("waiting", name), stream.intake_bytes())
        if stream.saved_periods != stream.detector.periods:
            self._recorder.save(stream.detector)
            stream.saved_periods = stream.detector.periods
        self._unsaved.remove(name)

    def _read(self, key: str) -> bytes | None:
        return self._recorder.pending(key) or self._state.get(key)

    def _unload(self, name: str) -> None:
        if loaded := self.loaded.pop(name, None):
            self.nbytes -= loaded.nbytes
        self._unsaved.discard(name)

    def _load(self, name: str) -> Stream:
        if saved := self._read(key_of("detector", name)):
            detector = Detector.from_bytes(saved, self._settings)
            return Stream.restore(detector, self._read(key_of("waiting", name)))
        if name in self.known:
            raise StateError(MISSING)
        if self._primer and (primed := self._primer.get(0, key_of("detector", name))):
            stream = Stream(Detector.from_bytes(primed, self._settings))
            self._recorder.adopt(name, self._primer)
            self.keep(name, stream)
            log.info("Stream %r starts from %d periods of history", name, stream.detector.periods)
            return stream
        return Stream(Detector(self._settings, stream=name))
