"""Which instant a raw event's time is."""

from datetime import datetime
from zoneinfo import ZoneInfo

from flowshift.core.data.periods import instant_in
from flowshift.core.errors import FlowError
from flowshift.streamer.common.buckets import EARLIEST, LATEST, SECOND
from flowshift.streamer.common.epochs import epoch_unit


def epoch_seconds(number: float) -> int:
    """Whole seconds since 1970, from a count in any of the usual units."""
    if 10**8 <= number < 10**20:
        return int(number // (10**9 // epoch_unit(number)))
    raise FlowError(f"the time {number!r:.40} is not a count of seconds, ms, us or ns since 1970")


def all_epoch_seconds(numbers: list[float]) -> list[int]:
    """Raises TypeError or ValueError unless they are all such counts, in one unit."""
    ends = min(numbers), max(numbers)
    [per_second] = {10**9 // epoch_unit(end) for end in ends if epoch_seconds(end)}
    return [int(number // per_second) for number in numbers]


def text_seconds(text: str, zone: ZoneInfo) -> tuple[int, int]:
    """The instant twice, or both instants of a local time in the hour that repeats in autumn."""
    text = text.strip()
    try:
        if text.replace(".", "", 1).isdecimal():
            seconds = epoch_seconds(int(text.partition(".")[0]))
            return seconds, seconds
        moment = datetime.fromisoformat(text)
        first, second = instant_in(zone, moment), instant_in(zone, moment.replace(fold=1))
        if EARLIEST < first < LATEST:
            return first // SECOND, max(first, second) // SECOND
    except (ValueError, OverflowError):
        pass
    raise FlowError(f"the time {text!r:.60} is neither an ISO time nor a count since 1970")
