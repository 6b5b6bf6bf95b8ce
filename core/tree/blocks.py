"""One step of the search: the best split of a block of Poisson counts."""

import math

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ids, Singles, kernel
from flowshift.core.data.grid import ROWS, run_starts
from flowshift.core.tree.codes import pearson, rate_bits, saved_bits, split_bits
from flowshift.core.tree.splits import best_cross, best_prefix, fit

BITS_A_NAT = 1 / math.log(2)

# Height and width, and each pair's row and column within the block and its count.
Block = tuple[int, int, Ids, Ids, Floats]


@kernel
def best_split(
    block: Block, total: float, squares: float, periods: float
) -> tuple[float, int, Flags]:
    """The bits saved, which are 0 if no split pays, the axis and the nodes on the high side.

    A cross counts what it saves once both its halves are split in their turn.
    """
    height, width, rows, columns, counts = block
    cells = height * width
    new_leaf = 2 + rate_bits(total / 2, cells * periods / 2)
    # Pearson's statistic is never less than the nats that a split saves, and needs no sort.
    most = pearson(total, squares, cells) * BITS_A_NAT
    best, best_axis, best_high = 0.0, 0, np.empty(0, np.bool_)
    for axis in range(2):
        ends, size = (rows, height) if axis == ROWS else (columns, width)
        price = split_bits(size) + new_leaf
        if size > 1 and most > price + best:
            totals, power = np.zeros(size), 0.0
            for pair in range(len(ends)):
                totals[ends[pair]] += counts[pair]
            for node in range(size):
                power += totals[node] ** 2
            if pearson(total, power, size) * BITS_A_NAT > price + best:
                high, nats = best_prefix(totals)
                if nats > 0 and nats * BITS_A_NAT - price > best:
                    best, best_axis, best_high = nats * BITS_A_NAT - price, axis, high
    price = split_bits(height) + split_bits(width) + 2 * new_leaf
    if best > 0 or min(height, width) == 1 or most <= price:
        return best, best_axis, best_high
    high, nats = _best_cross(block, total / cells, price / BITS_A_NAT)
    return max(nats * BITS_A_NAT - price, 0.0), ROWS, high


@kernel
def _best_cross(block: Block, rate: float, price: float) -> tuple[Flags, float]:
    """Its high rows and the nats that it saves, unless it is plain that they are under `price`."""
    height, width, rows, columns, counts = block
    most = rate * (height * width - len(counts))  # that a rate for every cell would save
    for pair in range(len(counts)):
        if most > price:
            break
        most += saved_bits(counts[pair], rate) / BITS_A_NAT
    if most <= price:
        return np.empty(0, np.bool_), 0.0
    seen, nothing = np.empty(len(rows), np.float32), np.zeros(len(rows), np.float32)
    for pair in range(len(rows)):
        seen[pair] = counts[pair]
    grid, start = (rows, columns, run_starts(rows)), np.zeros(height, np.float32)
    rounds = int(np.int64(5))  # for a literal, numba would compile `best_cross` once more
    row_sides, column_sides = best_cross(grid, seen, nothing, rate, 0.0, start, width, rounds)[2:]
    (high_rows, tall), (high_columns, wide) = _likelier(row_sides), _likelier(column_sides)
    if not (0 < tall < height and 0 < wide < width):
        return high_rows, 0.0
    totals = np.zeros(4)
    for pair in range(len(rows)):
        totals[2 * high_rows[rows[pair]] + high_columns[columns[pair]]] += counts[pair]
    nats = -fit(rate * height * width, height * width)
    for corner in range(4):
        cells = (tall if corner // 2 else height - tall) * (wide if corner % 2 else width - wide)
        nats += fit(totals[corner], cells)
    return high_rows, nats


@kernel
def _likelier(chances: Singles) -> tuple[Flags, int]:
    flags, count = np.empty(len(chances), np.bool_), 0
    for node in range(len(chances)):
        flags[node] = chances[node] > 0.5
        count += flags[node]
    return flags, count
