"""The step that replay, the demo and the daemon share: a period goes in, outcomes come out."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from flowshift.core.errors import FlowError, LatePeriodError, RepeatedPeriodError
from flowshift.core.events import Result
from flowshift.core.flows import Flows
from flowshift.core.periods import Period, format_period, instant
from flowshift.streamer.text import printable

if TYPE_CHECKING:
    from flowshift.core.detector import Detector

_DAY = 86_400_000_000
_LEAP_STEPS = 100
_HORIZON_YEARS = 5
_REASON_LENGTH = 200


@dataclass(frozen=True)
class Refusal:
    """A period that left the detector as it was."""

    period: Period
    reason: Literal["repeated", "late", "future", "invalid"]
    message: str


class Pipeline:
    """One stream's detector, guarded against a wrong date, which would make all that follow late.

    A period that leaps far ahead is held until the next one shows whether the stream really
    moved on. That delays its events, and never changes them.
    """

    def __init__(self, detector: "Detector", clock: Callable[[], float] = time.time) -> None:
        self.detector = detector
        self.held: tuple[Period, Flows] | None = None
        self._clock = clock

    def push(self, period: Period, flows: Flows) -> Iterator[Result | Refusal]:
        """Yields an outcome for this period, unless it is held, after any for the one held before.

        The detector moves on only as the outcomes are taken.
        """
        last = self.detector.last_period
        at, last_at = instant(period), None if last is None else instant(last)
        if last is not None and (
            isinstance(last, int) != isinstance(period, int) or at <= instant(last)
        ):
            yield self._update(period, flows)  # for the detector's own account of what is wrong
            return
        now = None if isinstance(period, int) else int(self._clock() * 1e6)
        if now is not None and at - max(now, last_at or now) > _HORIZON_YEARS * 366 * _DAY:
            yield _refusal(period, "future", f"is more than {_HORIZON_YEARS} years ahead")
        elif self.held:
            yield from self._settle_held(self.held, period, flows)
        elif self._leaps(at, last_at, now):
            self.held = period, flows
        else:
            yield self._update(period, flows)

    def run(self, periods: Iterable[tuple[Period, Flows]]) -> Iterator[Result | Refusal]:
        """The outcomes of a whole history."""
        for period, flows in periods:
            yield from self.push(period, flows)
        yield from self.finish()

    def finish(self) -> Iterator[Result | Refusal]:
        """At the end of a file, where nothing more can speak against a held period."""
        if held := self.held:
            self.held = None
            yield self._update(*held)

    def _leaps(self, at: int, last_at: int | None, now: int | None) -> bool:
        step = self.detector.period_step or (1 if now is None else None)
        ahead_of_clock = now is not None and at > now + _DAY
        if step is None or last_at is None:
            return ahead_of_clock and self.detector.periods < 2
        return at - last_at > step * (2 if ahead_of_clock else _LEAP_STEPS)

    def _settle_held(
        self, held: tuple[Period, Flows], period: Period, flows: Flows
    ) -> Iterator[Result | Refusal]:
        if instant(period) == instant(held[0]):
            yield _refusal(period, "repeated", "has been seen already")
            return
        self.held = None
        if instant(period) > instant(held[0]):
            yield self._update(*held)
        else:
            why = f"leapt ahead, but the stream carried on from {format_period(period)}"
            yield _refusal(held[0], "future", why)
        yield from self.push(period, flows)

    def _update(self, period: Period, flows: Flows) -> Result | Refusal:
        try:
            return self.detector.update(period, flows)
        except RepeatedPeriodError as error:
            return Refusal(period, "repeated", str(error))
        except LatePeriodError as error:
            return Refusal(period, "late", str(error))
        except FlowError as error:
            return Refusal(period, "invalid", str(error))


def failure_reason(result: Result) -> str:
    """`Result.failure` as one short line: an exception's message may be anything."""
    return printable(result.failure or "")[:_REASON_LENGTH]


def failure_sentence(period: int | str, reason: str, is_learning: bool = True) -> str:
    outcome = "is learning again" if is_learning else "has learned again"
    return f"The model failed in period {period} ({reason}), and {outcome}"


def failure_note(stream: str, result: Result) -> str:
    """For a log or a terminal."""
    sentence = failure_sentence(format_period(result.period), failure_reason(result))
    return f"Stream {stream!r}: {sentence}"


def _refusal(period: Period, reason: Literal["repeated", "future"], why: str) -> Refusal:
    return Refusal(period, reason, f"period {format_period(period)} {why}")
