"""How large each gauge's steps are when nothing is wrong: up and down, over each span."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Floats, Longs, kernel, vector_kernel
from flowshift.core.model.gauges import Outlook
from flowshift.core.model.kinds import FALL, GROUPS, RISE
from flowshift.core.model.roster import MISFIT_GAUGE, TOTAL_GAUGE
from flowshift.core.model.scale import distance, shifted
from flowshift.core.model.steps import Residuals
from flowshift.core.model.timing import SPANS, Timing

BORROWED, OWN_AFTER = 0.8, 12  # of the group's variance, at least; spans until its own counts
LEAST = 0.02  # deviation
WANDER = 0.07  # of the residual's slow variance, for each span after the first
MISFIT_SHARE = 0.25  # of its variance, since its record is full of the holidays that it is to find
STEP_CLIP = 5.0  # deviations beyond which a step teaches no more
GROWTH = 0.5  # of the record in one span, so that a leak cannot hide in what it teaches
FORGET = 4  # the first periods were measured against a poor forecast, and fade by this power
# By direction: how many deviations a gauge's largest incident is, and its second largest.
SCARS = np.array([[15.0, 25.0], [4.0, 6.0]])
GATE = 3.5  # deviations, within which a precedent is only noise


class StepNoise(NamedTuple):
    power: Floats  # the mean fourth power of the steps, in which the rare large ones count
    record: Floats  # its length
    spread: Floats  # the residual's variance
    scars: Floats  # incidents are kept from the record, but to keep having them is a habit
    under_way: Floats  # the depth and the length of the one under way


BLANK = StepNoise(
    np.zeros((2, SPANS, 1)),
    np.zeros(1),
    np.full(1, 0.1),
    np.zeros((2, 2, SPANS, 1)),
    np.zeros((2, 1)),
)
POOLS = 2, SPANS, GROUPS + 1  # the shape of what is typical in each group


@vector_kernel
def _variance_of(power: float) -> float:
    """That of a normal variable whose steps one way have this mean fourth power."""
    return math.sqrt(power * (2 / 3))


@vector_kernel
def variances_of(
    noise: StepNoise, pooled: Floats, counting: Floats, groups: Longs, spans: Floats
) -> Floats:
    power, record, spread, scars, _ = noise
    variances, pools, slow = np.empty_like(power), np.empty_like(record), np.empty_like(record)
    for way in range(2):
        once, twice = 1 / SCARS[0, way], 1 / SCARS[1, way]
        for gauge in range(len(record)):
            slow[gauge] = WANDER * (spread[gauge] - _variance_of(power[way, 0, gauge]))
        for span in range(SPANS):
            settled, averaged = OWN_AFTER * spans[span], 1 / (2 * spans[span] - 1)
            for gauge in range(len(record)):
                pools[gauge] = pooled[way, span, groups[gauge]]
            for gauge in range(len(record)):
                own, borrowed = _variance_of(power[way, span, gauge]), pools[gauge]
                if gauge == MISFIT_GAUGE:
                    own = borrowed = MISFIT_SHARE * own
                scar = max(scars[0, way, span, gauge] * once, scars[1, way, span, gauge] * twice)
                variances[way, span, gauge] = max(
                    borrowed + (own - borrowed) * record[gauge] / (record[gauge] + settled),
                    BORROWED * borrowed,
                    counting[gauge] * averaged,
                    span * slow[gauge],
                    max(scar, LEAST) ** 2,
                )
    return variances


@kernel
def gates_of(noise: StepNoise, seen: Outlook) -> Floats:
    """The lowest and the highest reading that one period's noise explains."""
    power, spread = noise.power, noise.spread
    expected, knees, counting = seen.expected, seen.knees, seen.counting
    gates = np.empty((2, len(expected)))
    for gauge in range(len(expected)):
        sudden = _variance_of(min(power[FALL, 0, gauge], power[RISE, 0, gauge]))
        reach = GATE * math.sqrt(min(spread[gauge], 4 * sudden) + counting[gauge])
        gates[FALL, gauge], gates[RISE, gauge] = shifted(expected[gauge], knees[gauge], reach)
    return gates


@vector_kernel
def learn(
    noise: StepNoise,
    steps: Floats,
    variances: Floats,
    seen: Outlook,
    found: Residuals,
    timing: Timing,
) -> None:
    (power, record, spread, _, _), residuals, rooms = noise, found.values, found.rooms
    counting, is_held, spans, memory = (
        seen.counting,
        seen.is_held,
        timing.spans,
        timing.noise_memory,
    )
    gains = np.zeros(len(record))
    for gauge in range(len(record)):
        if not is_held[gauge]:
            record[gauge] += 1
            gains[gauge] = max(FORGET / (record[gauge] + FORGET - 1), 1 / memory)
            if not rooms[int(residuals[gauge] > 0), gauge]:
                square = min(residuals[gauge] ** 2, 9 * (spread[gauge] + counting[gauge]))
                spread[gauge] += min(gains[gauge], 0.3) * (square + 1e-30 - spread[gauge])
    for way in (FALL, RISE):
        for span in range(SPANS):
            length = spans[span]
            growth = GROWTH / (length - 0.99)
            for gauge in range(len(record)):
                variance = variances[way, span, gauge]
                square = max((2 * way - 1) * steps[span, gauge], 0.0) ** 2
                square = min(square, STEP_CLIP**2 * variance) if record[gauge] > 4 else square
                change = gains[gauge] * (square * square + 1e-60 - power[way, span, gauge])
                if record[gauge] > 20 * length:
                    change = min(change, growth * variance * variance)
                power[way, span, gauge] += 0.0 if rooms[way, gauge] else change


@kernel
def pool(noise: StepNoise, groups: Longs, pooled: Floats) -> None:
    """What is typical in each group. One with few members leans on the steady one of its sort."""
    power, record = noise.power, noise.record
    weights, sums = np.zeros(GROUPS + 1), np.zeros_like(pooled)
    for gauge in range(len(groups)):
        weight = record[gauge] / (record[gauge] + 20)
        weights[groups[gauge]] += weight
        for way in (FALL, RISE):
            for span in range(SPANS):
                deviation = math.sqrt(_variance_of(power[way, span, gauge]))
                sums[way, span, groups[gauge]] += weight * deviation
    for group in range(GROUPS):
        steady = group - group % 2
        for way in (FALL, RISE):
            for span in range(SPANS):
                prior = sums[way, span, steady] / (weights[steady] + 1e-9)
                pooled[way, span, group] = (
                    (sums[way, span, group] + prior) / (weights[group] + 1)
                ) ** 2


@kernel
def scar(noise: StepNoise, raw: Floats, seen: Outlook, timing: Timing) -> None:
    scars, under_way, spans, memory = (
        noise.scars,
        noise.under_way,
        timing.spans,
        2 * timing.level_memory,
    )
    readings, expected, knees, is_held = seen.readings, seen.expected, seen.knees, seen.is_held
    flat = scars.ravel()
    for entry in range(len(flat)):
        flat[entry] = flat[entry] * (1 - 1 / memory) if flat[entry] > LEAST else 0.0
    for gauge in range(len(raw)):
        due = expected[gauge] if gauge == TOTAL_GAUGE and is_held[gauge] else readings[gauge]
        if raw[gauge] >= 0 and raw[gauge] != due:
            depth = distance(due, raw[gauge], knees[gauge])
            under_way[0, gauge] = (
                depth if abs(depth) > abs(under_way[0, gauge]) else under_way[0, gauge]
            )
            under_way[1, gauge] += 1
        elif under_way[1, gauge]:
            way = int(under_way[0, gauge] > 0)
            for span in range(SPANS):
                step = abs(under_way[0, gauge]) * (1 - (1 - 1 / spans[span]) ** under_way[1, gauge])
                most = scars[0, way, span, gauge]
                scars[1, way, span, gauge] = max(scars[1, way, span, gauge], min(most, step))
                scars[0, way, span, gauge] = max(most, step)
            under_way[0, gauge] = under_way[1, gauge] = 0
