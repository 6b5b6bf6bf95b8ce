"""Periods as people spell them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from unicodedata import normalize

from flowshift.core.data.periods import Period, parse_period
from flowshift.core.errors import FlowError
from flowshift.streamer.common.epochs import epoch_unit
from flowshift.streamer.files.table import AmbiguousError

_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    spelling: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for spelling in (name, name[:3], name[:4])
}
_CLOCK = re.compile(
    r"[ T,]+(\d{1,2}):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[-/ ]?(\d{4})")
_GAPS = re.compile(r"[-/.,_ 年月日년월일]+|(?<=\d)(?:st|nd|rd|th)\b|(?<=\d)m(?=\d)")
_YEAR = r"(?:19|20)\d\d"
_MONTH_WORD = "|".join(sorted(_MONTHS, key=len, reverse=True))
# Where a date may hide in a title or a file name, the most exact spelling first.
_EMBEDDED = [
    rf"(?<!\d)(?:{pattern})(?!\d)"
    for pattern in (
        rf"({_YEAR})[-_/.]?(\d\d)[-_/.]?(\d\d)[T_ /-]?(\d\d)[-_:h]?(\d\d)(?:[-_:]?(\d\d))?",
        rf"({_YEAR})[-_/.](\d\d)[-_/.](\d\d)[T_ /-](\d\d)",
        rf"({_YEAR})(\d\d)(\d\d)[T_-]?(\d\d)",
        rf"\d\d?[-_/.]\d\d?[-_/.]{_YEAR}",
        rf"{_YEAR} ?[-_/.年] ?\d\d? ?[-_/.月] ?\d\d?",
        rf"({_YEAR})(\d\d)(\d\d)",
        rf"(?:\d\d?[-_ ])?(?<![a-z])(?:{_MONTH_WORD})[-_ .]*(?:\d\d?(?:st|nd|rd|th)?,? )?{_YEAR}",
        rf"{_YEAR}-W\d\d|{_YEAR}[- ]?Q[1-4]|Q[1-4][- ]?{_YEAR}",
        rf"{_YEAR} ?[-_/.年] ?(?:\d\d?|(?:{_MONTH_WORD})(?![a-z]))|\d\d?[-_/.]{_YEAR}",
        rf"({_YEAR})(\d\d)",
        _YEAR,
    )
]
_COMPACT_DATE = re.compile(rf"{_YEAR}(0[1-9]|1[0-2])[0-3]\d")
_COMPACT_TIME = re.compile(r"20[0-3]\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){0,2}")
_EXCEL_EPOCH = datetime(1899, 12, 30)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class AmbiguousDateError(AmbiguousError):
    """Day and month could be either way round. Another date may yet show which."""


class DateReader:
    """Reads the periods of one input, and learns from them whether days or months come first."""

    def __init__(self, order: str | None = None, pattern: str | None = None) -> None:
        self.order = order
        self._given_order = order
        self._pattern = pattern

    def read(self, text: str, days_late: int = 0) -> Period:
        """Raises ValueError for what is no period, and AmbiguousError."""
        try:
            return self._formatted(text, days_late) if self._pattern else self._spelled(text)
        except (ValueError, OverflowError):
            if self._pattern:
                raise ValueError(f"does not fit --date-format {self._pattern}") from None
            order = f" in the order {self.order}" if self.order else ""
            raise ValueError(
                f"is not a date{order}, a time or an integer; --date-format can describe it"
            ) from None

    def _formatted(self, text: str, days_late: int) -> Period:
        if self._pattern == "epoch":
            return epoch_time(float(text) if "." in text else int(text))
        if self._pattern == "number":
            return parse_period(int(text))
        if self._pattern == "excel":
            return _EXCEL_EPOCH + timedelta(
                days_late, round(float(text.replace(",", ".")) * 86_400)
            )
        return datetime.strptime(text, str(self._pattern))

    def _spelled(self, text: str) -> Period:
        if text[:-2].isdigit():
            text = text.removesuffix(".0")
        if _COMPACT_DATE.fullmatch(text):
            return date.fromisoformat(text)
        try:
            return parse_period(text)
        except FlowError:
            text = normalize("NFKC", text)
        clock = _CLOCK.search(text)
        if not clock:
            return self._day(text)
        hour, rest, half, zone = clock.groups("")
        hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
        moment = time.fromisoformat(f"{hours:02}:{rest}{'Z' if zone.isalpha() else zone}")
        return datetime.combine(self._day(text[: clock.start()]), moment)

    def _day(self, text: str) -> date:
        readings = _readings(text)
        if None in readings:
            return readings[None]
        is_short = not re.search(r"\d{4}", text)  # with two-digit years, too much fits by chance
        if order := self._given_order if is_short else self.order:
            if order not in readings:
                raise ValueError
            return readings[order]
        if is_short:
            raise AmbiguousError("could be several dates; give --date-order dmy, mdy or ymd")
        if len(readings) == 1:
            [self.order] = readings
        elif text.count(".") >= 2:  # with dots, the day comes first
            self.order = "dmy"
        elif len(set(readings.values())) > 1:
            raise AmbiguousDateError(
                "could have the day or the month first; give --date-order dmy or --date-order mdy"
            )
        return next(iter(readings.values()))


@lru_cache(maxsize=4096)
def _readings(text: str) -> dict[str | None, date]:
    """The dates that the text could be, by the order of its parts; None where that is certain."""
    text = _WEEKDAY.sub("", text.lower())
    if quarter := _QUARTER.fullmatch(text):
        year, number = quarter[1] or quarter[4], quarter[2] or quarter[3]
        return {None: date(int(year), 3 * int(number) - 2, 1)}
    if re.fullmatch(r"\d{4}\.\d", text):  # 2024.1 may be what a spreadsheet made of 2024.10
        raise ValueError
    parts = [part for part in _GAPS.split(text) if part]
    shape = "".join(_kind(part) for part in parts)
    certain = {"YN": "ym", "NY": "my", "YNN": "ymd", "YW": "ym", "WY": "my", "YWN": "ymd"}
    certain |= {"NWY": "dmy", "WNY": "mdy"}
    if shape in certain:
        return {None: _date(parts, certain[shape])}
    either = {"NNY": ["dmy", "mdy"], "NNN": ["dmy", "mdy", "ymd"], "NWN": ["dmy", "ymd"]}
    readings: dict[str | None, date] = {}
    for order in either.get(shape, []):
        try:
            readings[order] = _date(parts, order)
        except ValueError:
            continue
    if not readings:
        raise ValueError
    return readings


def _kind(part: str) -> str:
    """Y for a year, N for a small number, W for a month's name."""
    if part in _MONTHS:
        return "W"
    return {4: "Y", 1: "N", 2: "N"}.get(len(part), "?") if part.isdecimal() else "?"


def _date(parts: list[str], order: str) -> date:
    named = dict(zip(order, parts, strict=True))
    year = int(named["y"])
    if len(named["y"]) < 4:
        year += 2000 if year < 69 else 1900
    return date(year, _MONTHS.get(named["m"]) or int(named["m"]), int(named.get("d", 1)))


def likely_format(number: int) -> str | None:
    """The --date-format under which this period number would be a date of our times."""
    if 36_526 <= number < 55_000:
        return "excel"
    if _COMPACT_DATE.fullmatch(f"{number}01"):
        return "%Y%m"
    return "epoch" if number > 10**9 and is_unix_time(number) else None


def are_times(texts: list[str]) -> bool:
    """Whether these numbers are all Unix times of our era, or dates without their dashes."""
    if not texts or not all(re.fullmatch(r"[0-9]{4,19}(\.[0-9]*)?", text) for text in texts):
        return False
    if all(re.fullmatch(rf"{_YEAR}((0[1-9]|1[0-2])([0-3]\d\d{{0,6}})?)?", text) for text in texts):
        return len(set(texts)) > 2
    return all(1990 <= 1970 + n * epoch_unit(n) / 3.156e16 < 2040 for n in map(float, texts))


def is_unix_time(number: float) -> bool:
    """Small numbers could be anything, and 202401311200 is rather a date without its dashes."""
    return number >= 10**8 and not _COMPACT_TIME.fullmatch(f"{number:.0f}")


def epoch_time(number: float) -> datetime:
    return _UNIX_EPOCH + timedelta(microseconds=number * epoch_unit(number) // 1000)


def find_period(text: str) -> str | None:
    """The date inside a title or a file name, in a spelling that DateReader takes.

    >>> find_period("trips_2024_03_01.csv"), find_period("netflow-202403011500")
    ('2024_03_01', '2024-03-01T15:00')
    """
    for pattern in _EMBEDDED:
        for match in re.finditer(pattern, text, re.IGNORECASE):
            parts = [part for part in match.groups() if part]
            found = "T".join(filter(None, ["-".join(parts[:3]), ":".join(parts[3:])])) or match[0]
            if looks_like_period(found):
                return found
    return None


def looks_like_period(text: str) -> bool:
    try:
        DateReader().read(text)
    except AmbiguousError:
        return True
    except ValueError:
        return False
    return True


def looks_like_date(text: str) -> bool:
    return not text.replace(".", "", 1).lstrip("+-").isdecimal() and looks_like_period(text)
