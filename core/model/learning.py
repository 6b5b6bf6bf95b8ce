"""Teaches each part a period, in the order that they need."""

from typing import Any

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Longs, kernel
from flowshift.core.data.grid import copy_into, products
from flowshift.core.model import absence, blocks, gauges, pair_noise, pairs, routine, step_noise
from flowshift.core.model.due import Due, Latest, Parts, due_of
from flowshift.core.model.look import Look, look_at, plain_outlook, standing_of
from flowshift.core.model.roster import MISFIT_GAUGE, TOTAL_GAUGE, by_node
from flowshift.core.model.steps import take

# What is left for Python to note. Numba is slow to hand back a named tuple. It holds the general
# level, the total as it was forecast, the sum of the shares, the gauges that had their first
# reading if any did, and the gauge of a node that has left, or 0, with the share that it had.
Lesson = tuple[float, float, float, Longs | None, int, float]


@kernel
def learn_if_quiet(parts: Parts, limits: Floats, *latest: Any) -> tuple[Floats, Lesson] | None:
    """A whole period in one call, unless the bits of some kind reach their limit."""
    now = Latest(*latest)
    due = due_of(parts, now)
    seen = plain_outlook(parts, now, due)
    look = look_at(parts, now, due, seen, parts.no_cells, int(np.int64(0)))
    for kind, bits in enumerate(look.bits):
        if not bits < limits[kind]:
            return None
    return look.bits, learn(parts, now, due, look)


@kernel
def learn(parts: Parts, now: Latest, due: Due, look: Look) -> Lesson:
    seen, raw, age, timing, fit = look.outlook, now.raw, now.age, parts.timing, look.fit
    # A reading under zero is not taken.
    raw[TOTAL_GAUGE], raw[MISFIT_GAUGE] = look.general, fit.misfit if age >= 3 else -1
    if not now.total:
        raw[TOTAL_GAUGE + 1 :] = -1
    arrived = _hold_the_unknown(seen.is_held, parts.gauges.memory, raw, seen.readings)
    steps = take(parts.steps, look.residuals, seen.is_held, timing.spans, now.missed)
    step_noise.learn(parts.step_noise, steps, look.variances, seen, look.residuals, timing)
    record = parts.step_noise.record[TOTAL_GAUGE]
    if record < 64 or not record % 8:
        step_noise.pool(parts.step_noise, look.residuals.groups, parts.pooled)
    step_noise.scar(parts.step_noise, raw, seen, timing)
    for gauge in arrived:
        seen.is_held[gauge] = False
    roll = due.roll, raw, due.levels, seen.is_held
    left, is_staying = absence.learn(parts.absence, *roll, age + 1, timing)
    calm = gauges.learn(parts.gauges, seen, raw, look.bands.lenient[-1], timing.level_memory)
    if age:
        routine.learn(parts.routine, due.factors.by_cycle, raw, calm, seen, look.gates, look.bands)

    copy_into(now.foretold, due.shares)
    memory = parts.pairs.memory
    if age > absence.STAYING and is_staying.any():  # their pairs were taken to have been zero
        for pair, is_known in enumerate(
            products(parts.grid, *by_node(parts.seats, np.where(is_staying, 0.0, 1.0)))
        ):
            memory[pair] = memory[pair] if is_known else 0.1
    if now.total and look.general:
        if parts.routine.leeway != routine.NO_LEEWAY:  # what only that excuses is no lesson
            standing = standing_of(parts.seats, seen, look.bands.lenient[-1], due.factors.errand)
            for pair, product in enumerate(products(parts.grid, *standing)):
                fit.is_taught[pair] *= abs(product)
        if age:
            own = memory, parts.pairs.noisiness
            pair_noise.learn(parts.pair_noise, due.noise, fit, *own, now.active, age)
            if age < 8 or not age % 16:
                pair_noise.learn_grain(parts.pair_noise, now.counts, now.earlier, look.struck)
        given = fit, due.shares, due.node_factors, parts.blocks.excess, look.crosses.lean
        pace = min(4 * look.general / due.usual, 1.0)
        pairs.learn(parts.pairs, parts.grid, *given, age, timing.pair_memory, pace)
        if age:
            blocks.learn(parts.blocks, look.crosses)
    total = seen.expected[TOTAL_GAUGE] * due.mass
    return look.general, total, due.mass, arrived if len(arrived) else None, left, due.levels[left]


@kernel
def _hold_the_unknown(is_held: Flags, memory: Floats, raw: Floats, readings: Floats) -> Longs:
    """Hold the gauges with no reading or no level. Returns those that have their first reading."""
    arrived, count = np.empty(len(raw), np.int64), 0
    for gauge in range(len(raw)):
        is_held[gauge] |= raw[gauge] < 0 or memory[gauge] == 0
        arrived[count] = gauge
        count += memory[gauge] == 0 and raw[gauge] > 0 and readings[gauge] > 0
    return arrived[:count]


@kernel
def sum_of_state(parts: Parts) -> float:
    """Of the arrays that any other number which is not finite would soon reach."""
    by_gauge = parts.gauges.level.sum() + parts.steps.before.sum() + parts.step_noise.power.sum()
    return float(by_gauge + parts.pair_noise.terms.sum() + parts.pair_noise.sums.sum())
