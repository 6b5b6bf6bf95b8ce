"""The evidence that a period does not hold what is due."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, kernel
from flowshift.core.model import blocks
from flowshift.core.model.due import Due, Latest, Parts
from flowshift.core.model.fit import ERRATIC, EXCUSED, TRUSTED, BySide, Fit, fit_of
from flowshift.core.model.gauges import Outlook, foresee
from flowshift.core.model.kinds import KINDS, STEP_KINDS
from flowshift.core.model.pair_noise import in_quanta
from flowshift.core.model.roster import (
    FIRST_NODE_GAUGE,
    MISFIT_GAUGE,
    TOTAL_GAUGE,
    Seats,
    by_node,
    read,
    shares_in,
)
from flowshift.core.model.routine import Bands, bands_of
from flowshift.core.model.step_noise import gates_of, variances_of
from flowshift.core.model.steps import Residuals, Strides, residuals_of, weigh

# Pairs follow only the main cycle. By the others, a node this far out is erratic, and at this
# factor excused. So is one whose precedents span this factor erratic.
ODD_DAY, ERRAND, WIDE_BAND = 0.15, 1.5, 2.0
NEARLY_ALL = 0.97  # of the flow: what is left is too little to find a general level by


class Look(NamedTuple):
    """A period against the forecast, with its struck cells taken to be as expected."""

    struck: Flags
    held: int  # a bit for each of the whole stream's gauges that an incident holds
    outlook: Outlook
    gates: Floats
    bands: Bands
    fit: Fit
    residuals: Residuals
    variances: Floats
    strides: Strides
    crosses: blocks.Crosses
    bits: Floats  # of each kind of evidence, in the order of `kinds.py`
    general: float


@kernel
def plain_outlook(parts: Parts, now: Latest, due: Due) -> Outlook:
    return _outlook(parts, due, now.raw, np.zeros(len(now.raw)), due.roll.is_away, np.zeros(0))


@kernel
def outlook_of(parts: Parts, now: Latest, due: Due, struck: Flags) -> Outlook:
    size, counts = in_quanta(due.usual, due.noise.quantum), np.empty_like(now.counts)
    for pair, count in enumerate(now.counts):
        counts[pair] = 0.0 if struck[pair] else count
    outside, is_out = read(parts.seats, parts.grid, counts), due.roll.is_away.copy()
    shares = shares_in(parts.seats, parts.grid, due.shares, struck, size, now.active)
    for gauge in range(FIRST_NODE_GAUGE, len(is_out)):
        is_out[gauge] |= outside[gauge] == 0 and now.raw[gauge] > 0
    is_vast = shares[TOTAL_GAUGE] > NEARLY_ALL * due.mass
    general = plain_outlook(parts, now, due).general if is_vast else np.zeros(0)
    return _outlook(parts, due, outside, shares, is_out, general)


@kernel
def _outlook(
    parts: Parts, due: Due, outside: Floats, struck: Floats, is_out: Flags, general: Floats
) -> Outlook:
    record = due.factors.mean, parts.absence.presence, parts.step_noise.spread
    given = outside, struck, is_out, due.noise, due.mass, general
    return foresee(parts.gauges, parts.seats.sorts, record, *given)


@kernel
def look_at(parts: Parts, now: Latest, due: Due, seen: Outlook, struck: Flags, held: int) -> Look:
    """Changes nothing in the parts, so it may be asked again with more cells struck."""
    noise, pairs, spans = due.noise, parts.pairs, parts.timing.spans
    for gauge in range(FIRST_NODE_GAUGE):
        seen.is_held[gauge] |= held >> gauge & 1 > 0
    general, has_cycles = seen.general[TOTAL_GAUGE], len(due.factors.by_cycle) > 0
    gates = gates_of(parts.step_noise, seen) if has_cycles else seen.usual
    bands = bands_of(parts.routine, due.factors.by_cycle, seen, gates)
    standing = standing_of(parts.seats, seen, bands.known[-1], due.factors.errand)
    cells = now.counts, due.shares, pairs.noisiness, pairs.memory, struck
    terms = noise.quantum, in_quanta(general, noise.quantum), noise.terms, noise.spreads
    fit = fit_of(parts.grid, *cells, standing, *terms)
    seen.readings[MISFIT_GAUGE] = fit.misfit
    record = parts.seats.sorts, parts.gauges.memory, parts.absence.presence, parts.step_noise.spread
    residuals = residuals_of(parts.steps, seen, bands.lenient[-1], *record, noise.quantum)
    variances = variances_of(parts.step_noise, parts.pooled, seen.counting, residuals.groups, spans)
    terms_of_steps = variances, parts.step_noise.spread, seen, spans, now.missed, parts.min_effect
    strides = weigh(parts.steps, residuals, *terms_of_steps)
    width = len(parts.seats.by_column)
    crosses = blocks.search(parts.blocks, now.built_for, parts.grid, fit, width, noise.square)
    bits, leaders = np.empty(KINDS), strides.leaders.ravel()
    for kind in range(KINDS):
        nats = leaders[kind] if kind < STEP_KINDS else crosses.nats[kind - STEP_KINDS]
        bits[kind] = nats * math.log2(math.e)
    by_gauge = residuals, variances, strides
    return Look(struck, held, seen, gates, bands, fit, *by_gauge, crosses, bits, general)


@kernel
def standing_of(seats: Seats, seen: Outlook, band: Floats, errands: Floats) -> BySide:
    """A job moves a few of its node's pairs, and the forecast cannot tell which."""
    readings, expected, usual, is_held = seen.readings, seen.expected, seen.usual, seen.is_held
    standing = np.full(len(readings), TRUSTED)
    for gauge in range(FIRST_NODE_GAUGE, len(readings), 2):
        reading, due = readings[gauge], expected[gauge]
        way = int(reading > due)
        is_off = 2 * abs(reading - due) > abs(usual[way, gauge] - due)
        is_routine = band[way, gauge] != due and is_off
        if is_routine or errands[gauge] > ERRAND or (is_held[gauge] and reading == 0):
            standing[gauge] = EXCUSED
        elif band[1, gauge] > WIDE_BAND * band[0, gauge] or abs(errands[gauge] - 1) > ODD_DAY:
            standing[gauge] = ERRATIC
    return by_node(seats, standing)
