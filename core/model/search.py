"""Grows the tree of a new segment: the leaf that saves most, then the best of what is left."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, f32
from flowshift.core.model.fit import misfits
from flowshift.core.model.forecast import SMALL, Forecast
from flowshift.core.model.kinds import IS_BROAD, IS_NODE, IS_SEARCH, IS_SELDOM, PAIR
from flowshift.core.model.leaves import Leaf, leaves_of, narrowed
from flowshift.core.model.look import ERRAND, Look
from flowshift.core.model.peaks import PROMISING, Peaks
from flowshift.core.model.roster import FIRST_NODE_GAUGE, FLOW, MISFIT_GAUGE, PARTNERS, TOTAL_GAUGE

MOST_LEAVES = 4
SPLIT_BITS = 6.5  # for each further split, and saying which kind of leaf it gives
IS_NARROW = IS_NODE | IS_SEARCH
IS_CHANGE = IS_NARROW | IS_BROAD
# The least flow that a leaf must move, in mean nodes. A node that is far off needs less.
BLOCK_MOVES, NODE_MOVES, NEWCOMER_MOVES, YOUNG_MOVES = 0.1, 0.6, 0.03, 0.2
FAR_OFF = 0.6
SURE = 2.0  # times the price: with more bits than that, a node needs less too
LONE_BLOCK = 3.5  # the factor by which one may move on a new kind of day
BROAD_MOVES = 0.01  # of the flow must be in pairs that moved by the least effect
ONE_NODE = 0.6  # of the misfit, beyond its even share: then that node has moved, not the matrix
MANY_PAIRS = 25  # among fewer, the misfit is mostly chance
PAIR_MOVES = 0.1, 0.02  # of the lesser of its own two nodes: for a pair, and for one that is cut


class Proposal(NamedTuple):
    score: float  # the bits that the leaves save, less their splits and the transition
    leaves: list[Leaf]
    rest: Look  # at what the leaves leave
    factors: Floats | None = None  # on each pair's forecast, where the gauges knew better


def propose(
    forecast: Forecast, look: Look, peaks: Peaks, price: float, may_be_broad: bool
) -> Proposal:
    """`price` is the transition's, in bits."""
    best = peaks.best(look.bits, IS_CHANGE if may_be_broad else IS_NARROW)
    if best < PROMISING * price:
        return Proposal(best - price, [], look)
    narrow = _narrow_tree(forecast, look, peaks, price)
    if narrow.score > 0 or not (may_be_broad and _has_moved_widely(forecast, look)):
        return narrow
    # The whole matrix is a leaf only for what narrower ones cannot explain.
    bare = Proposal(-price, [], look)
    trust = min(forecast.table.usual_active / MANY_PAIRS, 1.0)
    for tree in (narrow, bare):
        bits = np.where(IS_BROAD, trust * peaks.tempered(tree.rest.bits), -np.inf)
        kind = int(np.argmax(bits))
        if (score := tree.score + bits[kind] - SPLIT_BITS * bool(tree.leaves)) > 0:
            leaves = tree.leaves + leaves_of(kind, forecast, tree.rest, float(bits[kind]), 1)
            rest = forecast.look(~forecast.nothing, look.held | 1 << MISFIT_GAUGE)
            return Proposal(float(score), leaves, rest, tree.factors)
    return narrow


def is_large(forecast: Forecast, look: Look, leaf: Leaf, observed: float, expected: float) -> bool:
    leeway = forecast.routine.leeway[leaf.sign > 0]
    if leeway > 1 and leaf.axis is None and leaf.measure == FLOW:
        # That of its rows times that of its columns, or its own if all else is as on any day.
        leeway = leeway**2 if _is_another_day(forecast, look) else LONE_BLOCK
    effect = max(forecast.min_effect, math.expm1(forecast.caution), leeway - 1)
    return bool(leaf.sign * (observed - expected) > effect * min(observed, expected))


def _is_another_day(forecast: Forecast, look: Look) -> bool:
    """Whether a day that may be unlike the others is: the total is off, or half of the nodes."""
    seen = look.outlook
    is_off = (seen.readings < seen.usual[0]) | (seen.readings > seen.usual[1])
    nodes = is_off[forecast.roster.sorts < PARTNERS]
    return bool(forecast.routine.is_day_off or is_off[TOTAL_GAUGE] or 2 * nodes.sum() > len(nodes))


def _has_moved_widely(forecast: Forecast, look: Look) -> bool:
    is_on_errand = (forecast.due.factors.errand > ERRAND) & (forecast.gauges.level > SMALL)
    if is_on_errand[FIRST_NODE_GAUGE::2].any():
        return False  # a job's rhythm is spread over all of its node's pairs, and fits none
    fit, table = look.fit, forecast.table
    squares, noise = misfits(fit.counts, forecast.shares * f32(fit.size), forecast.noise.terms)
    excess = fit.is_taught * (squares - noise * look.outlook.expected[MISFIT_GAUGE])
    for ends, size in zip(table.grid, table.shape, strict=False):
        if np.bincount(ends, excess).max() > (ONE_NODE + 1 / size) * excess.sum():
            return False
    seen, due = table.counts(), forecast.shares * np.float64(look.general)
    flow, has_moved = seen + due, np.abs(seen - due) > forecast.min_effect * np.minimum(seen, due)
    has_moved &= ~look.struck
    is_enough = np.abs(seen - due)[has_moved].sum() / 2 >= forecast.min_amount
    return bool(is_enough and flow[has_moved].sum() > BROAD_MOVES * flow.sum())


def _narrow_tree(forecast: Forecast, look: Look, peaks: Peaks, price: float) -> Proposal:
    table, score, is_open = forecast.table, -price, IS_NARROW.copy()
    leaves: list[Leaf] = []
    factors = np.ones(table.pairs.size)
    while len(leaves) < MOST_LEAVES:
        bits = np.where(is_open, peaks.tempered(look.bits), -np.inf)
        kind = int(np.argmax(bits))
        if bits[kind] <= min(SPLIT_BITS, price):
            break
        struck, cost = look.struck, SPLIT_BITS * bool(leaves)
        for leaf in leaves_of(kind, forecast, look, float(bits[kind]), peaks.temperature[kind]):
            whole = leaf.cells(table)
            cells, factor = whole & ~look.struck, _factor(leaf, whole, forecast, look)
            if cells.any() and _matters(leaf, cells, factor, forecast, look, price):
                factors[cells], struck = factor, struck | cells
                leaves.append(leaf)
                score += leaf.bits
        if struck is look.struck:
            is_open[kind] = False
        else:
            score, look = score - cost, forecast.look(struck, look.held)
    return Proposal(score, leaves, look, factors)


def _factor(leaf: Leaf, cells: Flags, forecast: Forecast, look: Look) -> float:
    """Pairs follow a slow departure sooner than their node's gauge, which knows what was normal."""
    if leaf.axis is None or leaf.measure != FLOW or leaf.span == 1:
        return 1.0
    due = float(forecast.shares[cells].sum()) * look.general
    return min(leaf.normal / due, 2.0) if due and leaf.sign * (due - leaf.normal) > 0 else 1.0


def _matters(
    leaf: Leaf, cells: Flags, factor: float, forecast: Forecast, look: Look, price: float
) -> bool:
    """Whether the leaf's own figures bear it out, and it moves enough to be worth a page."""
    table, shares = forecast.table, forecast.shares
    counts = table.counts()[cells]
    seen, due = float(counts.sum()), float(shares[cells].sum()) * factor * look.general
    if abs(seen - due) < forecast.min_amount:
        return False
    if leaf.measure != FLOW:
        return is_large(forecast, look, leaf, int(np.count_nonzero(counts)), leaf.normal)
    if not is_large(forecast, look, leaf, seen, due):
        observed, expected = table.counts(), shares * np.float64(factor * look.general)
        core = narrowed(leaf, table, observed, expected, forecast.noise.quantum)
        within = cells & core.cells(table)
        if not is_large(forecast, look, core, observed[within].sum(), expected[within].sum()):
            return False
    moved = abs(seen - due)
    mean_node = 2 * look.general * forecast.mass / max(forecast.roster.usual_active, 1)
    if leaf.kind >= PAIR:
        pair = look.crosses.pairs[leaf.kind - PAIR]
        lesser = min(float(shares[ends == ends[pair]].sum()) for ends in table.grid[:2])
        return moved > PAIR_MOVES[leaf.kind - PAIR] * lesser * look.general
    if leaf.axis is None:
        return moved > BLOCK_MOVES * mean_node
    least = max(YOUNG_MOVES * forecast.caution, NEWCOMER_MOVES * IS_SELDOM[leaf.kind])
    if IS_SELDOM[leaf.kind]:
        each = max(seen, due) / sum(nodes.sum() for nodes in leaf.nodes if nodes is not None)
        if each < forecast.latest.fickle * look.general:
            return False
    if moved < FAR_OFF * min(seen, due):
        least = max(least, NODE_MOVES * min(SURE * price / leaf.bits, 1) ** 2)
    return bool(moved > max(least * mean_node, 0.25 * abs(seen - leaf.normal)))
