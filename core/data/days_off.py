"""A country's public holidays."""

from datetime import date, timedelta
from functools import lru_cache

ORDINARY, BESIDE_HOLIDAY, HOLIDAY = range(3)
_YEARS = range(1901, 2100)  # that lunar calendars are known for


@lru_cache(maxsize=256)
def holidays_in(place: str, year: int) -> frozenset[date]:
    """`place` is a country's code, with a region's after a hyphen if need be."""
    import holidays  # deferred: it takes a while to load

    country, _, region = place.partition("-")
    try:
        found = holidays.country_holidays(country, region or None, years=year, expand=False)
    except NotImplementedError:
        raise ValueError(
            f"{place!r} is not a country such as US, or a region such as DE-BY"
        ) from None
    return frozenset(found)


@lru_cache(maxsize=1024)
def kind_of_day(place: str, day: date) -> int:
    """Work is brought forward to a holiday's eve, and made up for on the next working day.

    >>> [kind_of_day("US", date(2025, 7, day)) for day in range(2, 9)]
    [0, 1, 2, 1, 0, 1, 0]
    """
    if day.year not in _YEARS:
        return ORDINARY

    def is_holiday(days: int) -> bool:
        other = day + timedelta(days=days)
        return other in holidays_in(place, other.year)

    if is_holiday(0):
        return HOLIDAY
    near = (1, -1, -2, -3) if day.weekday() == 0 else (1, -1)
    return BESIDE_HOLIDAY if any(map(is_holiday, near)) else ORDINARY
