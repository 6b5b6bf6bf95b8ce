"""Watches the total alone, for a jump or a collapse."""

import math
from statistics import median
from typing import NamedTuple

from flowshift.core.calendar import Phase
from flowshift.core.packing import Saved

LEAST_FACTOR = 1.5
LEAST_DEVIATIONS = 6.0
VAST_FACTOR = 20  # beyond it, half as many deviations will do
LEAST_HISTORY = 6
HISTORY = 48
TURNS = 5  # of the cycle, remembered for each phase
SETTLES_AFTER = 3  # periods at a new total, which then is the usual one


class Swing(NamedTuple):
    expected: float
    bits: float


class Volume(Saved):
    """Works on logarithms: a level, the median offset of each phase, and recent errors."""

    saved = ("level", "cycle", "offsets", "errors", "spread", "streak", "calm", "direction")

    def __init__(self) -> None:
        self.level: float | None = None
        self.cycle = 0
        self.offsets: dict[str, list[float]] = {}
        self.errors: list[float] = []
        self.spread = 0.0
        self.streak = 0  # extreme periods in a row
        self.calm = 0
        self.direction = 0  # of the swing last reported, until it is over

    def update(self, total: float, phase: Phase | None) -> Swing | None:
        """Learn from a total. Returns a swing once, in the period that it begins."""
        if self.level is None:
            self.level = math.log(total) if total else None
            return None
        if phase and phase.cycle.phases != self.cycle:
            self.cycle, self.offsets = phase.cycle.phases, {}
        seen = self.offsets.setdefault(str(phase.number), []) if phase else []
        known = seen or (self.offsets.get(str(phase.stand_in), []) if phase else [])
        usual = self.level + (median(known) * len(known) / (len(known) + 0.25) if known else 0.0)
        # Nothing at all counts as a thousandth of the level.
        value = math.log(total) if total else self.level - math.log(1000)
        error = value - usual
        limit = max(LEAST_DEVIATIONS * self.spread, math.log(LEAST_FACTOR))
        limit = min(limit, max(LEAST_DEVIATIONS / 2 * self.spread, math.log(VAST_FACTOR)))
        # A phase that has varied before, or is hardly known, is given more room.
        room = limit * (1 + 1 / (1 + len(seen)) ** 2) if phase else limit
        room += median(abs(self.level + offset - usual) for offset in known) if known else 0.0
        extreme = abs(error) > room and len(self.errors) >= LEAST_HISTORY
        direction = int(math.copysign(1, error))
        is_new = extreme and self.direction == 0
        bits = 0.5 * (LEAST_DEVIATIONS * error / room) ** 2 / math.log(2)

        self.streak, self.calm = (self.streak + 1, 0) if extreme else (0, self.calm + 1)
        if is_new:
            self.direction = direction
        elif self.calm >= SETTLES_AFTER:
            self.direction = 0
        if phase and (self.streak <= 1 or not seen):
            seen[:] = [*seen[1 - TURNS :], value - self.level]
        if not extreme:
            self._learn(error, limit, in_first_turn=bool(phase) and not known)
        elif self.streak >= SETTLES_AFTER and total:
            self.level += error
        return Swing(math.exp(usual), bits) if is_new else None

    def _learn(self, error: float, limit: float, in_first_turn: bool) -> None:
        assert self.level is not None
        self.level += (0.05 if in_first_turn else 0.3) * max(-limit, min(limit, error))
        self.errors = [*self.errors[1 - HISTORY :], abs(error)]
        count = len(self.errors)
        # Three errors in four are under 1.15 standard deviations.
        self.spread = sorted(self.errors)[3 * count // 4] / 1.15 * (1 + 3 / count)
