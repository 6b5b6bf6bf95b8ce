"""Which of a stream's quiet windows a period falls in."""

from datetime import tzinfo

import numpy as np

from flowshift.core.patterns import shared
from flowshift.core.rules import Quiet


class Timetable:
    """Windows of one kind: of times, or of numbered periods."""

    def __init__(self, windows: list[Quiet], zone: tzinfo) -> None:
        spans = [window.span(zone) for window in windows]
        self._windows = windows
        self._starts, self._ends = np.array(spans, np.int64).reshape(-1, 2).T.copy()

    def during(self, start: int, end: int) -> list[Quiet]:
        """Those that any of this span lies in."""
        (found,) = ((self._starts < end) & (self._ends > start)).nonzero()
        return [self._windows[number] for number in found.tolist()]


@shared
def timetables(windows: tuple[Quiet, ...], zone: tzinfo) -> dict[bool, Timetable]:
    """By whether their windows are in numbers."""
    return {
        kind: Timetable([each for each in windows if isinstance(each.start, int) == kind], zone)
        for kind in (False, True)
    }
