"""One cycle's table: what each gauge has done in each slot, over the last turns.

The tables are most of a small stream's memory, so they hold `Shorts`.
"""

import math

import numpy as np

from flowshift.core.data.arrays import Floats, Longs, kernel
from flowshift.core.data.shorts import Shorts, shortened, value_of

TURNS = 8  # that a mean remembers
DOUBT = 2.0  # times its variance, at which a mean is believed by half
LARGEST_FACTOR = 1e3
FASTEST_RISE = 4.0  # of a mean's factor in one visit

# What is kept of a slot: a mean factor, and the most that has been seen once and twice, each way.
KEPT = 5
MEAN, HIGHEST, HIGH, LOWEST, LOW = range(KEPT)
# What is at hand for the current slot, what this visit to it has seen, and how visits vary.
AT_HAND = 10
BEFORE, NOW, AFTER, CEILING, FLOOR, OBSERVED, EXPECTED, TOP, BOTTOM, VARIANCE = range(AT_HAND)
BLANK = np.array([1, 1, 1, 1, 1, 0, 0, -np.inf, np.inf, 0])


@kernel
def strength(table: Shorts, turns: Longs, current: Floats) -> float:
    """How far the means lie from 1, in variances of theirs."""
    total, gauges = 0.0, 0
    for gauge, variance in enumerate(current[VARIANCE]):
        gauges += variance > 0
        for slot in range(len(table) if variance > 0 else 0):
            if turns[slot] > 1:
                square = math.log(value_of(table[slot, MEAN, gauge])) ** 2
                total += square * min(turns[slot], TURNS) / (variance + 1e-4)
    return total / (len(table) * max(gauges, 1))


@kernel
def keep_shape(table: Shorts) -> None:
    """What all slots share is not this cycle's: a short one would chase the main one's rhythm."""
    for gauge in range(table.shape[2]):
        least = most = table[0, MEAN, gauge]  # shorts sort as their values do
        for slot in range(len(table)):
            least, most = min(least, table[slot, MEAN, gauge]), max(most, table[slot, MEAN, gauge])
        shared = min(max(1.0, value_of(least)), value_of(most))
        for slot in range(len(table) if shared != 1 else 0):
            table[slot, MEAN, gauge] = shortened(value_of(table[slot, MEAN, gauge]) / shared)


@kernel
def move(
    table: Shorts, turns: Longs, current: Floats, left: int, slot: int, reach: int, fade: float
) -> None:
    """From the slot `left`, if it is not negative, to `slot`."""
    visit = current.copy()
    _arrive(table, turns, current, slot, reach)
    # Afterwards, or what has just happened would be its own precedent.
    if left >= 0 and visit[TOP].max() > -np.inf:
        turns[left] += 1
        _learn_means(table[left, MEAN], turns[left], visit, current[VARIANCE], turns.sum())
        _learn_precedents(table[left, HIGHEST], table[left, HIGH], turns[left], visit[TOP], 1, fade)
        _learn_precedents(
            table[left, LOWEST], table[left, LOW], turns[left], visit[BOTTOM], -1, fade
        )


@kernel
def _arrive(table: Shorts, turns: Longs, current: Floats, slot: int, reach: int) -> None:
    slots, _, size = table.shape
    for field in (BEFORE, NOW, AFTER):
        at = (slot + field - NOW) % slots
        # One occurrence is not a rhythm.
        doubt = DOUBT / (min(turns[at], TURNS) - 1) if turns[at] > 1 else np.inf
        for gauge in range(size):
            mean = value_of(table[at, MEAN, gauge])
            square = (mean - 1) ** 2 / mean
            belief = square / (square + doubt * (current[VARIANCE, gauge] + 1e-12))
            current[field, gauge] = 1 + belief * (mean - 1)
    for gauge in range(size):
        current[OBSERVED, gauge] = current[EXPECTED, gauge] = 0.0
        current[CEILING, gauge] = current[TOP, gauge] = -np.inf
        current[FLOOR, gauge] = current[BOTTOM, gauge] = np.inf
    for near in range(slot - reach, slot + reach + 1):
        at = near % slots
        if turns[at]:
            # Until a slot is known, what it has shown once may be its habit.
            high, low = (HIGH, LOW) if turns[at] > 2 else (HIGHEST, LOWEST)
            for gauge in range(size):
                top, bottom = value_of(table[at, high, gauge]), value_of(table[at, low, gauge])
                current[CEILING, gauge] = max(current[CEILING, gauge], top)
                current[FLOOR, gauge] = min(current[FLOOR, gauge], bottom)


@kernel
def _learn_means(means: Shorts, turn: int, visit: Floats, variance: Floats, visits: int) -> None:
    gain = max(4 / (visits + 3), 0.01)
    for gauge in range(len(means)):
        if visit[EXPECTED, gauge] > 0:
            mean, ratio = value_of(means[gauge]), visit[OBSERVED, gauge] / visit[EXPECTED, gauge]
            variance[gauge] += gain * ((2 * (ratio - 1) / (ratio + 1)) ** 2 - variance[gauge])
            seen = visit[NOW, gauge] * min(ratio, FASTEST_RISE)
            seen = min(max(seen, 1 / LARGEST_FACTOR), LARGEST_FACTOR)
            if turn == 2:  # only what both turns agree on
                mean = max(min(mean, seen), min(max(mean, seen), 1.0))
            else:
                mean += (seen - mean) / min(turn, TURNS)
            means[gauge] = shortened(mean)


@kernel
def _learn_precedents(
    once: Shorts, twice: Shorts, turn: int, extremes: Floats, sign: int, fade: float
) -> None:
    for gauge in range(len(once)):
        if abs(extremes[gauge]) == np.inf:
            continue
        seen = sign * extremes[gauge]
        first, second = sign * value_of(once[gauge]), sign * value_of(twice[gauge])
        if turn == 1:
            first = second = seen
        elif turn == 2:
            first, second = max(first, seen), min(first, seen)
        else:
            second = max(min(second, seen + fade * (second - seen)), min(first, seen))
            first = max(seen + fade * (first - seen), seen)
        once[gauge], twice[gauge] = shortened(sign * first), shortened(sign * second)
