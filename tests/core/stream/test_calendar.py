from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from flowshift.core import DetectorSettings
from flowshift.core.stream.calendar import Calendar


def moments(periods, **settings):
    calendar, found = Calendar(DetectorSettings(**settings)), []
    for period in periods:
        calendar.advance(period)
        found.append(calendar.moment())
    return found


def slots(periods, cycle=0, **settings):
    return [moment.places[cycle].slot for moment in moments(periods, **settings)[1:]]


def every(step, count, start=datetime(2024, 1, 1)):
    return [start + number * step for number in range(count)]


@pytest.mark.parametrize(
    ("periods", "names", "turn"),
    [
        (every(timedelta(minutes=5), 4), "hourly daily weekly monthly", 288),
        (every(timedelta(hours=1), 4), "daily weekly monthly", 24),
        (every(timedelta(days=1), 4), "weekly monthly", 7),
        (every(timedelta(weeks=1), 4), "yearly", 52),
        ([date(2023, month, 1) for month in (1, 2, 3, 4)], "yearly", 12),
        ([date(2023, month, 1) for month in (1, 4, 7, 10)], "yearly", 4),
    ],
)
def test_the_cycles_come_from_the_timestamps(periods, names, turn):
    moment = moments(periods)[-1]
    assert [place.cycle.name for place in moment.places] == names.split()
    assert moment.turn == moment.places[moment.main].cycle.periods == turn


def test_missing_periods_are_counted_and_do_not_shift_the_slot():
    working_days = [day for day in every(timedelta(days=1), 30) if day.weekday() < 5]
    assert slots(working_days) == [day.weekday() for day in working_days[1:]]
    assert [moment.missed for moment in moments(working_days)[3:7]] == [0, 0, 2, 0]


def test_a_sparse_night_does_not_lengthen_the_period_but_a_new_pace_does():
    busy = every(timedelta(minutes=5), 20)
    night = [busy[-1] + timedelta(minutes=15 * k + 5 * (k % 2)) for k in range(1, 30)]
    hourly = every(timedelta(hours=1), 20, night[-1])[1:]
    assert moments(busy + night)[-1].turn == 288
    assert moments(busy + night + hourly)[-1].turn == 24


def test_local_midnights_written_in_utc_keep_their_weekday_across_daylight_saving():
    local = every(timedelta(days=1), 14, datetime(2024, 3, 25, tzinfo=ZoneInfo("Europe/London")))
    assert slots([day.astimezone(UTC) for day in local]) == [day.weekday() for day in local[1:]]


def test_every_months_last_day_has_one_slot():
    found = slots(every(timedelta(days=1), 4, datetime(2023, 2, 26)), cycle=1)
    assert found == [26, 30, 0]


def test_numbered_periods_have_a_season_only_if_it_is_set():
    assert moments(range(5))[-1].places == ()
    assert slots([10, 11, 12, 14], season=3) == [2, 0, 2]


def test_a_set_period_length_applies_from_the_first_period():
    (moment,) = moments([date(2024, 1, 3)], period_length="1d")
    assert moment.places[0].slot == 2
