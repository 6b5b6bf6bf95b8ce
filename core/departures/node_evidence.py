"""Evidence that whole senders, or whole receivers, have moved."""

import math

import numpy as np

from flowshift.core.arrays import Floats, Singles, vector_kernel
from flowshift.core.columns import Columns
from flowshift.core.packing import Saved

RATE = 0.04
OWN_RECORD = 0.85  # trust in a node's own record of noisiness


class NodeEvidence(Saved):
    """A whole node's flows rise and fall together, so its total has a noise of its own."""

    saved = ("spread", "weight", "drift")

    def __init__(self, nodes: Columns) -> None:
        self._nodes = nodes
        nodes.add("noisiness", np.float64)
        nodes.add("building", np.float64)  # recent residuals, the older ones faded
        self.spread = 0.01  # squared relative noise of a total, beyond that of its pairs
        self.weight = 0.0  # behind that estimate
        self.drift = 0.0  # the gain with which whole nodes' forecasts follow them

    def residuals(self, totals: Floats, trust: Singles) -> Floats:
        return _residuals(totals, trust, self._nodes["noisiness"], self.spread)

    def building(self, residuals: Floats, fade: float, norm: float) -> Floats:
        """The residuals that have built up, this period's included, in standard deviations."""
        return (fade * self._nodes["building"] + residuals) * norm

    def learn(
        self, totals: Floats, residuals: Floats, fade: float, norm: float, memory: float, calm: bool
    ) -> None:
        nodes = self._nodes
        change, weight, persistence = _learn(
            totals, residuals, nodes["noisiness"], nodes["building"], self.spread, fade, norm, calm
        )
        self.weight = memory * self.weight + weight
        if self.weight > 0:
            self.spread = min(max(self.spread + change / self.weight, 1e-7), 4.0)
        if calm:
            self.drift = min(max(self.drift + 0.15 * persistence, -0.1), 0.7)


@vector_kernel
def _residuals(totals: Floats, trust: Singles, noisiness: Floats, spread: float) -> Floats:
    """Signed roots of the negative binomial deviance, which stay near normal for any count."""
    size = len(trust)
    total = due = 1e-9
    for node in range(size):
        weight = 1 / (1 + spread * totals[1, node])
        limit = 3 * math.sqrt(totals[1, node] / weight + 1)
        total += weight * min(
            max(totals[0, node], totals[1, node] - limit), totals[1, node] + limit
        )
        due += weight * totals[1, node]
    residuals = np.zeros(size)
    for node in range(size):
        if trust[node] > 0:
            observed, expected = totals[0, node] + 0.5, totals[1, node] * total / due + 0.5
            shape = trust[node] / spread
            pooled = (observed + shape) * math.log1p((observed - expected) / (expected + shape))
            deviance = 2 * max(observed * math.log(observed / expected) - pooled, 0.0)
            root = math.sqrt(deviance / (1 + OWN_RECORD * noisiness[node]))
            residuals[node] = root if observed > expected else -root
    return residuals


@vector_kernel
def _learn(
    totals: Floats,
    residuals: Floats,
    noisiness: Floats,
    building: Floats,
    spread: float,
    fade: float,
    norm: float,
    calm: bool,
) -> tuple[float, float, float]:
    """A scoring step for the spread with its weight, and how far residuals keep their sign."""
    change = weight = agreement = informed = 0.0
    for node in range(len(residuals)):
        expected = totals[1, node]
        if residuals[node] != 0:
            clipped = min(max(residuals[node], -3.5), 3.5)
            own = 1 + OWN_RECORD * noisiness[node]
            precision = expected / (1 + spread * expected)
            known = expected / (expected + 2)
            change += precision * (clipped * clipped - 1)
            weight += precision * precision
            agreement += known * clipped * min(max(building[node] * norm, -3.5), 3.5)
            informed += known
            if calm:
                noisiness[node] += RATE * known * (clipped * clipped * own - 1 - noisiness[node])
        building[node] = fade * building[node] + residuals[node]
    return change, weight, agreement / (informed + 30)


@vector_kernel
def moved_nodes_bits(residuals: Floats) -> float:
    """The bits saved by giving some nodes a leaf each, net of saying which and by how much.

    The better of two codes: for a few nodes that moved far, and for many that moved a little.
    """
    active = 0
    for residual in residuals:
        active += residual != 0
    rare = 1 / (active + 2)
    few = many = 0.0
    for residual in residuals:
        if residual != 0:
            half_square = 0.5 * residual * residual
            few += _mixture(half_square, rare, 24.0)
            many += _mixture(half_square, 0.4, 3.0)
    return max(few, many) / math.log(2) - 1


@vector_kernel
def _mixture(half_square: float, chance: float, extra_variance: float) -> float:
    moved = half_square * extra_variance / (1 + extra_variance)
    odds = chance / math.sqrt(1 + extra_variance)
    return moved + math.log(odds) if moved > 30 else math.log(1 - chance + odds * math.exp(moved))
