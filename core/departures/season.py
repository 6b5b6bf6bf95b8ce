"""The stream's rhythm: how each phase of the cycle differs from the level."""

from typing import Any

import numpy as np

from flowshift.core.arrays import Floats, Ids, Singles, vector_kernel
from flowshift.core.calendar import Phase
from flowshift.core.departures.noise import Variance, dispersion, f32
from flowshift.core.ledger import Ledger
from flowshift.core.packing import Saved

TURNS = 10  # of the cycle that a phase's mean remembers
ROWS, COLUMNS, PAIRS = 0, 1, 2


class Season(Saved):
    """Keeps each phase's mean deviation for rows, columns and pairs. A mean is used only as far
    as such means have foretold later periods, so a stream without a rhythm pays nothing."""

    saved = ("name", "turn", "visits", "covariance", "first_turn")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._stores = ledger.sources.columns, ledger.targets.columns, ledger.pairs
        self._begin("", 0, 0)

    def follow(self, phase: Phase | None) -> None:
        name, phases, turn = phase.cycle if phase else ("", 0, 0)
        if (name, phases) != (self.name, len(self.visits)):
            self._begin(name, phases, turn)

    def is_known(self, phase: Phase | None) -> bool:
        return phase is None or (self.first_turn <= 0 and self.visits[phase.number] > 0)

    @property
    def in_use(self) -> bool:
        sums = self.covariance.sum(0)
        return bool((sums[:, 0] > 0.03**2 * sums[:, 1]).any())

    def forecast(
        self, level: Singles, phase: Phase | None, scale: float, noise: Variance
    ) -> Singles:
        if phase is None or self.first_turn > 0:
            return level
        number = phase.number if self.visits[phase.number] else phase.stand_in
        if not self.visits[number]:
            return level
        ledger, means = self._ledger, self._means(number)
        rows, columns = ledger.pairs["row"], ledger.pairs["column"]
        strengths = _strengths(self.covariance, number)
        precisions = [store["season_precision"][number] for store in self._stores[:PAIRS]]
        visits = min(int(self.visits[number]), TURNS)
        return _forecast(
            rows, columns, level, *means, *precisions, strengths, visits, f32(scale), noise
        )

    def measure(
        self,
        counts: Singles,
        level: Singles,
        trust: Singles,
        phase: Phase | None,
        scale: float,
        noise: Variance,
        *,
        learn: bool,
        limit: float = 4.0,
    ) -> None:
        """Check the phase's means against a period and, if asked, add the period to them."""
        if phase is None:
            return
        number, pairs = phase.number, self._ledger.pairs
        visits, means = self.visits[number], self._means(number)
        if self.first_turn > 0:
            # The level is not known yet, so the shares themselves are kept for now.
            means[PAIRS][:] += (counts / f32(scale) - means[PAIRS]) / f32(visits + 1)
            self.visits[number] += 1
            self.first_turn -= 1
            return
        precisions = [store["season_precision"][number] for store in self._stores[:PAIRS]]
        rate = f32(1 / min(visits + 1, TURNS) if learn else 0)
        ends = pairs["row"], pairs["column"]
        limit = limit if visits > 1 else 1e6
        sums = _measure(
            *ends, counts, level, trust, *means, *precisions, f32(scale), noise, rate, f32(limit)
        )
        if visits:
            self.covariance[number] += sums - self.covariance[number] / TURNS
        self.visits[number] += learn

    def end_first_turn(self, level: Singles, scale: float, noise: Variance) -> None:
        if self.first_turn or not len(self.visits):
            return
        self.first_turn = -1
        trust = np.ones_like(level)
        for number in np.flatnonzero(self.visits).tolist():
            shares = self._means(number)[PAIRS]
            counts = shares * f32(scale)
            shares[:], self.visits[number] = 0, 0
            phase: Any = Phase(None, number, number)  # type: ignore[arg-type]
            self.measure(counts, level, trust, phase, scale, noise, learn=True)

    def _means(self, number: int) -> list[Singles]:
        return [store["season"][number] for store in self._stores]

    def _begin(self, name: str, phases: int, turn: int) -> None:
        self.name, self.turn, self.first_turn = name, turn, turn
        self.visits = np.zeros(phases, np.int64)
        self.covariance: Floats = np.zeros((phases, 3, 2))  # weighted sums, and their weights
        for store in self._stores:
            store.add("season", np.float32, phases)
        for store in self._stores[:PAIRS]:
            store.add("season_precision", np.float32, phases)


@vector_kernel
def _strengths(covariance: Floats, number: int) -> Floats:
    """The variance of the true seasonal deviations of rows, columns and pairs in one phase."""
    strengths = np.zeros(3)
    for kind in range(3):
        own, weight = covariance[number, kind]
        if weight == 0:
            own, weight = covariance[:, kind, 0].sum(), covariance[:, kind, 1].sum()
        strengths[kind] = max(own, 0.0) / weight if weight > 0 else 0.0
    return strengths


@vector_kernel
def _node_factors(means: Singles, precisions: Singles, strength: float, visits: int) -> Singles:
    factors = np.empty_like(means)
    for node in range(len(means)):
        signal = strength * visits * precisions[node]
        factors[node] = 1 + means[node] * signal / (signal + 1)
    return factors


@vector_kernel
def _forecast(
    rows: Ids,
    columns: Ids,
    level: Singles,
    row_means: Singles,
    column_means: Singles,
    pair_means: Singles,
    row_precisions: Singles,
    column_precisions: Singles,
    strengths: Floats,
    visits: int,
    scale: np.float32,
    noise: Variance,
) -> Singles:
    by_row = _node_factors(row_means, row_precisions, strengths[ROWS], visits)
    by_column = _node_factors(column_means, column_precisions, strengths[COLUMNS], visits)
    forecast = np.empty_like(level)
    for pair in range(len(level)):
        forecast[pair] = by_row[rows[pair]] * by_column[columns[pair]]
    strength, lump = f32(strengths[PAIRS] * visits), noise.quantum / scale
    for pair in range(len(level)):
        share, mean = level[pair], scale * level[pair]
        signal = strength * mean
        by_nodes = forecast[pair] * share
        own = max(share + pair_means[pair] * (share + lump), f32(0))
        forecast[pair] = by_nodes + (own - by_nodes) * signal / (signal + dispersion(mean, noise))
    return forecast


@vector_kernel
def _measure_nodes(
    own: Ids,
    observed: Singles,
    expected: Singles,
    means: Singles,
    precisions: Singles,
    spread: float,
    rate: np.float32,
    sums: Floats,
) -> tuple[Singles, Singles]:
    """Update one side's means. Returns its factors in this period, and as they were foretold."""
    totals = np.zeros((2, len(means)))
    for pair in range(len(own)):
        totals[0, own[pair]] += observed[pair]
        totals[1, own[pair]] += expected[pair]
    common = (totals[0].sum() + 1e-9) / (totals[1].sum() + 1e-9)
    now, foretold = np.ones_like(means), np.ones_like(means)
    for node in range(len(means)):
        due = totals[1, node] * common
        if due > 0:
            deviation = (totals[0, node] - due) / (due + 1)
            precision = due / (1 + spread * due)
            weight = (due / (1 + 0.05 * due)) ** 2
            sums[0] += weight * deviation * means[node]
            sums[1] += weight
            now[node] += deviation
            foretold[node] += means[node]
            means[node] += rate * (deviation - means[node])
            precisions[node] += rate * (precision - precisions[node])
    return now, foretold


@vector_kernel
def _measure(
    rows: Ids,
    columns: Ids,
    counts: Singles,
    level: Singles,
    trust: Singles,
    row_means: Singles,
    column_means: Singles,
    pair_means: Singles,
    row_precisions: Singles,
    column_precisions: Singles,
    scale: np.float32,
    noise: Variance,
    rate: np.float32,
    limit: np.float32,
) -> Floats:
    size, lump = len(level), noise.quantum * noise.quantum
    observed, expected = np.empty_like(level), np.empty_like(level)
    deviations = np.empty_like(level)
    for pair in range(size):
        mean = scale * level[pair]
        per_count = dispersion(mean, noise)
        usual = mean + pair_means[pair] * (mean + noise.quantum)
        larger = max(mean, usual)
        reach = limit * np.sqrt((per_count + noise.nodes * larger) * larger + lump)
        count = min(
            max(counts[pair], usual - reach), usual + reach, f32(30) * (mean + noise.quantum)
        )
        weight = (f32(1) if trust[pair] > 0 else f32(0)) / per_count
        observed[pair], expected[pair] = weight * count, weight * mean
        deviations[pair] = (count - mean) / (mean + noise.quantum)
    sums = np.zeros((3, 2))
    spread = 0.5 * noise.nodes
    row_now, row_then = _measure_nodes(
        rows, observed, expected, row_means, row_precisions, spread, rate, sums[ROWS]
    )
    for pair in range(size):
        expected[pair] *= row_now[rows[pair]]
    column_now, column_then = _measure_nodes(
        columns, observed, expected, column_means, column_precisions, spread, rate, sums[COLUMNS]
    )
    covariance = total_weight = f32(0)
    for pair in range(size):
        row, column = rows[pair], columns[pair]
        mean = scale * level[pair]
        part = mean / (mean + noise.quantum)
        now = deviations[pair] - part * (row_now[row] * column_now[column] - f32(1))
        then = pair_means[pair] - part * (row_then[row] * column_then[column] - f32(1))
        due = expected[pair]
        weight = (due / (f32(1) + f32(0.05) * due)) ** 2
        covariance += weight * min(max(now, f32(-2)), f32(2)) * min(max(then, f32(-2)), f32(2))
        total_weight += weight * part * part
        if trust[pair] > 0:
            pair_means[pair] += rate * (deviations[pair] - pair_means[pair])
    sums[PAIRS, 0], sums[PAIRS, 1] = covariance, total_weight
    return sums
