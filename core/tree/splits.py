"""Two ways to split a block: one axis by its totals, or both axes at once.

A block is a list of pairs with observed and expected counts. Every cell, listed or not, is
expected to hold `background` more.
"""

import math

import numpy as np

from flowshift.core.arrays import Flags, Floats, Ids, Singles, kernel, vector_kernel

TIE = 1e-5  # nodes whose rates are this close stay together, so their order cannot matter


@kernel
def best_prefix(observed: Floats, expected: Floats, subset_code: bool) -> tuple[Flags, float]:
    """The nodes on the high side of the best split by totals, and the nats that it saves.

    The best split is always a prefix of the nodes sorted by observed over expected. With
    `subset_code`, lopsided splits are favoured by what they save on naming their nodes.
    """
    size = len(observed)
    all_observed, all_expected = observed.sum(), expected.sum()
    high = np.zeros(size, np.bool_)
    if all_observed <= 0 or all_expected <= 0:
        return high, 0.0
    # The small prior puts nodes without flows in the middle.
    prior = 1e-9 * all_expected / size
    rates = (observed + prior * all_observed / all_expected) / (expected + prior)
    order = np.argsort(-rates)
    whole = _fit(all_observed, all_expected)
    best_net, best_gain, best_count = -np.inf, 0.0, 0
    seen_observed = seen_expected = naming = 0.0
    for count in range(1, size):
        node = order[count - 1]
        seen_observed += observed[node]
        seen_expected += expected[node]
        if subset_code:
            naming += math.log((size - count + 1) / count)
        if rates[node] - rates[order[count]] <= TIE * rates[node]:
            continue
        rest = _fit(all_observed - seen_observed, all_expected - seen_expected + prior)
        gain = _fit(seen_observed, seen_expected + prior) + rest - whole
        if gain - naming > best_net:
            best_net, best_gain, best_count = gain - naming, gain, count
    for rank in range(best_count):
        high[order[rank]] = True
    return high, best_gain


@kernel
def _fit(observed: float, expected: float) -> float:
    return observed * math.log(observed / expected) if observed > 0 and expected > 0 else 0.0


@vector_kernel
def node_totals(
    own: Ids, observed: Singles, expected: Singles, size: int, background: float
) -> Floats:
    """Each node's observed total, expected total and squared standard residuals."""
    totals = np.zeros((3, size))
    for pair in range(len(own)):
        excess = observed[pair] - expected[pair]
        totals[0, own[pair]] += observed[pair]
        totals[1, own[pair]] += expected[pair]
        totals[2, own[pair]] += excess * excess / (expected[pair] + np.float32(1))
    totals[1] += background
    return totals


@vector_kernel
def _project(
    own: Ids, other: Ids, values: Singles, vector: Floats, size: int, shift: float
) -> Floats:
    result = np.full(size, shift * vector.sum())
    for pair in range(len(own)):
        result[own[pair]] += values[pair] * vector[other[pair]]
    norm = math.sqrt((result * result).sum())
    return result / norm if norm > 0 else result


@vector_kernel
def leading_direction(
    rows: Ids,
    columns: Ids,
    observed: Singles,
    expected: Singles,
    background: float,
    row_start: Floats,
    width: int,
    rounds: int,
) -> tuple[Floats, Floats]:
    """Power iteration towards the leading singular vectors of the standard residuals."""
    residuals = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        spread = np.sqrt(expected[pair] + np.float32(background + 0.5))
        residuals[pair] = (observed[pair] - expected[pair]) / spread
    shift = -background / math.sqrt(background + 0.5)
    by_row = row_start
    by_column = _project(columns, rows, residuals, by_row, width, shift)
    for _ in range(rounds):
        by_row = _project(rows, columns, residuals, by_column, len(row_start), shift)
        by_column = _project(columns, rows, residuals, by_row, width, shift)
    return by_row, by_column


@vector_kernel
def two_means(values: Floats) -> Floats:
    """1 for the values that cluster round the most extreme one, 0 for the rest."""
    top, bottom = values.max(), values.min()
    sign = 1.0 if top >= -bottom else -1.0
    cut = (max(top, -bottom) + sign * values.mean()) / 2
    total = sign * values.sum()
    for _ in range(4):
        above, count = 0.0, 0
        for value in values:
            if sign * value > cut:
                above += sign * value
                count += 1
        if count == 0 or count == len(values):
            break
        cut = (above / count + (total - above) / (len(values) - count)) / 2
    sides = np.empty(len(values))
    for node in range(len(values)):
        sides[node] = sign * values[node] > cut
    return sides


@vector_kernel
def _reassign(
    own: Ids,
    other: Ids,
    observed: Singles,
    expected: Singles,
    background: float,
    totals: Floats,
    sides: Floats,
    other_sides: Floats,
) -> tuple[float, float]:
    """Move each node towards the side whose two rates are nearer its own in KL divergence.

    Sides are probabilities, so a node that fits either costs nothing to place. Returns the nats
    that the four leaves save net of their rates, and the nats that the sides cost.
    """
    size = len(sides)
    parts = np.zeros((size, 2))
    for pair in range(len(own)):
        share = other_sides[other[pair]]
        parts[own[pair], 0] += share * observed[pair]
        parts[own[pair], 1] += share * expected[pair]
    parts[:, 1] += background * other_sides.sum()
    all_observed, all_expected = totals[0].sum(), totals[1].sum()
    band_observed, band_expected = parts[:, 0].sum(), parts[:, 1].sum()
    usual = (all_observed + 1) / (all_expected + 1)
    rates, logs = np.empty(4), np.empty(4)
    saved = placing = 0.0
    for step in range(3):
        o11 = e11 = o1 = e1 = 0.0
        for node in range(size):
            o11 += sides[node] * parts[node, 0]
            e11 += sides[node] * parts[node, 1]
            o1 += sides[node] * totals[0, node]
            e1 += sides[node] * totals[1, node]
        leaf_observed = (
            o11,
            o1 - o11,
            band_observed - o11,
            all_observed - band_observed - o1 + o11,
        )
        leaf_expected = (
            e11,
            e1 - e11,
            band_expected - e11,
            all_expected - band_expected - e1 + e11,
        )
        saved = all_expected * usual - all_observed * math.log(usual)
        for leaf in range(4):
            count, due = max(leaf_observed[leaf], 0.0), max(leaf_expected[leaf], 0.0)
            rates[leaf] = (count + usual) / (due + 1)
            logs[leaf] = math.log(rates[leaf])
            saved += count * logs[leaf] - due * rates[leaf]
        saved -= 0.5 * math.log(1 + max(e11, 0.0))
        if step == 2:
            break
        share = (sides.sum() + 0.5) / (size + 1)
        prior = math.log(share / (1 - share))
        placing = -size * math.log(1 - share)
        for node in range(size):
            evidence = (
                parts[node, 0] * (logs[0] - logs[2])
                - parts[node, 1] * (rates[0] - rates[2])
                + (totals[0, node] - parts[node, 0]) * (logs[1] - logs[3])
                - (totals[1, node] - parts[node, 1]) * (rates[1] - rates[3])
            )
            odds = min(max(evidence + prior, -30.0), 30.0)
            sides[node] = 1 / (1 + math.exp(-odds))
            if step == 1:
                placing += sides[node] * (odds - prior) - odds + math.log(sides[node])
    return saved, placing


@kernel
def cross_split(
    rows: Ids,
    columns: Ids,
    observed: Singles,
    expected: Singles,
    background: float,
    row_totals: Floats,
    column_totals: Floats,
    row_sides: Floats,
    column_sides: Floats,
    rounds: int,
) -> float:
    """Refine a split of both axes in place. Returns the nats saved, net of describing it.

    This finds a checkerboard, whose totals are flat.
    """
    saved = row_cost = column_cost = 0.0
    for _ in range(rounds):
        _, row_cost = _reassign(
            rows, columns, observed, expected, background, row_totals, row_sides, column_sides
        )
        saved, column_cost = _reassign(
            columns, rows, observed, expected, background, column_totals, column_sides, row_sides
        )
    return saved - row_cost - column_cost
