"""A tree of Poisson rates, as arrays that kernels can read and a detector can save."""

from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Floats, Ids, Longs, kernel
from flowshift.core.data.grid import ROWS
from flowshift.core.tree.codes import poisson_bits

# What `Tree.blocks` holds for each block.
FIRST_HALF, AXIS, SEATS, NODES, FIRST_LEAF = range(5)


class Tree(NamedTuple):
    """Blocks are numbered from the root, and a split's halves follow each other, high side first.

    Leaves have numbers of their own, in the order of a walk from the root.
    """

    # For each block: its first half, or 0 in a leaf; its split's axis, first seat and number of
    # nodes; and the first leaf within it.
    blocks: Longs
    seats: Ids  # for each node of a split: twice its place in its half, plus 1 in the second half
    height: int
    width: int
    totals: Floats  # of each leaf, over all periods
    cells: Floats
    complexity: float  # the bits of the counts that it was grown on
    bits: float  # of the tree itself
    spread: float  # the sum of its leaves' `spread_bits`

    def nodes(self, leaf: int) -> tuple[Ids, Ids]:
        """The leaf's rows and its columns."""
        nodes = [np.arange(size, dtype=np.uint32) for size in (self.height, self.width)]
        half, axis, start, size, _ = self.blocks[0].tolist()
        while half:
            side = int(self.blocks[half + 1, FIRST_LEAF] <= leaf)
            nodes[axis] = nodes[axis][self.seats[start : start + size] & 1 == side]
            half, axis, start, size, _ = self.blocks[half + side].tolist()
        return nodes[0], nodes[1]

    def place(self, rows: Ids, columns: Ids, leaves: Ids) -> None:
        """Give each pair that has a 0 in `leaves` its leaf's number, plus one."""
        _place(self.blocks, self.seats, rows, columns, leaves)


@kernel
def _place(blocks: Longs, seats: Ids, rows: Ids, columns: Ids, leaves: Ids) -> None:
    for pair in range(len(leaves)):
        if not leaves[pair]:
            block, row, column = 0, np.int64(rows[pair]), np.int64(columns[pair])
            while blocks[block, FIRST_HALF]:
                is_of_rows = blocks[block, AXIS] == ROWS
                seat = np.int64(seats[blocks[block, SEATS] + (row if is_of_rows else column)])
                row, column = (seat >> 1, column) if is_of_rows else (row, seat >> 1)
                block = blocks[block, FIRST_HALF] + (seat & 1)
            leaves[pair] = blocks[block, FIRST_LEAF] + 1


@kernel
def complexity_of(totals: Floats, cells: Floats, periods: float) -> float:
    """The stochastic complexity of leaves with these totals."""
    bits = 0.0
    for leaf in range(len(totals)):
        bits += poisson_bits(totals[leaf], cells[leaf] * periods)
    return bits
