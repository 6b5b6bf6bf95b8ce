"""Grow a tree by splitting leaves, then prune the splits that did not pay."""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ids, Longs
from flowshift.core.data.grid import COLUMNS, ROWS
from flowshift.core.tree.blocks import Block, best_split, block_of, count_of, halves
from flowshift.core.tree.codes import saved_bits, split_bits


class Code(NamedTuple):
    """How a model prices a tree."""

    leaf_bits: Callable[[float, float], float]  # of a leaf's rate, from observed and expected
    subset_code: bool  # name a split's nodes as a subset, not with a bit each
    temperature: float = 1.0  # what the data's savings are divided by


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
    whole = block_of(*shape, rows, columns, observed, expected, background)
    everything = np.arange(shape[0], dtype=np.uint32), np.arange(shape[1], dtype=np.uint32)
    root = Tree(everything, np.arange(len(rows)), *whole[-2:])
    waiting: list[tuple[float, int, Tree, Block, int, Flags]] = []
    arrival = count()
    unsplit, leaves = [(root, whole)], 1
    while leaves < max_leaves:
        for leaf, block in unsplit:
            if leaf.observed > 0 and leaf.expected > 0:
                price = float(code.leaf_bits(leaf.observed / 2, leaf.expected / 2))
                bits, axis, high = best_split(
                    block, background, price, code.subset_code, float(code.temperature)
                )
                if bits > 0:
                    heapq.heappush(waiting, (-bits, next(arrival), leaf, block, axis, high))
        if not waiting:
            break
        _, _, leaf, block, axis, high = heapq.heappop(waiting)
        parts = halves(block, axis, high, background)
        pair_is_high = high[block[2:4][axis]]
        for side, pairs, part in zip(
            (high, ~high), (pair_is_high, ~pair_is_high), parts, strict=True
        ):
            half = leaf.nodes[axis][side]
            nodes = (half, leaf.nodes[COLUMNS]) if axis == ROWS else (leaf.nodes[ROWS], half)
            leaf.children.append(Tree(nodes, leaf.pairs[pairs], *part[-2:]))
        leaf.split_bits = split_bits(len(high), count_of(high), code.subset_code)
        unsplit, leaves = list(zip(leaf.children, parts, strict=True)), leaves + 1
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
