"""How far pairs and nodes stray from the forecast when nothing has changed."""

from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Singles, f32, kernel, vector_kernel
from flowshift.core.data.grid import plus
from flowshift.core.model.fit import CLIP, LARGEST, OWN_RECORD, Fit, dispersion, doubt

STEADIEST = 0.3  # of a Poisson count's variance; below it, a handful of counts would alert
OWN_RATE = 0.04  # at which a pair's own noise is learned


class Noise(NamedTuple):
    """In one period. A mean of E quanta has the variance `steadiness * E + square * E**2`."""

    quantum: float  # the size of one trip, packet or payment
    steadiness: float
    square: float
    terms: Singles  # those two
    spreads: Floats  # the relative variance of a whole row, and of a whole column

    def surprise(self, observed: Floats, expected: Floats) -> Floats:
        """In variances, each taken at the lesser of the two amounts."""
        seen, due = (np.minimum(each / self.quantum, LARGEST) for each in (observed, expected))
        low = np.minimum(seen, due)
        surprise: Floats = (seen - due) ** 2 / (low * (self.steadiness + self.square * low) + 1)
        return surprise


class PairNoise(NamedTuple):
    """As it is learned, in the stream's own unit."""

    terms: Floats  # linear and square; then the smallest step that any count has made
    sums: Floats
    node_sums: Floats


def unlearned() -> PairNoise:
    return PairNoise(np.array([0.0, 0.1, 0.0]), np.zeros(5), np.zeros((2, 2)))


@kernel
def noise_of(learned: PairNoise, mean: float, counts: Floats, earlier: Floats) -> Noise:
    """`mean` is the usual flow of an active pair."""
    (linear, square, grain), sums, spreads = learned.terms, learned.node_sums, np.empty(2)
    # Until some count has moved for no reason, this period's step is the best guess at one.
    if not grain:
        most = min(0.2 * mean, max(0.01 * mean, 1.0))
        grain = min(_smallest_step(counts, earlier, np.zeros(len(counts), np.bool_)), most)
    quantum = max(linear or 0.1 * mean, grain, 1e-6 * mean, 1e-100)
    steadiness = max(linear / quantum, STEADIEST) if linear else 1.0
    for axis in range(2):
        spreads[axis] = max((sums[axis, 0] + 1e-4) / (sums[axis, 1] + 1e-2), 1e-5)
    return Noise(quantum, steadiness, square, np.array([f32(steadiness), f32(square)]), spreads)


@kernel
def in_quanta(amount: float, quantum: float) -> float:
    return min(max(amount / quantum, 1 / LARGEST), LARGEST)


@kernel
def learn(
    learned: PairNoise,
    noise: Noise,
    seen: Fit,
    memory: Singles,
    noisiness: Singles,
    active: float,
    age: int,
) -> None:
    """Solve the quasi-likelihood equations of the two terms, over recent periods."""
    terms, sums, node_sums = learned
    # Fewer pairs need more periods to show their noise.
    rate = max(3 / (age + 2), min(max(active / 1000, 0.015), 0.05))
    for axis in range(2):
        for term in range(2):
            node_sums[axis, term] += rate * (seen.node_sums[axis, term] - node_sums[axis, term])
    latest = _moments(seen, memory, noisiness, noise.terms, OWN_RATE * (age > 4))
    terms[0], terms[1] = _refit(sums, latest, noise.quantum, rate, terms[0], terms[1])


@kernel
def learn_grain(learned: PairNoise, counts: Floats, earlier: Floats, struck: Flags) -> None:
    step = _smallest_step(counts, earlier, struck)
    if step < 1e300:
        learned.terms[2] = min(learned.terms[2] or step, step)


@vector_kernel
def _smallest_step(counts: Floats, earlier: Floats, struck: Flags) -> float:
    smallest = 1e300
    for pair in range(len(counts)):
        step = abs(counts[pair] - earlier[pair])
        # Rounding error is no step.
        if step > 1e-9 * counts[pair] and not struck[pair]:
            smallest = min(smallest, step)
    return smallest


@vector_kernel
def _moments(seen: Fit, memory: Singles, noisiness: Singles, terms: Singles, rate: float) -> Floats:
    counts, expected, weights, trust = seen.counts, seen.expected, seen.weight, seen.trust
    first = second = third = errors = scaled_errors = 0.0
    for pair in range(len(counts)):
        mean = expected[pair] / weights[pair]
        per_count = dispersion(mean, terms)
        usual, own = per_count * mean, f32(1) + OWN_RECORD * noisiness[pair]
        error = (counts[pair] - mean) ** 2 * own / doubt(noisiness[pair], memory[pair])
        error = min(error, CLIP * CLIP * (usual * own + f32(1)))
        weight = trust[pair] * mean / (per_count * (usual + usual + f32(1)))
        first = plus(first, weight)
        second = plus(second, weight * mean)
        third = plus(third, weight * mean * mean)
        errors = plus(errors, weight * error / (own * mean + f32(1e-10)))
        scaled_errors = plus(scaled_errors, weight * error / own)
        # A pair that is mostly zero has too few counts to have a record of its own.
        seen = (error - usual) / (usual + f32(4) / (usual + f32(1)))
        noisiness[pair] += f32(rate) * trust[pair] * (seen - noisiness[pair])
    return np.array([first, second, third, errors, scaled_errors])


@vector_kernel
def _refit(
    sums: Floats, latest: Floats, quantum: float, rate: float, linear: float, square: float
) -> tuple[float, float]:
    if not latest[1] > 0:
        return linear, square
    # The sums are kept in the stream's own unit.
    for term in range(5):
        sums[term] += rate * (latest[term] / quantum ** (2, 1, 0, 1, 0)[term] - sums[term])
    first, second, third, errors, scaled_errors = sums
    determinant = first * third - second * second
    linear, square = errors / first, 0.0
    if determinant > 1e-3 * first * third:
        square = (first * scaled_errors - second * errors) / determinant
        square = min(max(square, 0), errors / second, 10.0)
        linear = (errors - square * second) / first
    square = max(square, 1e-5)
    return max(linear, 1e-3 * square * second / first), square
