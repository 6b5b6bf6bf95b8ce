"""A period's general level: the total that most nodes agree on, whatever a few of them do."""

import math

import numpy as np

from flowshift.core.data.arrays import Floats, vector_kernel

MAJORITY = 0.7
DARK = 0.1  # of the plain level, under which a node has no say, however many are with it
HALVINGS = 11  # of a range of logarithms, which leaves about 1%
FAR = 3.0  # deviations, at which a node has half its say


@vector_kernel
def _weight_under(ratios: Floats, weights: Floats, level: float) -> float:
    total = 0.0
    for node in range(len(ratios)):
        total += weights[node] * (ratios[node] < level)
    return total


@vector_kernel
def _nearest_middle(ratios: Floats, weights: Floats, start: float) -> float:
    """The level nearest to `start` that has no majority on either side. Sorting would be slower."""
    total = under = sum_of_all = 0.0
    for node in range(len(ratios)):
        total += weights[node]
        under += weights[node] * (ratios[node] < start)
        sum_of_all += weights[node] * ratios[node]
    if (1 - MAJORITY) * total <= under <= MAJORITY * total:
        return start
    if under > MAJORITY * total:
        rank, low, high = MAJORITY * total, 1e-9 * start, start
    else:  # no more than half of the weight lies over twice the mean
        rank, low, high = (1 - MAJORITY) * total, start, 2 * sum_of_all / total
    for _ in range(HALVINGS):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (
            (middle, high) if _weight_under(ratios, weights, middle) < rank else (low, middle)
        )
    return high


@vector_kernel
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
    general = _nearest_middle(ratios, weights, foreseen)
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
