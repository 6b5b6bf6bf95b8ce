"""A period's general level: the total that most nodes agree on, whatever a few of them do."""

import numpy as np

from flowshift.core.arrays import Floats, kernel

MAJORITY = 0.7
DARK = 0.1  # of the plain level, under which a node has no say, however many are with it
FAR = 3.0  # deviations, at which a node has half its say


@kernel
def general_level(
    readings: Floats, shares: Floats, knees: Floats, spread: Floats, foreseen: float, plain: float
) -> float:
    """`plain` is the level that the total gives. Where nodes are split, the forecast decides."""
    if not len(shares) or not plain > 0:
        return plain
    lesser = min(plain, foreseen)
    ratios, weights = np.empty(len(shares)), np.empty(len(shares))
    for node in range(len(shares)):
        grain, due = 0.02 * knees[node], shares[node] * lesser
        ratios[node] = (readings[node] + grain) / (shares[node] + grain / lesser)
        weights[node] = due / (due + knees[node]) * (ratios[node] > DARK * lesser)
    order = np.argsort(ratios)
    ranks = np.cumsum(weights[order])
    low = ratios[order[min(np.searchsorted(ranks, (1 - MAJORITY) * ranks[-1]), len(order) - 1)]]
    high = ratios[order[min(np.searchsorted(ranks, MAJORITY * ranks[-1]), len(order) - 1)]]
    general = min(max(foreseen, low), high)
    for _ in range(2):
        observed = expected = 1e-300
        for node in range(len(shares)):
            due, knee, reading = shares[node] * general, knees[node], readings[node]
            middle, variance = (due + reading) / 2, spread[node] + 0.01
            strays = (reading - due) ** 2 / (middle * (middle + knee) * FAR**2 * variance + 1e-300)
            weight = 1 / ((due + knee) * variance * (1 + strays * strays))
            observed += weight * min(reading, 3 * due + 0.05 * knee)
            expected += weight * due
        general *= min(max(observed / expected, 0.25), 4.0)
    return min(max(general, lesser / 16), 2 * max(plain, foreseen))
