"""One step of the search: a block's best split, and the halves that it gives."""

import math

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ids, Singles, kernel
from flowshift.core.data.grid import ROWS, run_starts
from flowshift.core.tree.codes import saved_bits, split_bits
from flowshift.core.tree.splits import best_cross, best_prefix

# Height and width; each pair's row and column within the block, its observed and expected count;
# and the block's observed and expected total, the latter with its background.
Block = tuple[int, int, Ids, Ids, Floats, Floats, float, float]


@kernel
def block_of(
    height: int,
    width: int,
    rows: Ids,
    columns: Ids,
    observed: Floats,
    expected: Floats,
    background: float,
) -> Block:
    all_observed = all_expected = 0.0
    for pair in range(len(rows)):
        all_observed += observed[pair]
        all_expected += expected[pair]
    all_expected += background * (height * width)
    return height, width, rows, columns, observed, expected, all_observed, all_expected


@kernel
def halves(block: Block, axis: int, high: Flags, background: float) -> tuple[Block, Block]:
    """The block of the `high` nodes, and that of the rest. Pairs keep their order."""
    height, width, rows, columns, observed, expected, _, _ = block
    places, chosen = np.empty(len(high), np.uint32), 0
    for node in range(len(high)):
        places[node] = chosen if high[node] else node - chosen
        chosen += high[node]
    ends, others = (rows, columns) if axis == ROWS else (columns, rows)
    cut = 0
    for pair in range(len(ends)):
        cut += high[ends[pair]]
    near, far = np.empty_like(ends), np.empty_like(ends)
    seen, due = np.empty_like(observed), np.empty_like(observed)
    first, second = np.uint64(0), np.uint64(cut)
    for pair in range(len(ends)):
        is_high = np.uint64(high[ends[pair]])
        to = first if is_high else second
        first, second = first + is_high, second + np.uint64(1) - is_high
        near[to], far[to] = places[ends[pair]], others[pair]
        seen[to], due[to] = observed[pair], expected[pair]
    rows, columns = (near, far) if axis == ROWS else (far, near)
    one = (chosen, width) if axis == ROWS else (height, chosen)
    two = (height - chosen, width) if axis == ROWS else (height, width - chosen)
    return (
        block_of(*one, rows[:cut], columns[:cut], seen[:cut], due[:cut], background),
        block_of(*two, rows[cut:], columns[cut:], seen[cut:], due[cut:], background),
    )


@kernel
def best_split(
    block: Block, background: float, leaf_bits: float, subset_code: bool, temperature: float
) -> tuple[float, int, Flags]:
    """The bits saved, the axis and the nodes on the high side. The block must hold some flow.

    `leaf_bits` is the price of one more rate. A cross counts what it saves once both its halves
    are split in their turn.
    """
    height, width, rows, columns, observed, expected, all_observed, all_expected = block
    rate = all_observed / all_expected  # residuals are taken from the block's own rate
    background *= rate
    new_leaf, bits_a_nat = 2 + leaf_bits, 1 / math.log(2) / temperature
    best, best_axis, best_high = -np.inf, 0, np.zeros(0, np.bool_)
    for axis in range(2):
        ends, size, across = (rows, height, width) if axis == ROWS else (columns, width, height)
        if size > 1:
            totals = _totals(ends, observed, expected, rate, size, background * across)
            high, nats = best_prefix(totals, subset_code)
            bits = nats * bits_a_nat - _price(high, subset_code) - new_leaf
            if bits > best:
                best, best_axis, best_high = bits, axis, high
    # Totals alone blur a block's edge with noise, which matters to a code that names nodes.
    if min(height, width) == 1 or (best > 0 and not subset_code):
        return best, best_axis, best_high
    if not subset_code and not _could_save(
        block, rate, background, (height + width + 2 + 2 * new_leaf) * temperature
    ):
        return best, best_axis, best_high
    seen, due = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        seen[pair], due[pair] = observed[pair], expected[pair] * rate
    grid, start = (rows, columns, run_starts(rows)), np.zeros(height, np.float32)
    rounds = int(np.int64(5))  # for a literal, numba would compile `best_cross` once more
    row_sides, column_sides = best_cross(grid, seen, due, background, 0.0, start, width, rounds)[2:]
    high_rows, high_columns = _likelier(row_sides), _likelier(column_sides)
    bits = _cross_gain(block, rate, background, high_rows, high_columns) * bits_a_nat
    bits -= _price(high_rows, subset_code) + _price(high_columns, subset_code) + 2 * new_leaf
    return (bits, ROWS, high_rows) if bits > best else (best, best_axis, best_high)


@kernel
def count_of(flags: Flags) -> int:
    count = 0
    for index in range(len(flags)):
        count += flags[index]
    return count


@kernel
def _likelier(chances: Singles) -> Flags:
    flags = np.empty(len(chances), np.bool_)
    for node in range(len(chances)):
        flags[node] = chances[node] > 0.5
    return flags


@kernel
def _price(high: Flags, subset_code: bool) -> float:
    chosen = count_of(high)
    return split_bits(len(high), chosen, subset_code) if 0 < chosen < len(high) else np.inf


@kernel
def _totals(
    ends: Ids, observed: Floats, expected: Floats, rate: float, size: int, background: float
) -> Floats:
    totals = np.zeros((2, size))
    totals[1] = background
    for pair in range(len(ends)):
        totals[0, ends[pair]] += observed[pair]
        totals[1, ends[pair]] += expected[pair] * rate
    return totals


@kernel
def _could_save(block: Block, rate: float, background: float, bits: float) -> bool:
    """Whether a rate for every cell would save this much. If not, no split can."""
    height, width, _, _, observed, expected, _, _ = block
    saved = saved_bits(0.0, background) * (height * width - len(observed))
    for pair in range(len(observed)):
        if saved > bits:
            break
        saved += saved_bits(observed[pair], expected[pair] * rate + background)
    return saved > bits


@kernel
def _cross_gain(
    block: Block, rate: float, background: float, high_rows: Flags, high_columns: Flags
) -> float:
    height, width, rows, columns, observed, expected, _, _ = block
    sums = np.zeros((2, 4))
    for pair in range(len(rows)):
        corner = 2 * high_rows[rows[pair]] + high_columns[columns[pair]]
        sums[0, corner] += observed[pair]
        sums[1, corner] += expected[pair] * rate
    heights = height - count_of(high_rows), count_of(high_rows)
    widths = width - count_of(high_columns), count_of(high_columns)
    nats = 0.0
    for corner in range(4):
        due = sums[1, corner] + background * heights[corner // 2] * widths[corner % 2]
        if sums[0, corner] > 0:
            nats += sums[0, corner] * math.log(sums[0, corner] / (due + 1e-9))
    return nats
