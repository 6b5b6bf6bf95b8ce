"""Runs each stream's periods through the pipeline, once for each sensitivity."""

from collections.abc import Callable, Iterable, Sequence

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period
from flowshift.core.detector import Detector
from flowshift.core.events import Result
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.common.compiling import prepare_kernels
from flowshift.streamer.pipeline.live import LivePipeline
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.pipeline.ordered import OrderedPipeline
from flowshift.streamer.pipeline.outcomes import Outcome, failure_note
from flowshift.streamer.pipeline.storage import MemoryStorage

_MAX_NOTES = 10  # of each kind

Pipeline = OrderedPipeline | LivePipeline


class Observer:
    """Is told what the detectors do. `variant` counts the sensitivities, from 0."""

    sees_all_variants = False

    def add(self, variant: int, detector: Detector, result: Result) -> None:
        """After each period, and again for one that a rewind scores anew."""

    def end_stream(self, detector: Detector) -> None:
        """After a stream's last period, with the first variant's detector."""

    def end(self) -> None:
        """After the last stream."""


class Replay:
    def __init__(
        self,
        variants: Sequence[DetectorSettings],
        observers: Sequence[Observer],
        say: Callable[[str], object],
        room: MemoryLimit | None = None,
    ) -> None:
        """With the daemon's `room`, periods are taken as the daemon takes them, in any order."""
        self._room = room
        self._variants = variants
        self._observers = observers
        self._say = say
        self._pipelines: dict[str, list[Pipeline]] = {}
        self._refused = self._failures = 0
        self._cold: list[str] = []
        self._failed: set[str] = set()  # these may have alerted before their new warm-up
        prepare_kernels(say)

    def push(self, stream: str, period: Period, flows: Flows, sent_at: float = 0.0) -> None:
        if stream not in self._pipelines:
            self._pipelines[stream] = [self._pipeline(stream, each) for each in self._variants]
        for variant, pipeline in enumerate(self._pipelines[stream]):
            self._report(variant, pipeline, pipeline.push(period, flows, sent_at))

    def refuse(self, message: str) -> None:
        """Note input that the daemon would have set aside."""
        self._refused += 1
        if self._refused <= _MAX_NOTES:
            self._say(f"Left out: {message}")

    def finish_streams(self, but: str | None = None) -> None:
        """End the streams, and free their detectors."""
        for stream in [name for name in self._pipelines if name != but]:
            pipelines = self._pipelines.pop(stream)
            if isinstance(pipelines[0], LivePipeline):
                self._report(0, pipelines[0], pipelines[0].finish())
            detector = pipelines[0].detector
            if detector.warm_up < 1 and stream not in self._failed:
                self._cold.append(f"{stream!r:.60} ({detector.warm_up:.0%})")
            for observer in self._observers if detector.periods else ():
                observer.end_stream(detector)

    def finish(self) -> None:
        self.finish_streams()
        for observer in self._observers:
            observer.end()
        if self._refused > _MAX_NOTES:
            self._say(f"Left out {self._refused:,} records or periods in all.")
        if self._failures > _MAX_NOTES:
            self._say(f"Models failed {self._failures:,} times in all.")
        if self._cold:
            more = len(self._cold) - _MAX_NOTES
            names = ", ".join(self._cold[:_MAX_NOTES]) + (f" and {more:,} more" if more > 0 else "")
            self._say(f"Note: too few periods to finish warming up, so no alerts, for {names}")

    def _pipeline(self, stream: str, settings: DetectorSettings) -> Pipeline:
        if self._room:
            return LivePipeline(MemoryStorage(), stream, settings, self._room)
        return OrderedPipeline(Detector(settings, stream=stream))

    def _report(self, variant: int, pipeline: Pipeline, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            detector = pipeline.detector
            if isinstance(outcome, Result):
                if outcome.failure:
                    self._note_failure(variant, detector.stream, outcome)
                for observer in self._observers:
                    if variant == 0 or observer.sees_all_variants:
                        observer.add(variant, detector, outcome)
            elif variant == 0 and outcome.reason != "copy":
                self.refuse(f"stream {detector.stream!r:.60}: {outcome.message}")

    def _note_failure(self, variant: int, stream: str, result: Result) -> None:
        self._failures += 1
        self._failed.add(stream)
        if self._failures <= _MAX_NOTES:
            which = f" (sensitivity {variant + 1})" if len(self._variants) > 1 else ""
            self._say(failure_note(stream, result) + which)
