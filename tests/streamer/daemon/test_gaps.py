"""When a stream counts as silent, by the gaps that it has had."""

from bisect import bisect_left

import numpy as np
import pytest

from flowshift.streamer.daemon import gaps
from flowshift.streamer.daemon.gaps import DAY, HOUR, WEEK

STEP = 300


def alarms(periods, step=STEP, holidays=(), end=None):
    """The times at which a stream whose periods come as they end is called silent."""
    found, waits = [], []
    for number, (last, coming) in enumerate(zip(periods, [*periods[1:], end], strict=True)):
        least = gaps.patience(step, waits)
        if coming is not None and number >= 18 and coming - last > least:
            past = periods[bisect_left(periods, last - gaps.MEMORY) : number + 1]
            allowed = gaps.allowance(past, step, least, lambda at: at // DAY in holidays)
            found += [last + allowed] * (coming - last > allowed)
        waits = gaps.with_wait(waits, *[(coming or last) - last] * 2, step)
    return found


def office(weeks, is_open=lambda at: True):
    """Day 0 is a Monday."""
    times = range(0, weeks * WEEK, STEP)
    return [
        at
        for at in times
        if at % WEEK < 5 * DAY and 9 * HOUR <= at % DAY < 17 * HOUR and is_open(at)
    ]


def test_a_stream_that_shuts_pages_for_its_first_night_and_weekend_only():
    assert [at // DAY for at in alarms(office(6))] == [0, 5]


def test_a_change_of_the_clocks_is_no_silence():
    for shift in (HOUR, -HOUR):
        periods = [at + shift * (at > 3 * WEEK) for at in office(6)]
        assert alarms(periods)[2:] == []


@pytest.mark.parametrize("day", [1, 7, 11, 23])
def test_it_is_silent_within_three_periods_by_day_and_soon_after_it_should_have_opened(day):
    noon, morning = day * DAY + 12 * HOUR, (day + (3 if day % 7 == 4 else 1)) * DAY + 9 * HOUR
    assert alarms(office(4, lambda at: at <= noon), end=5 * WEEK)[-1] == noon + 3 * STEP
    assert 0 < alarms(office(4, lambda at: at < morning), end=5 * WEEK)[-1] - morning < 1.5 * HOUR


def test_an_outage_does_not_excuse_the_next_at_that_hour():
    outages = [(day * DAY + 14 * HOUR, day * DAY + 16 * HOUR) for day in (16, 17, 23)]
    periods = [at for at in range(0, 4 * WEEK, STEP) if not any(a < at < b for a, b in outages)]
    assert alarms(periods) == [start + 3 * STEP for start, _ in outages]


def test_holidays_are_part_of_the_closure_of_a_stream_that_shuts():
    easter = {18, 21}
    periods = office(5, lambda at: at // DAY not in easter)
    assert alarms(periods, holidays=easter)[2:] == []
    assert alarms(periods)[2] // DAY == 18
    assert alarms([*range(0, 18 * DAY + HOUR, STEP)], holidays=easter, end=19 * DAY) != []


def test_working_days_are_never_silent_over_a_weekend():
    days = [day * DAY for day in range(200) if day % 7 < 5]
    assert alarms(days, DAY) == []
    assert alarms(days[:-2], DAY, end=300 * DAY) == [days[-3] + 3 * DAY]


@pytest.mark.parametrize("share", [0.95, 0.6, 0.2])
def test_a_stream_too_sparse_to_fill_every_period_is_seldom_silent(share):
    random, times = np.random.default_rng(0), np.arange(0, WEEK, STEP)
    runs = [alarms(times[random.random(len(times)) < share].tolist()) for _ in range(5)]
    assert sum(map(len, runs)) <= 5


def test_numbered_periods_are_due_at_the_pace_at_which_they_come():
    waits = []
    for wait in [0.01] * 100 + [600] * 7:
        waits = gaps.with_wait(waits, wait, 1, None)
        assert gaps.patience(None, waits) is None
    assert gaps.patience(None, gaps.with_wait(waits, 50_000, 1, None)) == 1800
