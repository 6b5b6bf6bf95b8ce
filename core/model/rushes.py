"""The evidence for blocks that is usual at each time of day.

Pairs keep only a few phases of the day, so a rush hour would pass for a change every day.
"""

import numpy as np

from flowshift.core.data.arrays import Floats
from flowshift.core.data.packing import Saved
from flowshift.core.model.kinds import KINDS, STEP_KINDS
from flowshift.core.stream.calendar import HOUR, Moment

DAYS, HOURS = 7, 24
MARGIN = 2.0  # on what has been seen twice
_NO_HOUR = np.zeros(0)


class Rushes(Saved):
    saved = ("most", "visit", "usual")

    def __init__(self) -> None:
        self.most = np.zeros((DAYS, HOURS, KINDS - STEP_KINDS))  # bits, in the last week
        self.visit = -1
        self.usual: Floats = np.zeros(KINDS)  # for this hour and its neighbours

    def move_clock(self, microseconds: int) -> None:
        self.most = np.roll(self.most, round(microseconds / HOUR), axis=1)

    def enter(self, moment: Moment) -> Floats:
        """Returns where this hour's most bits are kept, for each search."""
        if not moment.places or (place := moment.places[moment.main]).cycle.name != "daily":
            return _NO_HOUR
        day, hour = divmod(place.visit, place.cycle.slots)
        now: Floats = self.most[day % DAYS, hour]
        if place.visit != self.visit:
            self.visit, reach = place.visit, place.cycle.reach
            near = np.arange(hour - reach, hour + reach + 1) % place.cycle.slots
            self.usual[STEP_KINDS:] = MARGIN * np.sort(self.most[:, near].max(axis=1), axis=0)[-2]
            now[:] = 0
        return now
