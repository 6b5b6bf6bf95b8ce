"""The streams of one partition: loaded when their records come, saved at each commit."""

import logging
from collections.abc import Iterator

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


class Shelf:
    def __init__(
        self, state: State, recorder: Recorder, settings: DetectorSettings, primer: Store | None
    ) -> None:
        self.known: set[str] = set()  # streams that have state here, or should have
        self.loaded: dict[str, Stream] = {}
        self.unsaved: set[str] = set()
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
            return self.loaded.get(name) or self._load(name)
        except StateError as error:
            self.stop(name, str(error))
            return None

    def keep(self, name: str, stream: Stream) -> None:
        self.known.add(name)
        self.loaded[name] = stream
        self.unsaved.add(name)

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
        for name in self.unsaved:
            stream = self.loaded[name]
            self._recorder.status(name).error = None
            self._recorder.put(key_of("waiting", name), stream.intake_bytes())
            if stream.saved_periods != stream.detector.periods:
                self._recorder.save(stream.detector)
                stream.saved_periods = stream.detector.periods
        self.unsaved.clear()

    def saved_streams(self) -> Iterator[tuple[str, Stream]]:
        """Those that may leave memory."""
        return ((name, each) for name, each in self.loaded.items() if name not in self.unsaved)

    def _unload(self, name: str) -> None:
        self.loaded.pop(name, None)
        self.unsaved.discard(name)

    def _load(self, name: str) -> Stream:
        if saved := self._state.get(key_of("detector", name)):
            detector = Detector.from_bytes(saved, self._settings)
            return Stream.restore(detector, self._state.get(key_of("waiting", name)))
        if name in self.known:
            raise StateError(MISSING)
        if self._primer and (primed := self._primer.get(0, key_of("detector", name))):
            stream = Stream(Detector.from_bytes(primed, self._settings))
            self._recorder.adopt(name, self._primer)
            self.keep(name, stream)
            log.info("Stream %r starts from %d periods of history", name, stream.detector.periods)
            return stream
        return Stream(Detector(self._settings, stream=name))
