"""One cycle's table: what each gauge has done in each slot, over the last turns."""

import numpy as np

from flowshift.core.data.arrays import Floats, Longs, Singles, kernel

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


def strength(table: Singles, turns: Longs, current: Floats) -> float:
    """How far the means lie from 1, in variances of theirs."""
    variance = current[VARIANCE]
    noise = (variance + 1e-4) / np.clip(turns, 1, TURNS)[:, None]
    ratios = np.log(table[:, MEAN]) ** 2 / noise * (turns > 1)[:, None]
    return float(ratios[:, variance > 0].mean()) if variance.any() else 0.0


@kernel
def keep_shape(table: Singles) -> None:
    """What all slots share is not this cycle's: a short one would chase the main one's rhythm."""
    for gauge in range(table.shape[2]):
        least = most = table[0, MEAN, gauge]
        for slot in range(len(table)):
            least, most = min(least, table[slot, MEAN, gauge]), max(most, table[slot, MEAN, gauge])
        for slot in range(len(table)):
            table[slot, MEAN, gauge] /= min(max(1.0, least), most)


@kernel
def move(
    table: Singles, turns: Longs, current: Floats, left: int, slot: int, reach: int, fade: float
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
def _arrive(table: Singles, turns: Longs, current: Floats, slot: int, reach: int) -> None:
    slots, _, size = table.shape
    for field in (BEFORE, NOW, AFTER):
        at = (slot + field - NOW) % slots
        # One occurrence is not a rhythm.
        doubt = DOUBT / (min(turns[at], TURNS) - 1) if turns[at] > 1 else np.inf
        for gauge in range(size):
            mean = table[at, MEAN, gauge]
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
                current[CEILING, gauge] = max(current[CEILING, gauge], table[at, high, gauge])
                current[FLOOR, gauge] = min(current[FLOOR, gauge], table[at, low, gauge])


@kernel
def _learn_means(means: Singles, turn: int, visit: Floats, variance: Floats, visits: int) -> None:
    gain = max(4 / (visits + 3), 0.01)
    for gauge in range(len(means)):
        if visit[EXPECTED, gauge] > 0:
            mean, ratio = means[gauge], visit[OBSERVED, gauge] / visit[EXPECTED, gauge]
            variance[gauge] += gain * ((2 * (ratio - 1) / (ratio + 1)) ** 2 - variance[gauge])
            seen = visit[NOW, gauge] * min(ratio, FASTEST_RISE)
            seen = min(max(seen, 1 / LARGEST_FACTOR), LARGEST_FACTOR)
            if turn == 2:  # only what both turns agree on
                means[gauge] = max(min(mean, seen), min(max(mean, seen), 1.0))
            else:
                means[gauge] = mean + (seen - mean) / min(turn, TURNS)


@kernel
def _learn_precedents(
    once: Singles, twice: Singles, turn: int, extremes: Floats, sign: int, fade: float
) -> None:
    for gauge in range(len(once)):
        if abs(extremes[gauge]) == np.inf:
            continue
        seen = sign * min(max(extremes[gauge], -1e30), 1e30)
        first, second = sign * float(once[gauge]), sign * float(twice[gauge])
        if turn == 1:
            first = second = seen
        elif turn == 2:
            first, second = max(first, seen), min(first, seen)
        else:
            second = max(min(second, seen + fade * (second - seen)), min(first, seen))
            first = max(seen + fade * (first - seen), seen)
        once[gauge], twice[gauge] = sign * first, sign * second
