"""Gives each stream a driver for each sensitivity, and tells observers and the user what comes."""

from collections.abc import Callable, Sequence

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period
from flowshift.core.detector import Detector
from flowshift.core.events import Result
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.common.compiling import prepare_kernels
from flowshift.streamer.pipeline.driver import Driver, LiveDriver, Sink
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.pipeline.observers import DetectorView, Observer
from flowshift.streamer.pipeline.outcomes import Outcome, Refusal, failure_note
from flowshift.streamer.pipeline.storage import MemoryStorage

_MAX_NOTES = 10  # of each kind


class Replay:
    def __init__(
        self,
        variants: Sequence[DetectorSettings],
        observers: Sequence[Observer],
        say: Callable[[str], object],
        limit: MemoryLimit | None = None,
    ) -> None:
        """With the daemon's `limit`, periods are taken as the daemon takes them, in any order."""
        self.variants, self.observers = variants, observers
        self._limit, self._say = limit, say
        self._drivers: dict[str, list[Driver]] = {}
        self._refused = self._failures = 0
        self._cold: list[str] = []
        self._failed: set[str] = set()  # these may have alerted before their new warm-up
        prepare_kernels(say)

    def push(self, stream: str, period: Period, flows: Flows, sent_at: float = 0.0) -> None:
        if stream not in self._drivers:
            self._drivers[stream] = [self._driver(stream, v) for v in range(len(self.variants))]
        for driver in self._drivers[stream]:
            driver.push(period, flows, sent_at)

    def refuse(self, message: str) -> None:
        """Note input that the daemon would have set aside."""
        self._refused += 1
        if self._refused <= _MAX_NOTES:
            self._say(f"Left out: {message}")

    def add(self, variant: int, detector: DetectorView, outcome: Outcome) -> None:
        """What came of a period, whether it was pushed here or in another process."""
        if isinstance(outcome, Result):
            if outcome.failure:
                self._note_failure(variant, detector.stream, outcome)
            for observer in self.observers:
                if variant == 0 or observer.sees_all_variants:
                    observer.add(variant, detector, outcome)
        elif variant == 0:
            self.refuse(f"stream {detector.stream!r:.60}: {outcome.message}")

    def end_stream(self, detector: DetectorView) -> None:
        if detector.warm_up < 1 and detector.stream not in self._failed:
            self._cold.append(f"{detector.stream!r:.60} ({detector.warm_up:.0%})")
        for observer in self.observers if detector.periods else ():
            observer.end_stream(detector)

    def finish_streams(self) -> None:
        """End the streams that have been pushed, and free their detectors."""
        for stream in list(self._drivers):
            drivers = self._drivers.pop(stream)
            for driver in drivers:
                driver.finish()
            self.end_stream(drivers[0].detector)

    def finish(self) -> None:
        self.finish_streams()
        for observer in self.observers:
            observer.end()
        if self._refused > _MAX_NOTES:
            self._say(f"Left out {self._refused:,} records or periods in all.")
        if self._failures > _MAX_NOTES:
            self._say(f"Models failed {self._failures:,} times in all.")
        if self._cold:
            more = len(self._cold) - _MAX_NOTES
            names = ", ".join(self._cold[:_MAX_NOTES]) + (f" and {more:,} more" if more > 0 else "")
            self._say(f"Note: too few periods to finish warming up, so no alerts, for {names}")

    def _driver(self, stream: str, variant: int) -> Driver:
        settings, sink = self.variants[variant], _OfVariant(self, variant)
        if self._limit:
            return LiveDriver(MemoryStorage(), stream, settings, self._limit, sink)
        return Driver(Detector(settings, stream=stream), sink)

    def _note_failure(self, variant: int, stream: str, result: Result) -> None:
        self._failures += 1
        self._failed.add(stream)
        if self._failures <= _MAX_NOTES:
            which = f" (sensitivity {variant + 1})" if len(self.variants) > 1 else ""
            self._say(failure_note(stream, result) + which)


class _OfVariant(Sink):
    def __init__(self, replay: Replay, variant: int) -> None:
        self._replay, self._variant = replay, variant

    def add(self, detector: Detector, result: Result) -> None:
        self._replay.add(self._variant, detector, result)

    def refuse(self, detector: Detector, refusal: Refusal) -> None:
        self._replay.add(self._variant, detector, refusal)
