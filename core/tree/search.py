"""Grow a tree by splitting leaves, then prune the splits that did not pay."""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from flowshift.core.arrays import Flags, Floats, Ids, Longs, kernel
from flowshift.core.grid import COLUMNS, ROWS, run_starts
from flowshift.core.tree.codes import saved_bits, subset_bits
from flowshift.core.tree.splits import best_cross, best_prefix


class Code(NamedTuple):
    """How a model prices a tree."""

    leaf_bits: Callable[[float, float], float]  # of a leaf's rate, from observed and expected
    subset_code: bool  # name a split's nodes as a subset, not with a bit each
    temperature: float = 1.0  # what the data's savings are divided by

    def split_bits(self, size: int, chosen: int) -> float:
        return 1 + (subset_bits(size, chosen) if self.subset_code else size)


@dataclass(eq=False)
class Tree:
    """A block, with the two that it is split into. Nodes and pairs are numbered as in the root."""

    nodes: tuple[Ids, Ids]  # rows, columns
    pairs: Longs
    observed: float
    expected: float
    children: "list[Tree]" = field(default_factory=list)
    split_bits: float = 0.0

    def walk(self) -> "Iterator[Tree]":
        """Parents come before their children."""
        waiting = [self]
        while waiting:
            tree = waiting.pop()
            yield tree
            waiting.extend(reversed(tree.children))

    def leaves(self) -> "list[Tree]":
        return [tree for tree in self.walk() if not tree.children]


class _Split(NamedTuple):
    bits: float  # net saving; for a cross, once both halves are split in their turn
    axis: int
    high: Flags


def grow_tree(
    shape: tuple[int, int],
    rows: Ids,
    columns: Ids,
    observed: Floats,
    expected: Floats,
    code: Code,
    *,
    background: float = 0.0,
    max_leaves: float = math.inf,
) -> Tree:
    """The tree that gives the shortest code found, best splits first."""
    search = _Search(shape, (rows, columns), observed, expected, background, code)
    everything = np.arange(shape[0], dtype=np.uint32), np.arange(shape[1], dtype=np.uint32)
    root = search.block(everything, np.arange(len(rows)))
    waiting: list[tuple[float, int, Tree, _Split]] = []
    arrival = count()
    unsplit, leaves = [root], 1
    while leaves < max_leaves:
        for leaf in unsplit:
            if split := search.best_split(leaf):
                heapq.heappush(waiting, (-split.bits, next(arrival), leaf, split))
        if not waiting:
            break
        _, _, leaf, split = heapq.heappop(waiting)
        search.divide(leaf, split)
        unsplit, leaves = leaf.children, leaves + 1
    _prune(root, code)
    return root


def _prune(root: Tree, code: Code) -> None:
    lengths: dict[Tree, float] = {}
    for tree in reversed(list(root.walk())):
        alone = 1 + code.leaf_bits(tree.observed, tree.expected)
        alone -= saved_bits(tree.observed, tree.expected) / code.temperature
        split = 1 + tree.split_bits + sum(lengths[child] for child in tree.children)
        if not tree.children or alone <= split:
            tree.children, tree.split_bits = [], 0.0
        lengths[tree] = split if tree.children else alone


@dataclass
class _Search:
    shape: tuple[int, int]
    ends: tuple[Ids, Ids]
    observed: Floats
    expected: Floats
    background: float
    code: Code

    def __post_init__(self) -> None:
        self._positions = np.empty(max(self.shape), np.uint32)

    def block(self, nodes: tuple[Ids, Ids], pairs: Longs) -> Tree:
        observed, expected = _sums(self.observed, self.expected, pairs)
        cells = len(nodes[ROWS]) * len(nodes[COLUMNS])
        return Tree(nodes, pairs, observed, expected + self.background * cells)

    def divide(self, leaf: Tree, split: _Split) -> None:
        axis, nodes = split.axis, leaf.nodes
        pair_is_high = split.high[self._local(leaf, axis)]
        for side, pairs in ((split.high, pair_is_high), (~split.high, ~pair_is_high)):
            half = nodes[axis][side]
            halves = (half, nodes[COLUMNS]) if axis == ROWS else (nodes[ROWS], half)
            leaf.children.append(self.block(halves, leaf.pairs[pairs]))
        leaf.split_bits = self.code.split_bits(len(split.high), len(leaf.children[0].nodes[axis]))

    def best_split(self, leaf: Tree) -> _Split | None:
        if leaf.observed <= 0 or leaf.expected <= 0:
            return None
        sizes = len(leaf.nodes[ROWS]), len(leaf.nodes[COLUMNS])
        ends = self._local(leaf, ROWS), self._local(leaf, COLUMNS)
        rate = leaf.observed / leaf.expected  # residuals are taken from the leaf's own rate
        observed, expected = self.observed[leaf.pairs], self.expected[leaf.pairs] * rate
        background = self.background * rate
        new_leaf = 2 + self.code.leaf_bits(leaf.observed / 2, leaf.expected / 2)

        def priced(axis: int, high: Flags, nats: float) -> _Split:
            chosen = int(np.count_nonzero(high))
            if not 0 < chosen < sizes[axis]:
                return _Split(-math.inf, axis, high)
            cost = self.code.split_bits(sizes[axis], chosen) + new_leaf
            return _Split(nats / math.log(2) / self.code.temperature - cost, axis, high)

        splits = []
        for axis in (ROWS, COLUMNS):
            totals = _totals(
                ends[axis], observed, expected, sizes[axis], background * sizes[1 - axis]
            )
            splits.append(priced(axis, *best_prefix(totals, self.code.subset_code)))
        best = max(splits, key=lambda split: split.bits)
        # Totals alone blur a block's edge with noise, which matters to a code that names nodes.
        if min(sizes) > 1 and (best.bits <= 0 or self.code.subset_code):
            grid = (*ends, run_starts(ends[ROWS]))
            singles = observed.astype(np.float32), expected.astype(np.float32)
            start = np.zeros(sizes[ROWS], np.float32)
            _, *sides = best_cross(grid, *singles, background, 0.0, start, sizes[COLUMNS], 5)
            rows, columns = sides[ROWS] > 0.5, sides[COLUMNS] > 0.5
            cross = priced(
                ROWS, rows, _cross_gain(*ends, observed, expected, background, rows, columns)
            )
            bits = cross.bits + priced(COLUMNS, columns, 0.0).bits
            best = cross._replace(bits=bits) if bits > best.bits else best
        return best if best.bits > 0 else None

    def _local(self, leaf: Tree, axis: int) -> Ids:
        return _renumber(self.ends[axis], leaf.pairs, leaf.nodes[axis], self._positions)


@kernel
def _totals(ends: Ids, observed: Floats, expected: Floats, size: int, background: float) -> Floats:
    totals = np.zeros((2, size))
    totals[1] = background
    for pair in range(len(ends)):
        totals[0, ends[pair]] += observed[pair]
        totals[1, ends[pair]] += expected[pair]
    return totals


@kernel
def _sums(observed: Floats, expected: Floats, pairs: Longs) -> tuple[float, float]:
    all_observed = all_expected = 0.0
    for pair in pairs:
        all_observed += observed[pair]
        all_expected += expected[pair]
    return all_observed, all_expected


@kernel
def _renumber(ends: Ids, pairs: Longs, nodes: Ids, positions: Ids) -> Ids:
    for position in range(len(nodes)):
        positions[nodes[position]] = position
    local = np.empty(len(pairs), np.uint32)
    for k in range(len(pairs)):
        local[k] = positions[ends[pairs[k]]]
    return local


@kernel
def _cross_gain(
    rows: Ids,
    columns: Ids,
    observed: Floats,
    expected: Floats,
    background: float,
    high_rows: Flags,
    high_columns: Flags,
) -> float:
    sums = np.zeros((2, 2, 2))
    for pair in range(len(rows)):
        row, column = int(high_rows[rows[pair]]), int(high_columns[columns[pair]])
        sums[row, column, 0] += observed[pair]
        sums[row, column, 1] += expected[pair]
    heights = len(high_rows) - high_rows.sum(), high_rows.sum()
    widths = len(high_columns) - high_columns.sum(), high_columns.sum()
    nats = 0.0
    for row in range(2):
        for column in range(2):
            count = sums[row, column, 0]
            due = sums[row, column, 1] + background * heights[row] * widths[column]
            if count > 0:
                nats += count * math.log(count / (due + 1e-9))
    return nats
