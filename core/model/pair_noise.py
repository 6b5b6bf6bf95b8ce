"""How far pairs and nodes stray from the forecast when nothing has changed."""

import numpy as np

from flowshift.core.arrays import Flags, Floats, Singles, f32, vector_kernel
from flowshift.core.ledger import Ledger
from flowshift.core.model.fit import CLIP, LARGEST, OWN_RECORD, BySide, Fit, dispersion, doubt, fit
from flowshift.core.packing import Saved

STEADIEST = 0.3  # of a Poisson count's variance; below it, a handful of counts would alert
OWN_RATE = 0.04  # at which a pair's own noise is learned


class PairNoise(Saved):
    """A mean of E has the variance `linear * E + square * E**2`, times its pair's factor."""

    saved = ("linear", "square", "grain", "sums", "node_sums", "periods")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        ledger.pairs.add("noisiness", np.float32)  # that factor, less 1
        self.linear, self.square = 0.0, 0.1
        self.grain = 0.0  # the smallest step that any count has made
        self.sums: Floats = np.zeros(5)
        self.node_sums: Floats = np.zeros((2, 2))
        self.periods = 0

    @property
    def spreads(self) -> Floats:
        """The relative variance of a whole row, and of a whole column."""
        return np.maximum((self.node_sums[:, 0] + 1e-4) / (self.node_sums[:, 1] + 1e-2), 1e-5)

    def enter(self, usual_total: float, nothing: Flags) -> None:
        """Settle the quantum, the size of one trip, packet or payment, for this period."""
        mean = usual_total / max(self._ledger.usual_active, 1)
        # Until some count has moved for no reason, this period's step is the best guess at one.
        grain = self.grain or min(self._step(nothing), 0.2 * mean)
        self.quantum = max(self.linear or 0.1 * mean, grain, 1e-6 * mean, 1e-100)
        self.steadiness = max(self.linear / self.quantum, STEADIEST) if self.linear else 1.0
        self.terms: Singles = np.array([self.steadiness, self.square], np.float32)

    def in_quanta(self, amount: float) -> float:
        return min(max(amount / self.quantum, 1 / LARGEST), LARGEST)

    def surprise(self, observed: Floats, expected: Floats) -> Floats:
        """In variances, each taken at the lesser of the two amounts."""
        seen, due = (np.minimum(each / self.quantum, LARGEST) for each in (observed, expected))
        low = np.minimum(seen, due)
        surprise: Floats = (seen - due) ** 2 / (low * (self.steadiness + self.square * low) + 1)
        return surprise

    def fit(
        self, shares: Singles, memory: Singles, general: float, struck: Flags, standing: BySide
    ) -> Fit:
        ledger, size = self._ledger, self.in_quanta(general)
        pairs = ledger.counts(), shares, ledger.pairs["noisiness"], memory, struck
        terms = self.quantum, size, self.terms, self.spreads
        return Fit(size, *fit(ledger.grid, *pairs, standing, *terms))

    def learn(self, seen: Fit, memory: Singles, struck: Flags) -> None:
        """Solve the quasi-likelihood equations of the two terms, over recent periods."""
        ledger = self._ledger
        self.periods += 1
        # Fewer pairs need more periods to show their noise.
        rate = max(3 / (self.periods + 2), min(max(ledger.usual_active / 1000, 0.015), 0.05))
        self.node_sums += rate * (seen.node_sums - self.node_sums)
        pairs = (
            seen.counts,
            seen.expected,
            seen.weight,
            seen.trust,
            memory,
            ledger.pairs["noisiness"],
        )
        latest = _moments(*pairs, self.terms, OWN_RATE * (self.periods > 4))
        terms = self.quantum, rate, self.linear, self.square
        self.linear, self.square = _refit(self.sums, latest, *terms)
        if self.periods < 8 or not self.periods % 16:
            step = self._step(struck)
            self.grain = min(self.grain or step, step) if step < 1e300 else self.grain

    def _step(self, left_out: Flags) -> float:
        return _smallest_step(self._ledger.counts(), self._ledger.counts(1), left_out)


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
def _moments(
    counts: Singles,
    expected: Singles,
    weights: Singles,
    trust: Singles,
    memory: Singles,
    noisiness: Singles,
    terms: Singles,
    rate: float,
) -> Floats:
    first = second = third = errors = scaled_errors = f32(0)
    for pair in range(len(counts)):
        mean = expected[pair] / weights[pair]
        per_count = dispersion(mean, terms)
        usual, own = per_count * mean, f32(1) + OWN_RECORD * noisiness[pair]
        error = (counts[pair] - mean) ** 2 * own / doubt(noisiness[pair], memory[pair])
        error = min(error, CLIP * CLIP * (usual * own + f32(1)))
        weight = trust[pair] * mean / (per_count * (usual + usual + f32(1)))
        first += weight
        second += weight * mean
        third += weight * mean * mean
        errors += weight * error / (own * mean + f32(1e-10))
        scaled_errors += weight * error / own
        # A pair that is mostly zero has too few counts to have a record of its own.
        seen = (error - usual) / (usual + f32(4) / (usual + f32(1)))
        noisiness[pair] += f32(rate) * trust[pair] * (seen - noisiness[pair])
    return np.array([first, second, third, errors, scaled_errors], np.float64)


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
