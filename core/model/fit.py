"""Compares pairs with their forecast, in counts reweighted to behave as Poisson counts do."""

from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Singles, f32, vector_kernel
from flowshift.core.data.grid import COLUMNS, ROWS, Grid, add_products, node_totals, plus, products

BySide = tuple[Singles, Singles]

CLIP, REACH = f32(4.0), f32(4.5)  # deviations beyond which a pair teaches, and proves, no more
OWN_RECORD = f32(0.85)  # trust in a pair's own record of noisiness
LARGEST = 1e12  # quanta; squares must fit single precision
NODE_TAIL = 16.0  # variances, beyond which a node has moved by itself
LINEAR, SQUARE = 0, 1
# A node's standing: its pairs are evidence and are learned from, only learned from, or neither.
TRUSTED, ERRATIC, EXCUSED = 1.0, -1.0, 0.0


class Fit(NamedTuple):
    """Counts are in quanta."""

    size: float  # the period's general level
    counts: Singles
    is_taught: Singles  # 0 for a cell that is struck, or whose node is excused
    effects: BySide  # each node's ratio, as far as it is the node's own noise
    trust: Singles  # 0 for a cell that is no evidence for a block
    weight: Singles  # mean over variance
    observed: Singles  # weighted and clipped
    expected: Singles  # weighted, with the nodes' effects
    strays: Singles  # in deviations
    misfit: float  # the squared Hellinger distance from the forecast, over what noise gives
    node_sums: Floats  # that tell each side's noise


@vector_kernel
def root_noise(mean: np.float32, per_count: np.float32) -> np.float32:
    """Near enough, the mean of `(sqrt(count) - sqrt(mean))**2`."""
    large = f32(0.25) * per_count + f32(0.9) / (f32(2) + mean * mean)
    return f32(2) * mean * large / (f32(2) * mean + large)


@vector_kernel
def dispersion(mean: np.float32, terms: Singles) -> np.float32:
    """Variance over mean. Near zero it is one quantum, however steady the larger counts are."""
    near_zero = f32(1) / (f32(1) + f32(4) * mean)
    linear, square = f32(terms[LINEAR]), f32(terms[SQUARE])
    return linear + square * mean + (f32(1) - linear) * near_zero * near_zero


@vector_kernel
def doubt(noisiness: np.float32, memory: np.float32) -> np.float32:
    """The factor on a pair's variance, for its own noise and for a level that is young."""
    young = f32(1) / memory if memory > 0 else f32(0)
    return (f32(1) + OWN_RECORD * noisiness) * (f32(1) + young)


@vector_kernel
def misfits(counts: Singles, means: Singles, terms: Singles) -> Singles:
    """Each pair's squared Hellinger distance from its mean, and below it what noise gives."""
    found = np.empty((2, len(counts)), np.float32)
    for pair in range(len(counts)):
        found[0, pair] = (np.sqrt(counts[pair]) - np.sqrt(means[pair])) ** 2
        found[1, pair] = root_noise(means[pair], dispersion(means[pair], terms))
    return found


@vector_kernel
def _effects(totals: Singles, spread: float, sums: Floats) -> BySide:
    """Each node's ratio, shrunk as far as its pairs' noise explains it, and whether it is there."""
    effects, trust = np.empty_like(totals[0]), np.empty_like(totals[0])
    for node in range(len(effects)):
        observed, expected = totals[0, node], totals[1, node]
        is_odd = (observed == 0 and expected > 4) or observed > 4 * expected + 3.5
        trust[node] = not is_odd
        noise = 1 / (expected + 1e-9)
        square = (observed - expected) ** 2 * noise * noise
        own = max(spread, min(square, 1.0) - NODE_TAIL * (spread + noise))
        effects[node] = (1 + own * observed) / (1 + own * expected)
        weight = trust[node] * (spread / (spread + noise)) ** 2 / (spread + 1e-3) ** 2 * 1e-2
        sums[0] += weight * (min(square, 9 * (spread + noise)) - noise)
        sums[1] += weight
    return effects, trust


@vector_kernel
def fit_of(
    grid: Grid,
    raw: Floats,
    shares: Singles,
    noisiness: Singles,
    memory: Singles,
    struck: Flags,
    standing: BySide,
    quantum: float,
    size: float,
    terms: Singles,
    spreads: Floats,
) -> Fit:
    is_taught = products(grid, *standing)
    counts, weight = np.empty_like(shares), np.empty_like(shares)
    observed, expected = np.empty_like(shares), np.empty_like(shares)
    distance = noise = 0.0
    per_quantum = 1 / quantum
    for pair in range(len(shares)):
        counts[pair] = f32(min(raw[pair] * per_quantum, LARGEST))
        is_taught[pair] = f32(0) if struck[pair] else abs(is_taught[pair])
    for pair in range(len(shares)):
        count, mean = counts[pair], f32(size) * shares[pair]
        usual, unsure = dispersion(mean, terms), doubt(noisiness[pair], memory[pair])
        known = is_taught[pair] / doubt(f32(0), memory[pair])
        distance = plus(distance, known * (np.sqrt(count) - np.sqrt(mean)) ** 2)
        noise = plus(noise, known * root_noise(mean, usual))
        limit = REACH * np.sqrt(unsure * usual * mean + f32(1))
        per_count = is_taught[pair] / (unsure * usual)
        clipped = min(max(count, f32(0.5) * mean - limit), f32(2) * mean + limit)
        observed[pair], expected[pair] = per_count * clipped * (count > 0), per_count * mean

    sums = np.zeros((2, 2))
    by_row = node_totals(grid, ROWS, len(standing[ROWS]), observed, expected)
    row_effects, row_trust = _effects(by_row, spreads[ROWS], np.zeros(2))
    row_trust *= standing[ROWS] > 0
    by_column = np.zeros((2, len(standing[COLUMNS])), np.float32)
    add_products(grid, COLUMNS, observed, row_trust, by_column[0])
    add_products(grid, COLUMNS, expected, row_effects * row_trust, by_column[1])
    column_effects, column_trust = _effects(by_column, spreads[COLUMNS], sums[COLUMNS])
    column_trust *= standing[COLUMNS] > 0
    by_row[:] = 0
    add_products(grid, ROWS, observed, column_trust, by_row[0])
    add_products(grid, ROWS, expected, column_effects * column_trust, by_row[1])
    row_effects, _ = _effects(by_row, spreads[ROWS], sums[ROWS])

    strays, trust = (
        products(grid, row_effects, column_effects),
        products(grid, row_trust, column_trust),
    )
    for pair in range(len(shares)):
        mean = f32(size) * shares[pair] * strays[pair]
        weight[pair] = f32(1) / (doubt(noisiness[pair], memory[pair]) * dispersion(mean, terms))
        trust[pair] *= is_taught[pair]
        due, excess = weight[pair] * mean, weight[pair] * (counts[pair] - mean)
        deviation = np.sqrt(due + weight[pair] / dispersion(mean, terms) + f32(1e-12))
        strays[pair] = trust[pair] * excess / deviation
        expected[pair] = trust[pair] * due
        observed[pair] = max(
            expected[pair] + deviation * min(max(strays[pair], -REACH), REACH), f32(0)
        )
    misfit = (distance + 1) / (noise + 1)
    effects = row_effects, column_effects
    return Fit(
        size, counts, is_taught, effects, trust, weight, observed, expected, strays, misfit, sums
    )
