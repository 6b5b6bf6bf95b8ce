"""Dates a tree's leaves, and sets their flows beside the forecast."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowshift.core.data.arrays import Floats, Singles
from flowshift.core.data.pair_table import RECENT, PairTable
from flowshift.core.model.forecast import Forecast
from flowshift.core.model.kinds import CUT, PAIR
from flowshift.core.model.leaves import Leaf, narrowed
from flowshift.core.model.look import Look
from flowshift.core.model.roster import FLOW, MISFIT, PARTNERS
from flowshift.core.stream.verdict import Change, Partners
from flowshift.core.tree.region import Region


def change_of(
    leaves: Sequence[Leaf], forecast: Forecast, look: Look, shares: Singles, most_periods: int
) -> Change:
    """`shares` are this period's normal. Where that is the forecast, earlier ones had their own."""
    table, lead = forecast.table, leaves[0]
    cells, is_foretold = lead.cells(table), shares == forecast.shares

    def expected_at(age: int) -> Floats:
        if not age:
            return shares.astype(np.float64) * look.general
        normal = shares.astype(np.float64) * forecast.generals[table.slot(age)]
        return np.where(is_foretold, forecast.expected_at(age), normal)

    ages = range(min(most_periods, int(2 * lead.span - 1), RECENT - 1))
    moves = [_move(lead, table.counts(age)[cells], expected_at(age)[cells]) for age in ages]
    periods = 1 + int(np.argmax(np.cumsum(moves) / np.sqrt(np.arange(len(moves)) + 1)))
    observed = np.mean([table.counts(age) for age in range(periods)], axis=0)
    expected = np.mean([expected_at(age) for age in range(periods)], axis=0)
    evidence = (observed - expected) / np.sqrt(observed + expected + forecast.noise.quantum)

    shown = (narrowed(leaf, table, observed, expected, forecast.noise.quantum) for leaf in leaves)
    told = _worth_telling([(leaf, _block(leaf, table, observed, expected)) for leaf in shown])
    lead, moved, partners = told[0][0], [block for _, block in told], None
    if lead.measure == PARTNERS and lead.axis is not None:
        counts = [np.count_nonzero(table.counts(age)[moved[0].pairs]) for age in range(periods)]
        partners = Partners(lead.axis, float(np.mean(counts)), lead.normal)
    # The whole matrix names nobody, and a block may have just missed the pair that moved most.
    pair = int(np.argmax(np.abs(evidence)))
    is_stray = any(pair == look.crosses.pairs[k - PAIR] and look.bits[k] > 0 for k in (PAIR, CUT))
    is_stray &= not look.struck[pair]
    if told[-1][0].measure == MISFIT or is_stray:
        ends = zip(table.shape, table.grid[:2], strict=True)
        cell = replace(lead, nodes=[np.arange(size) == nodes[pair] for size, nodes in ends])
        moved.append(_block(cell, table, observed, expected))
    return Change(periods, moved, observed, expected, evidence, partners, lead.measure == MISFIT)


def _move(leaf: Leaf, observed: Floats, expected: Floats) -> float:
    if leaf.measure == PARTNERS:
        return int(np.count_nonzero(observed)) - leaf.normal
    if leaf.measure == MISFIT:
        return float(((np.sqrt(observed) - np.sqrt(expected)) ** 2).sum()) ** 2
    return leaf.sign * float(np.sqrt(observed.sum()) - np.sqrt(expected.sum()))


def _block(leaf: Leaf, table: PairTable, observed: Floats, expected: Floats) -> Region:
    rows, columns = (
        (np.arange(size) if nodes is None else np.flatnonzero(nodes)).astype(np.uint32)
        for size, nodes in zip(table.shape, leaf.nodes, strict=True)
    )
    pairs = np.flatnonzero(leaf.cells(table))
    return Region((rows, columns), pairs, observed[pairs].sum(), expected[pairs].sum())


def _worth_telling(blocks: list[tuple[Leaf, Region]]) -> list[tuple[Leaf, Region]]:
    """Without those that say nothing of their own, and the largest move first."""
    told: list[tuple[Leaf, Region]] = []
    for leaf, block in blocks:
        has_moved = leaf.measure != FLOW or leaf.sign * (block.observed - block.expected) > 0
        if has_moved and not any(np.isin(block.pairs, other.pairs).all() for _, other in told):
            told.append((leaf, block))

    def importance(entry: tuple[Leaf, Region]) -> float:
        leaf, block = entry
        if leaf.measure == PARTNERS and entry is told[0]:
            return math.inf  # a scan moves next to nothing
        return -1 if leaf.measure == MISFIT else abs(block.observed**0.5 - block.expected**0.5)

    return sorted(told, key=importance, reverse=True) or blocks[:1]
