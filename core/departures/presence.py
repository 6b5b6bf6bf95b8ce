"""Tells nodes that routinely come and go from those whose coming or going is news."""

import numpy as np

from flowshift.core.arrays import Floats, Singles, kernel
from flowshift.core.columns import Columns
from flowshift.core.packing import Saved

REMEMBERED = 64
MISSED = 4.0  # a node has left once this many counts were due and none came
IDLE = -1.0  # the gain of a node that is not being learned from


class Presence(Saved):
    """Of the nodes of one side."""

    saved = ("turnover",)

    def __init__(self, nodes: Columns) -> None:
        self._nodes = nodes
        nodes.add("memory", np.float64)  # how many periods its forecast rests on
        nodes.add("missed", np.float64)  # counts due since it was last seen; negative once excused
        # For recent periods, the shares of the largest node that came or went, and of them all.
        self.turnover: Floats = np.zeros((2, REMEMBERED))

    def call_roll(
        self, observed: Floats, forecast: Floats, quantum: float, period: int
    ) -> tuple[Singles, Singles]:
        """How far each node's forecast can be trusted, and its gain: how far to correct it."""
        nodes, slot = self._nodes, period % REMEMBERED
        return _call_roll(
            observed, forecast, nodes["memory"], nodes["missed"], self.turnover, slot, quantum
        )


@kernel
def _call_roll(
    observed: Floats,
    forecast: Floats,
    memory: Floats,
    missed: Floats,
    turnover: Floats,
    slot: int,
    quantum: float,
) -> tuple[Singles, Singles]:
    size = len(observed)
    total, due, squares, active = observed.sum(), 0.0, 0.0, 0
    for node in range(size):
        if missed[node] >= 0:
            due += forecast[node]
            squares += forecast[node] ** 2
        active += observed[node] > 0
    trust, gain = np.zeros(size, np.float32), np.full(size, IDLE, np.float32)
    moved = np.zeros(size)  # the share of each node that came or went just now
    for node in range(size):
        if observed[node] > 0:
            missed[node] = 0.0
            if memory[node] == 0 and due > 0:
                moved[node] = observed[node] / total
        elif missed[node] < 0 or memory[node] == 0:
            continue
        elif due > 0:
            earlier = missed[node]
            missed[node] += forecast[node] / due * total / quantum
            if earlier <= MISSED < missed[node]:
                moved[node] = forecast[node] / due
        gain[node] = 1 / (1 + memory[node])
        trust[node] = 1 - gain[node]
    turnover[:, slot] = 0.0
    largest, together = moved.max(), moved.sum()
    if largest > 0:
        usual_largest, usual_together = _runner_up(turnover[0]), _runner_up(turnover[1])
        small = max(min(0.5 / active, 0.02), min(2 * usual_largest, 1.5 * squares / due**2, 0.2))
        in_bulk = together > max(4 * small, 3 * usual_together)
        for node in np.flatnonzero(moved):
            routine = moved[node] <= small and not in_bulk
            if observed[node] > 0:
                trust[node] = 0.0 if routine else 0.9
            elif routine:
                trust[node], gain[node], missed[node] = 0.0, IDLE, -1.0
        turnover[0, slot], turnover[1, slot] = largest, together
    return trust, gain


@kernel
def _runner_up(values: Floats) -> float:
    """Once is an accident; twice is routine."""
    first = second = 0.0
    for value in values:
        first, second = max(first, value), max(second, min(first, value))
    return second
