"""The detector: one period in, a score and events out."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from flowshift.core.calendar import Calendar
from flowshift.core.departures import DepartureModel
from flowshift.core.errors import StateError
from flowshift.core.events import Event, Kind, Result, event_id
from flowshift.core.explain import active_shape, blocks_of, nodes_of
from flowshift.core.flows import Flows
from flowshift.core.heat_map import heat_map_of
from flowshift.core.ledger import Ledger
from flowshift.core.model import Change, Model
from flowshift.core.packing import pack, unpacked
from flowshift.core.paper import PaperModel
from flowshift.core.periods import Period, parse_period
from flowshift.core.segmentation import Segmentation
from flowshift.core.segments import Segment
from flowshift.core.sentences import change_sentence, reverted_sentence, volume_sentence
from flowshift.core.settings import DetectorSettings
from flowshift.core.volume import Volume


class Detector:
    """Watches one stream.

    >>> import numpy as np
    >>> random, detector = np.random.default_rng(0), Detector()
    >>> rates = np.full((10, 10), 50.0)
    >>> for period in range(30):
    ...     result = detector.update(period, random.poisson(rates))
    >>> rates[:2, :3] *= 3
    >>> (event,) = detector.update(30, random.poisson(rates)).events
    >>> event.kind, sorted(event.blocks[0].sources), sorted(event.blocks[0].targets)
    ('change', ['0', '1'], ['0', '1', '2'])
    """

    def __init__(
        self, settings: DetectorSettings | None = None, *, stream: str = "default"
    ) -> None:
        self.settings = settings or DetectorSettings()
        self.stream = stream
        self._calendar = Calendar(self.settings)
        self._ledger = Ledger()
        self._segmentation = Segmentation(self._ledger, self._calendar)
        self._volume = Volume()
        self._model: Model = (
            PaperModel(self._ledger)
            if self.settings.model == "paper"
            else DepartureModel(self._ledger, self.settings)
        )

    def update(
        self,
        period: Period | str,
        matrix: Any,
        sources: Iterable[object] | None = None,
        targets: Iterable[object] | None = None,
    ) -> Result:
        """Take the next period: a numpy or scipy.sparse matrix, or `Flows`.

        Node names default to the row and column numbers. Bad input raises `FlowError` and leaves
        the detector as it was.
        """
        period = parse_period(period)
        flows = matrix if isinstance(matrix, Flows) else Flows.from_matrix(matrix, sources, targets)
        self._calendar.advance(period)
        phase = self._calendar.phase(period)
        self._ledger.enter(flows)
        self._segmentation.extend()
        total = self._ledger.total
        volume = self._volume.update(total, phase)
        verdict = self._model.judge(phase)

        segments, events, closed = self._segmentation, [], []
        if periods := verdict.periods_back:
            cause, summary = segments.cause, reverted_sentence(segments.start)
            closed.append(segments.resume(periods))
            events.append(
                self._event("reverted", periods, verdict.bits_back, summary, resolves=cause)
            )
        if change := verdict.change:
            closed.append(segments.cut(change.periods, event_id(self.stream, "change", period)))
            events.append(self._explained(change, verdict.score, volume.expected))
        if volume.swing_bits and self.warm_up == 1 and self.settings.model != "paper":
            summary = volume_sentence(total, volume.expected)
            events.append(self._event("volume", 1, volume.swing_bits, summary))
        return Result(period, verdict.score, events, segments.number, total, self.warm_up, closed)

    @property
    def periods(self) -> int:
        return self._ledger.periods

    @property
    def last_period(self) -> Period | None:
        return self._calendar.period() if self.periods else None

    @property
    def period_step(self) -> int | None:
        """The usual gap between periods, in the units of `periods.instant`."""
        return self._calendar.step

    @property
    def warm_up(self) -> float:
        """Rises from 0; events are raised once it is 1."""
        return self._model.warm_up

    @property
    def season(self) -> str | None:
        """The rhythm that the forecast uses, such as "weekly"."""
        return self._model.season

    @property
    def segment(self) -> Segment | None:
        """The open segment as it stands."""
        return self._segmentation.snapshot() if self.periods else None

    @property
    def nbytes(self) -> int:
        """Roughly the memory held."""
        return self._ledger.nbytes + 30_000

    def to_bytes(self) -> bytes:
        parts = {name: part.save() for name, part in self._parts().items()}
        settings = self.settings.model_dump(mode="json")
        return pack("detector", {"stream": self.stream, "settings": settings, **parts})

    @classmethod
    def from_bytes(cls, data: bytes, settings: DetectorSettings | None = None) -> Self:
        """Carry on exactly where `to_bytes` left off, with new settings if they are given."""
        with unpacked("detector", data) as saved:
            model = saved["settings"]["model"]
            if settings and settings.model != model:
                raise StateError(
                    f"stream {saved['stream']!r} was learned with model {model!r}, not "
                    f"{settings.model!r}; set the model back, or reset the stream"
                )
            detector = cls(
                settings or DetectorSettings(**saved["settings"]), stream=saved["stream"]
            )
            for name, part in detector._parts().items():
                part.load(saved[name])
            return detector

    def _parts(self) -> dict[str, Any]:
        return {
            "calendar": self._calendar,
            "ledger": self._ledger,
            "segmentation": self._segmentation,
            "volume": self._volume,
            "model": self._model,
        }

    def _explained(self, change: Change, score: float, usual_total: float) -> Event:
        blocks = blocks_of(change, self._ledger)
        nodes, heat_map = nodes_of(change, self._ledger), heat_map_of(change, self._ledger)
        evidence = {"blocks": blocks, "nodes": nodes, "heat_map": heat_map}
        general = change.expected.sum() / usual_total if usual_total else 1.0
        summary = change_sentence(blocks, active_shape(change, self._ledger), general)
        return self._event("change", change.periods, score, summary, **evidence)

    def _event(self, kind: Kind, periods: int, score: float, summary: str, **more: Any) -> Event:
        began, now = self._calendar.period(periods - 1), self._calendar.period()
        name, segment = event_id(self.stream, kind, now), self._segmentation.number
        return Event(name, self.stream, kind, began, now, round(score, 1), segment, summary, **more)


def compile_kernels() -> None:
    """Compile or load every detection kernel now, so that no later period has to wait."""
    random = np.random.default_rng(0)
    for model in ("default", "paper"):
        detector = Detector(DetectorSettings(model=model, season=2))
        for period in range(24):
            rates = np.full((6, 6), 50.0)
            rates[:2, :2] *= 8 if period == 20 else 1
            detector.update(period, random.poisson(rates))
