"""Telling a wrong date from a real gap: after a real one, the clock has moved on as well."""

import msgspec

from flowshift.core.data.periods import Period, instant
from flowshift.core.stream.calendar import DAY
from flowshift.streamer.records.limits import REACH

# In the stream's usual steps, beyond what the clock accounts for.
_FUTURE_STEPS, _NEAR_STEPS, _FAR_STEPS = 2, 4, 100


class Arrivals(msgspec.Struct, array_like=True):
    """When the records that moved the stream forward were sent, in seconds since 1970."""

    first: float | None = None
    previous: float | None = None
    last: float | None = None
    count: int = 0

    def note(self, sent_at: float) -> None:
        self.first = sent_at if self.first is None else self.first
        self.previous, self.last, self.count = self.last, sent_at, self.count + 1

    def take_back(self) -> None:
        self.last, self.count = self.previous, self.count - 1


class Leap(msgspec.Struct, array_like=True):
    """The newest period lies further ahead than it should. Any later period bears it out."""

    waits: bool  # and is not scored meanwhile
    is_future: bool  # it was sent before it began, unlike the period before
    is_counted: bool  # among the periods taken in

    def is_disproved(self, gap: int, step: int | None) -> bool:
        """The stream has carried on from `gap` before it."""
        return self.is_future or (step is not None and gap > REACH * step)


def is_near(gap: int, step: int | None) -> bool:
    return step is None or gap <= _NEAR_STEPS * step


def leap_of(
    period: Period, sent_at: float, last: int | None, last_sent_at: float | None, step: int | None
) -> Leap | None:
    """`last` is the instant of the newest period until now."""
    at, sent = instant(period), sent_at * 1e6
    is_dated = not isinstance(period, int)
    if last is None:
        return _leap(waits=False)
    last_sent = sent if last_sent_at is None else last_sent_at * 1e6
    is_early = is_dated and at > sent and last <= last_sent + (step or 0)
    if is_dated and step is None:
        is_future = is_early and at > sent + DAY
        return _leap(is_future, is_future)
    steps = (at - last - is_dated * max(sent - last_sent, 0)) / (step or 1)
    if is_early and steps > _FUTURE_STEPS:
        return _leap(waits=True, is_future=True)
    return _leap(waits=steps > _FAR_STEPS) if steps > _NEAR_STEPS else None


def _leap(waits: bool, is_future: bool = False) -> Leap:
    return Leap(waits, is_future, is_counted=not waits)
