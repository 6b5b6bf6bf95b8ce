"""The periods that --since and --until let through."""

from flowshift.core.data.periods import Period, instant_in, parse_zone
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.options import FileOptions


class PeriodRange:
    def __init__(self, options: FileOptions) -> None:
        self._zone = parse_zone(options.timezone)
        self._bounds = [bound for bound in (options.since, options.until) if bound is not None]
        self.since = None if options.since is None else self.moment(options.since)
        self.until = None if options.until is None else self.moment(options.until)

    def holds(self, period: Period) -> bool:
        if not self._bounds:
            return True
        if not self.suits(period):
            kind = "numbers" if isinstance(period, int) else "dates or times, such as 2024-01-01"
            raise UserError(f"--since and --until must be like the periods, which are {kind}")
        return self.includes(self.moment(period))

    def includes(self, moment: int) -> bool:
        return (self.since is None or moment >= self.since) and (
            self.until is None or moment < self.until
        )

    def suits(self, period: Period) -> bool:
        return all(isinstance(bound, int) == isinstance(period, int) for bound in self._bounds)

    def moment(self, period: Period) -> int:
        """A period's instant, with dates and plain times on the clock of --timezone."""
        return instant_in(self._zone, period)
