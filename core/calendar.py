"""How long a stream's periods are, and where each falls in its daily, weekly or yearly cycle."""

from datetime import datetime, timedelta
from typing import NamedTuple

from flowshift.core.errors import FlowError, LatePeriodError, RepeatedPeriodError
from flowshift.core.packing import Saved
from flowshift.core.periods import Period, format_period, instant, parse_period
from flowshift.core.settings import DetectorSettings

HOUR = 3_600_000_000
DAY = 24 * HOUR
MONTH = 30.44 * DAY
REMEMBERED = 16
_SMALL_HOURS = timedelta(hours=3)


class Cycle(NamedTuple):
    name: str
    phases: int
    periods: int  # in one turn


class Phase(NamedTuple):
    cycle: Cycle
    number: int
    stand_in: int  # the phase to forecast from until this one has been seen


class Calendar(Saved):
    saved = ("labels", "last", "gaps")

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self.labels: list[int | str] = []
        self.last = 0  # the latest period's instant
        self.gaps: list[int] = []

    def period(self, age: int = 0) -> Period:
        return parse_period(self.labels[-1 - age])

    def advance(self, period: Period) -> None:
        now = instant(period)
        if self.labels:
            last = self.labels[-1]
            if isinstance(period, int) != isinstance(last, int):
                raise FlowError(f"period {period} follows {last}: integers and dates cannot mix")
            if now == self.last:
                raise RepeatedPeriodError(f"period {format_period(period)} was already counted")
            if now < self.last:
                raise LatePeriodError(
                    f"period {format_period(period)} is out of order after {last}"
                )
            self.gaps.append(now - self.last)
        self.labels.append(format_period(period))
        self.last = now
        del self.labels[:-REMEMBERED], self.gaps[:-REMEMBERED]

    @property
    def step(self) -> int | None:
        """The usual gap between periods. A low quantile, since missing periods leave long ones."""
        length = self._settings.period_length
        if length and self.labels and not isinstance(self.labels[-1], int):
            return length // timedelta(microseconds=1)
        return sorted(self.gaps)[len(self.gaps) // 4] if self.gaps else None

    def phase(self, period: Period) -> Phase | None:
        season = self._settings.season
        if season == "none" or (season == "auto" and isinstance(period, int)):
            return None
        if (step := self.step) is None:
            return None
        if season != "auto":
            number = _period_number(period, step) % season
            return Phase(Cycle(f"every {season} periods", season, season), number, number)
        return _phase_by_clock(_wall_time(period), step)


def _wall_time(period: Period) -> datetime:
    assert not isinstance(period, int)
    if isinstance(period, datetime):
        return period.replace(tzinfo=None)
    return datetime(period.year, period.month, period.day)


def _day(time: datetime) -> datetime:
    # A local midnight written in UTC falls before or after 00:00, by daylight saving.
    return time + _SMALL_HOURS if time.year < 9999 else time


def _period_number(period: Period, step: int) -> int:
    if isinstance(period, int):
        return period // step
    time = _wall_time(period)
    if step >= 28 * DAY - HOUR:
        return (12 * _day(time).year + _day(time).month) // max(1, round(step / MONTH))
    if step >= DAY - HOUR:
        return _day(time).toordinal() // round(step / DAY)
    return instant(time) // step


def _phase_by_clock(time: datetime, step: int) -> Phase | None:
    if step <= 12 * HOUR:
        # Each time of day is learned twice: for working days, and for weekends.
        slots = min(24, round(DAY / step))
        slot = (60 * time.hour + time.minute) * slots // 1440
        weekend = time.weekday() >= 5
        cycle = Cycle("daily", 2 * slots, round(DAY / step))
        return Phase(cycle, slot + slots * weekend, slot + slots * (not weekend))
    day, days = _day(time), round(step / DAY)
    if days == 1:
        cycle, number = Cycle("weekly", 7, 7), day.weekday()
    elif days == 7:
        cycle, number = Cycle("yearly", 52, 52), min(day.isocalendar().week, 52) - 1
    elif 28 <= days <= 31:
        cycle, number = Cycle("yearly", 12, 12), day.month - 1
    elif 89 <= days <= 92:
        cycle, number = Cycle("yearly", 4, 4), (day.month - 1) // 3
    else:
        return None
    return Phase(cycle, number, number)
