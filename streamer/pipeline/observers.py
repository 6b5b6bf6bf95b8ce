"""Those who follow a replay, and what they may know of its detectors."""

from typing import Protocol

from flowshift.core.events import Result
from flowshift.core.segments import Segment


class DetectorView(Protocol):
    """A `Detector`, or what is told of one that runs in another process."""

    @property
    def stream(self) -> str: ...

    @property
    def periods(self) -> int: ...

    @property
    def period_step(self) -> int | None: ...

    @property
    def warm_up(self) -> float: ...

    @property
    def segment(self) -> Segment | None:
        """To be read only in a period that opens or resumes it, and at the end."""

    @property
    def season(self) -> str | None:
        """As `to_bytes`."""

    def to_bytes(self) -> bytes:
        """Only at the end, and for an observer that `needs_state`."""


class Observer:
    """Is told what the detectors do. `variant` counts the sensitivities, from 0."""

    sees_all_variants = False
    needs_every_period = True  # or only those with events
    needs_state = False

    def add(self, variant: int, detector: DetectorView, result: Result) -> None:
        """After each period, and again for one that a rewind scores anew."""

    def end_stream(self, detector: DetectorView) -> None:
        """After a stream's last period, with the first variant's detector."""

    def end(self) -> None:
        """After the last stream."""
