"""How long a stream may go without a period before that is news. Times are in seconds."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import itemgetter

HOUR, DAY, WEEK = 3600, 86_400, 7 * 86_400
MEMORY = 3 * WEEK + DAY
LEAST_PATIENCE = 60
WAITS = 8

_TIMES_USUAL = 3
_CYCLES = (DAY, 7), (WEEK, 3)  # each with the turns that are looked back on
_MANY_GAPS, _OUTAGES = 8, 3  # of which that many may be real
_NEAR_GAPS = 16  # that may come just before a long one
_LONGEST_CLOSURE = 14  # days of holidays in a row

Gap = tuple[float, float]  # the periods before and after it


def with_wait(waits: list[int], wait: float, gap: float, step: float | None) -> list[int]:
    """Periods that come together are one arrival, and those missing from the `gap` are no wait."""
    wait -= max(gap - step, 0) if step else 0
    return [*waits[1 - WAITS :], round(wait)] if wait >= max((step or 0) / 10, 1) else waits


def patience(step: float | None, waits: Sequence[int]) -> float | None:
    """By the length of a period, or the pace at which they come if that is slower.

    >>> patience(300, [3600, 3600, 90_000, 3600]), patience(None, [5, 5])
    (10800, None)
    """
    if step is None and len(waits) < WAITS:
        return None
    usual = sorted(waits)[-2:][0] if waits else 0
    return max(_TIMES_USUAL * max(step or 0, usual), LEAST_PATIENCE)


def allowance(
    periods: Sequence[float], step: float, least: float, is_holiday: Callable[[float], bool]
) -> float:
    """How long after the last of these periods the stream is silent, by the gaps between them."""
    gaps = [(before, after) for before, after in pairwise(periods) if after - before > 1.5 * step]
    long = [gap for gap in gaps if gap[1] - gap[0] > least / _TIMES_USUAL]
    odd: list[float] = []
    for before, after in sorted(long, key=lambda gap: gap[0] - gap[1]):
        if len(odd) <= _OUTAGES and after > _reopening(before, long, periods[0]):
            odd.append(after - before)
    if len(gaps) >= _MANY_GAPS and len(odd) > _OUTAGES:  # too sparse to fill every period
        least = max(least, _TIMES_USUAL * odd[-1])

    last = periods[-1]
    due = _reopening(last, gaps, periods[0])
    for _ in range(_LONGEST_CLOSURE if due > last else 0):
        if is_holiday(due):
            due = _reopening(due + DAY, gaps, periods[0])
    return max(due - last - step, 0) + least


def _reopening(time: float, gaps: Sequence[Gap], first: float) -> float:
    """When periods came again after this time, on most days or in most weeks."""
    latest = time
    for cycle, turns in _CYCLES:
        ends = []
        for back in range(cycle, min(turns * cycle, int(time - first)) + 1, cycle):
            index = bisect_right(gaps, time - back, key=itemgetter(1))
            # The slack allows for a change of the clocks, and for ragged edges.
            found = [
                (after - before, after + slack + back)
                for before, after in gaps[index : index + _NEAR_GAPS]
                if before - (slack := min((after - before) / 8, HOUR)) <= time - back
            ]
            length, end = max(found, default=(0, time))
            if length <= cycle:  # a weekend says nothing of the time of day
                ends.append(end)
        latest = max(latest, sorted(ends, reverse=True)[len(ends) // 2] if ends else time)
    return latest
