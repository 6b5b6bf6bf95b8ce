"""Counts as people spell them."""

import re
from collections.abc import Iterable
from unicodedata import normalize

from flowshift.core.data.flows import MAX_COUNT
from flowshift.streamer.files.table import NO_VALUE, AmbiguousError

_DASHES = frozenset("-\u2010\u2012\u2013\u2014\u2212")
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # decimal, thousands


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    gap = f"[{thousands} '\u2019]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"  # or lakhs
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {style: _pattern(*marks) for style, marks in _MARKS.items()}


class CountReader:
    """Reads the counts of one table, and learns from them which mark is the decimal one."""

    def __init__(self, style: str | None, separator: str | None) -> None:
        # Where the decimal mark is a comma, programs separate cells with something else.
        self._likely = "point" if separator in (",", " ", None) else None
        self._separator = separator
        self.style = style

    @property
    def reads_plainly(self) -> bool:
        """Whether 1.234 is read as a program would read it."""
        return (self.style or self._likely) == "point"

    def learn(self, texts: Iterable[str]) -> None:
        """Look for a count that can be read in one way only."""
        if self.style:
            return
        has_whole = has_comma = False
        for text in map(_plain, texts):
            if text.isdecimal():
                has_whole = True
                continue
            styles = [style for style, pattern in _PATTERNS.items() if pattern.fullmatch(text)]
            if len(styles) == 1:
                [self.style] = styles
                return
            has_comma |= bool(styles) and "," in text
        # Beside 12 and 345, 1,234 is a count; but semicolons hint at a decimal comma.
        if has_whole and has_comma and self._separator != ";":
            self._likely = "point"

    def read(self, text: str) -> float:
        """Raises ValueError for what is no count, and AmbiguousError."""
        text = _plain(text)
        if text in _DASHES:
            return 0.0
        style = self.style or self._likely
        if not _PATTERNS[style or "point"].fullmatch(text):
            mark = f" with a decimal {style}" if looks_like_count(text) else ""
            raise ValueError(f"is not a number{mark}")
        if style is None and ("." in text or "," in text):
            raise AmbiguousError(
                "could have thousands or decimals; give --decimal point or --decimal comma"
            )
        decimal, thousands = _MARKS[style or "point"]
        count = float(re.sub(f"[{thousands} '\u2019]", "", text).replace(decimal, "."))
        if not 0 <= count <= MAX_COUNT:
            raise ValueError(f"is not between 0 and {MAX_COUNT:g}")
        return count


def looks_like_count(text: str) -> bool:
    if text.isdecimal():
        return True
    text = _plain(text)
    return (
        text in _DASHES
        or text == NO_VALUE
        or any(pattern.fullmatch(text) for pattern in _PATTERNS.values())
    )


def _plain(text: str) -> str:
    """Full-width digits and no-break spaces as their ASCII kin."""
    return text if text.isascii() else normalize("NFKC", text)
