"""A length of time as people write it: `5m`, `30d`, `1h30m`, or ISO 8601's `PT5M`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field

_UNITS = {"w": "weeks", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) *([wdhms]) *")


def _spelled_out(value: object) -> object:
    """Leaves any other form to pydantic."""
    if isinstance(value, str) and value.strip() and not _PART.sub("", value).strip():
        parts = _PART.findall(value)
        try:
            return sum((timedelta(**{_UNITS[unit]: float(n)}) for n, unit in parts), timedelta())
        except OverflowError:
            raise ValueError("that is too long a time") from None
    return value


Duration = Annotated[timedelta, BeforeValidator(_spelled_out), Field(gt=timedelta(0))]


def format_duration(duration: timedelta) -> str:
    """In the largest unit that it is a whole number of, short of weeks.

    >>> format_duration(timedelta(days=14)), format_duration(timedelta(seconds=90))
    ('14d', '90s')
    """
    for unit in "dhm":
        count, rest = divmod(duration, timedelta(**{_UNITS[unit]: 1}))
        if not rest:
            return f"{count}{unit}"
    return f"{duration.total_seconds():g}s"


def rough_duration(duration: timedelta) -> str:
    """
    >>> rough_duration(timedelta(seconds=200)), rough_duration(timedelta(hours=30))
    ('3 minutes', '30 hours')
    """
    for unit in ("days", "hours", "minutes"):
        if (count := duration / timedelta(**{unit: 1})) >= 2:
            return f"{count:,.0f} {unit}"
    return f"{duration.total_seconds():.0f} seconds"
