"""A share of a replay, which any process may take on. What comes of it waits in a file."""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from flowshift.core.detector import Detector, compile_kernels
from flowshift.core.events import Result
from flowshift.core.segments import Segment
from flowshift.core.settings import DetectorSettings
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.flow_history import FlowHistory
from flowshift.streamer.pipeline.driver import Driver, Sink
from flowshift.streamer.pipeline.outcomes import Outcome, Refusal

_OUTCOMES_PER_WRITE = 200


class RemoteDetector(NamedTuple):
    """A `DetectorView`."""

    stream: str
    periods: int
    period_step: int | None
    warm_up: float
    segment: Segment | None = None
    season: str | None = None
    state: bytes = b""

    def to_bytes(self) -> bytes:
        return self.state


class SavedOutcome(NamedTuple):
    place: tuple[str, float, int]  # stream, period and variant: the order of a replay on one core
    detector: RemoteDetector
    outcome: Outcome | UserError | None  # None is the stream's end


class Plan(NamedTuple):
    """What all the tasks of a replay have in common."""

    variants: Sequence[DetectorSettings]
    needs_every_period: bool
    needs_state: bool

    def save(self, folder: Path, history: FlowHistory) -> None:
        history.save(folder / "flows")
        (folder / "plan").write_bytes(pickle.dumps(self))


class ReplayTask(NamedTuple):
    path: Path  # in the folder of its plan
    streams: list[str]
    variant: int

    def run(
        self, plan: Plan, history: FlowHistory, on_period: Callable[[], object] = lambda: None
    ) -> bool:
        """Unless another process has taken it on, by making its file."""
        with suppress(FileExistsError), self.path.open("xb") as file:
            for stream in self.streams:
                writer = _Writer(file, plan, self.variant)
                driver = Driver(Detector(plan.variants[self.variant], stream=stream), writer)
                try:
                    for period, flows in history.periods_of(stream):
                        driver.push(period, flows)
                        on_period()
                except UserError as error:  # to be raised in its turn
                    writer.fail(driver.detector, error)
                    break
                writer.end(driver.detector)
            return True
        return False

    def outcomes(self) -> Iterator[SavedOutcome]:
        with self.path.open("rb") as file:
            while file.peek(1):
                yield from pickle.load(file)


def run_in_worker(task: ReplayTask) -> bool:
    return task.run(*_saved_in(task.path.parent))


@lru_cache(maxsize=1)
def _saved_in(folder: Path) -> tuple[Plan, FlowHistory]:
    compile_kernels()  # before a task is taken on, so that nobody waits for this
    return pickle.loads((folder / "plan").read_bytes()), FlowHistory(folder / "flows")


class _Writer(Sink):
    """Of one stream."""

    def __init__(self, file: IO[bytes], plan: Plan, variant: int) -> None:
        self._file, self._plan, self._variant = file, plan, variant
        self._waiting: list[SavedOutcome] = []
        self._periods = self._segment = 0

    def add(self, detector: Detector, result: Result) -> None:
        self._periods += 1
        if self._plan.needs_every_period or result.events or result.failure:
            has_moved, self._segment = result.segment != self._segment, result.segment
            self._put(self._periods, _remote(detector, has_moved), result)
            if has_moved or len(self._waiting) >= _OUTCOMES_PER_WRITE:  # segments may be large
                self._flush()

    def refuse(self, detector: Detector, refusal: Refusal) -> None:
        self._periods += 1
        self._put(self._periods, _remote(detector), refusal)
        self._flush()

    def fail(self, detector: Detector, error: UserError) -> None:
        self._put(self._periods + 1, _remote(detector), error)
        self._flush()

    def end(self, detector: Detector) -> None:
        if self._variant == 0:
            last = _remote(detector, with_segment=True)
            if self._plan.needs_state:
                last = last._replace(season=detector.season, state=detector.to_bytes())
            self._put(math.inf, last, None)
        self._flush()

    def _put(
        self, at: float, detector: RemoteDetector, outcome: Outcome | UserError | None
    ) -> None:
        self._waiting.append(SavedOutcome((detector.stream, at, self._variant), detector, outcome))

    def _flush(self) -> None:
        pickle.dump(self._waiting, self._file, protocol=5)
        self._waiting.clear()


def _remote(detector: Detector, with_segment: bool = False) -> RemoteDetector:
    figures = detector.periods, detector.period_step, detector.warm_up
    return RemoteDetector(detector.stream, *figures, detector.segment if with_segment else None)
