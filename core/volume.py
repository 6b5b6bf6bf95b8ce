"""Watches the total alone, for a jump or a collapse."""

import math
from statistics import median
from typing import NamedTuple

from flowshift.core.calendar import Phase
from flowshift.core.packing import Saved

LEAST_FACTOR, LEAST_DEVIATIONS = 1.5, 5.0
VAST_FACTOR = 10  # beyond it, fewer deviations will do
GAIN = 0.05
NOTHING = 1e-3  # of the level, which a total of zero counts as
LEAST_HISTORY, HISTORY = 6, 96
TURNS = 5  # of the cycle, remembered for each phase
SETTLES_AFTER = 3  # periods at a new total, which then is the usual one


class Reading(NamedTuple):
    expected: float
    swing_bits: float | None  # given once, in the period that an extreme swing begins


class Volume(Saved):
    """Works on logarithms: a level, the median offset of each phase, and recent errors."""

    saved = ("level", "phases", "offsets", "errors", "spread", "streak", "calm", "is_reported")

    def __init__(self) -> None:
        self.level: float | None = None
        self.phases = 0
        self.offsets: dict[str, list[float]] = {}
        self.errors: list[float] = []
        self.spread = 0.0
        self.streak = 0  # extreme periods in a row
        self.calm = 0
        self.is_reported = False

    def update(self, total: float, phase: Phase | None) -> Reading:
        if self.level is None:
            self.level = math.log(total) if total else None
            return Reading(total, None)
        seen, known = self._offsets(phase)
        offset = median(known) * len(known) / (len(known) + 0.25) if known else 0.0
        value = math.log(total) - self.level if total else math.log(NOTHING)
        expected, error = math.exp(self.level + offset), value - offset
        usual_room = self._room()
        # A phase that is hardly known, or has varied before, is given more room.
        room = usual_room * (1 + 1 / (1 + len(seen)) ** 2) if phase else usual_room
        if known and abs(error) > room:
            room += median([abs(each - offset) for each in known])
        extreme = abs(error) > room and len(self.errors) >= LEAST_HISTORY
        bits = 0.5 * (LEAST_DEVIATIONS * error / room) ** 2 / math.log(2)
        reading = Reading(expected, bits if extreme and not self.is_reported else None)

        self.streak, self.calm = (self.streak + 1, 0) if extreme else (0, self.calm + 1)
        self.is_reported = extreme or (self.is_reported and self.calm < SETTLES_AFTER)
        if phase and (self.streak <= 1 or not seen):
            seen[:] = [*seen[1 - TURNS :], value]
        if not extreme:
            # Slow, or it would follow a collapse that takes a week; but quick while it is new.
            gain = GAIN if phase and not known else max(GAIN, 2 / (self.calm + 4))
            self.level += gain * max(-usual_room, min(usual_room, error))
            self._learn_spread(abs(error))
        elif self.streak >= SETTLES_AFTER and total:
            self.level += error
        return reading

    def _offsets(self, phase: Phase | None) -> tuple[list[float], list[float]]:
        """The phase's own, and those to forecast from."""
        if phase is None:
            return [], []
        if phase.cycle.phases != self.phases:
            self.phases, self.offsets = phase.cycle.phases, {}
        seen = self.offsets.setdefault(str(phase.number), [])
        return seen, seen or self.offsets.get(str(phase.stand_in), [])

    def _room(self) -> float:
        room = LEAST_DEVIATIONS * self.spread
        return max(math.log(LEAST_FACTOR), min(room, max(0.7 * room, math.log(VAST_FACTOR))))

    def _learn_spread(self, error: float) -> None:
        self.errors.append(error)
        del self.errors[:-HISTORY]
        count = len(self.errors)
        # Three errors in four are under 1.15 standard deviations.
        self.spread = sorted(self.errors)[3 * count // 4] / 1.15 * (1 + 3 / count)
