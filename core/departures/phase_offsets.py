"""What a quantity usually gains or loses in each phase of the cycle."""

from flowshift.core.calendar import Phase
from flowshift.core.packing import Saved

TURNS = 8


class PhaseOffsets(Saved):
    """Running means that are kept centred, so that the common part stays with their owner."""

    saved = ("offsets", "visits", "common")

    def __init__(self) -> None:
        self.offsets: list[float] = []
        self.visits: list[int] = []
        self.common = 0.0

    def at(self, phase: Phase | None) -> float:
        if phase is None or len(self.visits) != phase.cycle.phases or not self.visits[phase.number]:
            return 0.0
        return self.offsets[phase.number] - self.common

    def learn(self, phase: Phase | None, error: float, limit: float) -> None:
        """`error` is what was left after taking off `at(phase)`."""
        if phase is None:
            return
        phases, number = phase.cycle.phases, phase.number
        if len(self.visits) != phases:
            self.offsets, self.visits, self.common = [0.0] * phases, [0] * phases, 0.0
        if not self.visits[number]:
            self.offsets[number] = self.common
        self.visits[number] += 1
        step = max(-limit, min(limit, error)) / min(self.visits[number] + 1, TURNS)
        self.offsets[number] += step
        self.common += step / phases
