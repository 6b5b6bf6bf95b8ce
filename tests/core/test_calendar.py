from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from flowshift.core import DetectorSettings
from flowshift.core.calendar import Calendar


def phases(periods, **settings):
    calendar, found = Calendar(DetectorSettings(**settings)), []
    for period in periods:
        calendar.advance(period)
        found.append(calendar.phase(period))
    return found


def every(step, count, start=datetime(2024, 1, 1)):
    return [start + number * step for number in range(count)]


@pytest.mark.parametrize(
    ("periods", "name", "turn"),
    [
        (every(timedelta(minutes=5), 4), "daily", 288),
        (every(timedelta(hours=1), 4), "daily", 24),
        (every(timedelta(days=1), 4), "weekly", 7),
        (every(timedelta(weeks=1), 4), "yearly", 52),
        ([date(2023, month, 1) for month in (1, 2, 3, 4)], "yearly", 12),
        ([date(2023, month, 1) for month in (1, 4, 7, 10)], "yearly", 4),
    ],
)
def test_the_cycle_comes_from_the_timestamps(periods, name, turn):
    cycle = phases(periods)[-1].cycle
    assert (cycle.name, cycle.periods) == (name, turn)


def test_missing_periods_do_not_shift_the_phase():
    working_days = [day for day in every(timedelta(days=1), 30) if day.weekday() < 5]
    assert [p.number for p in phases(working_days)[1:]] == [d.weekday() for d in working_days[1:]]


def test_local_midnights_written_in_utc_keep_their_weekday_across_daylight_saving():
    local = every(timedelta(days=1), 14, datetime(2024, 3, 25, tzinfo=ZoneInfo("Europe/London")))
    found = phases([day.astimezone(UTC) for day in local])
    assert [phase.number for phase in found[1:]] == [day.weekday() for day in local[1:]]


def test_a_weekend_hour_stands_on_the_working_day_hour():
    saturday = phases(every(timedelta(hours=1), 2, datetime(2024, 1, 6, 8)))[-1]
    assert (saturday.number, saturday.stand_in) == (24 + 9, 9)


def test_numbered_periods_have_a_season_only_if_it_is_set():
    assert phases(range(5))[-1] is None
    assert [phase.number for phase in phases([10, 11, 12, 14], season=3)[1:]] == [2, 0, 2]


def test_a_set_period_length_applies_from_the_first_period():
    assert phases([date(2024, 1, 3)], period_length=timedelta(days=1))[0].number == 2
