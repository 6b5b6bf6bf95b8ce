"""What a period should hold, before any of its cells are struck.

Kernels take the parts as tuples of arrays, so that a whole period needs only one call from Python.
"""

from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Ints, Longs, Singles, kernel
from flowshift.core.data.grid import Grid
from flowshift.core.data.handles import handle_maker
from flowshift.core.model import pairs
from flowshift.core.model.absence import Absence, Roll, call_roll
from flowshift.core.model.blocks import Built
from flowshift.core.model.fit import BySide
from flowshift.core.model.gauges import Gauges
from flowshift.core.model.pair_noise import Noise, PairNoise, in_quanta, noise_of
from flowshift.core.model.roster import TOTAL_GAUGE, Seats, by_node, cells_under, shares_in
from flowshift.core.model.routine import Cycles, Factors, factors_of
from flowshift.core.model.step_noise import StepNoise
from flowshift.core.model.steps import Steps
from flowshift.core.model.timing import Timing


class Parts(NamedTuple):
    """All that lasts from one period to the next."""

    grid: Grid
    no_cells: Flags
    timing: Timing
    min_effect: float
    seats: Seats
    routine: Cycles
    absence: Absence
    gauges: Gauges
    steps: Steps
    step_noise: StepNoise
    pooled: Floats  # the steps' noise that is typical in each group
    pairs: pairs.Levels
    pair_noise: PairNoise
    blocks: Built


class Latest(NamedTuple):
    """The pair table's latest period."""

    counts: Floats
    earlier: Floats  # the counts of the period before
    foretold: Singles  # takes this period's shares
    raw: Floats  # each gauge's reading
    fresh: Longs  # gauges
    watched: Ints  # gauges that are never taken to be away
    total: float
    active: float  # pairs, as a rule
    mass: float  # the sum of the shares, in the period before
    fickle: float  # the share up to which nodes come and go
    age: int  # periods that have been learned from
    missed: int
    built_for: int  # periods, in which evidence for blocks has built up


class Due(NamedTuple):
    factors: Factors
    noise: Noise
    usual: float  # the general level
    levels: Floats  # of the gauges, with their routine
    roll: Roll
    rhythms: BySide
    shares: Singles  # of the pairs
    node_factors: BySide  # that are in those
    mass: float  # their sum


_handle = handle_maker(Parts._fields)


@kernel
def handle_of(parts: Parts) -> Parts:
    """What kernels are given in its place. Python cannot read it."""
    handle: Parts = _handle(*parts)
    return handle


@kernel
def due_of(parts: Parts, now: Latest) -> Due:
    level, factors = parts.gauges.level, factors_of(parts.routine)
    usual, levels = level[TOTAL_GAUGE] or now.total, level * factors.mean
    noise = noise_of(parts.pair_noise, usual / now.active, now.counts, now.earlier)
    counts = min(now.total / now.mass, usual) / noise.quantum
    roll = call_roll(parts.absence, now.raw, levels, factors.floor, counts, now.fickle)
    rhythms = by_node(parts.seats, _rhythms(factors.mean, roll.is_away, now.watched))
    size = in_quanta(usual, noise.quantum)
    shares, node_factors, mass = pairs.foresee(parts.pairs, parts.grid, rhythms, size, noise.terms)
    if len(now.fresh):
        cells = cells_under(parts.seats, parts.grid, now.fresh)
        inherited = shares_in(parts.seats, parts.grid, shares, cells, size, now.active)
        for gauge in now.fresh:
            level[gauge] = inherited[gauge]
    return Due(factors, noise, usual, levels, roll, rhythms, shares, node_factors, mass or 1.0)


@kernel
def _rhythms(factors: Floats, is_away: Flags, watched: Ints) -> Floats:
    rhythms = np.empty_like(factors)
    for gauge in range(len(factors)):
        rhythms[gauge] = 0.0 if is_away[gauge] else min(max(factors[gauge], 1e-3), 1e3)
    for gauge in watched:
        rhythms[gauge] = min(max(factors[gauge], 1e-3), 1e3)
    return rhythms
