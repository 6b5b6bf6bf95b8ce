"""A departure from the forecast, described by a tree."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.arrays import Floats
from flowshift.core.departures.comparison import Comparison
from flowshift.core.ledger import Ledger
from flowshift.core.model import Change
from flowshift.core.tree.codes import saved_bits
from flowshift.core.tree.search import Code, Tree, grow_tree

MAX_LEAVES = 14
PADDING = 0.02  # weighted counts added to each pair, so that a rise from nothing has a ratio


class Counts(NamedTuple):
    """Weighted counts for each pair."""

    observed: Floats
    expected: Floats


class Departure(NamedTuple):
    change: Change
    counts: Counts  # summed over the change's periods
    direction: Floats  # for each pair, its leaf's relative move, from -2 to 2
    temperature: float
    shares: Floats  # as observed, per period
    forecast: Floats


def to_explain(
    seen: Comparison, ledger: Ledger, spreads: tuple[float, float], leeway: float
) -> Counts:
    """A node's move is expected up to `leeway` standard deviations; the rest is to be explained."""
    weight = seen.weight.astype(np.float64)
    expected = weight * seen.forecast * seen.scale
    for ends, effects, spread in zip(ledger.grid[:2], seen.effects, spreads, strict=True):
        middle, reach = np.median(effects), math.exp(leeway * math.sqrt(spread))
        expected *= np.clip(effects, middle / reach, middle * reach)[ends]
    # Beyond a few standard deviations, a pair counts by its logarithm.
    excess, deviation = weight * seen.counts - expected, np.sqrt(expected + 1)
    beyond = np.maximum(np.abs(excess) / deviation - 6, 0)
    excess -= np.sign(excess) * deviation * (beyond - 2 * np.log1p(beyond / 2))
    return Counts(np.maximum(expected + excess, 0), expected)


def departure_tree(ledger: Ledger, counts: Counts, temperature: float) -> tuple[Tree, Floats]:
    """The tree, and each pair's direction. The temperature is lowered until a split pays."""
    padded = counts.observed + PADDING, counts.expected + PADDING
    for heat in (temperature, temperature / 2, temperature / 4, min(temperature / 8, 0.4)):
        code = Code(_rate_bits, subset_code=True, temperature=heat)
        tree = grow_tree(ledger.shape, *ledger.grid[:2], *padded, code, max_leaves=MAX_LEAVES)
        if tree.children:
            break
    direction = np.zeros(ledger.pairs.size)
    for leaf in tree.leaves():
        due = leaf.expected * tree.observed / tree.expected
        direction[leaf.pairs] = 2 * (leaf.observed - due) / (leaf.observed + due + 1)
    return tree, direction


def reliability(tree: Tree) -> float:
    """The share of a tree's savings that is not owed to fitting noise, which its cost measures."""
    saved = sum(saved_bits(leaf.observed, leaf.expected) for leaf in tree.leaves())
    saved -= saved_bits(tree.observed, tree.expected)
    cost = sum(node.split_bits for node in tree.walk())
    return max(1 - 0.8 * cost / (saved + 1e-9), 0.15)


def ratio(block: Tree) -> float:
    return (block.observed + 0.5) / (block.expected + 0.5)


def unmoved(tree: Tree) -> Tree:
    """The leaf that the others are measured against: the median one, by weight."""
    leaves = sorted(tree.leaves(), key=ratio)
    weights = np.cumsum([leaf.expected for leaf in leaves])
    return leaves[int(np.searchsorted(weights, weights[-1] / 2))]


def _rate_bits(observed: float, expected: float) -> float:
    return 2 + 0.5 * math.log2(1 + expected)
