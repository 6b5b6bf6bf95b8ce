"""Discounts evidence by what the stream shows when nothing is happening."""

import numpy as np

from flowshift.core.arrays import Floats, kernel
from flowshift.core.calendar import Phase
from flowshift.core.departures.evidence import (
    BLOCK,
    BUILT_BLOCK,
    BUILT_DISTANCE,
    DISTANCE,
    KINDS,
    PAIR,
)
from flowshift.core.departures.phase_offsets import PhaseOffsets
from flowshift.core.packing import Saved

HISTORY = 96
LEAST_HISTORY = 6
MIDDLE, TEMPERATURE = 0, 1
P = np.array([1.45, 2.5, 0.8, 6.0, 1.5, 1.0, 6.0, 5.0])


class Temper(Saved):
    """Honest bits exceed x about once in 2**x periods. Real flows break every model a little, so
    each kind of evidence is shifted and divided until its recent values obey that rule."""

    saved = ("history", "ordered", "terms", "count", "distance_by_phase", "built_by_phase")

    def __init__(self) -> None:
        self.history: Floats = np.zeros((KINDS, HISTORY))
        self.ordered: Floats = np.zeros((KINDS, HISTORY))
        self.terms: Floats = np.array([np.zeros(KINDS), np.ones(KINDS)])
        self.count = 0
        self.distance_by_phase, self.built_by_phase = PhaseOffsets(), PhaseOffsets()

    def temperature(self, kind: int) -> float:
        return float(self.terms[TEMPERATURE, kind])

    def remove_rhythm(self, bits: Floats, phase: Phase | None) -> None:
        """Quiet phases lie further from their forecast by chance alone."""
        bits[DISTANCE] -= self.distance_by_phase.at(phase)
        bits[BUILT_DISTANCE] -= self.built_by_phase.at(phase)

    def tempered(self, bits: Floats) -> tuple[float, float, int]:
        """The evidence in all, its part from the trees alone, and the kind that gave the most."""
        return _tempered(bits, self.terms, self.count >= LEAST_HISTORY, P)

    def learn(self, bits: Floats, phase: Phase | None) -> None:
        if phase and self.count >= LEAST_HISTORY // 2:
            middles, spreads = self.terms.tolist()
            for kind, offsets in (
                (DISTANCE, self.distance_by_phase),
                (BUILT_DISTANCE, self.built_by_phase),
            ):
                offsets.learn(phase, float(bits[kind]) - middles[kind], 2 * spreads[kind])
        _remember(bits, self.history, self.ordered, self.count)
        self.count += 1
        _fit(self.ordered, min(self.count, HISTORY), self.terms, P)


@kernel
def _tempered(
    bits: Floats, terms: Floats, knows_distances: bool, P: Floats
) -> tuple[float, float, int]:
    best = raw = top = -np.inf
    leader = 0
    for first, end in ((BLOCK, BUILT_BLOCK), (BUILT_BLOCK, DISTANCE)):
        # Kinds add up, each after a bit for saying that it takes part.
        most = raw_most = -np.inf
        extra = raw_extra = 0.0
        for kind in range(first, end):
            value = bits[kind]
            if kind != PAIR:
                raw_most, raw_extra = max(raw_most, value), raw_extra + max(value - 3, 0.0)
            if value > 0:
                value = (value - terms[MIDDLE, kind]) / terms[TEMPERATURE, kind]
            most, extra = max(most, value), extra + max(value - P[5], 0.0)
            if value > top:
                top, leader = value, kind
        best = max(best, extra + min(most, P[5]))
        raw = max(raw, raw_extra + min(raw_most, 3.0))
    # The discount is for a stream's everyday misfit. A period that lies unusually far from its
    # forecast as a whole, such as a holiday, earns it back.
    unusual = 0.0
    for kind in (DISTANCE, BUILT_DISTANCE):
        if knows_distances:
            unusual = max(
                unusual, (bits[kind] - terms[MIDDLE, kind]) / terms[TEMPERATURE, kind] - P[4]
            )
    return max(best, min(raw, best + P[3] * unusual**2)), best, leader


@kernel
def _remember(bits: Floats, history: Floats, ordered: Floats, count: int) -> None:
    """Put the new values in place of the oldest, keeping a sorted copy."""
    slot, size = count % HISTORY, min(count + 1, HISTORY)
    for kind in range(KINDS):
        values, value = ordered[kind], bits[kind]
        place = count
        if count >= HISTORY:
            place = 0
            while place < size - 1 and values[place] != history[kind, slot]:
                place += 1
        while place > 0 and values[place - 1] > value:
            values[place], place = values[place - 1], place - 1
        while place < size - 1 and values[place + 1] < value:
            values[place], place = values[place + 1], place + 1
        values[place] = history[kind, slot] = value


@kernel
def _fit(ordered: Floats, count: int, terms: Floats, P: Floats) -> None:
    common = 1.0
    for kind in range(DISTANCE):
        middle, upper = max(ordered[kind, count // 2], 0.0), max(ordered[kind, 3 * count // 4], 0.0)
        # The upper quartile bounds the next quantile, in case incidents have filled the top.
        high = min(ordered[kind, 7 * count // 8], 3 * (upper + 3))
        terms[MIDDLE, kind] = middle
        if kind == PAIR:
            middle, high = ordered[kind, count // 2], ordered[kind, 7 * count // 8]
        terms[TEMPERATURE, kind] = max((high - middle) / P[0], middle / P[7])
        if kind < PAIR:
            common = max(common, terms[TEMPERATURE, kind] ** P[2])
    for kind in range(DISTANCE):
        # Misfit of one kind warns of the others; a spread of a few bits is only sampling error.
        heat = max(terms[TEMPERATURE, kind], common)
        terms[TEMPERATURE, kind] = max(
            heat if kind == PAIR else heat * heat / (heat + P[1]), 1.0
        ) * (1 + P[6] / count)
    for kind in (DISTANCE, BUILT_DISTANCE):
        # Three values in five lie within 0.84 standard deviations of the middle.
        spread = (ordered[kind, 4 * count // 5] - ordered[kind, count // 5]) / 1.68
        terms[MIDDLE, kind] = ordered[kind, count // 2]
        terms[TEMPERATURE, kind] = max(spread, 0.02) * (1 + 3 / count)
