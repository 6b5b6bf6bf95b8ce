"""Tells nodes that routinely come and go from those whose coming or going is news."""

import numpy as np

from flowshift.core.arrays import Floats, Singles, kernel
from flowshift.core.columns import Columns
from flowshift.core.grid import Grid, node_totals
from flowshift.core.packing import Saved

REMEMBERED = 64
MISSED = 4.0  # a node has left once this many counts were due and none came
AWAY = -1.0  # the standing of a node that has left, and that is neither judged nor learned from
SETTLING = 4  # periods
NEWS = 0.9  # the trust in "nothing" as the forecast for a large newcomer


class Presence(Saved):
    """Of the nodes of one side."""

    saved = ("turnover",)

    def __init__(self, axis: int, nodes: Columns) -> None:
        self._axis, self._nodes = axis, nodes
        nodes.add("memory", np.float32)  # how many periods its forecast rests on
        nodes.add("missed", np.float32)  # counts due since it was last seen, or AWAY
        # For recent periods, the share of the largest node that came or went, and the odds of all.
        self.turnover: Floats = np.zeros((2, REMEMBERED))

    def call_roll(
        self,
        grid: Grid,
        counts: Singles,
        forecast: Singles,
        quantum: float,
        period: int,
        young: bool,
    ) -> Singles:
        """How far each node's forecast can be trusted, from 0 to 1."""
        memory, missed = self._nodes["memory"], self._nodes["missed"]
        totals = node_totals(grid, self._axis, len(memory), counts, forecast)
        return _call_roll(
            totals, memory, missed, self.turnover, period % REMEMBERED, quantum, young
        )


@kernel
def _call_roll(
    totals: Singles,
    memory: Singles,
    missed: Singles,
    turnover: Floats,
    slot: int,
    quantum: float,
    young: bool,
) -> Singles:
    observed, forecast = totals[0], totals[1]
    size = len(observed)
    total = due = squares = 1e-30
    active, longest_memory = 1e-9, 0.0
    for node in range(size):
        total += observed[node]
        active += observed[node] > 0
        longest_memory = max(longest_memory, memory[node])
        if missed[node] != AWAY:
            due += forecast[node]
            squares += np.float64(forecast[node]) ** 2
    trust = np.zeros(size, np.float32)
    has_turnover = np.count_nonzero(turnover[0]) > 4
    moved = np.zeros(size)  # the share of each node that came or went just now
    largest = together = returned = 0.0
    for node in range(size):
        share, usual_share = observed[node] / total, forecast[node] / due
        if share > 0:
            if missed[node] > MISSED and usual_share < 0.3 * share:
                moved[node], returned = share, returned + share  # back after being written off
            elif memory[node] == 0:
                moved[node], largest, together = share, max(largest, share), together + share
            missed[node] = 0
        elif memory[node] == 0:
            missed[node] = AWAY
        elif missed[node] != AWAY:
            earlier = missed[node]
            missed[node] += usual_share * total / quantum
            if earlier <= MISSED < missed[node]:
                moved[node] = usual_share
                largest, together = max(largest, usual_share), together + usual_share
        if missed[node] != AWAY:
            # A mean of n periods adds 1/n to the variance. Where newcomers are common, they
            # are watched for a while first.
            is_new = memory[node] < min(SETTLING, longest_memory / 3) and has_turnover
            is_new &= share < 4 * usual_share + 1 / active
            trust[node] = 0 if is_new else memory[node] / (1 + memory[node])
    turnover[0, slot] = turnover[1, slot] = 0.0
    if together + returned > 0:
        together /= max(1 - together, 1e-3)  # as odds, so that a flood of newcomers stands out
        small = _small_share(turnover[0], 1 / active, squares / due**2, young)
        in_bulk = not young and together > max(4 * small, 3 * _nth_largest(turnover[1], 2))
        for node in range(size):
            routine = moved[node] <= small and not in_bulk
            if moved[node] > 0 and observed[node] > 0:
                trust[node], memory[node] = 0.0 if routine else NEWS, 0
            elif moved[node] > 0 and routine:
                trust[node], missed[node] = 0.0, AWAY
        turnover[0, slot], turnover[1, slot] = largest, together
    return trust


@kernel
def _small_share(largest: Floats, mean_share: float, large_share: float, young: bool) -> float:
    """Up to this share a node may come or go unremarked. Bigger ones must have done it more often.

    `large_share` is that of the node which a typical flow belongs to.
    """
    ceiling = min(1.5 * large_share, 0.2)
    if young:
        return ceiling
    always = min(0.5 * mean_share, 0.02)
    seen_twice = min(2 * _nth_largest(largest, 2), 1.2 * mean_share, ceiling)
    return max(always, seen_twice, min(2 * _nth_largest(largest, 5), ceiling))


@kernel
def _nth_largest(values: Floats, rank: int) -> float:
    bound = np.inf
    for _ in range(rank):
        below = 0.0
        for value in values:
            if below < value < bound:
                below = value
        bound = below
    return bound
