"""Evidence that some senders have changed how they share their flows among receivers."""

import math

import numpy as np

from flowshift.core.arrays import Floats, Ids, Singles, vector_kernel
from flowshift.core.departures.noise import f32
from flowshift.core.tree.splits import cross_split, leading_direction, node_totals, two_means


@vector_kernel
def block_bits(
    rows: Ids, columns: Ids, observed: Singles, expected: Singles, start: Floats, width: int
) -> tuple[float, Floats]:
    """The net bits saved by the best four-leaf tree found, and the rows' leading direction.

    `start` is the direction of an earlier search, or zero.
    """
    by_row = node_totals(rows, observed, expected, len(start), 0.0)
    by_column = node_totals(columns, observed, expected, width, 0.0)
    loudest = np.zeros(len(start))
    for row in range(len(start)):
        lean = by_row[0, row] - by_row[1, row]
        loudest[row] = by_row[2, row] ** 4 * (1 if lean > 0 else -1)
    norm = math.sqrt((loudest * loudest).sum())
    if not norm > 0:
        return 0.0, start
    guess = start + loudest * ((0.5 if (start * loudest).sum() > 0 else -0.5) / norm)
    direction, across = leading_direction(rows, columns, observed, expected, 0.0, guess, width, 2)
    row_sides, column_sides = two_means(direction), two_means(across)
    nats = cross_split(
        rows, columns, observed, expected, 0.0, by_row, by_column, row_sides, column_sides, 2
    )
    return nats / math.log(2), direction


@vector_kernel
def build_up(
    observed: Singles,
    expected: Singles,
    built_observed: Singles,
    built_expected: Singles,
    fade: float,
    stretch: float,
) -> tuple[Singles, Singles]:
    """The faded sums with this period added, stretched so that variance equals mean again."""
    all_observed, all_expected = np.empty_like(observed), np.empty_like(expected)
    for pair in range(len(observed)):
        all_observed[pair] = f32(stretch) * (f32(fade) * built_observed[pair] + observed[pair])
        all_expected[pair] = f32(stretch) * (f32(fade) * built_expected[pair] + expected[pair])
    return all_observed, all_expected


@vector_kernel
def keep_building(
    observed: Singles,
    expected: Singles,
    built_observed: Singles,
    built_expected: Singles,
    fade: float,
) -> float:
    """Add the period to the faded sums. Returns how far it leans the way that they did."""
    agreement = now = before = f32(0)
    for pair in range(len(observed)):
        weight = f32(1) / (expected[pair] + f32(1))
        excess, built = observed[pair] - expected[pair], built_observed[pair] - built_expected[pair]
        agreement += weight * excess * built
        now += weight * excess * excess
        before += weight * built * built
        built_observed[pair] = f32(fade) * built_observed[pair] + observed[pair]
        built_expected[pair] = f32(fade) * built_expected[pair] + expected[pair]
    return float(agreement / np.sqrt((now + f32(100)) * (before + f32(100))))
