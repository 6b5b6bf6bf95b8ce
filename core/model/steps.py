"""The steps that each gauge takes, over a few spans of time, as evidence."""

import math
from typing import NamedTuple

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Longs, kernel
from flowshift.core.model.gauges import STEADY, Outlook
from flowshift.core.model.kinds import FALL, GROUPS, RISE
from flowshift.core.model.roster import FIRST_NODE_GAUGE, PARTNERS, VACANT, Sorts
from flowshift.core.model.scale import distance
from flowshift.core.model.timing import SPANS

LOOK_BACK = 10  # spans that a step is measured from
MARGIN = 1.25  # on a precedent
SPIKE = 3.0  # deviations, beyond which one period counts in longer spans only if it repeats
BEAR_OUT = 2.0  # a step counts for at most this many times what the latest period shows
# A zero from a node that has never been absent, with this many counts due, lies this much further.
NEVER_ABSENT, DUE, ZERO = 0.998, 17, 4.0
LUMPY = 0.3  # a residual's variance


class Residuals(NamedTuple):
    """For each gauge, on the stretched scale."""

    values: Floats
    lasting: Floats  # as far as the period before bears them out, for spans of several periods
    rooms: Floats  # by direction: how far a precedent reaches
    groups: Longs  # `GROUPS` for a gauge that is not judged


class Strides(NamedTuple):
    origins: Floats  # where the step began, by direction, span and gauge
    nats: Floats  # likewise
    leaders: Floats  # the most nats, net of naming the gauge, by direction, span and group


class Steps(NamedTuple):
    """Running means of the residual: over each span, and over the time before it."""

    now: Floats
    before: Floats

    def forget(self) -> None:
        """Drop what has built up, once it has been accounted for."""
        np.clip(self.now, np.minimum(self.before, 0), np.maximum(self.before, 0), out=self.now)


BLANK = Steps(*np.zeros((2, SPANS, 1)))


@kernel
def residuals_of(
    steps: Steps,
    seen: Outlook,
    band: Floats,
    sorts: Sorts,
    memory: Floats,
    presence: Floats,
    spread: Floats,
    quantum: float,
) -> Residuals:
    readings, expected, knees, counting = seen.readings, seen.expected, seen.knees, seen.counting
    last = steps.now[0]
    size = len(readings)
    values, lasting = np.zeros(size), np.zeros(size)
    rooms, groups = np.zeros((2, size)), np.empty(size, np.int64)
    for gauge in range(size):
        is_node = gauge >= FIRST_NODE_GAUGE
        groups[gauge] = min(2 * sorts[gauge] + (is_node and presence[gauge] < STEADY), GROUPS)
        if sorts[gauge] == VACANT:
            continue
        due, knee = expected[gauge], knees[gauge]
        low, high = band[FALL, gauge], band[RISE, gauge]
        if low != due:
            rooms[FALL, gauge] = distance(due, low * (low / due) ** (MARGIN - 1), knee)
        if high != due:
            rooms[RISE, gauge] = MARGIN * distance(due, high, knee)
        value = distance(due, readings[gauge], knee)
        if readings[gauge] == 0 and presence[gauge] > NEVER_ABSENT and due > DUE * quantum:
            # A few large transfers are many quanta, and may well all be missing.
            is_lumpy = (
                sorts[gauge] < PARTNERS and spread[gauge] > LUMPY and expected[gauge + 1] < DUE / 2
            )
            value -= 0 if is_lumpy else ZERO
        # A level that is being learned again says little. A newcomer's absence was well known.
        if presence[gauge] > 0.5 or not is_node:
            value *= math.sqrt(memory[gauge] / (memory[gauge] + 1))
        values[gauge] = value
        # Spikes are the ordinary noise of a node that is seldom there.
        reach = np.inf if groups[gauge] % 2 else SPIKE * math.sqrt(spread[gauge] + counting[gauge])
        lowest = min(last[gauge], rooms[FALL, gauge]) - reach
        lasting[gauge] = min(max(value, lowest), max(last[gauge], rooms[RISE, gauge]) + reach)
    return Residuals(values, lasting, rooms, groups)


@kernel
def _staleness(missed: int, span: float) -> float:
    return 1 - math.exp(-missed / (LOOK_BACK * span)) if missed else 0.0


@kernel
def _step(
    now: float, origin: float, value: float, below: float, above: float, gain: float
) -> tuple[float, float]:
    """The part of the residual that has a precedent, and the new mean."""
    excused = min(max(value - origin, below), above)
    return excused, now + gain * (value - excused - now)


@kernel
def weigh(
    steps: Steps,
    residuals: Residuals,
    variances: Floats,
    spread: Floats,
    seen: Outlook,
    spans: Floats,
    missed: int,
    min_effect: float,
) -> Strides:
    (now, before), (values, lasting, rooms, groups) = steps, residuals
    readings, expected, knees = seen.readings, seen.expected, seen.knees
    unmoved, is_held = seen.unmoved, seen.is_held
    origins, nats = np.zeros_like(variances), np.zeros_like(variances)
    leaders, members = np.zeros((2, SPANS, GROUPS)), np.ones(GROUPS)
    least = -math.log(max(1 - min_effect, 1e-3)), math.log1p(min_effect)
    stale = np.empty(SPANS)
    for span in range(SPANS):
        stale[span] = _staleness(missed, spans[span])
    for gauge in range(len(values)):
        group, due = groups[gauge], expected[gauge]
        if group == GROUPS:
            continue
        members[group] += 1
        way = RISE if readings[gauge] > unmoved[RISE, gauge] else FALL
        if is_held[gauge] or (way == FALL and readings[gauge] >= unmoved[FALL, gauge]):
            continue
        sign, smallest = 2 * way - 1, least[way] * math.sqrt(due / (due + knees[gauge]))
        # A node that is seldom there has no slow moves to speak of.
        for span in range(2 if group % 2 else SPANS):
            value = lasting[gauge] if span else values[gauge]
            given = value, rooms[FALL, gauge], rooms[RISE, gauge]
            # After a gap the step is from the forecast, which is as far off as the gauge strays.
            origin = (1 - stale[span]) * before[span, gauge]
            excused, mean = _step(now[span, gauge], origin, *given, 1 / spans[span])
            origin = max(sign * origin, 0.0)  # coming back to the forecast is no step
            step = min(sign * mean - origin, BEAR_OUT * (sign * (value - excused) - origin))
            origins[way, span, gauge] = sign * origin
            if step > smallest:
                variance = variances[way, span, gauge] + stale[span] * spread[gauge]
                nats[way, span, gauge] = step * step / (2 * variance)
                leaders[way, span, group] = max(leaders[way, span, group], nats[way, span, gauge])
    for group in range(GROUPS):
        naming = math.log(members[group])
        for span in range(SPANS):
            leaders[FALL, span, group] -= naming
            leaders[RISE, span, group] -= naming
    return Strides(origins, nats, leaders)


@kernel
def take(steps: Steps, residuals: Residuals, is_held: Flags, spans: Floats, missed: int) -> Floats:
    """Move on by this period, and return the steps by span and gauge."""
    (now, before), (values, lasting, rooms, _) = steps, residuals
    taken = np.zeros_like(now)
    for span in range(SPANS):
        gain, stale = 1 / spans[span], _staleness(missed, spans[span])
        for gauge in range(len(values)):
            if not is_held[gauge]:
                given = (
                    lasting[gauge] if span else values[gauge],
                    rooms[FALL, gauge],
                    rooms[RISE, gauge],
                )
                origin = before[span, gauge] + stale * (given[0] - before[span, gauge])
                excused, mean = _step(now[span, gauge], origin, *given, gain)
                # The constant keeps a mean that fades from ending in subnormal numbers.
                now[span, gauge], taken[span, gauge] = mean + 1e-30, mean - origin
                before[span, gauge] = origin + gain / LOOK_BACK * (mean + excused - origin)
    return taken
