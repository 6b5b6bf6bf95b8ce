"""The arithmetic of one phase's means: using them, testing them and adding to them.

`tables` holds the mean relative deviations of the rows, the columns and the pairs, then the
precision of one period's deviation for the rows and for the columns, then how many periods each
row's and each column's mean rests on.
"""

import numpy as np
from numpy.typing import NDArray

from flowshift.core.arrays import Floats, Singles, f32, vector_kernel
from flowshift.core.departures.noise import LINEAR, NODES, QUANTUM, SQUARE, dispersion
from flowshift.core.grid import (
    COLUMNS,
    ROWS,
    Grid,
    add_products,
    add_totals,
    lesser,
    node_totals,
    products,
    total_of,
)

PAIRS = 2
PRECISIONS, VISITS = 3, 5
BOLDNESS = 3
TURNS = 10  # of the cycle that a mean remembers


@vector_kernel
def seasonal_forecast(
    grid: Grid,
    level: Singles,
    tables: tuple[Singles, ...],
    covariance: Floats,
    number: int,
    visits: int,
    scale: float,
    variance: Singles,
) -> Singles:
    """Node means are shrunk towards nothing, and pair means towards what their nodes say."""
    by_row = _node_factors(tables, ROWS, _strength(covariance, number, ROWS))
    by_column = _node_factors(tables, COLUMNS, _strength(covariance, number, COLUMNS))
    forecast, means = products(grid, by_row, by_column), tables[PAIRS]
    linear, square, quantum = variance[LINEAR], variance[SQUARE], variance[QUANTUM]
    strength, lump = f32(visits * _strength(covariance, number, PAIRS)), f32(quantum / scale)
    stands_out = f32(25 / visits if visits > 2 else 1e6)
    for pair in range(len(level)):
        share = level[pair]
        mean, by_nodes = f32(scale) * share, forecast[pair] * share
        own = max(share + means[pair] * (share + lump), f32(0))
        signal, noise = strength * mean, dispersion(mean, linear, square, quantum)
        # A mean that stands far out is believed, however weak the rhythm of the other pairs.
        gap = f32(scale) * (own - by_nodes)
        doubt = stands_out * noise * (mean + quantum) / (gap * gap + f32(1e-30))
        forecast[pair] = by_nodes + (own - by_nodes) * max(
            signal / (signal + noise), f32(1) - doubt
        )
    return forecast


@vector_kernel
def _strength(covariance: Floats, number: int, kind: int) -> float:
    """The variance of the true deviations: the covariance of past means with later periods."""
    total = weight = 1e-30
    for other in range(len(covariance)):
        total += covariance[other, kind, 0]
        weight += covariance[other, kind, 1]
    own = covariance[number, kind, 0] / (covariance[number, kind, 1] + 1e-30)
    # Neighbouring phases are alike, so what shrinking leaves behind would pile up as evidence.
    return BOLDNESS * max(own, total / weight if weight > 1e-20 else 0.0, 0.0)


@vector_kernel
def _node_factors(tables: tuple[Singles, ...], axis: int, strength: float) -> Singles:
    means, precisions = tables[axis], tables[PRECISIONS + axis]
    factors = np.empty_like(means)
    for node in range(len(means)):
        signal = strength * precisions[node] * tables[VISITS + axis][node]
        factors[node] = 1 + means[node] * signal / (signal + 1)
    return factors


@vector_kernel
def doubt_forecast(
    trust: Singles, axis: int, tables: tuple[Singles, ...], covariance: Floats, number: int
) -> None:
    """Lower each node's trust by how little is known of its deviation in this phase."""
    precisions, visits = tables[PRECISIONS + axis], tables[VISITS + axis]
    strength, usual = _strength(covariance, number, axis), total_of(precisions) / len(trust)
    for node in range(len(trust)):
        signal = strength * (precisions[node] if visits[node] > 0 else usual)
        trust[node] /= 1 + signal / (1 + signal * visits[node])


@vector_kernel
def measure(
    grid: Grid,
    counts: Singles,
    level: Singles,
    trust: Singles,
    tables: tuple[Singles, ...],
    strayed: NDArray[np.int8],
    covariance: Floats,
    kept: float,
    scale: float,
    variance: Singles,
    learn: bool,
    limit: float,
) -> None:
    """Move the means towards a period, and add to the covariance unless `kept` is negative."""
    size, means = len(level), tables[PAIRS]
    linear, square, quantum = variance[LINEAR], variance[SQUARE], variance[QUANTUM]
    nodes = variance[NODES]
    visits = lesser(grid, tables[VISITS + ROWS], tables[VISITS + COLUMNS])
    observed, expected, deviations = (
        np.empty_like(level),
        np.empty_like(level),
        np.empty_like(level),
    )
    for pair in range(size):
        mean = f32(scale) * level[pair]
        per_count, padded = dispersion(mean, linear, square, quantum), mean + quantum
        usual = mean + means[pair] * padded
        larger = max(mean, usual)
        spread = (per_count + nodes * larger) * larger / max(trust[pair], f32(0.01))
        reach = f32(limit) * np.sqrt(spread + quantum * quantum)
        count = min(max(counts[pair], usual - reach), usual + reach, max(f32(30) * padded, usual))
        weight = f32(1) / per_count if trust[pair] * mean > 0 else f32(0)
        observed[pair], expected[pair] = weight * count, weight * mean
        deviations[pair] = (count - mean) / padded
    sums = np.zeros((3, 2))
    totals = node_totals(grid, ROWS, len(tables[ROWS]), observed, expected)
    rows_now, rows_then = _measure_nodes(totals, tables, ROWS, nodes / 2, learn, sums)
    totals = np.zeros((2, len(tables[COLUMNS])), np.float32)
    add_totals(grid, COLUMNS, observed, totals[0])
    add_products(grid, COLUMNS, expected, rows_now, totals[1])
    columns_now, columns_then = _measure_nodes(totals, tables, COLUMNS, nodes / 2, learn, sums)
    nodes_now, nodes_then = (
        products(grid, rows_now, columns_now),
        products(grid, rows_then, columns_then),
    )
    agreement = weights = f32(0)
    for pair in range(size):
        mean, due = f32(scale) * level[pair], expected[pair]
        part = mean / (mean + quantum)
        now = deviations[pair] - part * (nodes_now[pair] - f32(1))
        then = means[pair] - part * (nodes_then[pair] - f32(1))
        weight = (due / (f32(1) + f32(0.05) * due)) ** 2
        agreement += weight * min(max(now, f32(-2)), f32(2)) * min(max(then, f32(-2)), f32(2))
        weights += weight * part * part
    if learn:
        for pair in range(size):
            # A count beyond the limit is believed once it has strayed that way twice running.
            mean = f32(scale) * level[pair]
            in_full = (counts[pair] - mean) / (mean + quantum)
            cut = in_full - deviations[pair] if trust[pair] * mean > 0 else f32(0)
            side = f32(cut > f32(1e-3)) - f32(cut < f32(-1e-3))
            again = side * f32(strayed[pair]) > 0
            gain = max(f32(1) / (f32(1) + visits[pair]), f32(0.7) if again else f32(0))
            gain = gain if trust[pair] * mean > 0 else f32(0)
            moved = means[pair] + gain * ((in_full if again else deviations[pair]) - means[pair])
            means[pair] = moved if abs(moved) > f32(1e-12) else f32(0)
            strayed[pair] = side
    sums[PAIRS, 0], sums[PAIRS, 1] = agreement, weights
    if kept >= 0:
        for kind in range(3):
            for term in range(2):
                covariance[kind, term] = kept * covariance[kind, term] + sums[kind, term]


@vector_kernel
def _measure_nodes(
    totals: Singles,
    tables: tuple[Singles, ...],
    axis: int,
    spread: float,
    learn: bool,
    sums: Floats,
) -> tuple[Singles, Singles]:
    """Update one side's means. Returns its factors in this period, and as they were foretold."""
    means, precisions = tables[axis], tables[PRECISIONS + axis]
    visits = tables[VISITS + axis]
    common = (total_of(totals[0]) + 1e-9) / (total_of(totals[1]) + 1e-9)
    now, foretold = np.empty_like(means), np.empty_like(means)
    agreement = weights = 0.0
    for node in range(len(means)):
        due = totals[1, node] * common
        deviation = (totals[0, node] - due) / (due + 1) if due > 0 else means[node]
        weight = (due / (1 + 0.05 * due)) ** 2
        agreement += weight * deviation * means[node]
        weights += weight
        now[node], foretold[node] = 1 + deviation, 1 + means[node]
        if learn and due > 0:
            rate = 1 / (1 + visits[node])
            means[node] += rate * (deviation - means[node])
            precisions[node] += rate * (due / (1 + spread * due) - precisions[node])
            visits[node] = min(visits[node] + 1, TURNS - 1)
    sums[axis, 0], sums[axis, 1] = agreement, weights
    return now, foretold
