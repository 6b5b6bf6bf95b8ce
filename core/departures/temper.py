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
TAIL_BITS = 2.6  # that honest evidence may gain from its median to its seventh octile
JOIN_BITS = 3.0  # for saying that one more kind of evidence takes part
UNUSUAL = 1.7  # standard deviations of distance beyond which the discount is given back,
REFUND_BITS = 4.0  # times the square of the excess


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

    def tempered(self, bits: Floats, phase: Phase | None) -> tuple[float, float, int]:
        """The evidence in all, its part from the trees alone, and the kind that gave the most.

        Quiet phases lie further from their forecast by chance; that is taken out of `bits`.
        """
        if phase:
            bits[DISTANCE] -= self.distance_by_phase.at(phase)
            bits[BUILT_DISTANCE] -= self.built_by_phase.at(phase)
        return _tempered(bits, self.terms, self.count >= LEAST_HISTORY)

    def learn(self, bits: Floats, phase: Phase | None, pairs: int) -> None:
        if phase and self.count >= LEAST_HISTORY // 2:
            middles, spreads = self.terms.tolist()
            by_phase = self.distance_by_phase, self.built_by_phase
            for kind, offsets in enumerate(by_phase, DISTANCE):
                offsets.learn(phase, float(bits[kind]) - middles[kind], 2 * spreads[kind])
        _remember(bits, self.history, self.ordered, self.count)
        self.count += 1
        _fit(self.ordered, min(self.count, HISTORY), self.terms, pairs)


@kernel
def _tempered(bits: Floats, terms: Floats, knows_distances: bool) -> tuple[float, float, int]:
    standard = np.empty(KINDS)
    for kind in range(KINDS):
        discounted = (bits[kind] - terms[MIDDLE, kind]) / terms[TEMPERATURE, kind]
        standard[kind] = discounted if bits[kind] > 0 or kind >= DISTANCE else bits[kind]
    built = BUILT_BLOCK, DISTANCE
    trees = max(_joined(standard, BLOCK, BUILT_BLOCK), _joined(standard, *built))
    untempered = max(_joined(bits, BLOCK, PAIR), _joined(bits, *built))
    # The discount is for a stream's everyday misfit. A period that lies unusually far from its
    # forecast as a whole, such as a holiday, earns it back.
    excess = max(standard[DISTANCE] - UNUSUAL, standard[BUILT_DISTANCE] - UNUSUAL, 0.0)
    refunded = min(untempered, trees + REFUND_BITS * excess**2 * knows_distances)
    return max(trees, refunded), trees, int(np.argmax(standard[:DISTANCE]))


@kernel
def _joined(bits: Floats, first: int, end: int) -> float:
    most, others = bits[first], 0.0
    for kind in range(first, end):
        most, others = max(most, bits[kind]), others + max(bits[kind] - JOIN_BITS, 0.0)
    return float(min(most, JOIN_BITS) + others)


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
def _fit(ordered: Floats, count: int, terms: Floats, pairs: int) -> None:
    common = 1.0
    for kind in range(DISTANCE):
        median, octile = ordered[kind, count // 2], ordered[kind, 7 * count // 8]
        terms[MIDDLE, kind] = max(median, 0.0)
        if kind == PAIR:
            # The largest of many values has a long tail, whether or not its bits are positive.
            terms[TEMPERATURE, kind] = (octile - median) / (TAIL_BITS - 1)
            continue
        # The upper quartile bounds the octile, in case incidents have filled the top.
        octile = min(octile, 2 * (max(ordered[kind, 3 * count // 4], 0.0) + 3))
        terms[TEMPERATURE, kind] = max((octile - terms[MIDDLE, kind]) / TAIL_BITS, median / 5)
        if kind < PAIR:
            common = max(common, terms[TEMPERATURE, kind])  # misfit of one kind warns of the others
    doubt = 1 + 10 / count + 8 / pairs  # a short record, or few pairs, leave the noise uncertain
    for kind in range(DISTANCE):
        terms[TEMPERATURE, kind] = doubt * max(terms[TEMPERATURE, kind], common)
    for kind in range(DISTANCE, KINDS):
        # Three values in five lie within 0.84 standard deviations of the middle.
        spread = (ordered[kind, 4 * count // 5] - ordered[kind, count // 5]) / 1.68
        terms[MIDDLE, kind] = ordered[kind, count // 2]
        terms[TEMPERATURE, kind] = max(spread, 0.02) * (1 + 3 / count)
