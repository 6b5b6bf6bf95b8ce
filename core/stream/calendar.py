"""How long a stream's periods are, and where each falls in the cycles that people keep."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from flowshift.core.data.days_off import ORDINARY, kind_of_day
from flowshift.core.data.packing import Saved
from flowshift.core.data.periods import (
    Period,
    format_period,
    instant,
    instant_in,
    parse_period,
)
from flowshift.core.errors import FlowError, LatePeriodError, RepeatedPeriodError
from flowshift.core.settings import DetectorSettings
from flowshift.core.stream.quiet import timetables

MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MONTH = 30.44 * DAY
REMEMBERED = 16
MOST_PHASES = 12
_MICROSECOND = timedelta(microseconds=1)
_SMALL_HOURS = timedelta(hours=3)


class Cycle(NamedTuple):
    name: str
    slots: int
    periods: int  # in one turn
    reach: int = 0  # slots by which a job may be early or late, or the clocks may move


class Place(NamedTuple):
    """Where a period falls in one cycle."""

    cycle: Cycle
    visit: int  # counts slots through all turns
    offset: float = 0.0  # from the slot's middle, in slots

    @property
    def slot(self) -> int:
        return self.visit % self.cycle.slots


class Moment(NamedTuple):
    """All that a model is told of a period's time."""

    places: tuple[Place, ...] = ()  # the shortest cycle comes first
    turn: int = 0  # periods in the main cycle
    phase: int = 0  # a coarse place in that cycle, for what is too numerous to have slots
    phases: int = 0
    main: int = 0  # which of the places is in the main cycle
    missed: int = 0  # periods since the last one
    length: int | None = None  # of a period in microseconds, if periods are dated
    day: int = ORDINARY  # or a holiday, or beside one
    quiet: tuple[str, ...] | None = None  # the patterns of the nodes that are; empty for all
    instant: int = 0
    labels: Sequence[int | str] = ()  # of the last few periods, as JSON values


_InCycles = tuple[tuple[Place, ...], int, int, int, int]  # the first fields of a `Moment`
_NO_CYCLES: _InCycles = (), 0, 0, 0, 0


def default_budget(length: int | None) -> float:
    """The periods of this length between false alerts: 1,000 or 30 days' worth, the more."""
    return max(1000.0, 30 * DAY / length if length else 0.0)


class Calendar(Saved):
    saved = ("labels", "last", "gaps", "pace")

    def __init__(self, settings: DetectorSettings) -> None:
        self._settings = settings
        self._zone = settings.zone
        self._windows = timetables(settings.quiet, self._zone) if settings.quiet else {}
        self.labels: list[int | str] = []
        self.last = 0  # the latest period's instant
        self.gaps: list[int] = []
        self.pace: int | None = None
        self.latest: Period | None = None

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.latest = self.period() if self.labels else None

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
            self._keep_pace(now - self.last)
        self.labels.append(format_period(period))
        self.last, self.latest = now, period
        del self.labels[:-REMEMBERED]

    @property
    def step(self) -> int | None:
        """The usual gap between periods."""
        length = self._settings.period_length
        if length and self.labels and not isinstance(self.labels[-1], int):
            return length // _MICROSECOND
        return self.pace

    def moment(self, sent_at: float | None = None) -> Moment:
        """Of the period that `advance` took last."""
        period, step, holidays = self.latest, self.step, self._settings.holidays
        assert period is not None
        cycles = self._cycles(period, step) if step else _NO_CYCLES
        missed = max(round(self.gaps[-1] / step) - 1, 0) if step and self.gaps else 0
        length, day = None if isinstance(period, int) else step, ORDINARY
        if holidays and length and length <= DAY + HOUR:
            time = self._wall_time(period)
            day = kind_of_day(holidays, (time if length <= DAY / 2 else _day(time)).date())
        quiet = self._quiet(period, length or 1, sent_at) if self._windows else None
        return Moment(*cycles, missed, length, day, quiet, self.last, self.labels)

    def clock_offset(self) -> int:
        """How far the clock that cycles follow is ahead of UTC, in the latest period."""
        period = self.period()
        return 0 if isinstance(period, int) else instant(self._wall_time(period)) - self.last

    def _keep_pace(self, gap: int) -> None:
        """A low quantile, since missing periods leave long gaps. A quiet night of them must not
        lengthen the step; only a run of even gaps does."""
        self.gaps.append(gap)
        if len(self.gaps) > REMEMBERED and self.gaps.pop(0) == gap:
            return
        gaps = sorted(self.gaps)
        low, is_even = gaps[len(gaps) // 4], gaps[-1] < 1.2 * gaps[0]
        self.pace = low if is_even else min(low, self.pace or low)

    def _quiet(self, period: Period, length: int, sent_at: float | None) -> tuple[str, ...] | None:
        """A period is quiet if any of it lies in a window."""
        begins = instant_in(self._zone, period)
        is_numbered = isinstance(period, int)
        # By whether a window is in numbers: the period's own span, or when it was sent.
        spans = {is_numbered: (begins, begins + length)}
        if is_numbered and sent_at:
            spans[False] = round(sent_at * 1e6), round(sent_at * 1e6) + 1
        windows = [
            each for kind, span in spans.items() for each in self._windows[kind].during(*span)
        ]
        if not all(window.nodes for window in windows):
            return ()
        return tuple(pattern for window in windows for pattern in window.nodes or ()) or None

    def _wall_time(self, period: Period) -> datetime:
        assert not isinstance(period, int)
        if not isinstance(period, datetime):
            return datetime(period.year, period.month, period.day)
        if period.tzinfo and self._settings.timezone and 1 < period.year < 9999:
            period = period.astimezone(self._zone)
        return period.replace(tzinfo=None) if period.tzinfo else period

    def _cycles(self, period: Period, step: int) -> _InCycles:
        season = self._settings.season
        if isinstance(season, int):
            is_numbered = isinstance(period, int)
            number = self.last // step if is_numbered else _number(self._wall_time(period), step)
            return _in_one_cycle(Place(Cycle(f"every {season} periods", season, season), number))
        if season == "none" or isinstance(period, int):
            return _NO_CYCLES
        return _by_clock(self._wall_time(period), step)


def _day(time: datetime) -> datetime:
    # A local midnight written in UTC falls before or after 00:00, by daylight saving.
    return time + _SMALL_HOURS if time.year < 9999 else time


def _number(time: datetime, step: int) -> int:
    if step >= 28 * DAY - HOUR:
        return (12 * _day(time).year + _day(time).month) // max(1, round(step / MONTH))
    if step >= DAY - HOUR:
        return _day(time).toordinal() // round(step / DAY)
    return instant(time) // step


def _in_one_cycle(place: Place, *longer: Place) -> _InCycles:
    slots = place.cycle.slots
    phases = min(slots, MOST_PHASES)
    return (place, *longer), slots, place.slot * phases // slots, phases, 0


@lru_cache(maxsize=256)  # many streams ask about the same period
def _by_clock(time: datetime, step: int) -> _InCycles:
    if step <= 12 * HOUR:
        # Since a Monday's midnight, so that a week's slots start there.
        since, places = (time - datetime.min) // _MICROSECOND, []
        for cycle, span in _short_cycles(step):
            visit, rest = divmod(since * cycle.slots, span)
            is_one_period = 2 * step * cycle.slots > span
            places.append(Place(cycle, visit, 0.0 if is_one_period else rest / span - 0.5))
        half = MOST_PHASES // 2
        phase = time.hour * half // 24 + half * (time.weekday() >= 5)
        month, main = _in_month(time.date(), step), len(places) - 2
        return (*places, month), round(DAY / step), phase, MOST_PHASES, main
    day, days = _day(time).date(), round(step / DAY)
    if days == 1:
        week = Place(Cycle("weekly", 7, 7), day.toordinal() - 1)
        return _in_one_cycle(week, _in_month(day, step))
    if days == 7:
        year, number, _ = day.isocalendar()
        return _in_one_cycle(Place(Cycle("yearly", 52, 52, 1), 52 * year + min(number, 52) - 1))
    if 28 <= days <= 31 or 89 <= days <= 92:
        slots, months = 12 if days <= 31 else 4, 12 * day.year + day.month - 1
        return _in_one_cycle(Place(Cycle("yearly", slots, slots), months * slots // 12))
    return _NO_CYCLES


@lru_cache(maxsize=64)
def _short_cycles(step: int) -> list[tuple[Cycle, int]]:
    """Each with its length."""
    in_hour, in_day = min(60, round(HOUR / step)), min(24, round(DAY / step))
    cycles = [(Cycle("hourly", in_hour, round(HOUR / step), reach=1), HOUR)] if in_hour > 3 else []
    reach = int(in_day > 6)
    daily, weekly = (
        Cycle("daily", in_day, round(DAY / step), reach),
        Cycle("weekly", 7 * in_day, round(7 * DAY / step), reach),
    )
    return [*cycles, (daily, DAY), (weekly, 7 * DAY)]


@lru_cache(maxsize=64)
def _in_month(day: date, step: int) -> Place:
    """A month's last day has one slot, whatever its number."""
    is_last = day.year < 9999 and day.day > 27 and (day + timedelta(days=1)).day == 1
    slot = 30 if is_last else day.day - 1
    return Place(Cycle("monthly", 31, round(MONTH / step)), 31 * (12 * day.year + day.month) + slot)
