"""Compare a period with a forecast, in counts reweighted to behave as Poisson counts do."""

from typing import NamedTuple

import numpy as np

from flowshift.core.arrays import Floats, Ids, Singles, vector_kernel
from flowshift.core.departures.noise import CLIP, PAIR_TRUST, Variance, dispersion, f32


class Weighed(NamedTuple):
    scale: float  # from forecast shares to this period's counts
    weight: Singles  # mean over variance, for each pair
    observed: Singles  # weighted, and clipped
    expected: Singles  # weighted


class Margins(NamedTuple):
    """Weighted totals as [observed, expected], each side's given the other side's effects."""

    rows: Floats
    columns: Floats
    row_effects: Singles
    column_effects: Singles


@vector_kernel
def node_sums(own: Ids, counts: Singles, forecast: Singles, size: int) -> Floats:
    sums = np.zeros((2, size))
    for pair in range(len(own)):
        sums[0, own[pair]] += counts[pair]
        sums[1, own[pair]] += forecast[pair]
    return sums


@vector_kernel
def pair_trust(rows: Ids, columns: Ids, by_row: Singles, by_column: Singles) -> Singles:
    trust = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        trust[pair] = min(by_row[rows[pair]], by_column[columns[pair]])
    return trust


@vector_kernel
def weigh(
    counts: Singles, forecast: Singles, trust: Singles, noisiness: Singles, variance: Variance
) -> Weighed:
    """The scale is fitted to the clipped counts, so one flooded pair cannot move it."""
    size = len(counts)
    weight = np.empty(size, np.float32)
    observed, expected = np.empty(size, np.float32), np.empty(size, np.float32)
    total = due = f32(0)
    for pair in range(size):
        total += counts[pair] * trust[pair]
        due += forecast[pair] * trust[pair]
    scale = total / due if total > 0 and due > 0 else f32(1)
    lump = variance.quantum * variance.quantum
    for attempt in range(12):
        total = due = f32(0)
        for pair in range(size):
            mean = scale * forecast[pair]
            per_count = dispersion(mean, variance) * (f32(1) + PAIR_TRUST * noisiness[pair])
            spread = (per_count + variance.nodes * mean) * mean / max(trust[pair], f32(0.5)) + lump
            limit = CLIP * np.sqrt(spread)
            weight[pair] = trust[pair] / per_count
            observed[pair] = weight[pair] * min(max(counts[pair], mean - limit), mean + limit)
            expected[pair] = weight[pair] * mean
            total += observed[pair]
            due += expected[pair]
        # A small correction is left to the margins, unless it is large beside the noise.
        if (
            attempt == 11
            or not due > 0
            or (total - due) ** 2 <= f32(0.5) * due * min(f32(size), f32(0.02) * due)
        ):
            break
        scale *= _better_scale(counts, forecast, weight, scale, total / due)
    return Weighed(float(scale), weight, observed, expected)


@vector_kernel
def _better_scale(
    counts: Singles, forecast: Singles, weight: Singles, scale: np.float32, nudge: np.float32
) -> np.float32:
    """Clipped counts only nudge the scale, so a long step is taken while most pairs agree."""
    total = due = f32(0)
    for pair in range(len(counts)):
        mean = scale * forecast[pair]
        total += weight[pair] * min(counts[pair], f32(3) * mean)
        due += weight[pair] * mean
    step = max(total / due, f32(1e-3))
    return step if nudge < f32(0.5) or (nudge < 1 and step < f32(0.4)) else nudge


@vector_kernel
def _side_totals(own: Ids, other: Ids, expected: Singles, effects: Singles, totals: Floats) -> None:
    totals[:] = 0.0
    for pair in range(len(own)):
        totals[own[pair]] += expected[pair] * effects[other[pair]]


@vector_kernel
def _effects(totals: Floats, spread: float) -> Singles:
    """Each node's ratio, shrunk towards the common one as far as chance can explain it."""
    common = (totals[0].sum() + 1e-9) / (totals[1].sum() + 1e-9)
    effects = np.empty(totals.shape[1], np.float32)
    for node in range(len(effects)):
        effects[node] = (common + spread * totals[0, node]) / (1 + spread * totals[1, node])
    return effects


@vector_kernel
def fit_margins(
    rows: Ids,
    columns: Ids,
    weighed: Weighed,
    height: int,
    width: int,
    row_spread: float,
    column_spread: float,
) -> Margins:
    by_row = node_sums(rows, weighed.observed, weighed.expected, height)
    row_effects = _effects(by_row, row_spread)
    by_column = np.zeros((2, width))
    for pair in range(len(rows)):
        by_column[0, columns[pair]] += weighed.observed[pair]
        by_column[1, columns[pair]] += weighed.expected[pair] * row_effects[rows[pair]]
    column_effects = _effects(by_column, column_spread)
    _side_totals(rows, columns, weighed.expected, column_effects, by_row[1])
    return Margins(by_row, by_column, _effects(by_row, row_spread), column_effects)


class Interaction(NamedTuple):
    """What is left once whole rows and columns have had their routine ups and downs."""

    fitted: Singles  # counts
    observed: Singles  # weighted, and clipped again
    expected: Singles
    peak: float  # the largest squared standard residual, unclipped


@vector_kernel
def interaction(
    rows: Ids,
    columns: Ids,
    counts: Singles,
    forecast: Singles,
    weighed: Weighed,
    margins: Margins,
    quantum: np.float32,
) -> Interaction:
    size = len(rows)
    fitted = np.empty(size, np.float32)
    observed, expected = np.empty(size, np.float32), np.empty(size, np.float32)
    for pair in range(size):
        fitted[pair] = margins.row_effects[rows[pair]] * margins.column_effects[columns[pair]]
    scale, peak = f32(weighed.scale), f32(0)
    for pair in range(size):
        weight = weighed.weight[pair]
        fitted[pair] *= scale * forecast[pair]
        due, count = weight * fitted[pair], weight * counts[pair]
        spread = np.sqrt(due + (weight * quantum) ** 2 + f32(1e-12))
        observed[pair] = min(max(count, due - CLIP * spread), due + CLIP * spread)
        expected[pair] = due
        peak = max(peak, abs(count - due) / spread)
    return Interaction(fitted, observed, expected, float(peak) ** 2)
