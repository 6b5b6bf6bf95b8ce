"""A whole node's flows rise and fall together, so its total has a noise of its own."""

import math

import numpy as np

from flowshift.core.arrays import Singles, f32, vector_kernel
from flowshift.core.columns import Columns
from flowshift.core.departures.noise import OWN_RECORD
from flowshift.core.packing import Saved

RATE = 0.04
CLIP = 3.5


class NodeNoise(Saved):
    """Of the nodes of one side."""

    saved = ("spread", "weight")

    def __init__(self, nodes: Columns) -> None:
        self._nodes = nodes
        nodes.add("noisiness", np.float32)  # a node's variance over the usual one, less 1
        self.spread = 0.01  # squared relative noise of a total, beyond that of its pairs
        self.weight = 0.0  # behind that estimate

    def residuals(self, totals: Singles, trust: Singles) -> Singles:
        """In standard deviations; exactly zero for a node that is left out."""
        return _residuals(totals, trust, self._nodes["noisiness"], self.spread)

    def learn(self, totals: Singles, residuals: Singles, memory: float, by_node: bool) -> None:
        rate = RATE * by_node
        step, weight = _learn(totals, residuals, self._nodes["noisiness"], self.spread, rate)
        self.weight = memory * self.weight + weight
        if self.weight > 0:
            self.spread = min(max(self.spread + step / self.weight, 1e-7), 4.0)


@vector_kernel
def _residuals(totals: Singles, trust: Singles, noisiness: Singles, spread: float) -> Singles:
    """Signed roots of the negative binomial deviance, which stay near normal for any count."""
    size = len(trust)
    total = due = 1e-9
    for node in range(size):
        observed, expected = totals[0, node], totals[1, node]
        inflation = 1 + spread * expected
        limit = 3 * math.sqrt(expected * inflation + 1)
        total += min(max(observed, expected - limit), expected + limit) / inflation
        due += expected / inflation
    residuals = np.zeros(size, np.float32)
    for node in range(size):
        if trust[node] > 0:
            observed, expected = totals[0, node] + 0.5, totals[1, node] * total / due + 0.5
            shape = trust[node] / spread
            excess = observed - expected
            if abs(excess) < 0.3 * expected:
                # The logarithms are slow, and this close their series is as good.
                middle = expected + excess / 3
                deviance = excess * excess / (middle + middle * middle / shape)
            else:
                pooled = (observed + shape) * math.log1p(excess / (expected + shape))
                deviance = 2 * max(observed * math.log(observed / expected) - pooled, 0.0)
            root = math.sqrt(deviance / (1 + OWN_RECORD * noisiness[node]))
            residuals[node] = math.copysign(root + 1e-9, excess)
    return residuals


@vector_kernel
def _learn(
    totals: Singles, residuals: Singles, noisiness: Singles, spread: float, rate: float
) -> tuple[float, float]:
    """A scoring step for the spread, and its weight."""
    step = weight = 0.0
    for node in range(len(residuals)):
        expected = totals[1, node] if residuals[node] != 0 else f32(0)
        square = min(residuals[node] * residuals[node], CLIP * CLIP)
        precision = expected / (1 + spread * expected)
        step += precision * (square - 1)
        weight += precision * precision
        seen = square * (1 + OWN_RECORD * noisiness[node]) - 1
        noisiness[node] += rate * expected / (expected + 2) * (seen - noisiness[node])
    return step, weight
