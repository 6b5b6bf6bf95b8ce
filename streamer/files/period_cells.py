"""From the cells of the period column to periods."""

from functools import lru_cache
from math import gcd

from flowshift.core.data.arrays import Ints
from flowshift.core.data.periods import Period, instant, instant_in
from flowshift.streamer.common.buckets import EARLIEST, LATEST, SECOND, Buckets
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.cells import coarse_times, decoded, distinct_texts, without_seconds
from flowshift.streamer.files.dates import DateReader, epoch_time, is_unix_time
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.table import AmbiguousError, Column

_REMEMBERED = 2**17


class PeriodReader:
    def __init__(self, options: FileOptions) -> None:
        if options.timezone != "UTC" and not options.every:
            raise UserError("--timezone says where --every cuts the periods; give --every too")
        self.dates = DateReader(options.date_order, options.date_format)
        self._buckets = Buckets(options.every, options.timezone) if options.every else None
        self._is_formatted = options.date_format is not None
        self.read = lru_cache(_REMEMBERED)(self._read)  # unsorted input repeats them in each batch

    def texts(self, column: Column, size: int) -> tuple[list[str], Ints]:
        if self._buckets and not self._is_formatted:
            column, grain = decoded(column), gcd(self._buckets.seconds, 900) * SECOND
            if coarse := coarse_times(column, grain):
                return coarse
            if grain % (60 * SECOND) == 0:
                column = without_seconds(column)
        return distinct_texts(column, size)

    def _read(self, text: str, days_late: int) -> Period:
        """Raises ValueError for what is no period, and AmbiguousError."""
        if not self._buckets:
            return self.dates.read(text, days_late)
        if not self._is_formatted and text.replace(".", "", 1).isdecimal():
            period = _unix_time(float(text) if "." in text else int(text))
        else:
            period = self.dates.read(text, days_late)
        if isinstance(period, int) or not EARLIEST <= instant(period) <= LATEST:
            raise ValueError("is not a time between the years 1000 and 9000")
        return self._buckets.name(self._buckets.start(instant_in(self._buckets.zone, period)))


def _unix_time(number: float) -> Period:
    if number >= 2**63:
        raise ValueError("is too large for a time")
    if not is_unix_time(number):
        raise AmbiguousError(
            "is not plainly a time; give --date-format epoch, excel, or a format such as %Y%m%d"
        )
    return epoch_time(number)
