"""How far counts stray from the forecast when nothing has changed."""

from typing import NamedTuple

import numpy as np

from flowshift.core.arrays import Floats, Singles, vector_kernel
from flowshift.core.columns import Columns
from flowshift.core.packing import Saved

f32 = np.float32
CLIP = f32(4.0)  # standard deviations beyond which a pair says no more
MEMORY = 0.95
PAIR_RATE = f32(0.04)
PAIR_TRUST = f32(0.85)  # in a pair's own record of noisiness


class Variance(NamedTuple):
    """A count with mean E has variance `linear * E + square * E**2`."""

    linear: np.float32
    square: np.float32
    quantum: np.float32  # the size of one trip, packet or payment
    nodes: np.float32  # the squared relative noise of a whole row and a whole column


@vector_kernel
def dispersion(expected: np.float32, variance: Variance) -> np.float32:
    """Variance over mean. Near zero it is a quantum, however steady the larger counts are."""
    near_zero = variance.quantum / (variance.quantum + f32(4) * expected)
    lumps = (variance.quantum - variance.linear) * near_zero * near_zero
    return variance.linear + variance.square * expected + lumps


class Noise(Saved):
    saved = ("linear", "square", "grain", "sums")

    def __init__(self, pairs: Columns) -> None:
        self._pairs = pairs
        pairs.add("noisiness", np.float32)  # a pair's variance over the usual one, less 1
        self.linear, self.square = 0.1, 0.1
        self.grain = np.inf  # the smallest step that any count has made
        self.sums: Floats = np.zeros(6)

    def variance(self, nodes: float) -> Variance:
        quantum = max(self.linear, self.grain if self.grain < np.inf else 0.0)
        return Variance(f32(self.linear), f32(self.square), f32(quantum), f32(nodes))

    def see_grain(self, counts: Floats, earlier: Floats, unit: float) -> None:
        self.grain = min(self.grain, _smallest_step(counts, earlier) / unit)

    def learn(
        self, counts: Singles, fitted: Singles, trust: Singles, *, memory: float, by_pair: bool
    ) -> None:
        """Solve the quasi-likelihood equations of the two terms, over recent periods."""
        rate = PAIR_RATE if by_pair else f32(0)
        latest = _moments(counts, fitted, trust, self._pairs["noisiness"], self.variance(0), rate)
        self.linear, self.square = _refit(self.sums, latest, memory, self.linear, self.square)


@vector_kernel
def _smallest_step(counts: Floats, earlier: Floats) -> float:
    smallest = 1e300
    for pair in range(len(counts)):
        step = abs(counts[pair] - earlier[pair])
        if 1e-9 * counts[pair] < step < smallest:
            smallest = step
    return smallest


@vector_kernel
def _moments(
    counts: Singles,
    fitted: Singles,
    trust: Singles,
    noisiness: Singles,
    variance: Variance,
    rate: np.float32,
) -> Floats:
    lump = variance.quantum * variance.quantum
    weight_sum = first = second = third = errors = scaled_errors = f32(0)
    for pair in range(len(counts)):
        mean = fitted[pair]
        per_count = dispersion(mean, variance)
        usual = per_count * mean
        own = f32(1) + PAIR_TRUST * noisiness[pair]
        error = (counts[pair] - mean) * (counts[pair] - mean) * trust[pair]
        error = min(error, CLIP * CLIP * (usual * own + lump))
        weight = trust[pair] / (per_count * (usual + usual + lump))
        weight_sum += weight
        first += weight * mean
        second += weight * mean * mean
        third += weight * mean * mean * mean
        errors += weight * error / own
        scaled_errors += weight * mean * error / own
        seen = (error - usual) / (usual + f32(4) * lump * min(f32(1), lump / (usual + lump)))
        noisiness[pair] += rate * trust[pair] * (seen - noisiness[pair])
    return np.array([weight_sum, first, second, third, errors, scaled_errors], np.float64)


@vector_kernel
def _refit(
    sums: Floats, latest: Floats, memory: float, linear: float, square: float
) -> tuple[float, float]:
    if not latest[1] > 0:
        return linear, square
    if memory > 0:
        # One wild period must not deafen the next ones.
        excess = latest[4] / (linear * latest[1] + square * latest[2])
        if excess > 2:
            latest[4:] *= 2 / excess
    sums[:] = memory * sums + latest
    count, first, second, third, errors, scaled_errors = sums
    determinant = first * third - second * second
    linear, square = errors / first, 0.0
    if determinant > 1e-4 * first * third:
        square = min(
            max((first * scaled_errors - second * errors) / determinant, 0), errors / second
        )
        linear = (errors - square * second) / first
    square = max(square, 1e-5)
    return max(linear, 1e-3 * square * first / count, 1e-9), square
