"""TREE as published: a segment is one tree of Poisson rates."""

import math
from typing import Any

import numpy as np

from flowshift.core.data.arrays import Floats, Ids, kernel
from flowshift.core.data.pair_table import PairTable
from flowshift.core.stream.calendar import Moment
from flowshift.core.stream.verdict import Change, Model, Verdict
from flowshift.core.tree.blocks import best_split, block_of, count_of, halves
from flowshift.core.tree.codes import (
    poisson_bits,
    rate_bits,
    saved_bits,
    shape_bits,
    split_bits,
    transition_bits,
)
from flowshift.core.tree.search import Code, Tree, grow_tree

NML = Code(rate_bits, subset_code=False)


def poisson_tree(
    shape: tuple[int, int],
    rows: Any,
    columns: Any,
    counts: Floats,
    periods: int,
    max_leaves: float = math.inf,
) -> Tree:
    """The tree of counts summed over some periods. A leaf's `expected` is its observations."""
    ends = rows.astype(np.uint32), columns.astype(np.uint32)
    nothing = np.zeros(len(counts))
    return grow_tree(
        shape, *ends, counts, nothing, NML, background=float(periods), max_leaves=max_leaves
    )


@kernel
def code_lengths(
    shape: tuple[int, int], rows: Ids, columns: Ids, counts: Floats, periods: float
) -> tuple[float, float]:
    """The stochastic complexity and the tree's own bits of `poisson_tree`, without building it."""
    waiting = [(-1, block_of(*shape, rows, columns, counts, np.zeros(len(counts)), periods))]
    # Each block's parent, its bits as a leaf and the bits of its split. Parents come first.
    found: list[tuple[int, float, float]] = []
    subset_code = bool(np.bool_(False))  # for a literal, numba would compile the search once more
    while waiting:
        parent, block = waiting.pop()
        total, cells = block[-2:]
        split = 0.0
        if total > 0:
            price = rate_bits(total / 2, cells / 2)
            bits, axis, high = best_split(block, periods, price, subset_code, 1.0)
            if bits > 0:
                split = split_bits(len(high), count_of(high), subset_code)
                for half in halves(block, axis, high, periods):
                    waiting.append((len(found), half))
        found.append((parent, poisson_bits(total, cells), split))
    # The pruned subtrees' sums, each added to its parent's; the last row takes the root's.
    below = np.zeros((len(found) + 1, 3))
    for index in range(len(found) - 1, -1, -1):
        parent, alone, split = found[index]
        complexity, splits, leaves = below[index, 0], below[index, 1] + split, below[index, 2]
        if not split or 1 + alone <= complexity + splits + 2 * leaves - 1:
            complexity, splits, leaves = alone, 0.0, 1.0
        below[parent, 0] += complexity
        below[parent, 1] += splits
        below[parent, 2] += leaves
    return below[-1, 0], below[-1, 1] + shape_bits(int(below[-1, 2]))


class PaperModel(Model):
    saved = ("periods", "changes", "complexity", "extent")

    def __init__(self, table: PairTable) -> None:
        self._table = table
        self.periods = 0  # in the open segment
        self.changes = 0
        self.complexity = 0.0  # of the open segment
        self.extent = [0, 0]  # the shape that it was worked out for

    @property
    def warm_up(self) -> float:
        return float(self.periods > 0)

    def judge(self, moment: Moment) -> Verdict:
        table = self._table
        shape = list(table.shape)
        if not table.pairs.size:
            self.periods += 1
            return Verdict(0.0)
        alone, tree_bits = self._lengths(table.counts(), 1)
        if not self.periods:
            self.periods, self.complexity, self.extent = 1, alone, shape
            return Verdict(0.0)
        if shape != self.extent or table.forgot:
            self.complexity, _ = self._lengths(table.segment_counts(without_last=1), self.periods)
            self.extent = shape
        joined, _ = self._lengths(table.segment_counts(), self.periods + 1)
        apart = self.complexity + alone + tree_bits
        score = joined - apart - transition_bits(self.changes, table.periods - 1)
        if score <= 0:
            self.periods, self.complexity = self.periods + 1, joined
            return Verdict(score)
        change = self._change(poisson_tree(table.shape, *table.grid[:2], table.counts(), 1))
        self.periods, self.complexity = 1, alone
        self.changes += 1
        return Verdict(score, change)

    def _lengths(self, counts: Floats, periods: int) -> tuple[float, float]:
        rows, columns, _ = self._table.grid
        return code_lengths(self._table.shape, rows, columns, counts, float(periods))

    def _change(self, tree: Tree) -> Change:
        """The new tree's leaves, against what the old segment held there."""
        observed = self._table.counts()
        expected = self._table.segment_counts(without_last=1) / self.periods

        def surprise(leaf: Tree) -> float:
            return saved_bits(leaf.observed + 0.5, expected[leaf.pairs].sum() + 0.5)

        moved = sorted(filter(surprise, tree.leaves()), key=surprise, reverse=True)
        evidence = (observed - expected) / np.sqrt(observed + expected + 1)
        return Change(1, moved or [tree], observed, expected, evidence)
