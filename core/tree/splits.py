"""Two ways to split a block: one axis by its totals, or both axes at once.

For the second, a block is a list of pairs with observed and expected counts. Every cell, listed or
not, is expected to hold `background` more.
"""

import math

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Singles, f32, kernel, vector_kernel
from flowshift.core.data.grid import (
    COLUMNS,
    ROWS,
    Grid,
    add_products,
    add_two_products,
    node_totals,
    plus,
    total_of,
)

TIE = 1e-5  # nodes whose totals are this close stay together, so their order cannot matter
HOPELESS = -8.0  # nats; a cross that is still this far from paying is not refined
# Nor is one whose squared singular value is under this share of the largest that noise gives,
# unless it is over this many times the nats that name its nodes: a small block may still pay.
LIKE_NOISE, WIDE = 0.9, 4.0


@kernel
def best_prefix(totals: Floats) -> tuple[Flags, float]:
    """The nodes on the high side of the best split by totals, and the nats that it saves.

    The best split is always a prefix of the sorted nodes.
    """
    size, ordered, total = len(totals), np.sort(totals), 0.0
    for node in range(size):
        total += ordered[node]
    best, cut, low, whole = 0.0, np.inf, 0.0, fit(total, size)
    for count in range(1, size):
        low += ordered[count - 1]
        if ordered[count] - ordered[count - 1] > TIE * ordered[count]:
            nats = fit(low, count) + fit(total - low, size - count) - whole
            if nats > best:
                best, cut = nats, ordered[count]
    high = np.empty(size, np.bool_)
    for node in range(size):
        high[node] = totals[node] >= cut
    return high, best


@kernel
def fit(total: float, cells: int) -> float:
    """The part of a Poisson leaf's log likelihood that a split changes."""
    return total * math.log(total / cells) if total > 0 else 0.0


@vector_kernel
def best_cross(
    grid: Grid,
    observed: Singles,
    expected: Singles,
    background: float,
    curve: float,
    direction: Singles,
    width: int,
    rounds: int,
) -> tuple[float, float, Singles, Singles]:
    """Split both axes at once, which finds a checkerboard although its totals are flat.

    Starts from the leading singular vectors of the standard residuals. `direction`, one entry for
    each row, is a guess at one of them or zero, and is improved in place. Returns the nats saved
    net of describing the split, as much of that as one whole row or column would save alone, and
    each row's and column's chance of being on its far side.
    """
    height = len(direction)
    residuals = np.empty(len(observed), np.float32)
    floor = f32(background + 0.5)
    for pair in range(len(observed)):
        residuals[pair] = (observed[pair] - expected[pair]) / np.sqrt(expected[pair] + floor)
    row_totals = node_totals(grid, ROWS, height, observed, expected)
    for row in range(height):
        row_totals[1, row] += background * width
    power = _lean_to_loud_rows(grid, residuals, row_totals, direction)
    shift = -background / math.sqrt(floor)
    across = np.empty(width, np.float32)
    squares = _project(grid, COLUMNS, residuals, shift, direction, across)
    for _ in range(rounds):
        _project(grid, ROWS, residuals, shift, across, direction)
        squares = _project(grid, COLUMNS, residuals, shift, direction, across)
    rows, columns = _two_means(direction), _two_means(across)
    naming = _naming(rows) + _naming(columns)
    noise = power * (1 / math.sqrt(height) + 1 / math.sqrt(width)) ** 2
    if squares < min(LIKE_NOISE * noise, WIDE * naming):
        return HOPELESS, 0.0, rows, columns
    column_totals = node_totals(grid, COLUMNS, width, observed, expected)
    for column in range(width):
        column_totals[1, column] += background * height
    net = row_cost = cost = alone = 0.0
    for _ in range(rounds + 2):
        _, row_cost = _reassign(
            grid, ROWS, observed, expected, background, curve, row_totals, rows, columns
        )
        saved, cost = _reassign(
            grid, COLUMNS, observed, expected, background, curve, column_totals, columns, rows
        )
        net, earlier = saved - row_cost - cost, net
        if net < HOPELESS or abs(net - earlier) < 0.02 * abs(net):
            break
    if net > 0:
        for totals, sides, named in (row_totals, rows, row_cost), (column_totals, columns, cost):
            saved = _fit_leaves(
                totals, np.zeros_like(totals), sides, curve, np.empty(4), np.empty(4)
            )
            alone = max(alone, min(saved - named, _loudest(totals, curve)))
    return net, alone, rows, columns


@vector_kernel
def _loudest(totals: Singles, curve: float) -> float:
    """The most nats that a rate of its own saves for one node."""
    most = 0.0
    for node in range(totals.shape[1]):
        first, second = _natural((totals[0, node] + 1) / (totals[1, node] + 1), curve)
        most = max(most, totals[0, node] * first - totals[1, node] * second)
    return most


@vector_kernel
def _lean_to_loud_rows(
    grid: Grid, residuals: Singles, totals: Singles, direction: Singles
) -> float:
    """Mix in the rows with the largest residuals, so that a small block is soon found.

    Returns the residuals' sum of squares.
    """
    loud = np.zeros(len(direction), np.float32)
    rows, _, starts = grid
    for run in range(len(starts) - 1):
        total = 0.0
        for pair in range(starts[run], starts[run + 1]):
            total = plus(total, residuals[pair] * residuals[pair])
        loud[rows[starts[run]]] += total
    loudest, power = f32(1e-20), total_of(loud)
    for row in range(len(loud)):
        loudest = max(loudest, loud[row])
    squares = agreement = 0.0
    for row in range(len(loud)):
        share = loud[row] / loudest
        share *= share if share > f32(1e-3) else f32(0)  # subnormal numbers are very slow
        # The uneven factor keeps a perfectly symmetric block from cancelling its own start.
        share *= share * (f32(1) + f32(1e-4) / f32(1 + row))
        loud[row] = share if totals[0, row] > totals[1, row] else -share
        squares = plus(squares, loud[row] * loud[row])
        agreement = plus(agreement, loud[row] * direction[row])
    step = f32((0.5 if agreement >= 0 else -0.5) / math.sqrt(squares + 1e-20))
    for row in range(len(loud)):
        direction[row] += step * loud[row]
    return power


@vector_kernel
def _project(
    grid: Grid, axis: int, residuals: Singles, shift: float, vector: Singles, result: Singles
) -> float:
    """Returns the square of the result's length, which is then made 1."""
    result[:] = shift * total_of(vector)
    add_products(grid, axis, residuals, vector, result)
    squares = 0.0
    for node in range(len(result)):
        squares = plus(squares, result[node] * result[node])
    shrink = f32(1 / math.sqrt(squares + 1e-30))
    for node in range(len(result)):
        result[node] *= shrink
    return squares


@vector_kernel
def _naming(sides: Singles) -> float:
    share = (total_of(sides) + 0.5) / (len(sides) + 1)
    return -len(sides) * (share * math.log(share) + (1 - share) * math.log(1 - share))


@vector_kernel
def _two_means(values: Singles) -> Singles:
    """1 for the values that cluster round the most extreme one, 0 for the rest."""
    size, top, bottom = len(values), values[0], values[0]
    for node in range(size):
        top, bottom = max(top, values[node]), min(bottom, values[node])
    sign = f32(1) if top >= -bottom else f32(-1)
    total = float(sign) * total_of(values)
    cut = (max(top, -bottom) + total / size) / 2
    sides = np.empty(size, np.float32)
    for _ in range(5):
        above = count = 0.0
        for node in range(size):
            sides[node] = sign * values[node] > f32(cut)
            above = plus(above, sides[node] * sign * values[node])
            count = plus(count, sides[node])
        if count == 0 or count == size:
            break
        cut = (above / count + (total - above) / (size - count)) / 2
    return sides


@vector_kernel
def _natural(rate: float, curve: float) -> tuple[float, float]:
    """A rate's log likelihood is `observed * first - expected * second`.

    `curve` is the share of the variance that grows with the square of the mean: 0 for Poisson.
    """
    if curve < 0.01:
        return math.log(rate), rate - 1
    bend = math.log1p(curve * (rate - 1))
    return (math.log(rate) - bend) / (1 - curve), bend / curve


@vector_kernel
def _reassign(
    grid: Grid,
    axis: int,
    observed: Singles,
    expected: Singles,
    background: float,
    curve: float,
    totals: Singles,
    sides: Singles,
    other_sides: Singles,
) -> tuple[float, float]:
    """Move each node towards the side whose two rates are nearer its own in KL divergence.

    Sides are chances, so a node that fits either costs nothing to place. Returns the nats that
    the four leaves save, and the nats that the sides cost.
    """
    size = len(sides)
    far = np.zeros((2, size), np.float32)  # totals on the far side of the other axis
    far[1] = background * total_of(other_sides)
    add_two_products(grid, axis, observed, expected, other_sides, far)
    first, second = np.empty(4), np.empty(4)
    placing = 0.0
    for _ in range(2):
        _fit_leaves(totals, far, sides, curve, first, second)
        share = (total_of(sides) + 0.5) / (size + 1)
        prior = math.log(share / (1 - share))
        placing, product = -size * math.log(1 - share), 1.0
        for node in range(size):
            evidence = (
                far[0, node] * (first[0] - first[2])
                - far[1, node] * (second[0] - second[2])
                + (totals[0, node] - far[0, node]) * (first[1] - first[3])
                - (totals[1, node] - far[1, node]) * (second[1] - second[3])
            )
            odds = min(max(evidence + prior, -20.0), 20.0)
            chance = 1 / (1 + np.float64(np.exp(f32(-odds))))
            sides[node] = chance
            placing += chance * (odds - prior) - odds
            product *= chance  # one logarithm serves many nodes
            if product < 1e-280:
                placing, product = placing + math.log(product), 1.0
        placing += math.log(product)
    return _fit_leaves(totals, far, sides, curve, first, second), placing


@vector_kernel
def _fit_leaves(
    totals: Singles, far: Singles, sides: Singles, curve: float, first: Floats, second: Floats
) -> float:
    """Fill in the natural terms of the four leaves' rates, and return the nats that they save."""
    sums = np.empty((2, 4))
    for kind in range(2):
        both = side = other = everything = 0.0
        for node in range(len(sides)):
            both = plus(both, sides[node] * far[kind, node])
            side = plus(side, sides[node] * totals[kind, node])
            other = plus(other, far[kind, node])
            everything = plus(everything, totals[kind, node])
        sums[kind, 0], sums[kind, 1] = both, max(side - both, 0.0)
        sums[kind, 2], sums[kind, 3] = (
            max(other - both, 0.0),
            max(everything - other - side + both, 0.0),
        )
    usual = (sums[0].sum() + 1) / (sums[1].sum() + 1)
    usual_first, usual_second = _natural(usual, curve)
    saved = -0.5 * math.log(1 + sums[1, 0])
    for leaf in range(4):
        first[leaf], second[leaf] = _natural((sums[0, leaf] + usual) / (sums[1, leaf] + 1), curve)
        saved += sums[0, leaf] * (first[leaf] - usual_first)
        saved -= sums[1, leaf] * (second[leaf] - usual_second)
    return saved
