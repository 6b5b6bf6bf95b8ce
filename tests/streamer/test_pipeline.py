import random
from datetime import UTC, date, datetime, timedelta

import pytest

from flowshift.core import Detector, Flows, Result
from flowshift.streamer.pipeline import Pipeline

FLOWS = Flows.from_triples([("a", "x", 3), ("b", "y", 1)])
TODAY = date(2024, 6, 1)


def days(*offsets):
    return [TODAY + timedelta(offset) for offset in offsets]


def run(periods):
    """The periods that were taken in, and the reasons for the others."""
    clock = datetime(2024, 6, 1, 12, tzinfo=UTC).timestamp
    outcomes = list(Pipeline(Detector(), clock).run((period, FLOWS) for period in periods))
    taken = [outcome.period for outcome in outcomes if isinstance(outcome, Result)]
    return taken, {o.period: o.reason for o in outcomes if not isinstance(o, Result)}


def test_repeated_and_late_periods_and_those_of_another_type_are_refused():
    assert run([1, 2, 2, 1, TODAY, 3]) == ([1, 2, 3], {2: "repeated", 1: "late", TODAY: "invalid"})


@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("wrong", [date(2128, 1, 1), date(2025, 6, 1), date(2024, 7, 1)])
def test_one_wrong_date_does_not_make_the_rest_late(place, wrong):
    good = days(-5, -4, -3, -2, -1, 0)
    assert run([*good[:place], wrong, *good[place:]]) == (good, {wrong: "future"})


def test_a_run_of_absurd_dates_is_refused_whole():
    absurd = [date(2128, 1, day) for day in (1, 2, 3)]
    assert run([*days(-3, -2), *absurd, *days(-1)]) == (
        days(-3, -2, -1),
        dict.fromkeys(absurd, "future"),
    )


def test_one_wrong_number_does_not_make_the_rest_late():
    assert run([1, 2, 3, 10**9, 10**9, 4, 5])[0] == [1, 2, 3, 4, 5]


def test_a_period_after_a_long_silence_waits_only_for_the_next():
    pipeline = Pipeline(Detector())
    counts = [len(list(pipeline.push(period, FLOWS))) for period in (1, 2, 3, 50, 5000, 5001, 5002)]
    assert counts == [1, 1, 1, 1, 0, 2, 1]


@pytest.mark.parametrize("seed", range(20))
def test_periods_in_order_are_all_taken_in_whatever_their_gaps(seed):
    chance, offset, periods = random.Random(seed), -2000, []
    for _ in range(30):
        offset += chance.choice([1, 1, 1, 2, 30, 400])
        periods += days(offset)
    assert run(periods) == (periods, {})
