"""A period is named by its start: a date, a time or an integer."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from flowshift.core.errors import FlowError

Period = int | date | datetime

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_MICROSECOND = timedelta(microseconds=1)
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")


def parse_period(value: object) -> Period:
    """Read an integer, or an ISO month, date or time.

    >>> parse_period("2024-03")
    datetime.date(2024, 3, 1)
    """
    if isinstance(value, str):
        text = value.strip()
        if _INTEGER.fullmatch(text):
            return parse_period(int(text))
        try:
            if _MONTH.fullmatch(text):
                return date.fromisoformat(f"{text}-01")
            if len(text) <= 10:
                return date.fromisoformat(text)
            if len(text) <= 40 and not text[:11].isdigit():  # any character may part date and time
                return datetime.fromisoformat(text)
        except ValueError:
            pass
    elif isinstance(value, date):
        if value == value:  # pandas' NaT is a datetime too
            return value
    elif hasattr(value, "dtype") and value.dtype.kind == "M":
        return parse_period(str(value))
    elif hasattr(value, "__index__") and not isinstance(value, bool):
        number: int = value.__index__()
        if abs(number) < 2**62:
            return number
    raise FlowError(f"period {value!r:.60} is not an ISO date, an ISO time or an integer")


def format_period(period: Period) -> int | str:
    """The JSON value of a period; `parse_period` reads it back."""
    return period if isinstance(period, int) else period.isoformat()


def instant(period: Period) -> int:
    """What orders periods: the integer itself, or microseconds since 1970. No zone means UTC."""
    if isinstance(period, int):
        return period
    if not isinstance(period, datetime):
        return (period.toordinal() - _EPOCH.toordinal()) * 86_400_000_000
    return (period - (_EPOCH if period.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND


def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as UTC or Europe/Berlin") from None


def instant_in(zone: tzinfo, period: Period) -> int:
    """As `instant`, but dates and times without a zone are on this zone's clock."""
    if isinstance(period, int):
        return period
    if not isinstance(period, datetime):
        period = datetime(period.year, period.month, period.day)
    return instant(period if period.tzinfo else period.replace(tzinfo=zone))
