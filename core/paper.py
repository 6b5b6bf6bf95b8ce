"""TREE as published: a segment is one tree of Poisson rates."""

import math
from typing import Any

import numpy as np

from flowshift.core.arrays import Floats
from flowshift.core.calendar import Phase
from flowshift.core.ledger import Ledger
from flowshift.core.model import Change, Model, Verdict
from flowshift.core.tree.codes import (
    poisson_bits,
    rate_bits,
    saved_bits,
    shape_bits,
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


def stochastic_complexity(tree: Tree) -> float:
    return sum(poisson_bits(leaf.observed, leaf.expected) for leaf in tree.leaves())


def tree_bits(tree: Tree) -> float:
    return shape_bits(len(tree.leaves())) + sum(node.split_bits for node in tree.walk())


class PaperModel(Model):
    saved = ("periods", "changes", "complexity", "extent")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.periods = 0  # in the open segment
        self.changes = 0
        self.complexity = 0.0  # of the open segment
        self.extent = [0, 0]  # the shape that it was worked out for

    @property
    def warm_up(self) -> float:
        return float(self.periods > 0)

    def judge(self, phase: Phase | None) -> Verdict:
        ledger = self._ledger
        shape = list(ledger.shape)
        if not ledger.pairs.size:
            self.periods += 1
            return Verdict(0.0)
        alone = self._tree(ledger.counts(), 1)
        if not self.periods:
            self.periods, self.complexity, self.extent = 1, stochastic_complexity(alone), shape
            return Verdict(0.0)
        if shape != self.extent or ledger.forgot:
            before = self._tree(ledger.segment_counts(without_last=1), self.periods)
            self.complexity, self.extent = stochastic_complexity(before), shape
        joined = stochastic_complexity(self._tree(ledger.segment_counts(), self.periods + 1))
        apart = self.complexity + stochastic_complexity(alone) + tree_bits(alone)
        score = joined - apart - transition_bits(self.changes, ledger.periods - 1)
        if score <= 0:
            self.periods, self.complexity = self.periods + 1, joined
            return Verdict(score)
        change = self._change(alone)
        self.periods, self.complexity = 1, stochastic_complexity(alone)
        self.changes += 1
        return Verdict(score, change)

    def _tree(self, counts: Floats, periods: int) -> Tree:
        rows, columns, _ = self._ledger.grid
        return poisson_tree(self._ledger.shape, rows, columns, counts, periods)

    def _change(self, tree: Tree) -> Change:
        """The new tree's leaves, against what the old segment held there."""
        observed = self._ledger.counts()
        expected = self._ledger.segment_counts(without_last=1) / self.periods

        def surprise(leaf: Tree) -> float:
            return saved_bits(leaf.observed + 0.5, expected[leaf.pairs].sum() + 0.5)

        moved = sorted(filter(surprise, tree.leaves()), key=surprise, reverse=True)
        evidence = (observed - expected) / np.sqrt(observed + expected + 1)
        return Change(1, tree, moved or [tree], observed, expected, evidence)
