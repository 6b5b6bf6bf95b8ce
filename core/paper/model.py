"""TREE: a segment is one tree of Poisson rates, and a period that is cheaper alone is a change.

The segment's tree is resumed from period to period. Trees are grown only where the score, as
estimated from that tree, comes near zero.
"""

import math
from typing import Any

import numpy as np

from flowshift.core.data.arrays import Floats, Ids, kernel
from flowshift.core.data.pair_table import PairTable
from flowshift.core.stream.calendar import Moment
from flowshift.core.stream.verdict import Change, Model, Verdict
from flowshift.core.tree.codes import (
    NOISE_BITS,
    rate_bits,
    saved_bits,
    spread_bits,
    transition_bits,
)
from flowshift.core.tree.rate_tree import Tree, complexity_of
from flowshift.core.tree.region import Region
from flowshift.core.tree.search import grow_tree

MOST_TOLD = 6  # leaves of a change
# An estimate is trusted if it is this many standard deviations of Poisson noise below zero, and
# the misfit is under this share of a tree's price. Noise beyond Poisson is too uneven to count on.
DEVIATIONS, TRUSTED = 4.0, 0.5


class PaperModel(Model):
    saved = ("periods", "changes", "grown", "price", "spread", "priced_total")

    def __init__(self, table: PairTable) -> None:
        self._table = table
        self.periods = 0  # in the open segment
        self.changes = 0
        self.tree: Tree | None = None  # the open segment's, with its totals so far
        self.grown = 0  # the periods that it was grown on
        # Of the last period to get a tree of its own: that tree's bits with its rates', the bits
        # beyond Poisson noise that it left, and the period's flow.
        self.price = self.spread = self.priced_total = 0.0
        self._placed = 0  # how many of the table's pairs know their leaf

    @property
    def warm_up(self) -> float:
        return float(self.periods > 0)

    @property
    def nbytes(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in self.tree or ())

    def save(self) -> dict[str, Any]:
        return {**super().save(), "tree": self.tree}

    def load(self, state: dict[str, Any]) -> None:
        super().load({**super().save(), **state})  # format 1 kept no tree and no price
        self.tree = Tree(*state["tree"]) if state.get("tree") else None

    def judge(self, moment: Moment) -> Verdict:
        table, periods = self._table, self.periods
        if not table.pairs.size:
            self.periods += 1
            return Verdict(0.0)
        if not periods:
            self._keep(self._own_tree(), 1)
            return Verdict(0.0)
        tree, transition = self._resumed(), transition_bits(self.changes, table.periods - 1)
        totals = tree.totals.copy()
        misfit = _take_in(table.pairs["leaf"], table.counts(), tree.totals, tree.cells, periods)
        self.periods += 1
        if self.priced_total:
            share = min(table.total / self.priced_total, 1.0)  # less flow is cheaper to describe
            estimate = misfit - share * (self.price + self.spread) - transition
            noise = math.sqrt(tree.height * tree.width)
            if estimate < -DEVIATIONS * noise and misfit < TRUSTED * share * self.price:
                return Verdict(estimate)
        return self._searched(tree, totals, periods, transition)

    def _searched(self, tree: Tree, totals: Floats, periods: int, transition: float) -> Verdict:
        """`tree` has taken in the latest period, which `totals` and `periods` do not count."""
        table, own = self._table, self._own_tree()
        apart = own.complexity + own.bits + transition
        score = complexity_of(tree.totals, tree.cells, periods + 1.0) - apart
        score -= complexity_of(totals, tree.cells, float(periods))
        # The resumed tree may be out of date, and a split more or less moves the score by its bits.
        is_close = score > -min(tree.height + tree.width, tree.bits + own.bits)
        if not is_close and periods + 1 < 2 * self.grown:
            return Verdict(score)
        before = table.segment_counts(without_last=1)
        joined = self._grow(table.segment_counts(), periods + 1)
        if is_close:
            earlier = tree if self.grown == periods else self._grow(before, periods)
            score = joined.complexity - earlier.complexity - apart
        if score <= 0:
            self._keep(joined, periods + 1)
            return Verdict(score)
        self._keep(own, 1)
        self.changes += 1
        return Verdict(score, self._change(own, before / periods))

    def _grow(self, counts: Floats, periods: int) -> Tree:
        return grow_tree(self._table.shape, *self._table.grid[:2], counts, periods)

    def _own_tree(self) -> Tree:
        """The latest period's, which also shows what the next would pay for one."""
        tree = self._grow(self._table.counts(), 1)
        self.price = tree.bits + _rates_bits(tree.totals, tree.cells)
        self.spread, self.priced_total = tree.spread, self._table.total
        return tree

    def _keep(self, tree: Tree, periods: int) -> None:
        self.tree, self.periods, self.grown = tree, periods, periods
        self._table.pairs.add("leaf", np.uint32)
        self._place(tree)

    def _place(self, tree: Tree) -> None:
        tree.place(*self._table.grid[:2], self._table.pairs["leaf"])
        self._placed = self._table.pairs.size

    def _resumed(self) -> Tree:
        """The segment's tree before the latest period. New nodes, or forgotten ones, end it."""
        table, tree = self._table, self.tree
        if tree is None or table.forgot or (tree.height, tree.width) != table.shape:
            tree = self._grow(table.segment_counts(without_last=1), self.periods)
            self._keep(tree, self.periods)
        elif self._placed != table.pairs.size:
            self._place(tree)
        return tree

    def _change(self, tree: Tree, expected: Floats) -> Change:
        """The new tree's leaves, against what the old segment held there."""
        observed, leaves = self._table.counts(), self._table.pairs["leaf"]
        seen, due = tree.totals, np.bincount(leaves, expected, len(tree.cells) + 1)[1:]
        surprise = (seen + 0.5) * np.log((seen + 0.5) / (due + 0.5)) - seen + due
        order = np.argsort(-surprise, kind="stable")[:MOST_TOLD].tolist()
        moved = [
            Region(tree.nodes(leaf), np.flatnonzero(leaves == leaf + 1), seen[leaf], due[leaf])
            for leaf in [leaf for leaf in order if surprise[leaf]] or order[:1]
        ]
        evidence = (observed - expected) / np.sqrt(observed + expected + 1)
        return Change(1, moved, observed, expected, evidence)


@kernel
def _take_in(leaves: Ids, counts: Floats, totals: Floats, cells: Floats, periods: int) -> float:
    """Add a period to the leaves' totals. Returns roughly the bits that it costs beyond its noise.

    That is what each leaf loses by keeping its earlier rate, and by having one rate at all.
    """
    sums = np.zeros((len(totals) + 1, 2))
    for pair in range(len(counts)):
        leaf, count = leaves[pair], counts[pair]
        sums[leaf, 0] += count
        sums[leaf, 1] += count * count
    bits = len(totals) * (0.5 * math.log2(1 + 1 / periods) - NOISE_BITS)
    for leaf in range(len(totals)):
        total, squares = sums[leaf + 1, 0], sums[leaf + 1, 1]
        mean = (totals[leaf] + total) / (periods + 1)
        bits += saved_bits(total, mean) + saved_bits(totals[leaf], mean * periods)
        bits += spread_bits(total, squares, cells[leaf])
        totals[leaf] += total
    return bits


@kernel
def _rates_bits(totals: Floats, cells: Floats) -> float:
    """What one period's leaves pay for their rates, less what these save on noise."""
    bits = 0.0
    for leaf in range(len(totals)):
        bits += rate_bits(totals[leaf], cells[leaf]) - NOISE_BITS
    return bits
