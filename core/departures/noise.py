"""How far counts stray from the forecast when nothing has changed."""

import math

import numpy as np

from flowshift.core.arrays import Floats, Singles, f32, vector_kernel
from flowshift.core.calendar import Phase
from flowshift.core.departures.phase_offsets import PhaseOffsets
from flowshift.core.flows import MAX_COUNT
from flowshift.core.ledger import Ledger
from flowshift.core.packing import Saved

CLIP = f32(4.0)  # standard deviations beyond which a pair teaches no more
PAIR_RATE = f32(0.04)
OWN_RECORD = f32(0.85)  # trust in a pair's or a node's own record of noisiness
STEADIEST = 0.3  # of a Poisson count's variance; below it, a handful of counts would alert

# A variance is an array of these. A count with mean E has variance LINEAR * E + SQUARE * E**2.
LINEAR, SQUARE = 0, 1
QUANTUM = 2  # the size of one trip, packet or payment
NODES = 3  # the squared relative noise of a whole row plus that of a whole column
REACH = 4  # standard deviations beyond which a pair is no more evidence


@vector_kernel
def dispersion(
    mean: np.float32, linear: np.float32, square: np.float32, quantum: np.float32
) -> np.float32:
    """Variance over mean. Near zero it is a quantum, however steady the larger counts are."""
    near_zero = quantum / (quantum + f32(4) * mean)
    return linear + square * mean + (quantum - linear) * near_zero * near_zero


class Noise(Saved):
    """Its terms are in the stream's own unit; kernels get them in the unit of their counts."""

    saved = ("linear", "square", "grain", "sums", "by_phase")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        ledger.pairs.add("noisiness", np.float32)  # a pair's variance over the usual one, less 1
        self.linear, self.square = 0.0, 0.1
        self.grain = 0.0  # the smallest step that any count has made, once one has
        self.sums: Floats = np.zeros(6)
        self.by_phase = PhaseOffsets()

    def variance(self, unit: float, phase: Phase | None, nodes: float, reach: float) -> Singles:
        factor = math.exp(self.by_phase.at(phase))
        quantum = max(self.linear or 0.1 * unit, self.grain or 1e-4 * unit)
        linear = factor * max(self.linear, STEADIEST * quantum)
        in_unit = min(max(linear / unit, 1e-8), 1e8)
        terms = in_unit, factor * self.square, in_unit * max(quantum / linear, 1), nodes, reach
        return np.array(terms, np.float32)

    def see_grain(self) -> None:
        step = _smallest_step(self._ledger.counts(), self._ledger.counts(1))
        if step <= MAX_COUNT:
            self.grain = min(self.grain or step, step)

    def learn(
        self,
        counts: Singles,
        fitted: Singles,
        trust: Singles,
        variance: Singles,
        unit: float,
        phase: Phase | None,
        memory: float,
        by_pair: bool,
    ) -> None:
        """Solve the quasi-likelihood equations of the two terms, over recent periods."""
        noisiness = self._ledger.pairs["noisiness"]
        latest = _moments(counts, fitted, trust, noisiness, variance, PAIR_RATE * by_pair)
        factor = math.exp(self.by_phase.at(phase))
        self.linear, self.square, excess = _refit(
            self.sums, latest, unit, factor, memory, self.linear, self.square
        )
        if by_pair:
            self.by_phase.learn(phase, math.log(excess + 1e-9), 0.5)


@vector_kernel
def _smallest_step(counts: Floats, earlier: Floats) -> float:
    smallest = 1e300
    for pair in range(len(counts)):
        step = abs(counts[pair] - earlier[pair])
        # Rounding error is no step.
        if step > 1e-9 * counts[pair]:
            smallest = min(smallest, step)
    return smallest


@vector_kernel
def _moments(
    counts: Singles,
    fitted: Singles,
    trust: Singles,
    noisiness: Singles,
    variance: Singles,
    rate: np.float32,
) -> Floats:
    linear, square, quantum = variance[LINEAR], variance[SQUARE], variance[QUANTUM]
    lump = quantum * quantum
    weights = first = second = third = errors = scaled_errors = f32(0)
    for pair in range(len(counts)):
        mean = fitted[pair]
        per_count = dispersion(mean, linear, square, quantum)
        usual = per_count * mean
        own = f32(1) + OWN_RECORD * noisiness[pair]
        error = (counts[pair] - mean) * (counts[pair] - mean) * trust[pair]
        error = min(error, CLIP * CLIP * (usual * own + lump))
        weight = trust[pair] / (per_count * (usual + usual + lump))
        weights += weight
        first += weight * mean
        second += weight * mean * mean
        third += weight * mean * mean * mean
        errors += weight * error / own
        scaled_errors += weight * mean * error / own
        # A pair that is mostly zero has too few counts to have a record of its own.
        seen = (error - usual) / (usual + f32(4) * lump * (lump / (usual + lump)))
        noisiness[pair] += rate * trust[pair] * (seen - noisiness[pair])
    moments = np.empty(6)
    moments[0], moments[1], moments[2], moments[3] = weights, first, second, third
    moments[4], moments[5] = errors, scaled_errors
    return moments


@vector_kernel
def _refit(
    sums: Floats,
    latest: Floats,
    unit: float,
    factor: float,
    memory: float,
    linear: float,
    square: float,
) -> tuple[float, float, float]:
    """The new terms, and the period's squared errors over what the old terms foretold."""
    if not latest[1] > 0:
        return linear, square, 1.0
    excess = latest[4] / factor / (linear / unit * latest[1] + square * latest[2] + 1e-300)
    if memory > 0 and excess > 2:
        factor *= excess / 2  # one wild period must not deafen the next ones
    for term, power in enumerate((3, 2, 1, 0, 1, 0)):
        sums[term] = memory * sums[term] + latest[term] / unit**power / (factor if term > 3 else 1)
    weights, first, second, third, errors, scaled_errors = sums
    determinant = first * third - second * second
    linear, square = errors / first, 0.0
    if determinant > 1e-4 * first * third:
        square = (first * scaled_errors - second * errors) / determinant
        square = min(max(square, 0), errors / second)
        linear = (errors - square * second) / first
    square = max(square, 1e-5)
    return max(linear, 1e-3 * square * first / weights), square, excess
