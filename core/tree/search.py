"""Grow a tree by splitting leaves, then prune the splits that did not pay."""

from typing import Any

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ids, Longs, kernel
from flowshift.core.data.grid import ROWS
from flowshift.core.tree.blocks import Block, best_split
from flowshift.core.tree.codes import poisson_bits, shape_bits, split_bits, spread_bits
from flowshift.core.tree.rate_tree import AXIS, FIRST_HALF, FIRST_LEAF, NODES, SEATS, Tree

TOTAL, SQUARES, CELLS = range(3)  # a block's sums


def grow_tree(
    shape: tuple[int, int], rows: Any, columns: Any, counts: Any, periods: int, max_leaves: int = 0
) -> Tree:
    """The tree with the shortest code found for counts that are summed over some periods.

    With `max_leaves`, it has only the splits that save most.
    """
    ends = rows.astype(np.uint32, copy=False), columns.astype(np.uint32, copy=False)
    whole = (*shape, *ends, counts.astype(np.float64, copy=False))
    blocks, seats, sums = _grow(whole, float(periods), max_leaves)
    blocks, totals, cells, complexity, bits, spread = _prune(blocks, sums, float(periods))
    return Tree(blocks, seats, *shape, totals, cells, complexity, bits, spread)


@kernel
def _grow(whole: Block, periods: float, max_leaves: int) -> tuple[Longs, Ids, Floats]:
    height, width, given_rows, given_columns, given_counts = whole
    # Two copies of the pairs, end to end. A block's halves take its place in the other copy.
    room = len(given_counts)
    rows, columns = np.empty(2 * room, np.uint32), np.empty(2 * room, np.uint32)
    counts, size = np.empty(2 * room), 0
    for pair in range(room):
        rows[size], columns[size] = given_rows[pair], given_columns[pair]
        counts[size] = given_counts[pair]
        size += given_counts[pair] > 0
    spans = [(height, width, 0, size)]  # each block's shape, and where its pairs are
    sums, seats = [(0.0, 0.0, 0.0)][:0], [0][:0]  # empty, but numba can tell their types
    # An offer is what a split would save, its block, axis, first seat, nodes and high nodes.
    offers, taken = [(0.0, 0, 0, 0, 0, 0)][:0], [(0, 0, 0, 0)][:0]
    while True:
        for number in range(len(sums), len(spans)):
            height, width, start, end = spans[number]
            block = height, width, rows[start:end], columns[start:end], counts[start:end]
            total, squares = _sums(block[-1])
            sums.append((total, squares, float(height * width)))
            if total > 0 and height * width > 1:
                bits, axis, high = best_split(block, total, squares, periods)
                if bits > 0:
                    first = len(seats)
                    offers.append((bits, number, axis, first, len(high), _seat(high, seats)))
        if not offers or len(taken) + 1 == max_leaves:
            break
        best = len(offers) - 1
        for other in range(len(offers) if max_leaves else 0):  # else all are taken, in any order
            if offers[other][0] > offers[best][0]:
                best = other
        _, number, axis, first, nodes, chosen = offers[best]
        offers[best] = offers[-1]
        offers.pop()
        taken.append((number, axis, first, nodes))
        height, width, start, end = spans[number]
        near, far = (rows, columns) if axis == ROWS else (columns, rows)
        to = start + room if start < room else start - room
        cut = _halve(near, far, counts, start, end, to, seats, first)
        for part, begin, stop in (chosen, to, cut), (nodes - chosen, cut, to + end - start):
            spans.append(
                (part, width, begin, stop) if axis == ROWS else (height, part, begin, stop)
            )

    blocks, all_sums = np.zeros((len(spans), 5), np.int64), np.empty((len(spans), 3))
    for order in range(len(taken)):
        number, axis, first, nodes = taken[order]
        blocks[number, FIRST_HALF], blocks[number, AXIS] = 2 * order + 1, axis
        blocks[number, SEATS], blocks[number, NODES] = first, nodes
    for number in range(len(spans)):
        all_sums[number, TOTAL], all_sums[number, SQUARES], all_sums[number, CELLS] = sums[number]
    all_seats = np.empty(len(seats), np.uint32)
    for seat in range(len(seats)):
        all_seats[seat] = seats[seat]
    return blocks, all_seats, all_sums


@kernel
def _sums(counts: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for pair in range(len(counts)):
        total += counts[pair]
        squares += counts[pair] * counts[pair]
    return total, squares


@kernel
def _seat(high: Flags, seats: list[int]) -> int:
    """Add a split's seats. Returns how many of its nodes are high."""
    chosen = 0
    for node in range(len(high)):
        seats.append(2 * chosen if high[node] else 2 * (node - chosen) + 1)
        chosen += high[node]
    return chosen


@kernel
def _halve(
    near: Ids, far: Ids, counts: Floats, start: int, end: int, to: int, seats: list[int], first: int
) -> int:
    """Copy a block's pairs in their order, the high half's first. Returns where that half ends."""
    cut = to + end - start
    for pair in range(np.uint64(start), np.uint64(end)):
        cut -= seats[first + near[pair]] & 1
    high, low = np.uint64(to), np.uint64(cut)
    for pair in range(np.uint64(start), np.uint64(end)):
        seat = seats[first + near[pair]]
        is_low = np.uint64(seat & 1)
        at = low if is_low else high
        high, low = high + np.uint64(1) - is_low, low + is_low
        near[at], far[at], counts[at] = seat >> 1, far[pair], counts[pair]
    return cut


@kernel
def _prune(
    blocks: Longs, sums: Floats, periods: float
) -> tuple[Longs, Floats, Floats, float, float, float]:
    """From the leaves up. A block cut off stays in `blocks`, but no walk reaches it."""
    size = len(blocks)
    complexity, splits, leaves = np.empty(size), np.zeros(size), np.ones(size, np.int64)
    for block in range(size - 1, -1, -1):
        complexity[block] = poisson_bits(sums[block, TOTAL], sums[block, CELLS] * periods)
        half = blocks[block, FIRST_HALF]
        if half:
            apart, below = complexity[half] + complexity[half + 1], leaves[half] + leaves[half + 1]
            price = split_bits(blocks[block, NODES]) + splits[half] + splits[half + 1]
            if apart + price + 2 * (below - 1) < complexity[block]:
                complexity[block], splits[block], leaves[block] = apart, price, below
            else:
                blocks[block, FIRST_HALF] = 0
    totals, cells, spread = np.empty(leaves[0]), np.empty(leaves[0]), 0.0
    is_reached = np.zeros(size, np.bool_)
    is_reached[0] = True
    for block in range(size):
        half = blocks[block, FIRST_HALF]
        leaf = blocks[block, FIRST_LEAF]
        if is_reached[block] and half:
            is_reached[half] = is_reached[half + 1] = True
            blocks[half, FIRST_LEAF], blocks[half + 1, FIRST_LEAF] = leaf, leaf + leaves[half]
        elif is_reached[block]:
            totals[leaf], cells[leaf] = sums[block, TOTAL], sums[block, CELLS]
            spread += spread_bits(totals[leaf], sums[block, SQUARES], cells[leaf])
    return blocks, totals, cells, complexity[0], splits[0] + shape_bits(leaves[0]), spread
