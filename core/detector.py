"""The detector: one period in, a score and events out."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from difflib import get_close_matches
from typing import Any, Self

import numpy as np

from flowshift.core.answer import Answer, Question
from flowshift.core.data.flows import Flows
from flowshift.core.data.interrupts import was_interrupted
from flowshift.core.data.packing import pack, unpacked
from flowshift.core.data.pair_table import PairTable
from flowshift.core.data.periods import Period, parse_period
from flowshift.core.errors import FlowError, StateError
from flowshift.core.events import Event, Result, Sample
from flowshift.core.explain.announcer import Announcer
from flowshift.core.migration import carry_over, upgraded
from flowshift.core.model import DefaultModel
from flowshift.core.model.fit import misfits
from flowshift.core.paper.model import PaperModel
from flowshift.core.segments import Segment
from flowshift.core.settings import DetectorSettings
from flowshift.core.stream.calendar import Calendar, Moment
from flowshift.core.stream.naming import naming_of
from flowshift.core.stream.segmentation import Segmentation
from flowshift.core.stream.verdict import Model, Return, Verdict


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
        self.settings = (settings or DetectorSettings()).for_stream(stream)
        self.stream = stream
        rules = self.settings.rename, self.settings.ignore
        self._naming = naming_of(*rules) if any(rules) else None
        self._calendar = Calendar(self.settings)
        self._table = PairTable()
        self._segmentation = Segmentation(self._table, self._calendar)
        self._announcer = Announcer(
            stream, self.settings, self._segmentation, self._calendar, self._table
        )
        self._model = self._new_model()
        self._failure: str | None = None  # of a stored model, still to be told

    def update(
        self,
        period: Period | str,
        matrix: Any,
        sources: Iterable[object] | None = None,
        targets: Iterable[object] | None = None,
        *,
        sent_at: float | None = None,
    ) -> Result:
        """Take the next period: a numpy or scipy.sparse matrix, or `Flows`.

        Node names default to the row and column numbers. Bad input raises `FlowError` and leaves
        the detector as it was. A numbered period falls in a quiet window of times by `sent_at`,
        in seconds since 1970.
        """
        period = parse_period(period)
        flows = matrix if isinstance(matrix, Flows) else Flows.from_matrix(matrix, sources, targets)
        moment, failure, self._failure = self._enter(period, flows, sent_at), self._failure, None
        segments, announcer, events = self._segmentation, self._announcer, []
        try:
            verdict = self._judged(moment)
        except Exception as error:  # a model that carried on would be blind, and nobody would know
            if was_interrupted(error):
                raise KeyboardInterrupt from None
            failure = f"{type(error).__name__}: {error}"
            earlier = [alert for alert in self._model.open_alerts if alert.instant < moment.instant]
            events = announcer.withdraw(earlier, "the model failed, and is learning again")
            self._model = self._new_model()
            verdict = self._judged(moment)

        alerts, told = self._model.open_alerts, []
        closed: list[Segment] = []
        withheld: list[Event] = []
        samples: dict[str, list[Sample]] = {}
        if alerts or announcer.cases or verdict.returns or verdict.change or verdict.swing:
            closed = self._resume(verdict.returns)
            events += announcer.ends(verdict.returns) + announcer.close_expected(alerts)
            if change := verdict.change:
                is_new = not change.escalates and alerts
                closed.append(segments.cut(change.periods, moment.instant if is_new else None))
            raised, withheld = announcer.alerts(verdict, moment)
            events += raised
            samples, told = announcer.follow(verdict.normals or {}, alerts), announcer.told(alerts)
        if segments.interrupted:
            segments.settle({alert.instant for alert in alerts})
        figures = (
            period,
            verdict.score,
            events,
            segments.number,
            self._table.total,
            self._model.warm_up,
        )
        return Result(*figures, closed, failure, told, samples, withheld)

    def ask(
        self, question: Question, period: Period, flows: Flows, sent_at: float | None = None
    ) -> Answer:
        """How these flows stand against the forecast, were this the next period. Changes nothing.

        The reason is why they would be no news; `update` tells whether they are.
        """
        copy, names = self.from_bytes(self.to_bytes()), self.known_as(question)
        moment, table = copy._enter(period, flows, sent_at), copy._table
        sides = table.sources, table.targets
        for name, side, nodes in zip(names, Question._fields, sides, strict=True):
            if name is not None and name not in nodes.names:
                guesses = get_close_matches(name, nodes.names, 1)
                hint = f"; did you mean {guesses[0]!r:.60}?" if guesses else ""
                raise FlowError(f"no {side} {name!r:.60} is known by that period{hint}")
        if not table.pairs.size:
            return Answer(0.0, 0.0, 0.0, 0.0, "nothing has flowed yet")
        return copy._model.answer(names, moment)

    def known_as(self, question: Question) -> Question:
        """With its nodes renamed. One that is ignored is an error."""
        names = []
        for given in question:
            names.append(self._naming.name_of(given) if given and self._naming else given)
            if given and names[-1] is None:
                raise FlowError(f"{given!r:.60} is left out by `ignore`")
        return Question(*names)

    @property
    def periods(self) -> int:
        return self._table.periods

    @property
    def last_period(self) -> Period | None:
        return self._calendar.latest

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
    def open_alerts(self) -> list[str]:
        """The ids of the alerts whose incidents have neither ended nor become the normal."""
        return self._announcer.told(self._model.open_alerts)

    @property
    def segment(self) -> Segment | None:
        """The open segment as it stands."""
        return self._segmentation.snapshot() if self.periods else None

    @property
    def nbytes(self) -> int:
        """Roughly the memory held."""
        return self._table.nbytes + self._model.nbytes + 30_000

    def to_bytes(self) -> bytes:
        parts = {name: part.save() for name, part in self._parts().items()}
        settings = self.settings.model_dump(mode="json")
        return pack("detector", {"stream": self.stream, "settings": settings, **parts})

    @classmethod
    def from_bytes(cls, data: bytes, settings: DetectorSettings | None = None) -> Self:
        """Carry on exactly where `to_bytes` left off, with new settings if they are given."""
        with unpacked("detector", data) as saved:
            if saved["format"] == 1:
                saved = upgraded(saved)
            earlier = DetectorSettings(**saved["settings"])
            detector = cls(settings or earlier, stream=saved["stream"])
            if detector.settings.model != earlier.model:
                raise StateError(
                    f"stream {saved['stream']!r} was learned with model {earlier.model!r}, not "
                    f"{detector.settings.model!r}; set the model back, or reset the stream"
                )
            for name, part in detector._parts().items():
                if name in saved:
                    part.load(saved[name])
            if "model" not in saved:
                detector._model = fresh = detector._new_model()
                assert isinstance(fresh, DefaultModel)
                detector._failure = carry_over(saved, fresh, detector._table, detector.settings)
            if detector.periods:
                detector._follow_rules(earlier)
            return detector

    def _follow_rules(self, earlier: DetectorSettings) -> None:
        """What was learned under other names or another clock is carried over."""
        now = self.settings
        known = set(earlier.rename)
        added = tuple(rule for rule in now.rename if rule not in known)
        if added or now.ignore != earlier.ignore:  # known names have had the earlier rules
            self._model.rename(naming_of(added, now.ignore).name_of)
        if now.timezone != earlier.timezone:
            before = Calendar(earlier)
            before.load(self._calendar.save())
            self._model.move_clock(self._calendar.clock_offset() - before.clock_offset())

    def _enter(self, period: Period, flows: Flows, sent_at: float | None) -> Moment:
        self._calendar.advance(period)
        self._table.enter(self._naming.apply(flows) if self._naming else flows)
        self._segmentation.extend()
        return self._calendar.moment(sent_at)

    def _parts(self) -> dict[str, Any]:
        return {
            "calendar": self._calendar,
            "ledger": self._table,  # its name in stored states
            "segmentation": self._segmentation,
            "model": self._model,
            "announcer": self._announcer,
        }

    def _new_model(self) -> Model:
        self._table.clear_model()
        if self.settings.model == "paper":
            return PaperModel(self._table)
        return DefaultModel(self._table, self.settings)

    def _judged(self, moment: Moment) -> Verdict:
        verdict = self._model.judge(moment)
        if not math.isfinite(verdict.score):
            raise FloatingPointError(f"the score is {verdict.score}")
        return verdict

    def _resume(self, returns: Sequence[Return]) -> list[Segment]:
        """The segment that ends, if any, as these incidents are over."""
        changes = {
            each.alerts[0].instant: each for each in returns if each.alerts[0].kind == "change"
        }
        if not changes:
            return []
        periods = min(self._table.pending - 1, *(each.periods for each in changes.values()))
        closed = self._segmentation.resume(changes, periods)
        return [closed] if closed else []


def compile_kernels() -> None:
    """Compile or load every detection kernel now, so that no later period has to wait."""
    random = np.random.default_rng(0)
    runs = ("default", timedelta(minutes=5)), ("default", timedelta(days=1))
    for model, step in (*runs, ("paper", timedelta(days=1))):
        detector = Detector(DetectorSettings(model=model))
        for number in range(32):
            rates = np.full((6, 6), 50.0)
            rates[:2, :2] *= 8 if 22 <= number < 26 else 1
            detector.update(datetime(2000, 1, 1) + number * step, random.poisson(rates))
        _ = detector.season
    misfits(*np.ones((3, 2), np.float32))  # which only a near miss needs
