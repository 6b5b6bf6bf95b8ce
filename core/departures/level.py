"""Each pair's usual share of the total, and how it follows the data."""

import numpy as np

from flowshift.core.arrays import Singles, f32, vector_kernel
from flowshift.core.departures.comparison import BySide, Comparison
from flowshift.core.departures.departure import Departure
from flowshift.core.departures.evidence import Persistence
from flowshift.core.departures.noise import CLIP
from flowshift.core.departures.presence import AWAY
from flowshift.core.grid import Grid, lesser, products, total_of
from flowshift.core.ledger import Ledger
from flowshift.core.packing import Saved

LONGEST_MEMORY = 49  # periods
SHORT_MEMORY = 3.5  # a forecast that rests on fewer periods takes every count at face value
MOST_GAIN = 0.45
MOST_NODE_GAIN = 0.6


class Level(Saved):
    """A running mean, which speeds up for pairs and for whole nodes as far as each drifts."""

    saved = ("gain", "node_gains")

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._nodes = ledger.sources.columns, ledger.targets.columns
        ledger.pairs.add("level", np.float32)
        ledger.conserved.append("level")
        self.gain = 0.05  # of a typical pair; steadier pairs get more, noisier ones less
        self.node_gains = [0.0, 0.0]

    def begin(self, counts: Singles) -> None:
        self._ledger.pairs["level"][:] = counts / counts.sum()
        for nodes in self._nodes:
            nodes["memory"][:] = 1

    def follow(self, seen: Comparison, pace: float) -> None:
        pairs, (sources, targets) = self._ledger.pairs, self._nodes
        _follow(
            self._ledger.grid,
            (seen.counts, seen.forecast, seen.fitted_weight, seen.observed, seen.expected),
            (pairs["built_observed"], pairs["built_expected"]),
            (sources["memory"], targets["memory"]),
            (sources["missed"], targets["missed"]),
            seen.effects,
            (self.node_gains[0], self.node_gains[1]),
            seen.scale,
            self.gain,
            pace,
            pairs["level"],
        )

    def average(self, seen: Comparison) -> None:
        """While the first turn of the cycle is being seen, the level is its plain mean."""
        level, memory = self._ledger.pairs["level"], self._pair_memory()
        gain = np.where(memory == AWAY, 0, 1 / (1 + np.abs(memory)))
        level += gain * (seen.counts / np.float32(seen.scale) - level)
        self._count_period(LONGEST_MEMORY)

    def learn_drift(self, persistence: Persistence) -> None:
        self.gain = min(max(self.gain + 0.2 * persistence.pairs, 0.0), MOST_GAIN)
        for axis, lean in enumerate(persistence[1:]):
            self.node_gains[axis] = min(
                max(self.node_gains[axis] + 0.15 * lean, -0.1), MOST_NODE_GAIN
            )

    def restart(self, departure: Departure) -> None:
        """Take the level mostly from the departure's periods, so none of it is left to alert on."""
        level, periods = self._ledger.pairs["level"], departure.change.periods
        observed, expected = departure.counts
        by_tree = np.ones(len(level))
        for leaf in departure.change.tree.leaves():
            by_tree[leaf.pairs] = (leaf.observed + 1) / (leaf.expected + 1)
        memory = self._pair_memory()
        # A pair that the tree explains badly is taken as it was seen.
        misfit = (observed - by_tree * expected) ** 2 / (by_tree * expected + 1)
        gain = np.maximum(periods / (periods + np.clip(memory, 0, 1)), 1 - 3 / (misfit + 1e-9))
        foretold = by_tree * departure.forecast
        rhythm = np.clip((level + 1e-30) / (departure.forecast + 1e-30), 0.2, 5)
        present = memory != AWAY
        level[present] = ((foretold + gain * (departure.shares - foretold)) * rhythm)[present]
        self._count_period(periods + 1)
        for nodes in self._nodes:
            nodes["memory"][nodes["missed"] == AWAY] = 0  # what it does now is not known

    def _pair_memory(self) -> Singles:
        memories = [np.where(n["missed"] == AWAY, AWAY, n["memory"]) for n in self._nodes]
        return lesser(self._ledger.grid, *memories)

    def _count_period(self, longest_memory: float) -> None:
        level = self._ledger.pairs["level"]
        level /= level.sum() or 1
        for nodes in self._nodes:
            present = nodes["missed"] != AWAY
            nodes["memory"][present] = np.minimum(nodes["memory"][present] + 1, longest_memory)


@vector_kernel
def _age_nodes(
    memory: Singles, missed: Singles, effects: Singles, node_gain: float
) -> tuple[Singles, Singles]:
    """Count the period into each node's memory. Returns the memory before, and the node's drift."""
    before, drift = np.empty_like(memory), np.ones_like(memory)
    common = total_of(effects) / len(effects)
    for node in range(len(memory)):
        before[node] = AWAY if missed[node] == AWAY else memory[node]
        if missed[node] != AWAY:
            gain = max(node_gain, 1 / (1 + memory[node]))
            drift[node] += gain * (min(max(effects[node] / (common + 1e-20), 0.2), 3.0) - 1)
            memory[node] = min(memory[node] + 1, LONGEST_MEMORY)
    return before, drift


@vector_kernel
def _follow(
    grid: Grid,
    seen: tuple[Singles, ...],
    built: tuple[Singles, Singles],
    memories: BySide,
    missed: BySide,
    effects: BySide,
    node_gains: tuple[float, float],
    scale: float,
    typical_gain: float,
    pace: float,
    level: Singles,
) -> None:
    """Nodes follow their effects, and pairs what is left. An outlier counts only if it persists."""
    counts, forecast, weights, observed, expected = seen
    built_observed, built_expected = built
    rows, row_drift = _age_nodes(memories[0], missed[0], effects[0], node_gains[0])
    columns, column_drift = _age_nodes(memories[1], missed[1], effects[1], node_gains[1])
    memory, moved = lesser(grid, rows, columns), products(grid, row_drift, column_drift)
    by_nodes = products(grid, effects[0], effects[1])
    # As in a Kalman filter, the gain for drift grows with the root of a pair's precision.
    roots = informed = f32(1e-9)
    for pair in range(len(level)):
        known = expected[pair] / (expected[pair] + f32(1))
        roots += known * np.sqrt(expected[pair])
        informed += known
    wander, per_count = f32(typical_gain / (1 - typical_gain)) * informed / roots, f32(1 / scale)
    for pair in range(len(level)):
        due, weight, count = expected[pair], weights[pair], counts[pair]
        signal = wander * np.sqrt(due)
        gain = max(f32(1) / (f32(1) + abs(memory[pair])), min(signal / (f32(1) + signal), f32(0.7)))
        excess, reach = weight * count - due, CLIP * np.sqrt(due + f32(1))
        # What had built up before this period.
        earlier = (built_observed[pair] - observed[pair]) - (built_expected[pair] - due)
        persists = (
            (abs(excess) > reach) & (excess * earlier > 0) & (abs(earlier) > f32(0.75) * reach)
        )
        clipped = count + (min(max(excess, -reach), reach) - excess) / max(weight, f32(1e-20))
        settled = memory[pair] > f32(SHORT_MEMORY)
        gain = max(gain, f32(0.5)) if persists else gain
        gain = f32(0) if memory[pair] < 0 else f32(pace) * gain if settled else gain
        count = clipped if settled & (not persists) else count
        # A phase that is busier than the level must not push the level further than it should.
        rhythm = min(f32(1), (level[pair] + f32(1e-30)) / (forecast[pair] + f32(1e-30)))
        step = gain * rhythm * (count * per_count / max(by_nodes[pair], f32(0.2)) - forecast[pair])
        moved[pair] *= max(level[pair] + step, f32(0))
    total = total_of(moved)
    if total > 0:
        for pair in range(len(level)):
            share = moved[pair] * f32(1 / total)
            level[pair] = share if share > f32(1e-16) else f32(0)
