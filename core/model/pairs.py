"""Each pair's usual share of the flow, and how it follows the data."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Floats, Singles, f32, kernel, vector_kernel
from flowshift.core.data.grid import (
    COLUMNS,
    ROWS,
    Grid,
    add_products,
    is_all_ones,
    node_totals,
    plus,
    products,
)
from flowshift.core.data.packing import Saved
from flowshift.core.data.pair_table import PairTable
from flowshift.core.model.fit import CLIP, BySide, Fit, dispersion
from flowshift.core.stream.calendar import Moment

NODE_GAIN = f32(0.05)  # at which pairs follow their nodes' effects
SHORT = f32(4)  # the factor under its forecast at which a pair does not rise with its nodes
LEAN = 0.1  # residuals that agree with the earlier ones by more than this are drift
PHASE_TURNS, BASE_TURNS = 10, 2  # that a deviation remembers, and the mean that it is from
LEAP = f32(0.7)  # a level this far from that mean tells nothing of a rhythm
_NO_PHASE = np.zeros(0, np.float32)


class Levels(NamedTuple):
    """What one period needs of `Pairs`."""

    level: Singles
    memory: Singles
    noisiness: Singles  # the factor on a pair's variance, less 1
    base: Singles
    deviation: Singles  # in this phase; empty if there is no cycle
    rhythm: Floats  # of this phase
    drift: Floats
    turn: int  # periods
    per_visit: int


class Pairs(Saved):
    """A level for each pair, with a deviation for each phase of the main cycle where that pays."""

    saved = ("rhythms", "drift")

    def __init__(self, table: PairTable) -> None:
        self._columns = table.pairs
        for name in ("level", "memory", "noisiness", "base"):
            table.pairs.add(name, np.float32)
        # By phase: its visits, how well deviations foretold later periods, and the weight of that.
        self.rhythms: Floats = np.zeros((1, 3))
        self.drift: Floats = np.full(1, 1e-5)  # the variance that a period adds to a level's log

    @property
    def level(self) -> Singles:
        return self._columns["level"]

    @property
    def memory(self) -> Singles:
        """The periods that each level is worth; 0 for a pair that was zero all along."""
        return self._columns["memory"]

    def enter(self, moment: Moment) -> Levels:
        columns, phases, turn = self._columns, moment.phases, moment.turn or 1
        if phases and (phases != len(self.rhythms) or "deviation" not in columns):
            self.rhythms = np.zeros((phases, 3))
            columns.add("deviation", np.float32, phases)
        own = columns["level"], columns["memory"], columns["noisiness"], columns["base"]
        deviation = columns["deviation"][moment.phase] if phases else _NO_PHASE
        per_visit = turn // (phases or 1) or 1
        return Levels(*own, deviation, self.rhythms[moment.phase], self.drift, turn, per_visit)

    def doubt(self, surprise: Floats, age: int) -> None:
        """Learn the levels again, as far as each has moved; `surprise` is in variances."""
        self._columns["base"][surprise > 6] = 0
        memory = np.where(self.memory > 0, self.memory, age)
        self.memory[:] = np.maximum(memory / (1 + memory * surprise), 1e-3)

    def forget_phases(self) -> None:
        if "deviation" in self._columns:
            self._columns.remove("deviation")

    def rebase(self, factor: float) -> None:
        self.level[:] /= factor
        self._columns["base"][:] /= factor


@kernel
def foresee(
    pairs: Levels, grid: Grid, rhythms: BySide, size: float, terms: Singles
) -> tuple[Singles, BySide, float]:
    """Shares in which each node has its `rhythms`, the factors for that, and their sum."""
    level, (visits, agreement, weight) = pairs.level, pairs.rhythm
    turns = min(visits / pairs.per_visit, PHASE_TURNS)
    if len(pairs.deviation) and turns > 1.5 and agreement > 0:
        # The variance of true deviations, times the turns that their means rest on.
        strength = agreement / (weight + 1.0) * turns
        level = _with_phase(level, pairs.deviation, strength, size, terms)
        rhythms = (
            _beyond(grid, ROWS, rhythms[ROWS], pairs.level, level),
            _beyond(grid, COLUMNS, rhythms[COLUMNS], pairs.level, level),
        )
    return _with_rhythms(grid, level, *rhythms)


@kernel
def learn(
    pairs: Levels,
    grid: Grid,
    seen: Fit,
    shares: Singles,
    factors: BySide,
    built: Singles,
    lean: float,
    age: int,
    longest_memory: float,
    pace: float,
) -> None:
    """`built` is the excess of the periods before, and `lean` how far this one agrees."""
    drift, rhythm = pairs.drift, pairs.rhythm
    terms = f32(drift[0]), f32(min(age, longest_memory)), f32(longest_memory), f32(pace)
    earlier, tamed = _follow(pairs, grid, seen, shares, factors, built, *terms)
    drift[0] = min(max(drift[0] * math.exp(lean - LEAN), 1e-6), 0.1)
    if len(pairs.deviation):
        rhythm[0] += 1
        rate = 1 / min(rhythm[0], PHASE_TURNS * pairs.per_visit)
        slow_rate = 1 / min(age + 1, BASE_TURNS * pairs.turn)
        agreement, weight = _follow_phase(pairs, seen, tamed, earlier, f32(rate), f32(slow_rate))
        if rhythm[0] > pairs.per_visit:
            rhythm[1] = (1 - rate) * rhythm[1] + agreement
            rhythm[2] = (1 - rate) * rhythm[2] + weight


@vector_kernel
def _with_phase(
    level: Singles, deviation: Singles, strength: float, size: float, terms: Singles
) -> Singles:
    shares = np.empty_like(level)
    lump = f32(1 / size)
    for pair in range(len(level)):
        change = max(deviation[pair] * (level[pair] + lump), f32(-0.9) * level[pair])
        due = f32(size) * (level[pair] + max(change, f32(0)))
        signal = f32(strength) * due / dispersion(due, terms)
        shares[pair] = max(level[pair] + change * signal / (f32(1) + signal), f32(0))
    return shares


@vector_kernel
def _beyond(grid: Grid, axis: int, rhythms: Singles, plain: Singles, phased: Singles) -> Singles:
    """What is left of the nodes' rhythms, of which their pairs' deviations may hold a part."""
    totals, left = node_totals(grid, axis, len(rhythms), plain, phased), np.empty_like(rhythms)
    for node, rhythm in enumerate(rhythms):
        held = (totals[1, node] + f32(1e-20)) / (totals[0, node] + f32(1e-20))
        left[node] = rhythm / min(max(held, min(rhythm, f32(1)), f32(1e-3)), max(rhythm, f32(1)))
    return left


@vector_kernel
def _with_rhythms(
    grid: Grid, level: Singles, by_row: Singles, by_column: Singles
) -> tuple[Singles, BySide, float]:
    """A column takes only the part of its rhythm that its rows do not already give it."""
    own, given = by_column.copy(), np.zeros_like(by_column)
    if not is_all_ones(by_row):
        own[:] = 0
        add_products(grid, COLUMNS, level, np.sign(by_row), own)  # but for rows that are away
        add_products(grid, COLUMNS, level, by_row, given)
        for column in range(len(own)):
            rest = (own[column] + f32(1e-20)) / (given[column] + f32(1e-20))
            own[column] = by_column[column] * min(rest, f32(4))
    shares, mass = products(grid, by_row, own), 0.0
    for pair in range(len(level)):
        shares[pair] *= level[pair]
        mass = plus(mass, shares[pair])
    return shares, (by_row, own), mass


@vector_kernel
def _follow(
    pairs: Levels,
    grid: Grid,
    seen: Fit,
    shares: Singles,
    factors: BySide,
    built: Singles,
    drift: np.float32,
    age: np.float32,
    longest: np.float32,
    pace: np.float32,
) -> BySide:
    """As a Kalman filter does. An outlier counts in full only once it has persisted.

    Returns the levels as they were, and the period's shares, clipped and without nodes' rhythms.
    """
    level, memory, size, effects = pairs.level, pairs.memory, f32(seen.size), seen.effects
    counts, weights, expected, is_taught = seen.counts, seen.weight, seen.expected, seen.is_taught
    # Each array is read for its factors, and then filled with a result.
    tamed, earlier = products(grid, *factors), products(grid, *effects)
    for pair in range(len(level)):
        due, weight, taught = expected[pair], weights[pair], pace * is_taught[pair]
        rhythm, effect = max(tamed[pair], f32(1e-3)), min(max(earlier[pair], f32(0.25)), f32(4))
        known, before = memory[pair] if memory[pair] > 0 else age, level[pair]
        excess = counts[pair] - size * shares[pair] * effect
        reach = CLIP * np.sqrt(due + f32(1)) / weight
        persists = (abs(excess) > reach) & (excess * built[pair] > 0)
        persists &= abs(built[pair]) > f32(0.6) * reach * weight
        known = f32(1) if persists else known / (f32(1) + known * drift * due)
        excess = min(max(excess, -reach), reach) if known > f32(2.5) else excess
        error, foretold = excess / (size * max(rhythm, f32(0.25))), shares[pair] / rhythm
        # A busy phase must not push the level too far, and a quiet hour says little.
        phase = min((before + f32(1e-12)) / (foretold + f32(1e-12)), f32(1))
        gain = f32(1) / (known + f32(1))
        step = gain * error * phase * min(f32(2) * rhythm, f32(1))
        # A node whose partners keep changing always seems to be up. Its large pairs would grow
        # without end, were they to follow it against their own counts.
        is_far_short = SHORT * (counts[pair] + f32(5)) < size * shares[pair]
        lift = min(effect - f32(1), f32(0)) if is_far_short else effect - f32(1)
        share = before + taught * (step + max(gain, NODE_GAIN) * lift * before)
        level[pair] = min(share, f32(1e9)) if share > f32(1e-16) else f32(0)
        memory[pair] = min(known + taught, longest) if taught > 0 else memory[pair]
        earlier[pair], tamed[pair] = before, error + foretold * effect
    return earlier, tamed


@vector_kernel
def _follow_phase(
    pairs: Levels,
    seen: Fit,
    shares: Singles,
    earlier: Singles,
    rate: np.float32,
    slow_rate: np.float32,
) -> tuple[float, float]:
    """Deviations are from a slow mean, since a level that chases a rhythm would hide it."""
    level, base, deviation = pairs.level, pairs.base, pairs.deviation
    expected, is_taught, lump = seen.expected, seen.is_taught, f32(1 / seen.size)
    agreement = weights = 0.0
    for pair in range(len(deviation)):
        share, slow, before = shares[pair], base[pair], earlier[pair]
        is_near = (slow > 0) & (abs(before - slow) < LEAP * (min(slow, before) + f32(3) * lump))
        taught = is_taught[pair] if is_near else f32(0)
        weight = taught * (expected[pair] / (expected[pair] + f32(10))) ** 2
        # Against the level, or a trend would pass for a rhythm.
        surplus = min((share - before) / (before + lump), f32(2))
        agreement = plus(agreement, weight * min(deviation[pair], f32(1)) * surplus)
        weights = plus(weights, weight)
        now = min(max((share - slow) / (slow + lump), f32(-1)), f32(10))
        mean = deviation[pair] + rate * taught * (now - deviation[pair])
        deviation[pair] = mean if abs(mean) > f32(1e-8) else f32(0)
        slow += slow_rate * taught * (share - slow)
        base[pair] = slow if is_near & (slow > f32(1e-16)) else level[pair]
    return agreement, weights
