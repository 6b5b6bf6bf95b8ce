from datetime import UTC, date, datetime
from itertools import pairwise

import numpy as np
import pytest

from flowshift.core.data.periods import instant
from flowshift.streamer.common.buckets import SECOND, Buckets

HOUR = 3600 * SECOND


def test_the_repeated_hour_is_two_periods():
    hours = Buckets("1h", "Europe/Berlin")
    moments = [instant(datetime(2024, 10, 27, hour, 30, tzinfo=UTC)) for hour in (0, 1)]
    names = [hours.name(hours.start(moment)) for moment in moments]
    assert list(map(str, names)) == ["2024-10-27 02:00:00+02:00", "2024-10-27 02:00:00+01:00"]
    assert names[0] < names[1]


@pytest.mark.parametrize(
    ("every", "day", "first", "hours"),
    [
        ("1d", date(2024, 3, 31), date(2024, 3, 31), 23),
        ("1d", date(2024, 10, 27), date(2024, 10, 27), 25),
        ("1w", date(2024, 3, 31), date(2024, 3, 25), 167),
        ("1mo", date(2024, 2, 29), date(2024, 2, 1), 29 * 24),
    ],
)
def test_long_periods_follow_the_calendar(every, day, first, hours):
    buckets = Buckets(every, "Europe/Berlin")
    start = buckets.start(instant(day) + 12 * HOUR)
    assert (buckets.name(start), buckets.end(start) - start) == (first, hours * HOUR)


@pytest.mark.parametrize("every", ["20m", "1h", "2h", "6h", "1d"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", date(2024, 3, 9)),
        ("America/New_York", date(2024, 11, 2)),
        ("Europe/Berlin", date(2024, 10, 26)),
        ("Asia/Kathmandu", date(2024, 1, 1)),
        ("America/Santiago", date(2024, 9, 7)),  # midnight is skipped
        ("America/Havana", date(2024, 11, 2)),  # midnight comes twice
        ("Australia/Lord_Howe", date(2024, 4, 5)),  # the clock moves by half an hour
        ("Australia/Lord_Howe", date(2024, 10, 4)),
    ],
)
def test_periods_cover_time_in_order_with_no_overlap(every, zone, day):
    buckets = Buckets(every, zone)
    moments = instant(day) + np.arange(0, 60 * HOUR, 11 * 60 * SECOND)
    starts = [buckets.start(moment) for moment in moments.tolist()]
    assert buckets.starts(moments).tolist() == starts == sorted(starts)
    assert all(start <= at < buckets.end(start) for start, at in zip(starts, moments, strict=True))
    for earlier, later in pairwise(sorted(set(starts))):
        assert buckets.end(earlier) <= later == buckets.start(later)
        assert buckets.name(earlier) < buckets.name(later)


@pytest.mark.parametrize("given", [("7m",), ("5h",), ("0s",), ("1M",), ("1h", "Mars"), ("1h", "/")])
def test_wrong_lengths_and_zones_are_refused(given):
    with pytest.raises(ValueError, match="is not a"):
        Buckets(*given)
