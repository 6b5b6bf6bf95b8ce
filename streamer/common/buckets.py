"""Cutting time into periods that follow a zone's clock. Instants are microseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta, timezone
from math import gcd
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from flowshift.core.data.periods import Period, instant, instant_in, parse_zone

if TYPE_CHECKING:
    from flowshift.core.data.arrays import Longs

SECOND = 1_000_000
_HOUR, _DAY, _WEEK = 3600, 86_400, 604_800
_UNITS = {"s": 1, "m": 60, "min": 60, "h": _HOUR, "d": _DAY, "w": _WEEK}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Instants outside these years are mistakes, and calendar arithmetic overflows near its ends.
EARLIEST, LATEST = (instant(datetime(year, 1, 1)) for year in (1000, 9000))


def clock_time(moment: int, zone: ZoneInfo) -> datetime:
    """The instant on the zone's clock, with a fixed offset so that it compares as an instant."""
    local = (_EPOCH + timedelta(microseconds=moment)).astimezone(zone)
    return local.replace(tzinfo=timezone(local.utcoffset() or timedelta()), fold=0)


class Buckets:
    """Periods of one length. Those over an hour stretch or shrink with daylight saving.

    >>> days = Buckets("1d", "Asia/Tokyo")
    >>> days.name(days.start(instant(datetime(2024, 1, 1, 20, tzinfo=UTC))))
    datetime.date(2024, 1, 2)
    """

    def __init__(self, every: str, zone: str = "UTC") -> None:
        self.zone = parse_zone(zone)
        self._monthly = every == "1mo"
        self.seconds = 31 * _DAY if self._monthly else _seconds(every)

    def start(self, moment: int) -> int:
        """When the period that holds this instant begins."""
        local = (_EPOCH + timedelta(microseconds=moment)).astimezone(self.zone)
        if self.seconds <= _HOUR:  # these run evenly through a change of the clocks
            standard = (local.utcoffset() or timedelta()) - (local.dst() or timedelta())
            return moment - (moment + int(standard.total_seconds()) * SECOND) % (
                self.seconds * SECOND
            )
        local = local.replace(tzinfo=None, fold=0)
        midnight = local.replace(hour=0, minute=0, second=0, microsecond=0)
        if self._monthly:
            begin = midnight.replace(day=1)
        elif self.seconds == _WEEK:
            begin = midnight - timedelta(days=local.weekday())
        else:
            begin = local - (local - midnight) % timedelta(seconds=self.seconds)
        return instant_in(self.zone, begin)

    def starts(self, moments: "Longs") -> "Longs":
        """`start` for many instants."""
        import numpy as np

        # Clocks differ from UTC by whole quarter hours, so no period begins inside a grain.
        grain = gcd(self.seconds, 900) * SECOND
        grains, inverse = np.unique(moments // grain, return_inverse=True)
        return np.array([self.start(n * grain) for n in grains.tolist()], np.int64)[inverse]

    def end(self, start: int) -> int:
        """When the next period begins."""
        probe = start + self.seconds * SECOND // 2
        while (following := self.start(probe)) <= start:
            probe += self.seconds * SECOND // 4
        return following

    def name(self, start: int) -> Period:
        """A date for days, weeks and months, otherwise a time with its offset."""
        local = clock_time(start, self.zone)
        return local.date() if self.seconds >= _DAY else local


def _seconds(every: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,5}) ?(s|m|min|h|d|w)", every)
    if match:
        seconds = int(match[1]) * _UNITS[match[2]]
        whole_hours = seconds % _HOUR == 0 and _DAY % seconds == 0
        if _HOUR % seconds == 0 or whole_hours or seconds == _WEEK:
            return seconds
    raise ValueError(
        f"{every!r} is not a period length: use a part of an hour (10s, 5m), "
        "hours that divide a day (1h, 6h), 1d, 1w or 1mo"
    )
