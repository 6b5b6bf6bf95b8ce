"""Compare a period with a forecast, in counts reweighted to behave as Poisson counts do."""

from typing import NamedTuple

import numpy as np

from flowshift.core.arrays import Singles, f32, vector_kernel
from flowshift.core.departures.noise import (
    CLIP,
    LINEAR,
    NODES,
    OWN_RECORD,
    QUANTUM,
    REACH,
    SQUARE,
    dispersion,
)
from flowshift.core.grid import (
    COLUMNS,
    ROWS,
    Grid,
    add_products,
    add_totals,
    lesser,
    node_totals,
    products,
)

BySide = tuple[Singles, Singles]


class Comparison(NamedTuple):
    counts: Singles
    forecast: Singles  # shares
    node_trust: BySide
    trust: Singles  # in each pair's forecast; 0 leaves the pair out
    scale: float  # from shares to this period's counts
    weight: Singles  # mean over variance
    # Weighted [observed, expected] totals, each side's given the other side's effects.
    totals: BySide
    effects: BySide  # each node's ratio, as far as it is the node's routine noise
    # What is left to explain after those effects:
    fitted: Singles  # counts
    fitted_weight: Singles
    observed: Singles  # weighted and clipped
    expected: Singles  # weighted
    peak: float  # the largest standard residual, before the clip


def compare(
    grid: Grid,
    counts: Singles,
    forecast: Singles,
    node_trust: BySide,
    noisiness: Singles,
    variance: Singles,
    spreads: tuple[float, float],
) -> Comparison:
    trust = lesser(grid, *node_trust)
    scale, weight, observed, expected = _weigh(counts, forecast, trust, noisiness, variance)
    totals, effects, fitted = _fit_margins(grid, observed, expected, node_trust, *spreads)
    rest = fitted, np.empty_like(weight), observed, expected
    peak = _leave_rest(counts, forecast, scale, trust, noisiness, variance, *rest)
    return Comparison(
        counts,
        forecast,
        node_trust,
        trust,
        scale,
        weight,
        totals,
        effects,
        *rest,
        peak,
    )


@vector_kernel
def _weigh(
    counts: Singles, forecast: Singles, trust: Singles, noisiness: Singles, variance: Singles
) -> tuple[float, Singles, Singles, Singles]:
    """The scale is fitted to capped counts, so that a flood on a few pairs cannot move it."""
    size = len(counts)
    linear, square, quantum = variance[LINEAR], variance[SQUARE], variance[QUANTUM]
    reach = variance[REACH]
    most = np.exp(min(CLIP * np.sqrt(variance[NODES]), f32(3)))  # by the noise of nodes
    least = f32(1) / most
    weight = np.empty(size, np.float32)
    observed, expected = np.empty(size, np.float32), np.empty(size, np.float32)
    total = due = f32(0)
    for pair in range(size):
        total += counts[pair] * trust[pair]
        due += forecast[pair] * trust[pair]
    scale = max(total / max(due, f32(1e-3)), quantum * f32(0.01))
    for attempts_left in range(11, -1, -1):
        known = new = due = f32(0)
        for pair in range(size):
            mean = scale * forecast[pair]
            own = f32(1) + OWN_RECORD * noisiness[pair]
            per_count = own * dispersion(mean, linear, square, quantum)
            spread = per_count * mean / max(trust[pair], f32(0.05))
            limit = reach * np.sqrt(spread + quantum * quantum)
            weight[pair] = trust[pair] / per_count
            clipped = min(max(counts[pair], (mean - limit) * least), (mean + limit) * most)
            observed[pair], expected[pair] = weight[pair] * clipped, weight[pair] * mean
            capped = weight[pair] * min(counts[pair], mean + mean + limit)
            known += capped if mean > 0 else f32(0)
            new += f32(0) if mean > 0 else capped
            due += expected[pair]
        total = known + min(new, known)
        # A small correction is left to the margins, unless it is large beside the noise.
        tolerance = f32(0.5) * due * min(f32(size), f32(0.02) * due + f32(2))
        if not attempts_left or not due > 0 or (total - due) ** 2 <= tolerance:
            break
        scale = max(scale * total / due, quantum * f32(0.01))
    return float(scale), weight, observed, expected


@vector_kernel
def _effects(totals: Singles, trust: Singles, spread: float) -> Singles:
    """Each node's ratio, shrunk towards the common one as far as its pairs' noise explains it."""
    observed = expected = 1e-9
    for node in range(totals.shape[1]):
        observed += totals[0, node]
        expected += totals[1, node]
    effects = np.empty(totals.shape[1], np.float32)
    for node in range(len(effects)):
        own = spread / max(trust[node], 0.05)
        effects[node] = (observed / expected + own * totals[0, node]) / (1 + own * totals[1, node])
    return effects


@vector_kernel
def _fit_margins(
    grid: Grid,
    observed: Singles,
    expected: Singles,
    trust: BySide,
    row_spread: float,
    column_spread: float,
) -> tuple[BySide, BySide, Singles]:
    by_row = node_totals(grid, ROWS, len(trust[ROWS]), observed, expected)
    by_column = np.zeros((2, len(trust[COLUMNS])), np.float32)
    add_totals(grid, COLUMNS, observed, by_column[0])
    add_products(grid, COLUMNS, expected, _effects(by_row, trust[ROWS], row_spread), by_column[1])
    column_effects = _effects(by_column, trust[COLUMNS], column_spread)
    by_row[1] = 0
    add_products(grid, ROWS, expected, column_effects, by_row[1])
    row_effects = _effects(by_row, trust[ROWS], row_spread)
    return (
        (by_row, by_column),
        (row_effects, column_effects),
        products(grid, row_effects, column_effects),
    )


@vector_kernel
def _leave_rest(
    counts: Singles,
    forecast: Singles,
    scale: float,
    trust: Singles,
    noisiness: Singles,
    variance: Singles,
    fitted: Singles,
    weight: Singles,
    observed: Singles,
    expected: Singles,
) -> float:
    """`fitted` comes in as the nodes' effects. It and the three after it are filled in."""
    linear, square, quantum = variance[LINEAR], variance[SQUARE], variance[QUANTUM]
    reach = variance[REACH]
    for pair in range(len(counts)):
        fitted[pair] *= f32(scale) * forecast[pair]
        own = f32(1) + OWN_RECORD * noisiness[pair]
        weight[pair] = trust[pair] / (own * dispersion(fitted[pair], linear, square, quantum))
    strays = np.empty_like(counts)
    for pair in range(len(counts)):
        expected[pair] = weight[pair] * fitted[pair]
        due, count, lump = expected[pair], weight[pair] * counts[pair], weight[pair] * quantum
        spread = np.sqrt(due + lump * lump + f32(1e-12))
        observed[pair] = min(max(count, due - reach * spread), due + reach * spread)
        strays[pair] = abs(count - due) / spread
    # Floats that are not negative sort as their bits do, and a maximum of integers vectorises.
    as_bits, peak = strays.view(np.int32), np.zeros(1, np.int32)
    largest = peak[0]
    for pair in range(len(as_bits)):
        largest = max(largest, as_bits[pair])
    peak[0] = largest
    return float(peak.view(np.float32)[0])
